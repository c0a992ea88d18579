"""A checkpoint as a mapping of lazy tensors."""

import math
from collections.abc import Iterable, Iterator, Mapping
from types import TracebackType
from typing import Self

import torch

from headrace._frameworks.torch import Torch
from headrace._lazy import detour
from headrace._lazy import tensor as _tensor
from headrace._lazy.boxes import Box, held_dtype
from headrace._lazy.supply import Supply
from headrace._loading.catalogue import Catalogue
from headrace._loading.parts import DTYPES
from headrace._native import HeadraceError


class LazyCheckpoint(Mapping[str, torch.Tensor]):
    """What `headrace.lazy` returns. Its names are in the order of their bytes, and any thread may use it."""

    def __init__(self, catalogue: Catalogue, names: Iterable[str], reads_ahead: bool = True) -> None:
        """It has the tensors of `names`, in that order."""
        self._entries = {name: catalogue.entry(name) for name in names}
        self._supply: Supply | None = Supply(catalogue, self._entries, reads_ahead)
        self._tensors: dict[str, torch.Tensor] = {}
        self._bytes_read = 0
        detour.take_if_needed(_tensor.LazyTensor)

    @property
    def bytes_read(self) -> int:
        """The stored bytes that have been delivered, before casts and without gaps, until the block ended."""
        return self._bytes_read if (supply := self._supply) is None else supply.bytes_read

    @property
    def supply(self) -> Supply:
        if (supply := self._supply) is None:
            raise HeadraceError("the lazy checkpoint is closed; take its tensors inside the `with` block")
        return supply

    def unshared(self, name: str) -> torch.Tensor:
        """A tensor that is no alias of any other, and that the mapping does not keep."""
        entry, supply = self._entries[name], self.supply
        if (dtype := held_dtype(entry)) is None:
            raise HeadraceError(f"{supply.catalogue.describe(name)}: PyTorch has no type for {entry.dtype}")
        if entry.size == 0:
            return _empty(supply.catalogue, name)
        shape = entry.held_shape
        as_bytes = DTYPES[entry.dtype].block_size > 1
        whole = Box(entry.number, dtype, as_bytes, dtype, 0, (math.prod(shape),), (1,))
        return _tensor.create(_tensor.Bytes(supply, whole), shape, None, dtype)

    def __getitem__(self, name: str) -> torch.Tensor:
        if (tensor := self._tensors.get(name)) is None:
            tensor = self._tensors.setdefault(name, self.unshared(name))
        return tensor

    def __contains__(self, name: object) -> bool:
        return name in self._entries

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, error: object, traceback: TracebackType | None) -> None:
        self.close(cancels=kind is not None and kind is not GeneratorExit)

    def close(self, cancels: bool = False) -> None:
        """Waits for what is under way, or cancels it. The files stay open while a lazy tensor of theirs lives."""
        supply, self._supply = self._supply, None
        self._tensors = {}
        if supply is not None:
            try:
                supply.close(cancels)
            finally:
                self._bytes_read = supply.bytes_read


def _empty(catalogue: Catalogue, name: str) -> torch.Tensor:
    return catalogue.load(Torch("cpu"), [name])[name]
