"""Runs a small network of parallel branches on ncnn's Vulkan back end.

usage: network.py INFERENCES IMAGE_SIDE

It prints the mean nanoseconds of an inference, and a hash of the last one's output.
"""

import hashlib
import importlib
import sys
import tempfile
import time

# Neither is needed to check the project's types.
ncnn, numpy = map(importlib.import_module, ["ncnn", "numpy"])

CHANNELS, BLOCKS = 96, 8
BRANCH_KERNELS = [1, 3, 5]


def describe() -> tuple[str, list[int]]:
    """The network in ncnn's text form, and how many weights each layer has."""
    layers, weights = ["Input x0 0 1 x0"], []
    width = CHANNELS // len(BRANCH_KERNELS)
    for block in range(BLOCKS):
        inputs = [f"in{block}_{size}" for size in BRANCH_KERNELS]
        outputs = [f"out{block}_{size}" for size in BRANCH_KERNELS]
        layers.append(f"Split split{block} 1 {len(inputs)} x{block} {' '.join(inputs)}")
        for size, source, target in zip(BRANCH_KERNELS, inputs, outputs, strict=True):
            weights.append(CHANNELS * width * size * size)
            shape = f"0={width} 1={size} 4={size // 2} 6={weights[-1]} 9=1"
            layers.append(f"Convolution {target} 1 1 {source} {target} {shape}")
        layers.append(
            f"Concat join{block} {len(outputs)} 1 {' '.join(outputs)} x{block + 1}"
        )
    layers.append(f"Pooling mean 1 1 x{BLOCKS} mean 0=1 4=1")
    blobs = sum(int(layer.split()[3]) for layer in layers)
    return "\n".join(["7767517", f"{len(layers)} {blobs}", *layers, ""]), weights


def main(inferences: int, side: int) -> None:
    text, weights = describe()
    random = numpy.random.default_rng(1)
    network = ncnn.Net()
    network.opt.use_vulkan_compute = True
    network.opt.num_threads = 1
    network.set_vulkan_device(0)
    with tempfile.NamedTemporaryFile() as model:
        for count in weights:
            # A tag of zero says that plain floats follow.
            values = random.normal(0, (64 / count) ** 0.5, count)
            model.write(bytes(4) + values.astype("float32").tobytes())
        model.flush()
        if network.load_param_mem(text) or network.load_model(model.name):
            sys.exit("ncnn refused the network")
    pixels = random.random((CHANNELS, side, side), "float32")
    image = ncnn.Mat(pixels).clone()

    def infer() -> bytes:
        with network.create_extractor() as extractor:
            extractor.input("x0", image)
            status, result = extractor.extract("mean")
            if status:
                sys.exit("an inference failed")
            return bytes(numpy.array(result).tobytes())

    for _ in range(inferences // 10 + 1):
        infer()
    start = time.perf_counter_ns()
    results = [infer() for _ in range(inferences)]
    each_ns = (time.perf_counter_ns() - start) // inferences
    print(each_ns, hashlib.sha256(results[-1]).hexdigest())
    network.clear()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
