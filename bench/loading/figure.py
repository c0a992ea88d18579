"""One figure: a load that is timed or has its memory sampled, and is then checked. It runs in a fresh process."""

import os
import time
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch

from . import checksums, memory, processes
from .checkpoints import Checkpoint
from .loaders import LOADERS, Job, Settings, Tensors


def _make_context(device: str) -> None:
    torch.cuda.set_device(device)
    torch.zeros(1, device=device)
    torch.cuda.synchronize(device)
    torch.cuda.reset_peak_memory_stats(device)


def _finish(tensors: Tensors, device: str) -> None:
    if device != "cpu":
        torch.cuda.synchronize(device)
        return
    # A PyTorch tensor on the CPU may only map its file, so all of them are read. NumPy's arrays are copies.
    for tensor in tensors.values():
        if isinstance(tensor, torch.Tensor):
            checksums.words(tensor).sum()


def measure(loader: str, settings: Settings, checkpoint: Checkpoint, device: str, sampled: bool) -> dict[str, Any]:
    os.environ.update({key: str(value) for key, value in settings.items() if key.isupper()})
    arguments = {key: value for key, value in settings.items() if not key.isupper()}
    with ExitStack() as cleanup:
        sampler = cleanup.enter_context(processes.helper(partial(memory.sample_parent, device))) if sampled else None
        if device != "cpu":
            _make_context(device)
        job = Job(checkpoint, device, arguments, cleanup)
        load = LOADERS[loader].prepare(job)
        if sampler:
            sampler.send("start")
            sampler.recv()
        host_before = memory.reset_host_peak()

        start = time.perf_counter()
        tensors = load()
        _finish(tensors, device)
        seconds = time.perf_counter() - start

        figure = {"seconds": seconds, "host_peak": memory.host_peak() - host_before}
        if device != "cpu":
            figure["torch_peak"] = torch.cuda.max_memory_allocated(device)
        if sampler:
            sampler.send("stop")
            figure |= sampler.recv()
    checksums.check(tensors, checkpoint.checksums, device)
    return figure | job.notes
