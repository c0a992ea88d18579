"""Measures hr_matmul() beside torch.mm(), in microseconds a call from the first call to the end of the last.

Our calls are made by a loop in C, as an engine makes them; PyTorch's are made from Python, as its users make them.
PyTorch runs on both cuBLAS and cuBLASLt, in the order A B C C B A, and the better of its medians counts.
"""

import argparse
import ctypes
import json
import statistics
import time
import warnings
from collections.abc import Callable
from ctypes import POINTER, c_bool, c_float, c_int, c_size_t, c_void_p
from dataclasses import asdict, dataclass
from pathlib import Path

import torch
from ops_binding import DTYPES, Operations, Span, library
from torch import Tensor

Repeat = Callable[[int], None]


class Product(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("dtype", c_int),
        *((name, c_size_t) for name in ("m", "n", "k")),
        *((name, c_bool) for name in ("transpose_a", "transpose_b")),
        *((name, c_size_t * size) for name, size in (("leading", 3), ("batch", 1), ("strides", 3))),
        *((name, c_float) for name in ("alpha", "beta")),
        ("bias", Span),
    )


@dataclass
class Contest:
    dtype: torch.dtype
    m: int
    n: int
    k: int
    transpose_b: bool
    calls: int  # in one sample

    def __str__(self) -> str:
        return f"{str(self.dtype).removeprefix('torch.')} {self.m}x{self.n}x{self.k} a@b{'.T' * self.transpose_b}"


@dataclass
class Timing:
    median: float
    spread: float  # between the quartiles, as a share of the median
    queueing: float  # the part before the wait for the device

    def __str__(self) -> str:
        return f"{self.median:9.2f} ±{self.spread / 2:5.1%} {self.queueing:8.2f}"


def contests(device: str) -> list[Contest]:
    if device == "cpu":
        shapes = ((512, 2), (1, 20))
        return [Contest(dtype, m, 512, 512, True, n) for dtype in (torch.float32, torch.bfloat16) for m, n in shapes]
    return [
        Contest(torch.bfloat16, 1, 1024, 1024, False, 1000),
        Contest(torch.bfloat16, 1, 1024, 1024, True, 1000),
        Contest(torch.bfloat16, 16, 4096, 4096, True, 200),
        Contest(torch.bfloat16, 8192, 8192, 8192, False, 10),
        Contest(torch.bfloat16, 8192, 8192, 8192, True, 10),
        Contest(torch.float16, 4096, 4096, 4096, True, 40),
        Contest(torch.float32, 4096, 4096, 4096, True, 4),
    ]


def ours(ops: Operations, contest: Contest, out: Tensor, a: Tensor, b: Tensor) -> Repeat:
    loop = ctypes.CDLL(str(Path(library()._name).with_name("libbench_matmul.so"))).repeat_matmul
    loop.argtypes = POINTER(Span), POINTER(Product), c_void_p, c_size_t
    spans = (Span * 3)(*map(ops.span, (out, a, b)))
    sizes = contest.m, contest.n, contest.k
    product = Product(ctypes.sizeof(Product), DTYPES[contest.dtype], *sizes, False, contest.transpose_b)

    def repeat(times: int) -> None:
        if loop(spans, product, ops.stream, times) != 0:
            raise SystemExit(library().hr_last_error().decode())

    return repeat


def theirs(backend: str, out: Tensor, a: Tensor, b: Tensor) -> Repeat:
    def repeat(times: int) -> None:
        if out.is_cuda:
            torch.backends.cuda.preferred_blas_library(backend)
        multiply = torch.mm
        for _ in range(times):
            multiply(a, b, out=out)

    return repeat


def check(name: str, repeat: Repeat, out: Tensor, expected: Tensor) -> None:
    out.fill_(torch.nan)
    repeat(1)
    allowed = (torch.finfo(out.dtype).eps + 2e-5) * expected.abs().max()
    if not (out - expected).abs().max() <= allowed:
        raise SystemExit(f"{name}: the output differs from the product in double precision")


def sample(repeat: Repeat, calls: int, wait: Callable[[], None]) -> tuple[float, float]:
    wait()
    start = time.perf_counter()
    repeat(calls)
    queued = time.perf_counter()
    wait()
    return (time.perf_counter() - start) / calls * 1e6, (queued - start) / calls * 1e6


def timing(samples: list[tuple[float, float]]) -> Timing:
    low, median, high = statistics.quantiles([whole for whole, _ in samples], n=4, method="inclusive")
    return Timing(median, (high - low) / median, statistics.median(queueing for _, queueing in samples))


def race(ops: Operations, contest: Contest, rounds: int) -> dict[str, Timing]:
    on_gpu = ops.name != "cpu"
    shapes = (contest.m, contest.n), (contest.m, contest.k), (contest.k, contest.n)
    out, a, b = (torch.randn(shape, dtype=contest.dtype, device=ops.name) for shape in shapes)
    if contest.transpose_b:
        b = b.T.contiguous().T
    sides = {"headrace": ours(ops, contest, out, a, b)}
    sides |= {backend: theirs(backend, out, a, b) for backend in (("cublas", "cublaslt") if on_gpu else ("default",))}
    expected = a.double() @ b.double()
    for name, repeat in sides.items():
        check(f"{contest}, {name}", repeat, out, expected)

    samples: dict[str, list[tuple[float, float]]] = {name: [] for name in sides}
    for name in [*sides, *reversed(sides)] * (rounds + 1):
        samples[name].append(sample(sides[name], contest.calls, torch.cuda.synchronize if on_gpu else lambda: None))
    return {name: timing(taken[2:]) for name, taken in samples.items()}  # the first round warms up


def run(device: str, rounds: int) -> dict[str, object]:
    hardware = "CPU" if device == "cpu" else torch.cuda.get_device_name(device)
    ops = Operations(device)
    print(f"{hardware}, PyTorch {torch.__version__}; our calls come from a C loop, PyTorch's from Python")
    print("microseconds a call: median ± half the interquartile range, then the time to queue it")
    print(f"{'':30} {'headrace':>25} {'PyTorch':>25} {'on':8} time ratio  TFLOP/s")
    rows = []
    for contest in contests(device):
        timings = race(ops, contest, rounds)
        mine = timings["headrace"]
        best = min(timings.keys() - {"headrace"}, key=lambda name: timings[name].median)
        ratio, rate = mine.median / timings[best].median, 2e-6 * contest.m * contest.n * contest.k / mine.median
        print(f"{contest!s:30} {mine} {timings[best]} {best:8} {ratio:10.3f} {rate:8.2f}", flush=True)
        rows.append({"name": str(contest), "time_ratio": ratio} | {name: asdict(t) for name, t in timings.items()})
    ops.close()
    return {"hardware": hardware, "pytorch": torch.__version__, "contests": rows}


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", nargs="?", default="cuda:0", help="cuda:N or cpu (default: cuda:0)")
    parser.add_argument("--rounds", type=int, default=8, help="repeats of A B C C B A (default: 8)")
    parser.add_argument("--json", type=Path, help="also write the figures to this file")
    arguments = parser.parse_args(argv)
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    if arguments.device != "cpu":
        if not torch.cuda.is_available():
            parser.error("PyTorch sees no GPU; name the device cpu to measure that")
        torch.cuda.set_device(arguments.device)
        torch.cuda.set_stream(torch.cuda.Stream())
    warnings.filterwarnings("ignore", message=".*preferred_blas_library.*")
    torch.manual_seed(0)
    results = run(arguments.device, arguments.rounds)
    if arguments.json:
        arguments.json.write_text(json.dumps(results, indent=1) + "\n")


if __name__ == "__main__":
    main()
