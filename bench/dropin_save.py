"""Times `save_file` of headrace and of safetensors, from a device to a new file.

All saves run in one process, in the order A B B A, and each of headrace's pins its staging memory afresh. Each file
is read back and checked against checksums, and all must have the same header.
"""

import argparse
import signal
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import safetensors.torch
import torch
from loading import checkpoints, checksums, machine, memory, processes, storage, summary

import headrace
import headrace.torch

PEER = "safetensors"


def _choose(model: checkpoints.Checkpoint, limit: float) -> dict[str, Any]:
    chosen, size = {}, 0
    for name, facts in model.checksums.items():
        chosen[name] = facts
        size += torch.Size(facts["shape"]).numel() * 2
        if size >= limit:
            break
    return chosen


def _header(path: Path) -> bytes:
    with open(path, "rb") as file:
        return file.read(int.from_bytes(file.read(8), "little"))


def _save(saver: str, tensors: dict[str, torch.Tensor], path: Path) -> dict[str, float]:
    save_file = safetensors.torch.save_file if saver == PEER else headrace.torch.save_file
    headrace.trim()
    before = memory.reset_host_peak()
    start = time.perf_counter()
    save_file(tensors, path, {"format": "pt"})
    return {"seconds": time.perf_counter() - start, "host": memory.host_peak() - before}


def _contest(options: argparse.Namespace, path: Path) -> dict[str, Any]:
    expected = _choose(checkpoints.read(options.model), options.gigabytes * 1e9)
    tensors = headrace.load(options.model, options.device, names=expected)
    savers = ["headrace", PEER]
    figures: dict[str, list[dict[str, float]]] = {saver: [] for saver in savers}
    headers = set()
    for saver in [*savers, *reversed(savers)] * options.rounds:
        figures[saver].append(_save(saver, tensors, path))
        print(saver, figures[saver][-1], flush=True)
        headers.add(_header(path))
        checksums.check(headrace.torch.load_file(path, options.device), expected, options.device)
        path.unlink()
    if len(headers) != 1:
        raise ValueError("the files' headers differ")
    device = "the CPU" if options.device == "cpu" else torch.cuda.get_device_name(options.device)
    return {"figures": figures, "bytes": sum(tensor.nbytes for tensor in tensors.values()), "device": device}


def _print_table(figures: dict[str, list[dict[str, float]]], size: int) -> None:
    print("| saver | saves | s, median (least to most) | GB/s | times safetensors | most host memory added, MiB |")
    print("|---|---|---|---|---|---|")
    peer = median(result["seconds"] for result in figures[PEER])
    for saver, results in figures.items():
        times = [result["seconds"] for result in results]
        middle, host = median(times), max(result["host"] for result in results) / 2**20
        spread = f"{middle:.3f} ({min(times):.3f} to {max(times):.3f})"
        print(f"| {saver} | {len(times)} | {spread} | {size / middle / 1e9:.2f} | {peer / middle:.2f} | {host:.0f} |")


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("--model", type=Path, required=True, help="a folder that bench/load.py --make-only wrote")
    add("--scratch", type=Path, required=True, help="a tmpfs with room for the model")
    add("--device", default="cuda:0", help="cuda:N or cpu (default: %(default)s)")
    add("--gigabytes", type=float, default=3, help="save the model's tensors up to this size (default: %(default)s)")
    add("--rounds", type=int, default=1, help="A B B A is one (default: %(default)s)")
    options = parser.parse_args()
    options.device = "cuda:0" if options.device == "cuda" else options.device
    return options


def main() -> None:
    options = _options()
    options.scratch.mkdir(parents=True, exist_ok=True)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("terminated"))  # so that the file is removed
    run = {"machine": machine.describe(), "file_system": storage.file_system(options.scratch), "link": []}
    with tempfile.TemporaryDirectory(prefix="headrace-bench-", dir=options.scratch) as scratch:
        result = processes.isolated(partial(_contest, options, Path(scratch, "model.safetensors")), 60 * options.rounds)
    if "error" in result:
        sys.exit(f"{result.get('output', '')}\nerror: {result['error']}".strip())
    _print_table(result["figures"], result["bytes"])
    print(f"\n{result['bytes'] / 1e9:.2f} GB from {result['device']}. {summary.hardware(run)}", flush=True)


if __name__ == "__main__":
    main()
