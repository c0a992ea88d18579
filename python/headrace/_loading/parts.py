"""From an index and a type to the slices and the cast that the extension takes."""

import operator
from types import EllipsisType
from typing import Any, NamedTuple, SupportsIndex, TypeAlias

from headrace import _native
from headrace._native import HeadraceError

Shape: TypeAlias = tuple[int, ...]
_Step: TypeAlias = SupportsIndex | slice | EllipsisType | None
Index: TypeAlias = _Step | tuple[_Step, ...]
Slice: TypeAlias = tuple[int, int, int, int]  # as hr_slice
Row: TypeAlias = tuple[int, tuple[Slice, ...], int, bool, Shape, Any]  # hr_view's fields, the result's shape, `into`


class Dtype(NamedTuple):
    number: int
    block_size: int
    block_bytes: int
    quantized: bool


DTYPES = {name: Dtype(*row) for name, row in _native.dtypes().items()}
CAST_TARGETS = tuple(name for name, to in DTYPES.items() if _native.can_cast(DTYPES["F32"].number, to.number))


class Entry(NamedTuple):
    """A tensor in a checkpoint."""

    number: int
    dtype: str
    shape: Shape
    file: int
    offset: int
    size: int
    unlisted: bool
    held_shape: Shape
    """As a framework has it: the last dimension of F4 and of the quantized types counts bytes."""


class Part(NamedTuple):
    """What to load of a tensor, as which type, and where to."""

    index: Index = None  # type: ignore[assignment]
    dtype: str | None = None
    into: Any = None
    """Contiguous memory of exactly the result's size, of any type and shape."""
    as_bytes: bool = False
    """Take the tensor as one dimension of U8."""


def held_type(dtype: str) -> str:
    """The type in which a framework gets a stored one."""
    return "U8" if DTYPES[dtype].quantized else dtype


def can_cast(dtype: str) -> bool:
    return _native.can_cast(DTYPES[dtype].number, DTYPES["F32"].number)


def _integer(step: Any) -> int:
    # As an index, a bool or an array of one element has a meaning of its own.
    if isinstance(step, bool) or getattr(step, "ndim", 0) > 0 or "bool" in str(getattr(step, "dtype", "")):
        raise TypeError(f"an index takes integers, slices, None and ..., not {type(step).__name__}")
    return operator.index(step)


def _spell_out(index: Index, rank: int) -> tuple[Any, ...]:
    """The index with one step for each dimension, and its Nones."""
    steps = () if index is None else index if isinstance(index, tuple) else (index,)
    ellipses = [at for at, step in enumerate(steps) if step is ...]
    given = sum(step is not None for step in steps) - len(ellipses)
    if len(ellipses) > 1:
        raise IndexError("an index can have only one ellipsis")
    if given > rank:
        raise IndexError(f"it has {rank} dimensions, and the index has {given}")
    at = ellipses[0] if ellipses else len(steps)
    return (*steps[:at], *(slice(None),) * (rank - given), *steps[at + 1 :])


def _take(step: Any, dimension: int, length: int) -> tuple[int, int, int]:
    """The first index, the count and the stride."""
    if not isinstance(step, slice):
        at = _integer(step)
        if not -length <= at < length:
            raise IndexError(f"index {at} does not lie in dimension {dimension}, whose length is {length}")
        return at % length, 1, 1
    begin, end, stride = step.indices(length)
    if stride < 0:
        raise ValueError("a slice's step must be positive")
    count = max(0, -((begin - end) // stride))
    return begin, count, stride if count > 1 else 1


def _in_elements(dtype: str, in_bytes: Slice) -> Slice:
    dimension, begin, end, stride = in_bytes
    _, size, width, _ = DTYPES[dtype]
    if begin == end:
        return dimension, 0, 0, 1
    if stride != 1 or begin % width or end % width:
        raise HeadraceError(
            f"{dtype} packs {size} values into each {width}-byte block, so a slice of its last dimension must start "
            "and end on blocks, with a step of 1"
        )
    return dimension, begin // width * size, end // width * size, 1


def select(entry: Entry, index: Index, as_bytes: bool = False) -> tuple[tuple[Slice, ...], Shape]:
    """The slices that an index of the held tensor means, and the shape that it gives."""
    whole = (entry.size,) if as_bytes else entry.held_shape
    if index is None:
        return (), whole
    packed = not as_bytes and (entry.dtype == "F4" or DTYPES[entry.dtype].quantized)
    slices, shape, dimension = [], [], 0
    for step in _spell_out(index, len(whole)):
        if step is None:
            shape.append(1)
            continue
        begin, count, stride = _take(step, dimension, whole[dimension])
        if isinstance(step, slice):
            shape.append(count)
        if count != whole[dimension]:
            taken = (dimension, begin, begin + (count - 1) * stride + 1, stride)
            slices.append(_in_elements(entry.dtype, taken) if packed and dimension == len(whole) - 1 else taken)
        dimension += 1
    return tuple(slices), tuple(shape)


def make_row(entry: Entry, part: Part) -> Row:
    if part.dtype is not None and part.dtype not in DTYPES:
        raise HeadraceError(f"no dtype is called {part.dtype!r}")
    slices, shape = select(entry, part.index, part.as_bytes)
    return entry.number, slices, DTYPES[part.dtype].number if part.dtype else 0, part.as_bytes, shape, part.into
