"""The hardware and software of a run, and the speed of its link."""

import contextlib
import importlib.metadata
import os
import platform
import re
import time
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import torch

from . import memory

_PACKAGES = [
    "headrace",
    "torch",
    "transformers",
    "safetensors",
    "fastsafetensors",
    "instanttensor",
    "runai-model-streamer",
]
_LINK_BYTES = 1 << 30


def _find(pattern: str, path: str) -> str:
    with contextlib.suppress(OSError):
        if match := re.search(pattern, Path(path).read_text()):
            return match[1]
    return "unknown"


def describe() -> dict[str, Any]:
    versions = {}
    for package in _PACKAGES:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            versions[package] = importlib.metadata.version(package)
    return {
        "cpu": _find(r"model name\s*: (.*)", "/proc/cpuinfo"),
        "cores": len(os.sched_getaffinity(0)),
        "ram": os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"),
        "kernel": platform.release(),
        "huge_pages": _find(r"\[(\w+)\]", "/sys/kernel/mm/transparent_hugepage/enabled"),
        "driver": _find(r"Module.*? (\d+\.[\d.]+)", "/proc/driver/nvidia/version"),
        "versions": versions,
    }


def _kernel_counts_registered_memory() -> bool:
    block = torch.ones(64 << 20, dtype=torch.uint8)
    before = memory.kernel_pinned()
    torch.cuda.cudart().cudaHostRegister(block.data_ptr(), block.nbytes, 0)
    return abs((memory.kernel_pinned() - before) / block.nbytes - 1) < 0.1


def measure_link(device: str) -> dict[str, Any]:
    """Times pinned copies of 1 GiB, and sees whether the kernel's count of pinned pages follows this driver."""
    target = torch.empty(_LINK_BYTES, dtype=torch.uint8, device=device)
    before = memory.kernel_pinned()
    source = torch.empty(_LINK_BYTES, dtype=torch.uint8, pin_memory=True)
    counts_allocated = abs((memory.kernel_pinned() - before) / _LINK_BYTES - 1) < 0.1
    rates = []
    for _ in range(9):
        start = time.perf_counter()
        target.copy_(source, non_blocking=True)
        torch.cuda.synchronize(device)
        rates.append(_LINK_BYTES / (time.perf_counter() - start))
    return {
        "gpu": torch.cuda.get_device_name(device),
        "link": rates[2:],
        "kernel_counts_pinned": counts_allocated and _kernel_counts_registered_memory(),
    }


def hold_open(device: str, pipe: Connection) -> None:
    """Keeps an idle context. Without one, a driver not in persistence mode sets the GPU up again for each process."""
    if device != "cpu":
        torch.cuda.synchronize(device)
    pipe.poll(None)
