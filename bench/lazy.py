"""Times one tensor-parallel rank's load through per-parameter loaders that slice as vLLM's do, and a live refill.

Each turn has a fresh process. The parameters exist before the clock starts, and it stops when the device is
synchronized. Every parameter is then checked, and after a refill a graph that was captured before it is replayed.
Peers that deliver whole tensors to the GPU are given room for all of them, which is their fastest way.
"""

import gc
import importlib.util
import os
import re
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import safetensors
import torch
from loading import checkpoints, checksums, figure, loaders, machine, processes, storage
from loading.checkpoints import Checkpoint
from loading.options import parse

import headrace
import headrace._lazy.checkpoint  # imports come before the clock

Weights = Callable[[], Iterator[tuple[str, torch.Tensor]]]
RANKS = (1, 4, 8)
SETTLING = 0.25  # seconds between freeing the last check's memory and starting the clock
FUSED = {"q_proj": "qkv", "k_proj": "qkv", "v_proj": "qkv", "gate_proj": "gate_up", "up_proj": "gate_up"}
# Each peer's package, and the settings that bench/load.py's trials pick for the page cache.
PEERS = {
    "fastsafetensors": ("fastsafetensors", loaders._bounced(max(loaders.CORES * 3 // 4, 1), 2 * loaders.MIB)),
    "instanttensor": ("instanttensor", loaders._instant("MMAP")),
    "runai": ("runai_model_streamer", loaders._streamer("sync_buffered")),
}


class Rank:
    """The last rank's parameters. A layer's query, key and value are one of them, and so are its gate and up."""

    def __init__(self, shapes: dict[str, tuple[int, ...]], ranks: int, device: str) -> None:
        self._ranks = ranks
        self._places: dict[str, tuple[str, int, int, int | None]] = {}
        sizes: dict[str, list[int]] = {}
        for name, shape in shapes.items():
            cut = None if len(shape) == 1 else int("o_proj" in name or "down_proj" in name)
            share = [length // ranks if dimension == cut else length for dimension, length in enumerate(shape)]
            owner = ".".join(FUSED.get(word, word) for word in name.split("."))
            size = sizes.setdefault(owner, [0, *share[1:]])
            self._places[name] = owner, size[0], share[0], cut
            size[0] += share[0]
        self.parameters = {
            name: torch.nn.Parameter(torch.ones(size, dtype=torch.bfloat16, device=device), requires_grad=False)
            for name, size in sizes.items()
        }
        self.size = sum(parameter.nbytes for parameter in self.parameters.values())

    def pair(self, name: str, loaded: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        owner, first, rows, cut = self._places[name]
        target = self.parameters[owner].data.narrow(0, first, rows)
        if cut is not None:
            loaded = loaded.narrow(cut, (self._ranks - 1) * target.shape[cut], target.shape[cut])
        assert target.shape == loaded.shape
        return target, loaded

    def load_weights(self, weights: Weights) -> None:
        for name, loaded in weights():
            target, share = self.pair(name, loaded)
            target.copy_(share)

    def forward(self) -> torch.Tensor:
        return torch.stack([parameter.sum(dtype=torch.float32) for parameter in self.parameters.values()])

    def check(self, checkpoint: Checkpoint, device: str) -> None:
        whole = headrace.load(checkpoint.folder, device=device)
        checksums.check(whole, checkpoint.checksums, device)
        for name, tensor in whole.items():
            if not torch.equal(*self.pair(name, tensor)):
                raise ValueError(f"{name} differs from what was saved")


def prepare(loader: str, checkpoint: Checkpoint, device: str, cleanup: ExitStack) -> Weights:
    def lazy() -> Iterator[tuple[str, torch.Tensor]]:
        with headrace.lazy(checkpoint.folder) as tensors:
            yield from tensors.items()

    def mapped() -> Iterator[tuple[str, torch.Tensor]]:
        for path in checkpoint.files:
            with safetensors.safe_open(path, "pt") as file:
                yield from ((name, file.get_tensor(name)) for name in file.keys())  # noqa: SIM118

    if loader not in PEERS:
        return lazy if loader == "headrace" else mapped
    settings = PEERS[loader][1]
    os.environ.update({key: str(value) for key, value in settings.items() if key.isupper()})
    arguments = {key: value for key, value in settings.items() if not key.isupper()}
    load = loaders.LOADERS[loader].prepare(loaders.Job(checkpoint, device, arguments, cleanup))
    return lambda: iter(load().items())


def bytes_from_reads() -> int:
    """What is taken through a mapping is not counted."""
    return int(re.findall(r"rchar: (\d+)", Path("/proc/self/io").read_text())[0])


def timed(rank: Rank, loader: str, checkpoint: Checkpoint, device: str) -> dict[str, float]:
    on_gpu = device != "cpu"
    with ExitStack() as cleanup:
        weights = prepare(loader, checkpoint, device, cleanup)
        if on_gpu:
            torch.cuda.empty_cache()
            torch.cuda.reset_peak_memory_stats(device)
            time.sleep(SETTLING)
        figure._finish({}, device)
        before, read = torch.cuda.memory_reserved(device) if on_gpu else 0, bytes_from_reads()
        start = time.perf_counter()
        rank.load_weights(weights)
        figure._finish({}, device)
        seconds = time.perf_counter() - start
        extra = torch.cuda.max_memory_reserved(device) - before if on_gpu else 0
        return {"seconds": seconds, "kept": rank.size, "read": bytes_from_reads() - read, "peak": 1 + extra / rank.size}


def refill(rank: Rank, loader: str, checkpoint: Checkpoint, device: str) -> dict[str, float]:
    expected, graph = rank.forward(), torch.cuda.CUDAGraph()
    for parameter in rank.parameters.values():
        parameter.fill_(1)
    with torch.cuda.graph(graph):
        output = rank.forward()
    graph.replay()
    old = output.clone()
    result = timed(rank, loader, checkpoint, device)
    graph.replay()
    if torch.equal(old, expected) or not torch.equal(output, expected):
        raise ValueError("the graph does not give the new model's output")
    return result


def take_turn(loader: str, checkpoint: Checkpoint, device: str) -> dict[str, Any]:
    if device != "cpu":
        figure._make_context(device)
    shapes = {name: tuple(facts["shape"]) for name, facts in checkpoint.checksums.items()}
    figures = {}
    for ranks in RANKS:
        rank = Rank(shapes, ranks, device)
        headrace.trim()  # so that each first load pins its memory
        figures[f"one of {ranks} ranks"] = timed(rank, loader, checkpoint, device)
        rank.check(checkpoint, device)
        if ranks == 1 and device != "cpu":
            figures["refill"] = refill(rank, loader, checkpoint, device)
        del rank
    return figures


def main() -> None:
    options = parse(__doc__)
    device, checkpoint = options.device, checkpoints.read(options.model)
    storage.keep_warm(checkpoint.files)
    peers = [name for name, (package, _) in PEERS.items() if device != "cpu" and importlib.util.find_spec(package)]
    order = ["headrace", *peers, "safetensors"]
    runs: dict[str, list[dict[str, Any]]] = {loader: [] for loader in order}
    with processes.helper(partial(machine.hold_open, device)):
        gc.freeze()  # or a collection in a child would copy every page of PyTorch's objects, on the clock
        link = {"gpu": "the CPU", "link": [float("nan")]}
        if device != "cpu":
            link = processes.must(partial(machine.measure_link, device))
        for loader in [*order, *reversed(order)] * options.rounds:
            job = partial(take_turn, loader, checkpoint, device)
            turn = processes.isolated(job, 20) if loader in peers else processes.must(job)
            if "error" in turn:
                print(f"{loader} failed: {turn['error']}")
                continue
            runs[loader].append(turn)
            print(f"{turn['one of 1 ranks']['seconds']:.3f} s {loader}", file=sys.stderr, flush=True)
    runs = {loader: turns for loader, turns in runs.items() if turns}

    host, rate = machine.describe(), statistics.median(link["link"])
    print(f"{checkpoint.tensor_bytes / 1e9:.2f} GB from the page cache to {link['gpu']}, link {rate / 1e9:.1f} GB/s")
    print(f"{host['cores']} of {host['cpu']}; {host['versions']}; not installed: {sorted(PEERS.keys() - peers)}\n")
    print("| load | loader | median ms | range | runs | of the link | of one rank's time | GB read | device peak |")
    print("|---|---|--:|--:|--:|--:|--:|--:|--:|")
    for load in (name for name in runs["headrace"][0] if name != "output"):
        for loader, turns in runs.items():
            times, last = [turn[load]["seconds"] * 1e3 for turn in turns], turns[-1][load]
            median = statistics.median(times)
            alone = statistics.median(turn["one of 1 ranks"]["seconds"] * 1e3 for turn in turns)
            print(
                f"| {load} | {loader} | {median:.1f} | {min(times):.1f} to {max(times):.1f} | {len(times)} "
                f"| {last['kept'] / median * 1e3 / rate:.0%} | {median / alone:.2f} | {last['read'] / 1e9:.2f} "
                f"| {max(turn[load]['peak'] for turn in turns):.3f} |"
            )


if __name__ == "__main__":
    main()
