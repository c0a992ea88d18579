"""Moving a checkpoint's tensors into memory that exists."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch

from headrace import _native
from headrace._frameworks.torch import Torch
from headrace._loading.catalogue import Catalogue, Framework, Progress, load_groups
from headrace._loading.parts import CAST_TARGETS, DTYPES, Index, Part, can_cast, held_type
from headrace._models.targets import Target
from headrace._native import HeadraceError
from headrace._text import printable

_BATCH_BYTES = 256 << 20


def _bytes_held(otherwise: int) -> int:
    """This process's private memory, in RAM and in swap."""
    with suppress(OSError):
        if sizes := re.findall(rb"^(?:RssAnon|VmSwap):\s*(\d+)", Path("/proc/self/status").read_bytes(), re.MULTILINE):
            return 1024 * sum(map(int, sizes))
    return otherwise


class Tally:
    """Reports several loads, one after another, as one."""

    def __init__(self, progress: Progress | None, total: int) -> None:
        self._progress, self._total, self._before = progress, total, 0

    def __call__(self, done: int, total: int) -> None:
        if self._progress is not None and self._before + done < self._total:
            self._progress(self._before + done, self._total)
        if done == total:
            self._before += total

    def finish(self) -> None:
        if self._progress is not None:
            self._progress(self._total, self._total)


class Writes:
    """All names here are the checkpoint's."""

    def __init__(self, catalogue: Catalogue) -> None:
        self.whole: set[str] = set()
        """Those that have arrived, also after a failure."""
        self._catalogue = catalogue
        self._frameworks: dict[torch.device, Torch] = {}
        self._direct: dict[Framework[Any], dict[str, Part]] = {}
        self._copied: dict[Torch, dict[str, Part]] = {}
        self._tensors: dict[str, torch.Tensor] = {}

    def _framework(self, target: Target) -> Torch:
        if (device := target.tensor.device) not in self._frameworks:
            self._frameworks[device] = Torch(device)
        return self._frameworks[device]

    def check(self, name: str, target: Target, index: Index) -> Part:
        """With no `into` if the tensor needs a copy made by PyTorch."""
        catalogue, framework = self._catalogue, self._framework(target)
        tensor, stored = target.tensor, catalogue.tensors[name].dtype
        held, wanted = held_type(stored), framework.dtype_name(tensor.dtype)
        cast = wanted if can_cast(stored) and wanted in CAST_TARGETS else None
        if wanted != held and (DTYPES[stored].block_size > 1 or wanted == "F4"):
            raise HeadraceError(f"{catalogue.describe(name)} is {stored}, which cannot become {tensor.dtype}")
        self.check_shape(name, index, tensor)
        plain = tensor.is_contiguous() and not (target.overlaps or tensor.is_conj() or tensor.is_neg())
        if plain and (cast or wanted == held):
            return Part(index, cast, tensor)
        framework.allocator(cast or held)  # raises now if PyTorch lacks the type
        return Part(index, cast)

    def check_shape(self, name: str, index: Index, tensor: torch.Tensor) -> None:
        if (shape := self._catalogue.shape_of(name, Part(index))) != tensor.shape:
            subject = self._catalogue.describe(name)
            raise HeadraceError(f"{subject} gives the shape {list(shape)}, and the model has {list(tensor.shape)}")

    def add(self, name: str, target: Target, part: Part) -> None:
        framework = self._framework(target)
        group = self._copied.setdefault(framework, {}) if part.into is None else self._direct.setdefault(framework, {})
        group[name] = part
        self._tensors[name] = target.tensor

    def size(self) -> int:
        groups = (*self._direct.values(), *self._copied.values())
        return sum(self._catalogue.size_of(name, part) for parts in groups for name, part in parts.items())

    def check_room(self) -> None:
        """A tensor that was never written has no pages yet. Filling takes at least what the process does not hold."""
        storages: Counter[torch.UntypedStorage] = Counter()
        for tensor in self._tensors.values():
            if tensor.is_cpu:
                storages[tensor.untyped_storage()] += tensor.nbytes
        # Any other kind of storage may be a file's or another process's.
        private = (storage for storage in storages if storage.resizable() and not storage.is_shared())
        if size := sum(min(storages[storage], storage.nbytes()) for storage in private):
            try:
                _native.check_host_room(max(size - _bytes_held(size), 0))
            except MemoryError as error:
                raise MemoryError(f"{printable(self._catalogue.path)} cannot fill the model: {error}") from None

    def run(self, tally: Tally) -> None:
        load_groups(self._catalogue, self._direct, tally, self.whole)
        for framework, parts in self._copied.items():
            for batch in self._batches(parts):
                self._copy(framework, batch, tally)

    def _batches(self, parts: Mapping[str, Part]) -> Iterator[dict[str, Part]]:
        batch: dict[str, Part] = {}
        room = _BATCH_BYTES
        for name, part in parts.items():
            size = self._catalogue.size_of(name, part)
            if batch and size > room:
                yield batch
                batch, room = {}, _BATCH_BYTES
            batch[name] = part
            room -= size
        if batch:
            yield batch

    def _copy(self, framework: Torch, batch: dict[str, Part], tally: Tally) -> None:
        loaded = self._catalogue.load(framework, batch, parts=batch, progress=tally)
        try:
            with torch.inference_mode():  # the one mode that may write to any tensor
                for name in batch:
                    self._tensors[name].copy_(loaded[name])
        finally:
            loaded.clear()
            framework.synchronize()
        self.whole.update(batch)
