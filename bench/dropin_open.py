"""Times a `get_tensor` loop under safe_open, and the iterator, against safetensors. Each figure has a fresh process.

The clock runs from opening the first file until the caller holds every tensor and the device is synchronized.
"""

import gc
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import safetensors
import torch
from loading import checkpoints, checksums, figure, machine, processes, storage
from loading.checkpoints import Checkpoint
from loading.options import parse

import headrace
import headrace.torch  # imports stay off the clock

Loader = Callable[[Checkpoint, str], dict[str, torch.Tensor]]


def loop(safe_open: Any, checkpoint: Checkpoint, device: str, **options: str) -> dict[str, torch.Tensor]:
    tensors = {}
    for path in checkpoint.files:
        with safe_open(path, "pt", device, **options) as file:
            for name in file.keys():  # noqa: SIM118 (it is no dict)
                tensors[name] = file.get_tensor(name)
    return tensors


LOADERS: dict[str, Loader] = {
    "headrace.safe_open, get_tensor loop": partial(loop, headrace.safe_open),
    "headrace.iterate, 1 GiB budget": lambda checkpoint, device: dict(headrace.iterate(checkpoint.folder, device)),
    "safetensors, get_tensor loop, mmap": partial(loop, safetensors.safe_open, backend="mmap"),
    "safetensors, get_tensor loop, pread": partial(loop, safetensors.safe_open, backend="pread"),
}


def measure(load: Loader, checkpoint: Checkpoint, device: str) -> dict[str, Any]:
    if device != "cpu":
        figure._make_context(device)
    start = time.perf_counter()
    tensors = load(checkpoint, device)
    figure._finish(tensors, device)
    seconds = time.perf_counter() - start
    checksums.check(tensors, checkpoint.checksums, device)
    return {"seconds": seconds}


def must(job: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    result = processes.isolated(job, 60)
    if "error" in result:
        sys.exit(f"{result.get('output', '')}\nerror: {result['error']}".strip())
    return result


def row(name: str, seconds: list[float], size: int, link: float | None) -> str:
    median = statistics.median(seconds)
    share = f"{size / median / link:.0%}" if link else "-"
    spread = f"{min(seconds):.3f} to {max(seconds):.3f}"
    return f"| {name} | {median:.3f} | {spread} | {len(seconds)} | {size / median / 1e9:.1f} | {share} |"


def main() -> None:
    options = parse(__doc__)
    device = options.device
    checkpoint = checkpoints.read(options.model)
    storage.keep_warm(checkpoint.files)
    gc.freeze()  # or a collection in a child would copy every page of PyTorch's objects, on the clock

    seconds: dict[str, list[float]] = {name: [] for name in LOADERS}
    with processes.helper(partial(machine.hold_open, device)):
        gpu = must(partial(machine.measure_link, device)) if device != "cpu" else {}
        for name in [*LOADERS, *reversed(LOADERS)] * options.rounds:
            seconds[name].append(must(partial(measure, LOADERS[name], checkpoint, device))["seconds"])
            print(f"{seconds[name][-1]:.3f} s {name}", file=sys.stderr, flush=True)

    link = statistics.median(gpu["link"]) if gpu else None
    host = machine.describe()
    where = f"{gpu['gpu']}, link {link / 1e9:.1f} GB/s" if link else "the CPU"
    print(f"{checkpoint.tensor_bytes / 1e9:.2f} GB from the page cache to {where}; {host['cores']} of {host['cpu']}\n")
    print("| loader | median s | range | runs | GB/s | of the link |\n|---|--:|--:|--:|--:|--:|")
    for name, times in seconds.items():
        print(row(name, times, checkpoint.tensor_bytes, link))


if __name__ == "__main__":
    main()
