"""Measures the built-in kernels beside PyTorch's, in GB/s of bytes read plus bytes written.

Each contest runs in the order A B B A on random data, after the two outputs have been compared in every bit.
"""

import argparse
import json
import math
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import torch
from ops_binding import LAYOUTS, Operations, bits, upsampled_shape, upsampling
from torch import Tensor

NAMES = {torch.bfloat16: "bf16", torch.float16: "f16", torch.float32: "f32"}
CALLS = 4  # in a row, each timed on its own


@dataclass
class Contest:
    name: str
    ceiling: str  # "fill" or "copy"
    moved: int
    out: Tensor
    ours: Callable[[Tensor], object]
    theirs: Callable[[Tensor], object]


@dataclass
class Rate:
    median: float
    spread: float  # between the quartiles, as a share of the median

    def __str__(self) -> str:
        return f"{self.median:7.1f} ±{self.spread / 2:5.1%}"


def seconds_of_calls(work: Callable[[], object], device: str) -> list[float]:
    if device == "cpu":
        marks = [time.perf_counter()]
        for _ in range(CALLS):
            work()
            marks.append(time.perf_counter())
        return [marks[i + 1] - marks[i] for i in range(CALLS)]
    events = [torch.cuda.Event(enable_timing=True) for _ in range(CALLS + 1)]
    # One call runs ahead of each event, so the GPU never waits for the host.
    for event in events:
        work()
        event.record()
    events[-1].synchronize()
    return [events[i].elapsed_time(events[i + 1]) / 1e3 for i in range(CALLS)]


def rate(moved: int, seconds: list[float]) -> Rate:
    low, median, high = statistics.quantiles([moved / taken / 1e9 for taken in seconds], n=4)
    return Rate(median, (high - low) / median)


def race(a: Callable[[], object], b: Callable[[], object], device: str, rounds: int) -> list[list[float]]:
    seconds: list[list[float]] = [[], []]
    for side in (0, 1, 1, 0) * rounds:
        seconds[side] += seconds_of_calls((a, b)[side], device)
    return seconds


def check(contest: Contest) -> None:
    expected = torch.empty_like(contest.out)
    contest.theirs(expected)
    torch.bitwise_not(bits(expected), out=bits(contest.out))
    contest.ours(contest.out)
    if not torch.equal(bits(contest.out), bits(expected)):
        raise SystemExit(f"{contest.name}: the output differs from PyTorch's")


def measure_ceilings(device: str, size: int, rounds: int) -> dict[str, Rate]:
    source = torch.randn(size // 4, device=device)
    out = torch.empty_like(source)
    fill, copy = race(partial(out.fill_, 1.37), partial(out.copy_, source), device, rounds)
    return {"fill": rate(size, fill), "copy": rate(2 * size, copy)}


def upsampling_contest(
    ops: Operations, size: int, dtype: torch.dtype, layout: str, channels: int, scale: float
) -> Contest:
    side = 512 if size >= 1 << 29 else 32
    batch = max(1, round(size / (channels * (side * max(scale, 1)) ** 2 * dtype.itemsize)))
    empty = partial(torch.empty, dtype=dtype, device=ops.name, memory_format=LAYOUTS[layout])
    images = empty((batch, channels, side, side)).normal_()
    request = upsampling(images, layout, scale_factor=(scale, scale))
    out = empty(upsampled_shape(request))
    # The form with `out` is what interpolate() runs, less the allocation.
    theirs = partial(torch.ops.aten.upsample_nearest2d.out, images, out.shape[2:], scale, scale)
    return Contest(
        f"upsample x{scale:g} {layout} {NAMES[dtype]} {batch}x{channels}x{side}x{side}",
        "fill",
        math.ceil(images.nbytes * min(scale, 1)) + out.nbytes,  # shrinking skips whole rows
        out,
        lambda to: ops.upsample(to, images, request),
        lambda to: theirs(out=to),
    )


def upsampling_contests(ops: Operations, size: int) -> Iterator[Contest]:
    for scale in (2, 1.5, 3, 0.7):
        for layout, channels in (("NCHW", 128), ("NHWC", 128), ("NHWC", 3)):
            for dtype in (torch.bfloat16, torch.float32):
                yield upsampling_contest(ops, size, dtype, layout, channels, scale)


def arithmetic_contests(ops: Operations, size: int, dtype: torch.dtype) -> Iterator[Contest]:
    count, name = size // dtype.itemsize, NAMES[dtype]
    out, a, b = (torch.randn(count, dtype=dtype, device=ops.name) for _ in range(3))

    def contest(
        title: str, tensors: int, ours: Callable[[Tensor], object], theirs: Callable[[Tensor], object]
    ) -> Contest:
        return Contest(f"{title} {name}", "copy", tensors * size, out, ours, theirs)

    yield contest("fill", 1, lambda to: ops.fill(to, 1.37), lambda to: to.fill_(1.37))
    yield contest("scale", 2, lambda to: ops.scale(to, a, 1.37), lambda to: torch.mul(a, 1.37, out=to))
    yield contest("add", 3, lambda to: ops.add(to, a, b), lambda to: torch.add(a, b, out=to))
    yield contest("multiply", 3, lambda to: ops.multiply(to, a, b), lambda to: torch.mul(a, b, out=to))
    for other in NAMES:
        if other != dtype:
            cast = torch.empty(count, dtype=other, device=ops.name)
            title = f"cast {name} to {NAMES[other]}"
            yield Contest(title, "copy", size + cast.nbytes, cast, lambda to: ops.cast(to, a), lambda to: to.copy_(a))
    # Each tensor has another offset from a multiple of 16, so no access can be wider than an element.
    c, d = a[1:-2], b[2:-1]
    moved, title = 3 * c.nbytes, f"add {name}, misaligned"
    yield Contest(title, "copy", moved, out[3:], lambda to: ops.add(to, c, d), lambda to: torch.add(c, d, out=to))


def contests(ops: Operations, size: int) -> Iterator[Contest]:
    yield from upsampling_contests(ops, size)
    for dtype in NAMES:
        yield from arithmetic_contests(ops, size, dtype)


def run(device: str, size: int, rounds: int) -> dict[str, object]:
    hardware = "CPU" if device == "cpu" else torch.cuda.get_device_name(device)
    ops = Operations(device)
    ceilings = measure_ceilings(device, size, rounds)
    print(f"{hardware}, PyTorch {torch.__version__}; GB/s, median ± half the interquartile range")
    print(*(f"{name} {ceiling}" for name, ceiling in ceilings.items()), sep="; ")
    print(f"{'':42} {'headrace':>14} {'PyTorch':>14}  ratio  of ceiling")
    rows = []
    for contest in contests(ops, size):
        check(contest)
        seconds = race(partial(contest.ours, contest.out), partial(contest.theirs, contest.out), device, rounds)
        ours, theirs = (rate(contest.moved, side) for side in seconds)
        share = ours.median / ceilings[contest.ceiling].median
        print(f"{contest.name:42} {ours} {theirs} {ours.median / theirs.median:6.2f}  {share:4.0%} {contest.ceiling}")
        rows.append({"name": contest.name, "headrace": asdict(ours), "pytorch": asdict(theirs), "of_ceiling": share})
    ops.close()
    measured = {name: asdict(ceiling) for name, ceiling in ceilings.items()}
    return {"hardware": hardware, "pytorch": torch.__version__, "ceilings": measured, "contests": rows}


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", nargs="?", default="cuda:0", help="cuda:N or cpu (default: cuda:0)")
    parser.add_argument("--mib", type=int, default=2048, help="size of the largest tensor of a contest (default: 2048)")
    parser.add_argument("--rounds", type=int, default=2, help="repeats of A B B A (default: 2)")
    parser.add_argument("--json", type=Path, help="also write the figures to this file")
    arguments = parser.parse_args(argv)
    if arguments.mib < 1 or arguments.rounds < 1:
        parser.error("--mib and --rounds must be at least 1")
    if arguments.device != "cpu":
        if not torch.cuda.is_available():
            parser.error("PyTorch sees no GPU; name the device cpu to measure that")
        torch.cuda.set_device(arguments.device)
    torch.manual_seed(0)
    results = run(arguments.device, arguments.mib << 20, arguments.rounds)
    if arguments.json:
        arguments.json.write_text(json.dumps(results, indent=1) + "\n")


if __name__ == "__main__":
    main()
