"""Which of a stored tensor's elements a view stands for, and the move that takes them to a destination."""

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import torch

from headrace._loading.catalogue import DTYPE_NAMES, STORED_NAMES
from headrace._loading.parts import CAST_TARGETS, DTYPES, Entry, Shape, held_type

Axis: TypeAlias = tuple[int, int, int]  # as hr_dimension: a length, and the strides of the source and of the target
# A tensor's number; the target's type, or 0 to take bytes, and its width; a box; the target's address and strides.
Move: TypeAlias = tuple[int, int, int, int, Shape, Shape, int, Shape]

_CAST_TARGETS = tuple(getattr(torch, DTYPE_NAMES[name]) for name in CAST_TARGETS)
# float64 is absent: PyTorch may round it twice on the way to 16 bits, and the result must have PyTorch's bits.
_CAST_SOURCES = (torch.float32, torch.float16, torch.bfloat16, torch.float8_e4m3fn, torch.float8_e5m2)
_NUMBERS = {getattr(torch, name, None): DTYPES[stored].number for name, stored in STORED_NAMES.items()}
_HELD: dict[str, torch.dtype | None] = {
    name: getattr(torch, DTYPE_NAMES.get(held_type(name), ""), None) for name in DTYPES
}


def held_dtype(entry: Entry) -> torch.dtype | None:
    return _HELD[entry.dtype]


def span(shape: Sequence[int], strides: Sequence[int]) -> int:
    """The elements from the first of a view that has any to its last."""
    return 1 + sum((length - 1) * stride for length, stride in zip(shape, strides, strict=True))


def is_nested(shape: Sequence[int], strides: Sequence[int]) -> bool:
    """Whether each dimension steps over all of the smaller ones, so that no two elements have the same place."""
    reach = 1
    for stride, length in sorted(zip(strides, shape, strict=True)):
        if length > 1 and stride < reach:
            return False
        reach += (length - 1) * stride
    return True


class Box(NamedTuple):
    """Elements of a stored tensor, which are read as one type and delivered as another."""

    number: int
    read_as: torch.dtype
    as_bytes: bool
    """The library does not know the tensor as elements of `read_as`."""
    dtype: torch.dtype
    first: int
    shape: Shape
    strides: Shape

    @property
    def stored_size(self) -> int:
        lengths = self.shape
        if 0 in self.strides:
            lengths = tuple(
                length if stride else min(length, 1) for length, stride in zip(lengths, self.strides, strict=True)
            )
        return math.prod(lengths) * self.read_as.itemsize

    def is_same(self, other: "Box") -> bool:
        """The stride of a dimension of one means nothing."""
        pairs = zip(self.shape, self.strides, other.strides, strict=True)
        return self[:-1] == other[:-1] and all(ours == theirs or length == 1 for length, ours, theirs in pairs)

    def cast(self, dtype: torch.dtype) -> "Box | None":
        """None unless the library's cast gives what PyTorch's would."""
        if dtype == self.dtype:
            return self
        if self.as_bytes or self.dtype != self.read_as or self.dtype not in _CAST_SOURCES or dtype not in _CAST_TARGETS:
            return None
        return self._replace(dtype=dtype)

    def move_to(self, target: torch.Tensor) -> Move:
        """`target` has the box's shape and type, and nested strides."""
        number, _, as_bytes, dtype, first, shape, strides = self
        code = 0 if as_bytes else _NUMBERS[dtype]
        return number, code, dtype.itemsize, first, shape, strides, target.data_ptr(), target.stride()


class Packing:
    """A box as it would lie in a dense copy with the given strides."""

    def __init__(self, box: Box, strides: Sequence[int]) -> None:
        self.box = box
        self._axes: list[Axis] = []  # the innermost first
        for packed, length, source in sorted(zip(strides, box.shape, box.strides, strict=True)):
            if self._axes and source == self._axes[-1][0] * self._axes[-1][1]:
                inner = self._axes.pop()
                self._axes.append((inner[0] * length, inner[1], inner[2]))
            elif length > 1:
                self._axes.append((length, source, packed))

    def _indices(self, offset: int) -> list[int]:
        return [offset // packed % length for length, _, packed in self._axes]

    def _in_source(self, offset: int) -> int:
        return sum(index * axis[1] for index, axis in zip(self._indices(offset), self._axes, strict=True))

    def split(self, shape: Shape, strides: Shape) -> Shape:
        """A view's shape, with each dimension that covers several of the copy's whole rows cut into those."""
        lengths: list[int] = []
        for length, stride in zip(shape[::-1], strides[::-1], strict=True):
            for row, _, packed in self._axes:
                steps = row * packed // stride if stride else 0
                if 1 < steps < length and length % steps == 0:
                    lengths.append(steps)
                    length, stride = length // steps, stride * steps
            lengths.append(length)
        return tuple(lengths[::-1])

    def view(self, first: int, shape: Shape, strides: Shape) -> Box | None:
        """A view of the copy. None if it runs from one of the copy's rows into the next, which no strides describe."""
        reach = self._indices(first)
        for length, stride in zip(shape, strides, strict=True):
            reach = [far + (length - 1) * step for far, step in zip(reach, self._indices(stride), strict=True)]
        if any(far >= axis[0] for far, axis in zip(reach, self._axes, strict=True)):
            return None
        first, strides = self.box.first + self._in_source(first), tuple(map(self._in_source, strides))
        return self.box._replace(first=first, shape=shape, strides=strides)
