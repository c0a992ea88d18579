"""Times loads of a file of torch.save against the same tensors as safetensors, and `headrace convert` against `cp`.

The files are in the page cache. The tensors are shaped as those of Llama-3.2-3B with an untied head, 7.2 GB in all.
"""

import argparse
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

import headrace
import headrace.torch

Tensors = dict[str, torch.Tensor]
LAYER = [(3072, 3072)] * 2 + [(1024, 3072)] * 2 + [(8192, 3072)] * 3 + [(3072,)] * 2


def make(layers: int, device: str) -> Tensors:
    shapes = LAYER * layers + [(128256 * layers // 28, 3072)] * 2
    return {f"t{i:03}": torch.randn(shape, dtype=torch.bfloat16, device=device) for i, shape in enumerate(shapes)}


def contest(
    runs: dict[str, Callable[[], Any]], check: Callable[[Any], bool], size: int, rounds: int, patience: float
) -> None:
    """In the order A B B A. One that has taken `patience` seconds in all does not run again."""
    times: dict[str, list[float]] = {name: [] for name in runs}
    for name in [*runs, *reversed(runs)] * rounds:
        if sum(times[name]) > patience:
            continue
        start = time.perf_counter()
        result = runs[name]()
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        times[name].append(time.perf_counter() - start)
        if not check(result):
            raise SystemExit(f"{name} gave wrong values")
        del result
        torch.cuda.empty_cache()
    for name, seconds in times.items():
        rates = [size / 1e9 / each for each in seconds]
        print(f"{name}: {statistics.median(rates):.2f} GB/s ({min(rates):.2f} to {max(rates):.2f}, n={len(rates)})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda:0")
    parser.add_argument("--layers", type=int, default=28)
    parser.add_argument("--rounds", type=int, default=4)
    parser.add_argument("--patience", type=float, default=30, help="seconds for each contender")
    parser.add_argument("--folder", help="where the files go, such as /dev/shm")
    parser.add_argument("--command", default="headrace")
    parser.add_argument("--only", choices=["load", "convert"])
    options = parser.parse_args()
    device = options.device

    expected = make(options.layers, device)
    size = sum(tensor.nbytes for tensor in expected.values())
    hardware = "CPU" if device == "cpu" else torch.cuda.get_device_name(device)
    print(f"{hardware}, PyTorch {torch.__version__}, {len(expected)} tensors, {size / 1e9:.1f} GB")

    def is_right(tensors: Tensors) -> bool:
        return tensors.keys() == expected.keys() and all(torch.equal(tensors[n], expected[n]) for n in expected)

    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        pickled, plain, copy = (Path(folder, name) for name in ("model.pt", "model.safetensors", "copy.safetensors"))
        torch.serialization.set_crc32_options(False)  # no reader checks them
        with ThreadPoolExecutor() as pool:
            jobs = [pool.submit(torch.save, expected, pickled)]
            if options.only != "convert":
                jobs.append(pool.submit(safetensors.torch.save_file, expected, plain))
        for job in jobs:
            job.result()

        def write(*command: object) -> None:
            subprocess.run([*map(str, command), pickled, copy], check=True, stdout=subprocess.DEVNULL)

        def is_copy(_: None) -> bool:
            tensors = headrace.load(copy, device=device, framework="torch")
            copy.unlink()
            return is_right(tensors)

        if options.only != "convert":
            for path in (pickled, plain):
                headrace.load(path, device=device, framework="torch")
            loads = {
                "load_file, safetensors": lambda: headrace.torch.load_file(plain, device),
                "load_pt": lambda: headrace.torch.load_pt(pickled, device),
                "headrace.load": lambda: headrace.load(pickled, device=device, framework="torch"),
                "torch.load": lambda: torch.load(pickled, device, weights_only=True),
                "torch.load, mmap": lambda: torch.load(pickled, device, weights_only=True, mmap=True),
            }
            contest(loads, is_right, size, options.rounds, options.patience)
        if options.only != "load":
            writes = {
                "convert, which syncs": lambda: write(options.command, "convert"),
                "cp": lambda: write("cp", "--reflink=never"),
                "cp and sync": lambda: write("sh", "-c", 'cp --reflink=never "$0" "$1" && sync "$1"'),
            }
            contest(writes, is_copy, size, options.rounds, options.patience)


if __name__ == "__main__":
    main()
