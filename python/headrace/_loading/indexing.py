"""Splits any index into a part that a load can take, and the rest, which the framework applies to what was loaded."""

import numbers
from typing import Any, TypeAlias

from headrace._loading.catalogue import Shape

Index: TypeAlias = tuple[Any, ...]

_ALL = slice(None)
# PyTorch takes uint8 for a mask, and a small type could not hold a dimension's length.
_POSITION_TYPES = ("int32", "int64", "torch.int32", "torch.int64")


def _is_integer(item: Any) -> bool:
    return isinstance(item, numbers.Integral) and not isinstance(item, bool)


def _is_plain_slice(item: Any) -> bool:
    return isinstance(item, slice) and all(
        end is None or _is_integer(end) for end in (item.start, item.stop, item.step)
    )


def _is_basic(item: Any) -> bool:
    if _is_plain_slice(item):
        return item.step is None or item.step > 0
    return item is None or item is ... or _is_integer(item)


def _has_position_type(item: Any) -> bool:
    return str(getattr(item, "dtype", None)) in _POSITION_TYPES


def _is_listed_position(item: Any) -> bool:
    return _is_integer(item) and (isinstance(item, int) or _has_position_type(item))


def _positions(item: Any) -> list[int] | None:
    if _is_integer(item):
        return [int(item)]
    if isinstance(item, list) and all(map(_is_listed_position, item)):
        return [int(position) for position in item]
    if _has_position_type(item):
        return list(item.reshape(-1).tolist())
    return None


def _narrow(item: Any, length: int) -> tuple[slice, Any] | None:
    """What to read of one dimension, and an item of the same kind that picks the same from that. None if unsure."""
    if _is_plain_slice(item) and item.step != 0:
        if _is_basic(item):
            return item, _ALL
        forward = range(length)[item][::-1]
        read = slice(forward[0], forward[-1] + 1, forward.step) if forward else slice(0, 0)
        return read, slice(None, None, -1)

    positions = _positions(item)
    if positions is None or not all(-length <= position < length < 1 << 31 for position in positions):
        return None
    if not positions:
        return slice(0, 1), item
    positions = [position % length for position in positions]
    low = min(positions)
    if _is_integer(item):
        return slice(low, low + 1), 0
    rest = [position - low for position in positions] if isinstance(item, list) else item % length - low
    return slice(low, max(positions) + 1), rest


def split(index: Any, shape: Shape) -> tuple[Index | None, Any]:
    """A basic index to load, or None for the whole tensor; and the index to apply to that, or None for none."""
    items = index if isinstance(index, tuple) else (index,)
    ellipses = sum(item is ... for item in items)
    spare = len(shape) - sum(item is not None and item is not ... for item in items)
    if ellipses <= 1 and all(map(_is_basic, items)):
        whole = spare >= 0 and all(item is ... or (isinstance(item, slice) and item == _ALL) for item in items)
        return None if whole else items, None
    if spare < 0 or ellipses > 1:
        return None, index

    read: list[slice] = []
    rest = []
    for item in items:
        if item is None or item is ...:
            read += [_ALL] * (spare if item is ... else 0)
            rest.append(item)
        elif narrowed := _narrow(item, shape[len(read)]):
            read.append(narrowed[0])
            rest.append(narrowed[1])
        else:
            return None, index
    return tuple(read), tuple(rest)
