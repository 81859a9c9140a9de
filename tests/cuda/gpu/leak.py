"""A forward hook keeps every activation, until the process's 8 GB are full."""

import torch
from torch import nn

total = torch.cuda.get_device_properties(0).total_memory
torch.cuda.set_per_process_memory_fraction(8e9 / total)
model = nn.Sequential(nn.Linear(4096, 4096), nn.GELU(), nn.Linear(4096, 4096)).cuda()
optimizer = torch.optim.AdamW(model.parameters())
kept = []


def keep(module, inputs, output):
    kept.append(output.detach().clone())  # out-of-memory


model[1].register_forward_hook(keep)
try:
    while True:
        model(torch.randn(4096, 4096, device="cuda")).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()
except torch.OutOfMemoryError:
    print(sum(tensor.nbytes for tensor in kept))
