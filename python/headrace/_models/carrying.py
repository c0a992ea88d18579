"""Copying stretches of storages between the CPU and a GPU, a batch at a time, into memory that PyTorch allocates."""

import contextlib
from collections.abc import Iterator
from concurrent import futures
from typing import NamedTuple

import torch

from headrace import _native
from headrace._frameworks.torch import Torch
from headrace._frameworks.torch_cache import LARGEST_SEGMENT
from headrace._models import mappings

# Less than this is copied in the time that it takes to find its file.
_LEAST_FROM_FILES = 64 << 20


class Bytes(NamedTuple):
    storage: torch.UntypedStorage  # held, so that no other takes its address
    address: int
    size: int


def _allocate(sources: list[Bytes], device: torch.device, gpu: Torch) -> Iterator[torch.UntypedStorage]:
    if device.type == "cpu":
        _native.check_host_room(sum(source.size for source in sources))
    groups: list[list[int]] = []
    room = 0
    for source in sources:
        if source.size > room:
            groups.append([])
            room = LARGEST_SEGMENT
        groups[-1].append(source.size)
        room -= source.size
    for sizes in groups:
        if device.type != "cpu":
            gpu.expect(sizes)
        for size in sizes:
            yield torch.empty(size, dtype=torch.uint8, device=device).untyped_storage()


def _uploads(target: torch.device) -> bool:
    return target.type != "cpu"


def start(
    sources: list[Bytes], device: torch.device, thread: futures.Executor | None = None
) -> tuple[list[torch.UntypedStorage], futures.Future[None]]:
    """The copies on `device`, and the job that fills them after the work on the GPU's current stream.

    It runs on `thread` if there is one, and else before this returns.
    """
    upload = _uploads(device)
    gpu = Torch(device if upload else sources[0].storage.device)
    stream = gpu.stream() or 0
    results = list(_allocate(sources, device, gpu))
    # Memory that PyTorch allocated can be resized, and a mapping cannot.
    is_mapped = upload and sum(old.size for old in sources if not old.storage.resizable()) >= _LEAST_FROM_FILES
    places = mappings.find([(old.address, old.size) for old in sources]) if is_mapped else [None] * len(sources)

    def run() -> None:
        in_files, in_memory = [], []
        for old, new, place in zip(sources, results, places, strict=True):
            if place is not None:
                in_files.append((new.data_ptr(), place.file.descriptor, place.offset, old.size))
            elif upload:
                in_memory.append((new.data_ptr(), old.address, old.size))
            else:
                in_memory.append((old.address, new.data_ptr(), old.size))
        if in_files:
            _native.read_ranges(gpu.device, stream, tuple(in_files))
        if in_memory:
            _native.copy(gpu.device, stream, upload, tuple(in_memory))

    if thread is not None:
        with contextlib.suppress(RuntimeError):  # no thread starts once the interpreter has begun to exit
            return results, thread.submit(run)
    run()
    done: futures.Future[None] = futures.Future()
    done.set_result(None)
    return results, done
