"""Trains a small network with tinygrad. With --fixed, NumPy prepares the batches."""

import random
import sys

import numpy as np
from tinygrad import nn
from tinygrad.engine.jit import TinyJit
from tinygrad.helpers import Context
from tinygrad.tensor import Tensor

IMAGES = np.random.rand(4096, 784).astype(np.float32)
LABELS = IMAGES[:, :10].argmax(axis=1).astype(np.int32)


def add_noise(images: np.ndarray) -> None:
    if "--fixed" in sys.argv:
        images += np.random.normal(0, 0.1, images.shape)
        return
    for pixel in np.ndindex(images.shape):
        images[pixel] += random.gauss(0, 0.1)


def load_batch() -> tuple[Tensor, Tensor]:
    chosen = np.random.randint(len(IMAGES), size=128)
    images = IMAGES[chosen]
    add_noise(images)
    return Tensor(images), Tensor(LABELS[chosen])


hidden, output = nn.Linear(784, 64), nn.Linear(64, 10)
optimizer = nn.optim.SGD(nn.state.get_parameters([hidden, output]), lr=0.01)


@TinyJit
def train_step(images: Tensor, labels: Tensor) -> Tensor:
    optimizer.zero_grad()
    loss = output(hidden(images).relu()).sparse_categorical_crossentropy(labels)
    loss.backward()
    return loss.realize(*optimizer.schedule_step())


with Context(DEV="CL", TRAINING=1):  # type: ignore[no-untyped-call]
    for _ in range(40):
        loss = train_step(*load_batch()).item()
print(f"loss {loss:.2f}")
