"""One rank's side of a load that a process group does together."""

import hashlib
import math
import uuid
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import torch

from headrace import _native
from headrace._distributed.schedule import Rounds
from headrace._distributed.voting import Ranks
from headrace._frameworks.torch import Torch
from headrace._loading.catalogue import Catalogue, Progress
from headrace._loading.parts import DTYPES, Entry, Part, can_cast, held_type
from headrace._native import HeadraceError

_SAMPLES = 32
_SAMPLE_SIZE = 64


def choose(catalogue: Catalogue, names: Iterable[str] | None, include_unlisted: bool) -> dict[str, Entry]:
    """In the order of their bytes, whatever the order of `names`."""
    numbers = {catalogue.entry(name).number for name in catalogue.choose(names, include_unlisted)}
    return {name: entry for name, entry in catalogue.tensors.items() if entry.number in numbers}


def describe(catalogue: Catalogue, chosen: dict[str, Entry]) -> list[str]:
    """What the ranks must have in common. The samples point out a rank that was given another version of the model."""
    lines = [f"tensor {name!r} as {entry.dtype} {list(entry.shape)}" for name, entry in sorted(chosen.items())]
    lines.append("no more tensors")
    lines += [f"tensor {name!r} next in its files" for name in chosen]

    filled = [name for name, entry in chosen.items() if entry.size]
    parts = {}
    for name in filled if len(filled) <= _SAMPLES else (filled[i * len(filled) // _SAMPLES] for i in range(_SAMPLES)):
        begin = max(chosen[name].size - _SAMPLE_SIZE, 0) // 2
        parts[name] = Part(slice(begin, begin + _SAMPLE_SIZE), as_bytes=True)
    for name, sample in catalogue.load(Torch("cpu"), parts, parts=parts).items():
        lines.append(f"tensor {name!r} with values {hashlib.sha256(bytes(sample.tolist())).hexdigest()[:16]}")
    return lines


def _identity(catalogue: Catalogue) -> list[str]:
    """Equal on two ranks only if they hold the very same files open. A file's numbers say that on one machine alone.

    A file that is still on the Hub is hashed and cached only if one rank reads all of it, so it equals no other.
    """
    stamps = ["" if file.path.startswith("hf://") else file.stamp for file in catalogue.files]
    try:
        machine = Path("/proc/sys/kernel/random/boot_id").read_text()
    except OSError:
        machine = ""
    return [machine, *stamps] if machine and all(stamps) else [uuid.uuid4().hex]


class SharedLoad:
    """Two buffers take turns: while the group shares one, this rank empties the other and reads its next share.

    Only the ranks that hold the first rank's files read, so every rank gets that one copy.
    """

    def __init__(
        self,
        ranks: Ranks,
        catalogue: Catalogue,
        chosen: dict[str, Entry],
        target: Torch,
        cast: str | None,
        progress: Progress | None,
    ) -> None:
        self._ranks, self._catalogue, self._target, self._cast = ranks, catalogue, target, cast
        self._progress = progress
        self._identity = _identity(catalogue)
        self._names, self._entries = list(chosen), list(chosen.values())
        self._done, self._total = 0, sum(entry.size for entry in self._entries)
        self._stored_types: dict[str, torch.dtype] = {}
        self._buffers: list[torch.Tensor] = []
        self._tensors: dict[str, torch.Tensor] = {}

    def run(self, wire: torch.device, budget: int) -> dict[str, torch.Tensor]:
        """Every rank calls it, once they have agreed. The buffers are on `wire`."""
        ranks = self._ranks
        self._readers = ranks.like_the_first(self._identity)
        self._rounds = Rounds([entry.size for entry in self._entries], len(self._readers), budget // 2)
        try:
            ranks.attempt(self._prepare, wire)
            works: list[Any] = []
            for number in range(self._rounds.count):
                if ranks.rank in self._readers:
                    ranks.attempt(self._read, number)
                for work in works:
                    work.wait()
                ranks.vote()
                works = ranks.share(self._buffers[number % 2], self._readers)
                if number > 0:
                    ranks.attempt(self._unpack, number - 1)
            for work in works:
                work.wait()
            if works:
                ranks.attempt(self._unpack, self._rounds.count - 1)
            ranks.attempt(self._finish)
            ranks.vote()
            return {name: self._tensors[name] for name in self._names}
        finally:
            self._buffers.clear()
            self._tensors.clear()

    def _held_type(self, entry: Entry) -> str:
        if self._cast is not None and can_cast(entry.dtype):
            return self._cast
        return held_type(entry.dtype)

    def _explained(self, step: Callable[[int], None], tensor: int) -> None:
        try:
            step(tensor)
        except Exception as error:
            raise self._target.explain(error, self._catalogue.describe(self._names[tensor])) from None

    def _check(self, tensor: int) -> None:
        entry = self._entries[tensor]
        if entry.dtype not in self._stored_types:
            self._stored_types[entry.dtype] = self._target.empty(held_type(entry.dtype), (0,)).dtype
        if entry.dtype == "F4" and entry.shape[-1] % 2:
            raise HeadraceError("F4 values are held in pairs, but its last dimension is odd")
        if entry.size == 0:
            self._tensors[self._names[tensor]] = self._target.empty(self._held_type(entry), entry.held_shape)

    def _allocate(self, tensor: int) -> None:
        entry = self._entries[tensor]
        self._tensors[self._names[tensor]] = self._target.allocator(self._held_type(entry))(entry.held_shape)

    def _prepare(self, wire: torch.device) -> None:
        for tensor in range(len(self._entries)):
            self._explained(self._check, tensor)
        if self._target.device == "cpu":
            held = ((math.prod(entry.held_shape), DTYPES[self._held_type(entry)]) for entry in self._entries)
            _native.check_host_room(sum(count * dtype.block_bytes for count, dtype in held))
        self._reader = Torch(wire)
        self._buffers += (self._ranks.buffer(self._rounds.size, wire) for _ in range(min(self._rounds.count, 2)))

    def _read(self, number: int) -> None:
        buffer = self._buffers[number % 2]
        parts = {
            self._names[piece.tensor]: Part(piece.within_tensor, into=buffer[piece.within_round], as_bytes=True)
            for piece in self._rounds.pieces(number, self._readers.index(self._ranks.rank))
        }
        self._catalogue.load(self._reader, parts, parts=parts)

    def _unpack(self, number: int) -> None:
        for tensor, within_tensor, within_round in self._rounds.pieces(number):
            if within_tensor.start == 0:
                self._explained(self._allocate, tensor)
            flat, source = self._tensors[self._names[tensor]].view(-1), self._buffers[number % 2][within_round]
            stored = self._stored_types[self._entries[tensor].dtype]
            if flat.dtype == stored:
                flat.view(torch.uint8)[within_tensor].copy_(source)
            else:
                width = stored.itemsize
                flat[within_tensor.start // width : within_tensor.stop // width].copy_(source.view(stored))
            self._done += within_tensor.stop - within_tensor.start
        if self._progress is not None and self._done < self._total:
            self._progress(self._done, self._total)

    def _finish(self) -> None:
        self._target.synchronize()
        if self._progress is not None:
            self._progress(self._total, self._total)
