"""Compares headrace's loads of one model as GGUF and as safetensors, each figure in a fresh process.

Both copies are written to one tmpfs in the same way. The GGUF is one file, with a vocabulary the size of Llama 3's.
Each load is checked against checksums.
"""

import argparse
import dataclasses
import gc
import json
import mmap
import os
import shutil
import signal
import struct
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from loading import checkpoints, figure, machine, processes, storage, summary
from loading.checkpoints import Checkpoint

ALIGNMENT = 32
STRING, ARRAY, BF16 = 8, 9, 30
VOCABULARY = {"tokenizer.ggml.tokens": 128_256, "tokenizer.ggml.merges": 280_147}
PIECE = 32 << 20


class Copy(NamedTuple):
    source: str
    start: int
    size: int
    to: int


def _string(text: str) -> bytes:
    return struct.pack("<Q", len(text.encode())) + text.encode()


def _metadata() -> list[bytes]:
    words = [_string("Ġword-piece-ab"[: 1 + number * 7 % 13] + str(number % 10)) for number in range(1000)]
    entries = [_string("general.architecture") + struct.pack("<I", STRING) + _string("llama")]
    for key, count in VOCABULARY.items():
        items = b"".join(words) * (count // len(words)) + b"".join(words[: count % len(words)])
        entries.append(_string(key) + struct.pack("<IIQ", ARRAY, STRING, count) + items)
    return entries


def _plan_gguf(files: list[str]) -> tuple[bytes, list[Copy]]:
    """The header, and the copies with places that count from its end."""
    entries, copies, end = [], [], 0
    for path in files:
        with open(path, "rb") as file:
            (length,) = struct.unpack("<Q", file.read(8))
            tensors = json.loads(file.read(length))
        tensors.pop("__metadata__", None)
        for name, tensor in tensors.items():
            shape, (start, stop) = tensor["shape"], tensor["data_offsets"]
            entries.append(_string(name) + struct.pack(f"<I{len(shape)}QIQ", len(shape), *shape[::-1], BF16, end))
            copies.append(Copy(path, 8 + length + start, stop - start, end))
            end += stop - start + (start - stop) % ALIGNMENT
    metadata = _metadata()
    header = b"".join([b"GGUF", struct.pack("<IQQ", 3, len(entries), len(metadata)), *metadata, *entries])
    return header + bytes(-len(header) % ALIGNMENT), copies


def _write(path: Path, header: bytes, copies: list[Copy]) -> None:
    """Fills the file through a mapping, as a tmpfs lets only one write() at a time into a file."""

    def fill(data: memoryview, piece: Copy) -> None:
        with open(piece.source, "rb") as source:
            source.seek(piece.start)
            source.readinto(data[len(header) + piece.to :][: piece.size])

    pieces = [
        Copy(copy.source, copy.start + at, min(PIECE, copy.size - at), copy.to + at)
        for copy in copies
        for at in range(0, copy.size, PIECE)
    ]
    with open(path, "w+b") as file:
        file.write(header)
        file.truncate(len(header) + copies[-1].to + copies[-1].size)
        with mmap.mmap(file.fileno(), 0) as mapping, memoryview(mapping) as data, ThreadPoolExecutor(8) as pool:
            list(pool.map(partial(fill, data), pieces))


def write_both(model: Checkpoint, scratch: Path) -> dict[str, Checkpoint]:
    folders = {"safetensors": scratch / "safetensors", "GGUF": scratch / "gguf"}
    for folder in folders.values():
        folder.mkdir()
    for index in model.folder.glob("*.index.json"):
        shutil.copy(index, folders["safetensors"])
    jobs = [(folders["GGUF"] / "model.gguf", *_plan_gguf(model.files))]
    jobs += [(folders["safetensors"] / Path(p).name, b"", [Copy(p, 0, os.path.getsize(p), 0)]) for p in model.files]
    with ThreadPoolExecutor(len(jobs)) as pool:
        list(pool.map(lambda job: _write(*job), jobs))
    storage.warm([str(job[0]) for job in jobs])
    return {name: dataclasses.replace(model, folder=folder, files=[]) for name, folder in folders.items()}


def _measure(checkpoint: Checkpoint, device: str) -> dict[str, Any]:
    from headrace import _native

    result = figure.measure("headrace", {}, checkpoint, device, sampled=False)
    start = time.perf_counter()
    _native.open_checkpoint(os.fsencode(checkpoint.folder), False)
    return result | {"opening": time.perf_counter() - start}


def _must(result: dict[str, Any]) -> dict[str, Any]:
    if "error" in result:
        sys.exit(f"{result.get('output', '')}\nerror: {result['error']}".strip())
    return result


def _print_table(figures: dict[str, list[dict[str, Any]]], size: int, link: list[float]) -> None:
    print("| format | loads | ms, median (least to most) | GB/s | share of the link | opening again, ms |")
    print("|---|---|---|---|---|---|")
    for name, results in figures.items():
        times = [result["seconds"] * 1e3 for result in results]
        rate = size / median(times) * 1e3
        share = f"{rate / median(link):.1%}" if link else "no link"
        spread = f"{median(times):.1f} ({min(times):.1f} to {max(times):.1f})"
        opening = median(result["opening"] for result in results) * 1e3
        print(f"| {name} | {len(times)} | {spread} | {rate / 1e9:.1f} | {share} | {opening:.2f} |")


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", type=Path, required=True, help="a folder that bench/load.py --make-only wrote")
    parser.add_argument("--scratch", type=Path, required=True, help="a tmpfs with room for the model twice")
    parser.add_argument("--device", default="cuda:0", help="cuda:N or cpu (default: %(default)s)")
    parser.add_argument("--rounds", type=int, default=3, help="A B B A is one (default: %(default)s)")
    parser.add_argument("--seconds", type=float, default=16, help="no further round starts that would end after this")
    options = parser.parse_args()
    options.device = "cuda:0" if options.device == "cuda" else options.device
    return options


def main() -> None:
    options = _options()
    began = time.perf_counter()
    model = checkpoints.read(options.model)
    options.scratch.mkdir(parents=True, exist_ok=True)
    if shutil.disk_usage(options.scratch).free < 2 * model.tensor_bytes + (32 << 20):
        sys.exit(f"error: {options.scratch} needs {2 * model.tensor_bytes / 1e9:.1f} GB free")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("terminated"))  # so that the copies are removed
    gc.freeze()  # or a collection in a child would copy every page of PyTorch's objects, on the clock
    run = {"machine": machine.describe(), "file_system": storage.file_system(options.scratch), "link": []}
    with (
        processes.helper(partial(machine.hold_open, options.device)),
        tempfile.TemporaryDirectory(prefix="headrace-bench-", dir=options.scratch) as scratch,
    ):
        copies = write_both(model, Path(scratch))
        print(f"Both copies took {time.perf_counter() - began:.1f} s to write.\n")
        if options.device != "cpu":
            run |= _must(processes.isolated(partial(machine.measure_link, options.device), 60))
        figures: dict[str, list[dict[str, Any]]] = {name: [] for name in copies}
        for _ in range(options.rounds):
            start = time.perf_counter()
            for name in [*copies, *reversed(copies)]:
                figures[name].append(_must(processes.isolated(partial(_measure, copies[name], options.device), 60)))
            now = time.perf_counter()
            if (now - began) + (now - start) > options.seconds:
                break
        _print_table(figures, model.tensor_bytes, run["link"])
        print(f"\n{model.tensor_bytes / 1e9:.2f} GB. {summary.hardware(run)}", flush=True)


if __name__ == "__main__":
    main()
