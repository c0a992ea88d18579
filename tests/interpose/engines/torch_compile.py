"""Kernels that Triton compiles and launches through the driver's own interface."""

import torch
from digests import numbers, show


@torch.compile
def step(values):
    return (values * 3 + 1).relu() - values.sum(1, keepdim=True)


for seed in range(3):
    show("compiled", step(torch.from_numpy(numbers(4096, 1024, seed=seed)).cuda()).cpu().numpy())
