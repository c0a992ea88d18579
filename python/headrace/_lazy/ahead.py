"""Reading ahead for a loader that copies one tensor at a time, so that the link does not idle between its copies.

A parameter cannot be written before its `copy_`. So the start of each coming tensor goes to a small ring on the device,
and `copy_` takes it from there and sends for the rest. What is wanted of a tensor is guessed from its counterpart in an
earlier layer. A wrong guess costs time, and never changes a result.
"""

import math
import re
from collections import deque
from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple, Protocol

import torch

from headrace._lazy.boxes import Box, Move, dense_strides, held_dtype
from headrace._loading.parts import DTYPES, Entry, Shape

_SHARE = 51  # the ring is at most one part in so many of the memory in use, which keeps the peak within 2%
_SMALLEST_RING = 1 << 20
LARGEST_RING = 256 << 20
_SEGMENT = 2 << 20  # PyTorch reserves multiples of this
_PIECES = 2  # the ring holds at least so many starts
_TOLERANCE = 16  # guessing stops while more than one byte in so many has been sent in vain
_ALIGNMENT = 256
_LAYER_NUMBER = re.compile(r"\d+")


class Link(Protocol):
    def send(self, moves: tuple[Move, ...], stream: int | None) -> None: ...
    def settle(self, number: int, stream: int | None) -> None: ...


class _Piece(NamedTuple):
    """All of a box, or its first rows, as they lie in the ring. It serves that box of any tensor."""

    shape: Shape
    strides: Shape
    size: int
    move: Move
    ring: torch.Tensor
    """In the box's type."""


class _Start(NamedTuple):
    place: int
    box: Box
    piece: _Piece
    begin: int
    unwrapped: int
    """If not 0, only so many rows lie at `begin`, and the others at the beginning of the ring."""


def _memory_in_use(device: torch.device) -> int | None:
    """None where nothing is read ahead."""
    if device.type == "cpu":
        return None
    try:
        return int(torch.cuda.memory_stats_as_nested_dict(device)["allocated_bytes"]["all"]["current"])
    except (RuntimeError, KeyError):  # an allocator that was plugged in has no statistics
        return 0


class ReadAhead:
    """For one thread at a time, and one stream. It must be kept until the link has finished or been cancelled.

    Tensors are known by their places in `entries`. The numbers in the boxes that it remembers mean nothing.
    """

    def __init__(self, entries: Mapping[str, Entry], device: torch.device, stream: int | None, in_use: int) -> None:
        self.stream = stream
        self._device = device
        self._in_use = in_use
        self._delivered = 0
        self._wasted = 0

        self._names = list(entries)
        self._entries = list(entries.values())
        self._places = {entry.number: place for place, entry in enumerate(self._entries)}
        self._habits: dict[int, list[Box]] = {}
        self._takes_whole = True  # every copy so far was of a whole tensor, as it is stored
        self._place = -1  # of the last copy
        self._next = (0, 0)  # the place to guess for, and how many of its boxes have been guessed

        self._ring: torch.Tensor | None = None
        self._ring_size = 0  # as it was asked for
        self._room = 0  # as it was granted
        self._end = 0
        self._pieces: dict[object, _Piece | None] = {}
        self._starts: deque[_Start] = deque()

    @classmethod
    def create(cls, entries: Mapping[str, Entry], device: torch.device, stream: int | None) -> "ReadAhead | None":
        in_use = _memory_in_use(device)
        return None if in_use is None else cls(entries, device, stream, in_use)

    @cached_property
    def _counterparts(self) -> list[tuple[int, int]]:
        """For each tensor, the places of the first of its kind and of the one before it, which may be past the end."""
        firsts: dict[object, int] = {}
        latest: dict[int, int] = {}
        places = []
        for place, (name, entry) in enumerate(zip(self._names, self._entries, strict=True)):
            kind = firsts.setdefault((_LAYER_NUMBER.sub("", name, 1), entry.dtype, entry.shape), place)
            places.append((kind, latest.get(kind, len(self._names))))
            latest[kind] = place
        return places

    def deliver(self, link: Link, box: Box, target: torch.Tensor) -> None:
        place, rest = self._places[box.number], None
        self._delivered += target.nbytes
        if (start := self._take(link, box, place)) is None:
            rest = box.move_to(target)
        else:
            rest = self._hand_over(start, box, target)
        if rest is not None:
            link.send((rest,), self.stream)
        self._learn(box, place)
        if moves := self._guess():
            link.send(tuple(moves), self.stream)
        if rest is not None:
            link.settle(box.number, self.stream)

    @staticmethod
    def _hand_over(start: _Start, box: Box, target: torch.Tensor) -> Move | None:
        """Copies the start out of the ring, and gives the move for the rest of the box."""
        (shape, strides, _, _, ring), cut = start.piece, start.unwrapped
        offset = start.begin // box.dtype.itemsize
        if cut:
            target[:cut].copy_(ring.as_strided((cut, *shape[1:]), strides, offset))
            target[cut : shape[0]].copy_(ring.as_strided((shape[0] - cut, *shape[1:]), strides, 0))
        else:
            (target if shape == box.shape else target[: shape[0]]).copy_(ring.as_strided(shape, strides, offset))
        return None if shape == box.shape else box.rows(shape[0], box.shape[0]).move_to(target[shape[0] :])

    def _take(self, link: Link, box: Box, place: int) -> _Start | None:
        """Lets go of the starts that the loader has passed. The stream waits for each, so its room can be reused."""
        goes_on = place >= self._place
        if not goes_on or self._next[0] < place:
            self._next = (place + 1, 0)
        while self._starts and not (goes_on and self._starts[0].place > place):
            link.settle(self._entries[self._starts[0].place].number, self.stream)
            start = self._starts.popleft()
            if start.place == place and start.box[1:] == box[1:]:
                return start
            self._wasted += start.piece.size
            self._takes_whole = False
        self._next = max(self._next, (place + 1, 0))
        return None

    def _whole(self, place: int) -> list[Box]:
        entry = self._entries[place]
        if (dtype := held_dtype(entry)) is None or entry.size == 0:
            return []
        as_bytes, shape = DTYPES[entry.dtype].block_size > 1, entry.held_shape
        return [Box(entry.number, dtype, as_bytes, dtype, 0, shape, dense_strides(shape))]

    def _learn(self, box: Box, place: int) -> None:
        kind = self._counterparts[place][0]
        if self._takes_whole and kind not in self._habits:
            self._takes_whole = [box] == self._whole(place)
        if place != self._place:
            self._habits[kind] = []
        self._habits[kind].append(box)
        self._place = place

    def _guess(self) -> list[Move]:
        moves: list[Move] = []
        if self._wasted * _TOLERANCE > self._delivered or not self._fit_ring():
            return moves
        place, count = self._next
        while place < len(self._names):
            kind, earlier = self._counterparts[place]
            habit, was_passed = self._habits.get(kind), earlier < self._place
            if habit is None and not was_passed:
                if not self._takes_whole or self._delivered < self._room:
                    break
                habit = self._whole(place)
            if habit is None or count >= len(habit):
                place, count = place + 1, 0
                continue
            if (piece := self._piece_of(habit[count])) is not None:
                if (room := self._find_room(piece)) is None:
                    break
                self._starts.append(start := _Start(place, habit[count], piece, *room))
                moves += self._moves_of(start)
            count += 1
        self._next = (place, count)
        return moves

    def _moves_of(self, start: _Start) -> list[Move]:
        number, piece = self._entries[start.place].number, start.piece
        _, dtype, as_bytes, ring, size, first, axes = piece.move
        if not start.unwrapped:
            return [(number, dtype, as_bytes, ring + start.begin, size, first, axes)]
        box = start.box._replace(number=number)
        return [
            box.rows(0, start.unwrapped).move(ring + start.begin, piece.strides),
            box.rows(start.unwrapped, piece.shape[0]).move(ring, piece.strides),
        ]

    def _fit_ring(self) -> bool:
        """A loader that allocates as it goes earns a larger ring. False while there is none to use."""
        size = min(max(self._in_use, self._delivered) // _SHARE, LARGEST_RING)
        if size >= max(2 * self._ring_size, _SMALLEST_RING):
            if self._starts:
                return False
            self._pieces.clear()
            self._ring, self._room, self._ring_size = None, 0, size
            size -= size % (_SEGMENT if size > 4 * _SEGMENT else _ALIGNMENT)
            try:
                self._ring, self._room = torch.empty(size, dtype=torch.uint8, device=self._device), size
            except torch.OutOfMemoryError:
                self._ring_size = LARGEST_RING
        return self._room > 0

    def _piece_of(self, box: Box) -> _Piece | None:
        """None if not even a row fits."""
        if (key := box[1:]) not in self._pieces:
            assert self._ring is not None
            most, size = self._room // _PIECES, math.prod(box.shape) * box.dtype.itemsize
            most -= most % _ALIGNMENT
            part = box if size <= most else box.rows(0, most * box.shape[0] // size)
            size, strides = math.prod(part.shape) * part.dtype.itemsize, dense_strides(part.shape)
            move = part.move(self._ring.data_ptr(), strides)
            self._pieces[key] = _Piece(part.shape, strides, size, move, self._ring.view(part.dtype)) if size else None
        return self._pieces[key]

    def _find_room(self, piece: _Piece) -> tuple[int, int] | None:
        """Its `begin` and `unwrapped`. A large piece is cut at the ring's end, so that no room lies unused."""
        begin, oldest = (self._end, self._starts[0].begin) if self._starts else (0, -1)
        size, rows, at = piece.size, 0, begin
        if begin > oldest and begin + size > self._room:
            if size > self._room // 8:
                rows = (self._room - begin) * piece.shape[0] // size
                size -= rows * size // piece.shape[0]
            at = 0
        if at <= oldest < at + size:
            return None
        self._end = at + size + -size % _ALIGNMENT
        return (begin if rows else at), rows
