"""Times headrace.torch.to against PyTorch's own `to`, in both directions, on tensors shaped as a 7B model's are."""

import argparse
import statistics
import time
from collections.abc import Callable

import torch

import headrace.torch

Tensors = list[torch.Tensor]
LAYER = [(4096, 4096)] * 4 + [(11008, 4096)] * 3 + [(4096,)] * 2
MOVERS: dict[str, Callable[[Tensors, str], Tensors]] = {
    "headrace": headrace.torch.to,
    "PyTorch": lambda tensors, device: [tensor.to(device) for tensor in tensors],
    "PyTorch, non_blocking": lambda tensors, device: [tensor.to(device, non_blocking=True) for tensor in tensors],
}


def seconds(mover: str, tensors: Tensors, device: str, expected: Tensors) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    moved = MOVERS[mover](tensors, device)
    torch.cuda.synchronize()
    elapsed = time.perf_counter() - start
    if not all(torch.equal(tensor.cuda(), original) for tensor, original in zip(moved, expected, strict=True)):
        raise SystemExit(f"{mover} moved wrong values to {device}")
    return elapsed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=2)
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--alone", action="store_true", help="leave out PyTorch, which takes most of the time")
    options = parser.parse_args()

    on_gpu: Tensors = []
    while (size := sum(tensor.nbytes for tensor in on_gpu)) < options.gigabytes * 1e9:
        on_gpu += [torch.randn(shape, dtype=torch.bfloat16, device="cuda") for shape in LAYER]
    on_cpu = headrace.torch.to(on_gpu, "cpu")
    print(f"{torch.cuda.get_device_name()}, {len(on_gpu)} tensors, {size / 1e9:.1f} GB")
    movers = ["headrace"] if options.alone else list(MOVERS)
    for source, device in ((on_cpu, "cuda"), (on_gpu, "cpu")):
        rates: dict[str, list[float]] = {mover: [] for mover in movers}
        for mover in movers + (movers + movers[::-1]) * options.rounds:
            rates[mover].append(size / 1e9 / seconds(mover, source, device, on_gpu))
        for mover, (first, *rest) in rates.items():
            spread = f"{min(rest):.1f} to {max(rest):.1f}; the first run {first:.1f}"
            print(f"to {device}, {mover}: {statistics.median(rest):.1f} GB/s ({spread})", flush=True)


if __name__ == "__main__":
    main()
