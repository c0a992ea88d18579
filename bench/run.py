"""Times unmodified PyTorch and transformers code alone and under `headrace run`, in the order A B B A.

Each turn has a fresh process, forked from one that has only imported the libraries. The GPU's context comes before the
clock, and the results are checked.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from loading import checkpoints, checksums, machine, processes

DEVICE = "cuda:0"
GIB = 1 << 30
Times = dict[str, list[float]]


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    torch.cuda.synchronize()
    start = time.perf_counter()
    result = work()
    torch.cuda.synchronize()
    return time.perf_counter() - start, result


def large_copies() -> Times:
    expected = torch.randint(1 << 62, (GIB // 8,), device=DEVICE)
    host, pinned = torch.zeros_like(expected, device="cpu"), torch.empty_like(expected, device="cpu", pin_memory=True)
    copies = {
        "1 GiB into touched memory": lambda: host.copy_(expected),
        "1 GiB, .cuda()": host.cuda,
        "the link, down": lambda: pinned.copy_(expected),
        "the link, up": pinned.cuda,
        "1 GiB, .cpu()": expected.cpu,
    }
    times: Times = defaultdict(list)
    for name, copy in copies.items():
        for _ in range(2 if name.endswith(".cpu()") else 5):
            seconds, result = timed(copy)
            times[name].append(seconds)
        del times[name][0]
        if not torch.equal(result.cuda(), expected):
            raise ValueError(f"{name}: wrong bytes arrived")
    return times


def load(model_class: Any, folder: Path, with_map: bool) -> Times:
    if with_map:
        seconds, model = timed(lambda: model_class.from_pretrained(folder, device_map=DEVICE))
    else:
        seconds, model = timed(lambda: model_class.from_pretrained(folder).to(DEVICE))
    checksums.check(model.state_dict(), checkpoints.read(folder).checksums, DEVICE)
    return {"from_pretrained(device_map=...)" if with_map else 'from_pretrained(...).to("cuda")': [seconds]}


def take_turn(job: str, model_class: Any, folder: Path) -> Times:
    torch.zeros(1, device=DEVICE)
    return large_copies() if job == "copies" else load(model_class, folder, job == "device_map")


def serve(jobs: list[str], folder: Path) -> None:
    """Takes a turn for each line of stdin."""
    model_class = checkpoints.import_model_class() if jobs != ["copies"] else None
    print("ready", flush=True)
    for line in sys.stdin:
        times = processes.must(partial(take_turn, line.strip(), model_class, folder))
        times.pop("output", None)
        print(json.dumps(times), flush=True)


def hear(side: subprocess.Popen[str]) -> str:
    return side.stdout.readline() or sys.exit("a turn failed")


def show(name: str, alone: list[float], under_run: list[float]) -> None:
    def text(times: list[float]) -> str:
        figures = (statistics.median(times), min(times), max(times))
        if name.startswith("from_pretrained"):
            return "{:.3f} s ({:.3f} to {:.3f})".format(*figures)
        return "{0:.1f} GB/s ({2:.1f} to {1:.1f})".format(*(GIB / seconds / 1e9 for seconds in figures))

    gain = statistics.median(alone) / statistics.median(under_run)
    print(f"{name:32} alone {text(alone):28} under run {text(under_run):28} {gain:.2f}x", flush=True)


def main() -> None:
    jobs = ["copies", "device_map", "to"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--command", default="build/headrace", help="the headrace command (default: %(default)s)")
    parser.add_argument("--folder", type=Path, default=Path.home() / ".cache/headrace-bench/llama-7")
    parser.add_argument("--job", action="append", choices=jobs, help="run just this job; it may repeat")
    parser.add_argument("--rounds", type=int, default=1, help="how often to run A B B A (default: %(default)s)")
    parser.add_argument("--serve", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    jobs = options.job or jobs
    if options.serve:
        serve(jobs, options.folder)
        return

    command = [sys.executable, *sys.argv, "--serve"]
    sides = [
        subprocess.Popen([*prefix, *command], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        for prefix in ([], [options.command, "run", "--"])
    ]
    if jobs != ["copies"] and not checkpoints.is_made(options.folder):
        checkpoints.make(options.folder, "7", DEVICE)
        os.sync()
    print(torch.cuda.get_device_name(DEVICE), machine.describe())
    for side in sides:
        hear(side)

    for job in jobs:
        times: dict[str, tuple[list[float], list[float]]] = defaultdict(lambda: ([], []))
        for under_run in [False, True, True, False] * options.rounds:
            print(job, file=sides[under_run].stdin, flush=True)
            for name, seconds in json.loads(hear(sides[under_run])).items():
                times[name][under_run].extend(seconds)
        for name, (alone, under_run) in times.items():
            show(name, alone, under_run)
    for side in sides:
        side.stdin.close()
    sys.exit(any(side.wait() != 0 for side in sides))


if __name__ == "__main__":
    main()
