"""The disk's own rates for one cold file, with no loader and no GPU, by where the reads put their bytes.

They explain bench/load.py's cold figures. The start of each block that is read is checked.
"""

import argparse
import mmap
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from typing import NamedTuple

from loading import storage

BLOCK = 2 << 20
CHECKED = 64


class Way(NamedTuple):
    title: str
    flags: int
    reuses: bool  # each thread reads into one block of memory


WAYS = [
    Way("`O_DIRECT`, into a few reused buffers", os.O_DIRECT, True),
    Way("`O_DIRECT`, into memory the size of the file", os.O_DIRECT, False),
    Way("through the page cache", 0, True),
]


def read_all(path: Path, way: Way, memory: memoryview, threads: int) -> list[bytes]:
    """Each thread has a stretch of the file and a descriptor to itself, so that the kernel reads ahead for it."""
    blocks = len(memory) // BLOCK

    def read_stretch(thread: int) -> list[bytes]:
        starts = []
        with open(os.open(path, os.O_RDONLY | way.flags), "rb", buffering=0) as file:
            for block in range(blocks * thread // threads, blocks * (thread + 1) // threads):
                to = memory[BLOCK * (thread if way.reuses else block) :][:BLOCK]
                if os.preadv(file.fileno(), [to], BLOCK * block) != BLOCK:
                    raise OSError(f"a read of block {block} fell short")
                starts.append(bytes(to[:CHECKED]))
        return starts

    with ThreadPoolExecutor(threads) as pool:
        return [start for starts in pool.map(read_stretch, range(threads)) for start in starts]


def measure(path: Path, threads: int, rounds: int) -> dict[Way, list[float]]:
    size = path.stat().st_size // BLOCK * BLOCK
    if size < threads * BLOCK:
        raise OSError(f"it has less than {BLOCK >> 20} MiB for each thread")
    with path.open("rb") as file:
        expected = [os.pread(file.fileno(), CHECKED, offset) for offset in range(0, size, BLOCK)]
    memory = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
    memory.madvise(mmap.MADV_HUGEPAGE)
    rates: dict[Way, list[float]] = {way: [] for way in WAYS}
    for way in (WAYS + WAYS[::-1]) * rounds:
        storage.evict([str(path)])
        memory[:: mmap.PAGESIZE] = bytes(size // mmap.PAGESIZE)  # faults it in, and spoils what the last way read
        start = time.perf_counter()
        starts = read_all(path, way, memoryview(memory), threads)
        rates[way].append(size / (time.perf_counter() - start) / 1e9)
        if starts != expected:
            raise OSError(f"reading {way.title} gave wrong bytes")
    return rates


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="of your own, on a disk, and less than half the size of RAM")
    parser.add_argument(
        "--threads", type=int, default=8, help="a disk with long waits needs more (default: %(default)s)"
    )
    parser.add_argument("--rounds", type=int, default=2, help="A B B A is one (default: %(default)s)")
    options = parser.parse_args()
    if min(options.threads, options.rounds) < 1:
        parser.error("threads and rounds must be at least 1")
    try:
        rates = measure(options.file, options.threads, options.rounds)
    except (OSError, storage.StorageError) as error:
        sys.exit(f"{options.file}: {error}")
    print(f"Linux {os.uname().release}, {storage.file_system(options.file)}, {options.threads} threads")
    print(f"| {options.file.stat().st_size / 1e9:.2f} GB, {2 * options.rounds} runs | GB/s | spread |\n|---|--:|--:|")
    for way, figures in rates.items():
        print(f"| {way.title} | {median(figures):.2f} | {min(figures):.2f} to {max(figures):.2f} |")


if __name__ == "__main__":
    main()
