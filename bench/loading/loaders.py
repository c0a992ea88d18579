"""How each loader is called, and the settings among which the trials look for its best."""

import os
import re
import sys
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .checkpoints import Checkpoint

MIB = 1 << 20
CORES = len(os.sched_getaffinity(0))
HALF = max(CORES // 2, 1)

Tensors = dict[str, Any]
# Keys in capitals are environment variables, and the rest are arguments.
Settings = dict[str, Any]


@dataclass
class Job:
    checkpoint: Checkpoint
    device: str
    arguments: dict[str, Any]
    # Closed after the clock stops, so teardown costs a loader nothing, and before the check, so its tensors are
    # shown to outlive it.
    cleanup: ExitStack
    # What the loader says of itself, for the figure. "pinned" is in bytes.
    notes: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Loader:
    prepare: Callable[[Job], Callable[[], Tensors]]  # imports, and returns the call to time
    warm: tuple[Settings, ...] = ({},)  # candidates for the page cache and tmpfs
    cold: tuple[Settings, ...] = ({},)


def _each_file(job: Job, load_file: Callable[..., Tensors], **arguments: Any) -> Callable[[], Tensors]:
    files = job.checkpoint.files
    return lambda: {name: tensor for path in files for name, tensor in load_file(path, **arguments).items()}


def _headrace(job: Job) -> Callable[[], Tensors]:
    if "site" in job.arguments:
        sys.path.insert(0, job.arguments["site"])
    import headrace
    import headrace.torch

    def take_notes() -> None:
        job.notes["pinned"] = sum(usage["pinned_peak"] for usage in headrace.memory_usage().values())

    job.cleanup.callback(take_notes)
    return lambda: headrace.load(job.checkpoint.folder, device=job.device, framework="torch")


def _headrace_numpy(job: Job) -> Callable[[], Tensors]:
    import ml_dtypes  # noqa: F401 (gives NumPy its bfloat16)

    import headrace.numpy

    return _each_file(job, headrace.numpy.load_file)


def _safetensors(job: Job) -> Callable[[], Tensors]:
    import safetensors.torch

    return _each_file(job, safetensors.torch.load_file, device=job.device, **job.arguments)


def _safetensors_numpy(job: Job) -> Callable[[], Tensors]:
    import ml_dtypes  # noqa: F401 (gives NumPy its bfloat16)
    import safetensors.numpy

    return _each_file(job, safetensors.numpy.load_file, **job.arguments)


def _fastsafetensors(job: Job) -> Callable[[], Tensors]:
    import fastsafetensors.frameworks._torch
    from fastsafetensors.copier.nogds import load_library_func

    # It looks only for an unversioned libcudart.so, which PyTorch's wheels lack, so it is shown PyTorch's runtime.
    if runtime := re.search(r"/\S*/libcudart\S*", Path("/proc/self/maps").read_text()):
        fastsafetensors.cpp.load_library_functions(runtime[0])
    load_library_func()
    if job.arguments["nogds"]:
        job.notes["pinned"] = job.arguments["bbuf_size_kb"] << 10

    def load() -> Tensors:
        loader = fastsafetensors.SafeTensorsFileLoader(None, job.device, **job.arguments)
        job.cleanup.callback(loader.close)
        loader.add_filenames({0: job.checkpoint.files})
        buffers = loader.copy_files_to_device(allow_inflight=True)
        job.cleanup.callback(buffers.close)
        # The tensors share ownership of one allocation a file, so they need no clone.
        return dict(buffers.iter_local_tensors(loader.get_keys()))

    return load


def _instanttensor(job: Job) -> Callable[[], Tensors]:
    import instanttensor

    def load() -> Tensors:
        # By default it clones each tensor out of its ring, and the caller owns the clone.
        opened = instanttensor.safe_open(list(job.checkpoint.files), "pt", job.device, **job.arguments)
        reader = job.cleanup.enter_context(opened)
        job.notes["pinned"] = reader.chunk_size * reader.io_depth
        return dict(reader.tensors())

    return load


def _runai(job: Job) -> Callable[[], Tensors]:
    from runai_model_streamer import SafetensorsStreamer

    def load() -> Tensors:
        streamer = job.cleanup.enter_context(SafetensorsStreamer())
        streamer.stream_files(job.checkpoint.files, device=job.device, owned=True)
        return dict(streamer.get_tensors())

    return load


def _bounced(threads: int, block: int, direct: bool = False) -> Settings:
    """Without GDS fastsafetensors reads in blocks of its bounce buffer divided by twice its threads."""
    bounce_kib = 2 * threads * block >> 10
    return {"nogds": True, "max_threads": threads, "bbuf_size_kb": bounce_kib, "FASTSAFETENSORS_ODIRECT": int(direct)}


def _instant(backend: str, **arguments: int) -> Settings:
    return {"INSTANTTENSOR_BACKEND": backend, **arguments}


def _streamer(strategy: str, **settings: Any) -> Settings:
    """Its MEMORY_LIMIT is left alone: that bounds only the host ring, and a load onto a GPU uses a ring there."""
    named = {"fs_strategy": strategy, **settings}
    return {f"RUNAI_STREAMER_{name.upper()}": value for name, value in named.items()}


def _streamer_rings(workers: int, chunk: int, **settings: Any) -> Settings:
    return _streamer(
        "io_uring_buffered",
        fs_workers_per_mount=workers,
        fs_queue_depth=3 * workers,  # the least at which it starts them all
        fs_chunk_bytesize=chunk,
        **settings,
    )


_MMAP, _PREAD = {"backend": "mmap"}, {"backend": "pread"}
_GDS = ({"nogds": False},) if os.path.exists("/dev/nvidia-fs0") else ()

LOADERS = {
    "headrace": Loader(_headrace),
    "safetensors": Loader(_safetensors, (_MMAP,), (_MMAP,)),
    "safetensors-pread": Loader(_safetensors, (_PREAD,), (_PREAD,)),
    "fastsafetensors": Loader(
        _fastsafetensors,
        warm=(
            _bounced(16, MIB // 2),
            *(_bounced(CORES, size * MIB) for size in (1, 2, 4)),
            *(_bounced(max(CORES * 3 // 4, 1), size * MIB) for size in (2, 4)),
            *(_bounced(HALF, size * MIB) for size in (2, 4, 8)),
            _bounced(max(CORES * 3 // 8, 1), 4 * MIB),
        ),
        cold=(
            *(_bounced(threads, MIB // 2, direct=True) for threads in (8, 16)),
            _bounced(32, 2 * MIB, direct=True),
            _bounced(16, 4 * MIB),
            *_GDS,
        ),
    ),
    "instanttensor": Loader(
        _instanttensor,
        warm=(
            _instant("MMAP"),
            _instant("MMAP", concurrency=CORES, chunk_size=4 * MIB, io_depth=2 * CORES),
            _instant("MMAP", concurrency=CORES, chunk_size=MIB, io_depth=2 * CORES),
            _instant("URING_BUFFERED"),
            _instant("URING_BUFFERED", chunk_size=4 * MIB, io_depth=CORES + HALF),
        ),
        cold=(_instant("URING,AIO"), _instant("URING,AIO", io_depth=32), _instant("BUFFERED")),
    ),
    "runai": Loader(
        _runai,
        warm=(
            _streamer("sync_buffered"),
            _streamer("sync_buffered", concurrency=CORES, chunk_bytesize=4 * MIB, pinned_memory_mode="register"),
            _streamer_rings(HALF, 4 * MIB),
            _streamer_rings(CORES, 2 * MIB, pinned_memory_mode="register", device_ring_slots=8),
        ),
        cold=({}, {"RUNAI_STREAMER_FS_CHUNK_BYTESIZE": 2 * MIB}, _streamer("sync_buffered")),
    ),
    "headrace-numpy": Loader(_headrace_numpy),
    "safetensors-numpy": Loader(_safetensors_numpy, (_MMAP, _PREAD), (_MMAP, _PREAD)),
}
ON_GPU = ["headrace", "safetensors", "safetensors-pread", "fastsafetensors", "instanttensor", "runai"]
ON_CPU = ["headrace", "safetensors", "safetensors-pread", "headrace-numpy", "safetensors-numpy"]
