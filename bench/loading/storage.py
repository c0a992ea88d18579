"""Puts a checkpoint's files in the page cache, out of it or on a tmpfs, and verifies that they are."""

import contextlib
import ctypes
import mmap
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy

_READ = 4 << 20
_STRETCH = 256 << 20
_libc = ctypes.CDLL(None, use_errno=True)
_libc.mincore.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_void_p]


class StorageError(Exception):
    """The files cannot be put in the state that a figure claims."""


def _in_threads(work: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(work, items))


def file_system(path: Path) -> str:
    listing = subprocess.run(["df", "--output=fstype", path], capture_output=True, text=True, check=True)
    return listing.stdout.split()[-1]


def _cached_pages(path: str) -> tuple[int, int]:
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as mapping:
        pages = numpy.zeros(-(-len(mapping) // mmap.PAGESIZE), numpy.uint8)
        address = numpy.frombuffer(mapping, numpy.uint8).ctypes.data
        if _libc.mincore(address, len(mapping), pages.ctypes.data) != 0:
            raise StorageError(f"mincore failed on {path}: {os.strerror(ctypes.get_errno())}")
    return int(numpy.count_nonzero(pages & 1)), len(pages)


def cached_share(files: list[str]) -> float:
    cached, total = zip(*_in_threads(_cached_pages, files), strict=True)
    return sum(cached) / sum(total)


def _drop(path: str) -> None:
    with open(path, "rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _read_stretch(stretch: tuple[str, int]) -> None:
    path, start = stretch
    buffer = bytearray(_READ)
    with open(path, "rb", buffering=0) as file:
        file.seek(start)
        while file.tell() < start + _STRETCH and file.readinto(buffer):
            pass


def evict(files: list[str]) -> None:
    # Pages that the last loader's read-ahead still has in flight survive one try.
    for _ in range(10):
        _in_threads(_drop, files)
        if (share := cached_share(files)) == 0:
            return
        time.sleep(0.1)
    raise StorageError(f"{share:.2%} of the files stays cached: are they on a disk, your own, and mapped by nobody?")


def warm(files: list[str]) -> None:
    """Refills the cache by ordinary reads, because its page sizes depend on who filled it and affect every loader."""
    _in_threads(_drop, files)
    stretches = [(path, start) for path in files for start in range(0, os.path.getsize(path), _STRETCH)]
    # The kernel promotes a page on its first few uses, and the first loader must not pay for that.
    for _ in range(3):
        _in_threads(_read_stretch, stretches)


def keep_warm(files: list[str]) -> None:
    """The kernel may drop a few pages at any time, and then a second try is enough."""
    for _ in range(3):
        if cached_share(files) == 1:
            return
        warm(files)
    raise StorageError(f"only {cached_share(files):.2%} of the files fits in the page cache")


@contextlib.contextmanager
def copied_to_tmpfs(folder: Path, tmpfs: Path) -> Iterator[Path]:
    if not tmpfs.is_dir() or file_system(tmpfs) != "tmpfs":
        raise StorageError(f"{tmpfs} is not a folder on a tmpfs; name one with --tmpfs")
    sources = [path for path in folder.iterdir() if path.is_file()]
    needed, free = sum(path.stat().st_size for path in sources), shutil.disk_usage(tmpfs).free
    if free < needed:
        raise StorageError(f"{tmpfs} has {free / 1e9:.1f} GB free of {needed / 1e9:.1f} needed; see --tmpfs")
    with tempfile.TemporaryDirectory(prefix="headrace-bench-", dir=tmpfs) as copy:
        _in_threads(lambda source: shutil.copyfile(source, Path(copy, source.name)), sources)
        yield Path(copy)


@contextlib.contextmanager
def under_overlay(folder: Path) -> Iterator[Path]:
    """The folder as the lower layer of an overlayfs, which is where a container's image has its files."""
    with tempfile.TemporaryDirectory(prefix="headrace-bench-", dir=folder.parent) as scratch:
        upper, work, merged = layers = [Path(scratch, name) for name in ("upper", "work", "merged")]
        for layer in layers:
            layer.mkdir()
        options = f"lowerdir={folder.resolve()},upperdir={upper},workdir={work}"
        command = ["mount", "-t", "overlay", "-o", options, "overlay", str(merged)]
        if (mounted := subprocess.run(command, capture_output=True, text=True, check=False)).returncode:
            raise StorageError(f"an overlayfs cannot be mounted: {mounted.stderr.strip()}")
        try:
            yield merged
        finally:
            subprocess.run(["umount", merged], check=True)
