"""Which rank reads which bytes, and when.

The tensors lie end to end in one stream. That is cut into rounds, and each round into one equal share for each rank,
with no regard for where a tensor ends.
"""

import bisect
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

_TENSOR_ALIGNMENT = 8  # the widest element, so that no cut falls within one
_SHARE_ALIGNMENT = 256


def _divide_up(number: int, divisor: int) -> int:
    return -(-number // divisor)


def _round_up(number: int, step: int) -> int:
    return _divide_up(number, step) * step


class Piece(NamedTuple):
    """A range of one tensor's bytes."""

    tensor: int
    within_tensor: slice
    within_round: slice


class Rounds:
    def __init__(self, sizes: Sequence[int], ranks: int, limit: int) -> None:
        """A round has at most `limit` bytes, or else the smallest share for each rank."""
        self._sizes = sizes
        self._starts = [0, *itertools.accumulate(_round_up(size, _TENSOR_ALIGNMENT) for size in sizes)]
        units = _divide_up(self._starts[-1], ranks * _SHARE_ALIGNMENT)
        self.count = _divide_up(units, max(limit // (ranks * _SHARE_ALIGNMENT), 1))
        self._share = _divide_up(units, max(self.count, 1)) * _SHARE_ALIGNMENT
        self.size = self._share * ranks

    def pieces(self, number: int, rank: int | None = None) -> Iterator[Piece]:
        """What round `number` holds, or one rank's share of it."""
        origin = number * self.size
        begin = origin if rank is None else origin + rank * self._share
        end = begin + (self.size if rank is None else self._share)
        for tensor in range(bisect.bisect_right(self._starts, begin) - 1, len(self._sizes)):
            start = self._starts[tensor]
            if start >= end:
                return
            low, high = max(begin, start), min(end, start + self._sizes[tensor])
            if low < high:
                yield Piece(tensor, slice(low - start, high - start), slice(low - origin, high - origin))
