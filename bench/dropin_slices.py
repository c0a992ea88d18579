"""Times a rank's quarter of every matrix against the whole load, and a cast against the same load without it.

The loads run in one process, forwards and then backwards. PyTorch's cache is emptied before each, and every result is
checked.
"""

import argparse
import json
import math
import os
import statistics
import struct
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import safetensors
import torch
from loading import checkpoints, checksums, machine, storage

import headrace
from headrace._loading.catalogue import Catalogue

Tensors = dict[str, torch.Tensor]
RANK, RANKS = 1, 4
F32_SHARDS = 8
F32_BYTES = 4_000_000_000


@dataclass
class Case:
    title: str
    load: Callable[[], Tensors]
    expect: Callable[[torch.Tensor], torch.Tensor]
    target: str = ""
    is_peer: bool = False
    seconds: list[float] = field(default_factory=list)


def share(dimension: int, shape: Any) -> tuple[slice, ...]:
    if len(shape) < 2:
        return (slice(None),)
    length = shape[dimension] // RANKS
    return (*(slice(None),) * dimension, slice(RANK * length, (RANK + 1) * length))


def load_share(folder: Path, device: str, dimension: int) -> Tensors:
    return headrace.load(folder, device, slices=lambda _, shape: share(dimension, shape))


def load_with_peer(folder: Path, device: str, take: Callable[[Any], torch.Tensor], dtype: torch.dtype) -> Tensors:
    """With four threads, as transformers reads. A cast comes after the copy, where a GPU does it."""
    views = {}
    for path in sorted(folder.glob("*.safetensors")):
        file = safetensors.safe_open(path, "pt")
        views |= {name: file.get_slice(name) for name in file.offset_keys()}
    with ThreadPoolExecutor(4) as pool:
        tensors = pool.map(lambda view: take(view).to(device, copy=True).to(dtype), views.values())
        return dict(zip(views, tensors, strict=True))


def share_cases(folder: Path, device: str) -> list[Case]:
    cases = [Case("whole", partial(headrace.load, folder, device), lambda tensor: tensor)]
    for dimension, kind in enumerate(["rows", "columns"]):

        def expect(tensor: torch.Tensor, dimension: int = dimension) -> torch.Tensor:
            return tensor[share(dimension, tensor.shape)]

        def take(view: Any, dimension: int = dimension) -> torch.Tensor:
            return view[share(dimension, view.get_shape())]

        ours = partial(load_share, folder, device, dimension)
        cases.append(Case(f"a quarter by {kind}", ours, expect, "0.50"))
        peer = partial(load_with_peer, folder, device, take, torch.bfloat16)
        cases.append(Case(f"safetensors, by {kind}", peer, expect, is_peer=True))
    return cases


def cast_cases(folder: Path, device: str) -> list[Case]:
    ours = partial(headrace.load, folder, device)
    peer = partial(load_with_peer, folder, device, lambda view: view[...], torch.bfloat16)
    return [
        Case("f32, uncast", ours, lambda tensor: tensor),
        Case("f32 to bf16", partial(ours, dtype=torch.bfloat16), torch.Tensor.bfloat16, "1.10"),
        Case("safetensors, f32 to bf16", peer, torch.Tensor.bfloat16, is_peer=True),
    ]


def write_f32_shard(catalogue: Catalogue, path: Path, names: list[str]) -> None:
    """Each pair of bf16 values is taken as one f32, which is as finite as the second of them."""
    header, end = {}, 0
    for name in names:
        *outer, last = catalogue.tensors[name].shape
        begin, end = end, end + catalogue.tensors[name].size
        header[name] = {"dtype": "F32", "shape": [*outer, last // 2], "data_offsets": [begin, end]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    with open(path, "wb", buffering=0) as shard:
        shard.write(struct.pack("<Q", len(text)) + text)
        for entry in map(catalogue.entry, names):
            with open(catalogue.files[entry.file].path, "rb") as source:
                sent = 0
                while sent < entry.size:
                    sent += os.sendfile(shard.fileno(), source.fileno(), entry.offset + sent, entry.size - sent)


def write_f32(model: Path, folder: Path) -> list[str]:
    catalogue = Catalogue(model)
    names = [name for name in catalogue.tensors if ".layers." in name]
    stored = sum(catalogue.tensors[name].size for name in names)
    names = names[: math.ceil(len(names) * F32_BYTES / stored)]
    shards = {f"part{number}.safetensors": names[number::F32_SHARDS] for number in range(F32_SHARDS)}
    with ThreadPoolExecutor(F32_SHARDS) as pool:
        list(pool.map(lambda shard: write_f32_shard(catalogue, folder / shard, shards[shard]), shards))
    index = {"metadata": {}, "weight_map": {name: shard for shard in shards for name in shards[shard]}}
    checkpoints.write_json(folder / "model.safetensors.index.json", index)
    return names


def time_once(case: Case, reference: Tensors, device: str) -> float:
    if device != "cpu":
        torch.cuda.synchronize(device)
        torch.cuda.empty_cache()
    start = time.perf_counter()
    tensors = case.load()
    if device != "cpu":
        torch.cuda.synchronize(device)
    seconds = time.perf_counter() - start
    if tensors.keys() != reference.keys():
        raise ValueError(f"{case.title}: wrong names")
    for name, tensor in tensors.items():
        expected = case.expect(reference[name])
        if tensor.dtype != expected.dtype or not torch.equal(tensor, expected):
            raise ValueError(f"{case.title}: {name} is wrong")
    return seconds


def contest(title: str, cases: list[Case], reference: Tensors, device: str, rounds: int) -> None:
    """The peers, which are slow, take part in the last round alone."""
    time_once(cases[0], reference, device)
    for number in range(rounds):
        entrants = [case for case in cases if not case.is_peer or number == rounds - 1]
        for case in entrants + entrants[::-1]:
            case.seconds.append(time_once(case, reference, device))
    print(f"\n{title}, {sum(tensor.nbytes for tensor in reference.values()) / 1e9:.2f} GB\n")
    print("| load | median, ms | least to most | runs | against the first | at most |")
    print("|---|---|---|---|---|---|")
    for case in cases:
        median = statistics.median(case.seconds)
        spread = f"{min(case.seconds) * 1e3:.1f} to {max(case.seconds) * 1e3:.1f}"
        ratio = median / statistics.median(cases[0].seconds)
        cells = [
            case.title,
            f"{median * 1e3:.1f}",
            spread,
            len(case.seconds),
            f"{ratio:.2f}",
            case.target,
        ]
        print("|", " | ".join(map(str, cells)), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, required=True, help="a folder that bench/load.py --make-only wrote")
    parser.add_argument("--scratch", type=Path, default=Path("/dev/shm"), help="takes 4 GB of f32 for a while")
    parser.add_argument("--device", default="cuda:0")
    parser.add_argument("--rounds", type=int, default=2, help="each runs every load twice (default: %(default)s)")
    options = parser.parse_args()
    device = "cuda:0" if options.device == "cuda" else options.device

    facts = machine.describe()
    gpu = "no GPU" if device == "cpu" else torch.cuda.get_device_name(device)
    print(f"{gpu}; {facts['cores']} cores of {facts['cpu']}; Linux {facts['kernel']}")
    reference = headrace.load(options.model, device)
    checksums.check(reference, checkpoints.read(options.model).checksums, device)
    title = f"Slices, from {storage.file_system(options.model)}"
    contest(title, share_cases(options.model, device), reference, device, options.rounds)

    with tempfile.TemporaryDirectory(prefix="headrace-bench-", dir=options.scratch) as folder:
        singles = {name: reference[name].view(torch.float32) for name in write_f32(options.model, Path(folder))}
        title = f"A cast, from {storage.file_system(options.scratch)}"
        contest(title, cast_cases(Path(folder), device), singles, device, options.rounds + 1)


if __name__ == "__main__":
    main()
