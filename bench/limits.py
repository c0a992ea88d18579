"""Measures the refusal of a file past each limit, and how opening and loading grow with tensors and shards."""

import argparse
import ctypes
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import limit_cases

SIZES = [(10_000, 1), (100_000, 1), (10_000, 100), (100_000, 1_000)]


def peak_mib() -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def open_once(build: Path, path: Path) -> None:
    library = ctypes.CDLL(str(build / "libheadrace.so"))
    library.hr_last_error.restype = ctypes.c_char_p
    library.hr_checkpoint_tensor_count.restype = ctypes.c_size_t
    checkpoint = ctypes.c_void_p()
    memory, start, wall_start = peak_mib(), time.process_time(), time.perf_counter()
    status = library.hr_checkpoint_open(bytes(path), None, ctypes.byref(checkpoint))
    times = {"cpu": time.process_time() - start, "wall": time.perf_counter() - wall_start}
    outcome = library.hr_last_error().decode() if status else library.hr_checkpoint_tensor_count(checkpoint)
    print(json.dumps({**times, "mib": peak_mib() - memory, "outcome": outcome}))


def opening(options: argparse.Namespace, path: Path) -> list[dict[str, Any]]:
    """Each in a new process, whose peak memory is then its own."""
    command = [sys.executable, __file__, "--build", options.build, "--open", path]
    return [json.loads(subprocess.check_output(command)) for _ in range(options.runs)]


def loading_seconds(build: Path, path: Path, tensors: int) -> float:
    command = [build / "headrace", "load", path, "--device", "cpu", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout
        report = json.load(process.stdout)
        usage = os.wait4(process.pid, 0)[2]
    if (report.get("tensors"), report.get("bytes")) != (tensors, 32 * tensors):
        sys.exit(f"the load of {tensors} tensors gave {report}")
    return usage.ru_utime + usage.ru_stime


def spread(seconds: list[float]) -> str:
    return f"{1000 * statistics.median(seconds):.1f} ({1000 * min(seconds):.1f} to {1000 * max(seconds):.1f})"


def cells(runs: list[dict[str, Any]]) -> str:
    cpu, wall = (spread([run[clock] for run in runs]) for clock in ("cpu", "wall"))
    return f"{cpu} | {wall} | {max(run['mib'] for run in runs):.1f}"


def print_heading(*columns: str) -> None:
    print(f"\n| {' | '.join(columns)} |\n|{'---|' * len(columns)}")


def measure_refusals(options: argparse.Namespace) -> None:
    print_heading("limit that is passed", "file, MB", "CPU, ms", "wall, ms", "memory, MiB")
    for title, words, write in limit_cases.refusals():
        if options.only not in title:
            continue
        with tempfile.TemporaryDirectory() as folder:
            runs = opening(options, write(Path(folder, "file")))
            size = sum(file.stat().st_size for file in Path(folder).iterdir())
        if any(words not in str(run["outcome"]) for run in runs):
            sys.exit(f"{title}: expected a refusal with {words!r}, and got {runs}")
        print(f"| {title} | {size / 1e6:.0f} | {cells(runs)} |", flush=True)


def measure_growth(options: argparse.Namespace, folder: Path) -> None:
    print_heading("format", "tensors", "files", "open: CPU, ms", "wall, ms", "memory, MiB", "`headrace load`: CPU, ms")
    for name, write in (("safetensors", limit_cases.safetensors_model), ("GGUF", limit_cases.gguf_model)):
        for tensors, files in SIZES:
            model = folder / f"{name}-{tensors}-{files}"
            model.mkdir()
            write(model, tensors, files)
            runs = opening(options, model)
            if any(run["outcome"] != tensors for run in runs):
                sys.exit(f"{model.name}: expected {tensors} tensors, and got {runs}")
            loads = [loading_seconds(options.build, model, tensors) for _ in range(options.runs)]
            print(f"| {name} | {tensors:,} | {files:,} | {cells(runs)} | {spread(loads)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"), help="with the library and the command")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--only", default="", help="just the refusals whose title has this, or 'growth'")
    parser.add_argument("--open", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.open:
        open_once(options.build.resolve(), options.open)
        return

    processor = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()) or [os.uname().machine]
    print(f"{processor[0]}; cached files; times as the median (range) of {options.runs} runs; peak memory added.")
    if options.only != "growth":
        measure_refusals(options)
    if options.only in ("", "growth"):
        with tempfile.TemporaryDirectory() as folder:
            measure_growth(options, Path(folder))


if __name__ == "__main__":
    main()
