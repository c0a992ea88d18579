"""The disk's own rates for one cold file, beside loads of that file: whole, cast, and a quarter of each matrix.

A rate counts the whole file, except that a quarter by rows counts only its own bytes. Every result is checked.
"""

import argparse
import mmap
import os
import re
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import safetensors.torch
import torch
from loading import machine, storage

import headrace

BLOCK = 2 << 20
CHECKED = 64
THREADS = (8, 32)
BUFFERED = "through the page cache"


class Way(NamedTuple):
    title: str
    run: Callable[[], Any]
    is_right: Callable[[Any], bool]
    share: float = 1  # of the file that has to be read


class Figure(NamedTuple):
    seconds: float
    read: int
    cached: float


def read_all(path: Path, flags: int, memory: memoryview, threads: int) -> list[bytes]:
    """Each thread has a stretch of the file and a descriptor to itself, so that the kernel reads ahead for it."""
    blocks = path.stat().st_size // BLOCK

    def read_stretch(thread: int) -> list[bytes]:
        starts, to = [], memory[BLOCK * thread :][:BLOCK]
        with open(os.open(path, os.O_RDONLY | flags), "rb", buffering=0) as file:
            for block in range(blocks * thread // threads, blocks * (thread + 1) // threads):
                if os.preadv(file.fileno(), [to], BLOCK * block) != BLOCK:
                    raise OSError(f"a read of block {block} fell short")
                starts.append(bytes(to[:CHECKED]))
        return starts

    with ThreadPoolExecutor(threads) as pool:
        return [start for starts in pool.map(read_stretch, range(threads)) for start in starts]


def plain_reads(path: Path) -> list[Way]:
    with path.open("rb") as file:
        expected = [os.pread(file.fileno(), CHECKED, block * BLOCK) for block in range(path.stat().st_size // BLOCK)]
    memory = mmap.mmap(-1, max(THREADS) * BLOCK, mmap.MAP_PRIVATE)
    memory.madvise(mmap.MADV_HUGEPAGE)
    return [
        Way(f"{title}, {threads} threads", partial(read_all, path, flags, memoryview(memory), threads), expected.__eq__)
        for title, flags in ((BUFFERED, 0), ("`O_DIRECT`", os.O_DIRECT))
        for threads in THREADS
    ]


def quarter(dimension: int, _: str, shape: tuple[int, ...]) -> tuple[slice, ...]:
    if len(shape) < 2:
        return (slice(None),) * len(shape)
    return (*(slice(None),) * dimension, slice(shape[dimension] // 4, shape[dimension] // 2))


def loads(path: Path, device: str) -> list[Way]:
    whole = safetensors.torch.load_file(path, device=device, backend="pread")

    def way(title: str, expect: Callable[[torch.Tensor], torch.Tensor], **options: Any) -> Way:
        def is_right(tensors: dict[str, torch.Tensor]) -> bool:
            return all(torch.equal(tensors[name], expect(tensor)) for name, tensor in whole.items())

        return Way(f"headrace, {title}", partial(headrace.load, path, device, **options), is_right)

    rows = way("a quarter by rows", lambda tensor: tensor[quarter(0, "", tensor.shape)], slices=partial(quarter, 0))
    return [
        way("whole", lambda tensor: tensor),
        way("cast to f16", torch.Tensor.half, dtype=torch.float16),
        rows._replace(share=1 / 4),
        way("a quarter by columns", lambda tensor: tensor[quarter(1, "", tensor.shape)], slices=partial(quarter, 1)),
    ]


def bytes_from_disk() -> int:
    return int(re.findall(r"^read_bytes: (\d+)", Path("/proc/self/io").read_text(), re.MULTILINE)[0])


def measure(path: Path, way: Way, device: str) -> Figure:
    storage.evict([str(path)])
    before, start = bytes_from_disk(), time.perf_counter()
    result = way.run()
    if device != "cpu":
        torch.cuda.synchronize(device)
    figure = Figure(time.perf_counter() - start, bytes_from_disk() - before, storage.cached_share([str(path)]))
    if not way.is_right(result):
        raise OSError(f"{way.title} gave wrong bytes")
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="safetensors of floats, of your own, on a disk, and smaller than RAM")
    parser.add_argument("--device", default="cuda:0", help="cuda:N or cpu (default: %(default)s)")
    parser.add_argument("--rounds", type=int, default=2, help="A B B A is one (default: %(default)s)")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("rounds must be at least 1")
    try:
        ways = plain_reads(options.file) + loads(options.file, options.device)
        figures: dict[str, list[Figure]] = {way.title: [] for way in ways}
        for way in (ways + ways[::-1]) * options.rounds:
            figures[way.title].append(measure(options.file, way, options.device))
    except (OSError, storage.StorageError) as error:
        sys.exit(f"{options.file}: {error}")

    host, size = machine.describe(), options.file.stat().st_size
    rates = {way.title: [way.share * size / run.seconds / 1e9 for run in figures[way.title]] for way in ways}
    best = max(median(runs) for title, runs in rates.items() if title.startswith(BUFFERED))
    target = "the CPU" if options.device == "cpu" else torch.cuda.get_device_name(options.device)
    print(f"{host['cores']} of {host['cpu']}, Linux {host['kernel']}, {storage.file_system(options.file)}, to {target}")
    print(f"| {size / 1e9:.2f} GB, {2 * options.rounds} runs | s | GB read | GB/s | of the best buffered | cached |")
    print("|---|--:|--:|--:|--:|--:|")
    for title, runs in figures.items():
        seconds, read, cached = map(median, zip(*runs, strict=True))
        rate = median(rates[title])
        print(
            f"| {title} | {seconds:.2f} | {read / 1e9:.2f} | {rate:.2f} ({min(rates[title]):.2f} to "
            f"{max(rates[title]):.2f}) | {rate / best:.0%} | {cached:.0%} |"
        )


if __name__ == "__main__":
    main()
