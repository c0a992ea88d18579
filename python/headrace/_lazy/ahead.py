"""Reading ahead for a loader that copies one tensor at a time, so that the link does not idle between its copies.

A parameter cannot be written before its `copy_`. So the start of each coming tensor goes to a small ring on the device,
and `copy_` takes it from there and sends for the rest. What is wanted of a tensor is guessed from its counterpart in an
earlier layer. A wrong guess costs time, and never changes a result.
"""

import math
import re
from collections import deque
from collections.abc import Mapping
from typing import NamedTuple, Protocol

import torch

from headrace._lazy.boxes import Box
from headrace._loading.parts import Entry

_SHARE = 56  # the ring is at most one part in so many of the memory in use, which keeps the peak within 2%
_SMALLEST_RING = 1 << 20
LARGEST_RING = 128 << 20
_PIECES = 3  # the ring holds at least so many starts
_TOLERANCE = 16  # guessing stops while more than one byte in so many has been sent in vain
_ALIGNMENT = 256
_LAYER_NUMBER = re.compile(r"\d+")


class Link(Protocol):
    def send(self, moves: list[tuple[Box, torch.Tensor]], stream: int | None) -> None: ...
    def settle(self, number: int, stream: int | None) -> None: ...


class _Start(NamedTuple):
    box: Box
    held: torch.Tensor
    """All of the box, or its first rows."""
    begin: int


def _memory_in_use(device: torch.device) -> int | None:
    """None where nothing is read ahead."""
    if device.type == "cpu":
        return None
    try:
        return torch.cuda.memory_allocated(device)
    except RuntimeError:  # an allocator that was plugged in has no statistics
        return 0


class ReadAhead:
    """For one thread at a time, and one stream. It must be kept until the link has finished or been cancelled."""

    def __init__(self, entries: Mapping[str, Entry], device: torch.device, stream: int | None, in_use: int) -> None:
        self.stream = stream
        self.wasted = 0
        self._device = device
        self._in_use = in_use
        self._delivered = 0

        # Tensors are known by their places in `entries`, and counterparts by the place of the first of them.
        firsts: dict[object, int] = {}
        latest: dict[int, int] = {}
        self._numbers = [entry.number for entry in entries.values()]
        self._places = {number: place for place, number in enumerate(self._numbers)}
        self._kinds: list[int] = []
        self._earlier: list[int] = []
        for place, (name, entry) in enumerate(entries.items()):
            kind = firsts.setdefault((_LAYER_NUMBER.sub("", name, 1), entry.dtype, entry.shape), place)
            self._kinds.append(kind)
            self._earlier.append(latest.get(kind, len(entries)))
            latest[kind] = place
        self._habits: dict[int, list[Box]] = {}
        self._place = -1  # of the last copy
        self._next = (0, 0)  # the place to guess for, and how many of its boxes have been guessed

        self._ring = torch.empty(0, dtype=torch.uint8, device=device)
        self._ring_size = 0  # as it was asked for
        self._end = 0
        self._starts: deque[_Start] = deque()

    @classmethod
    def create(cls, entries: Mapping[str, Entry], device: torch.device, stream: int | None) -> "ReadAhead | None":
        in_use = _memory_in_use(device)
        return None if in_use is None else cls(entries, device, stream, in_use)

    def deliver(self, link: Link, box: Box, target: torch.Tensor) -> None:
        if (place := self._places.get(box.number)) is None:
            link.send([(box, target)], self.stream)
            return link.settle(box.number, self.stream)
        self._delivered += target.nbytes
        rest = [(box, target)]
        if (held := self._take(link, box, place)) is not None:
            if held.shape == target.shape:
                target.copy_(held)
                rest = []
            else:
                target[: len(held)].copy_(held)
                rest = [(box.rows(len(held), box.shape[0]), target[len(held) :])]
        self._learn(box, place)
        if moves := rest + self._guess():
            link.send(moves, self.stream)
        if rest:
            link.settle(box.number, self.stream)

    def _take(self, link: Link, box: Box, place: int) -> torch.Tensor | None:
        """Lets go of the starts that the loader has passed. The stream waits for each, so its room can be reused."""
        if place < self._place:
            self._next = (place + 1, 0)
        while self._starts:
            start = self._starts[0]
            if place >= self._place and self._places[start.box.number] > place:
                break
            link.settle(start.box.number, self.stream)
            self._starts.popleft()
            if start.box == box and place >= self._place:
                return start.held
            self.wasted += start.held.nbytes
        self._next = max(self._next, (place + 1, 0))
        return None

    def _learn(self, box: Box, place: int) -> None:
        if place != self._place:
            self._habits[self._kinds[place]] = []
        self._habits[self._kinds[place]].append(box)
        self._place = place

    def _guess(self) -> list[tuple[Box, torch.Tensor]]:
        moves: list[tuple[Box, torch.Tensor]] = []
        if self.wasted * _TOLERANCE > self._delivered or not self._fit_ring():
            return moves
        place, count = self._next
        while place < len(self._kinds):
            habit = self._habits.get(self._kinds[place], ())
            if count < len(habit):
                box = habit[count]._replace(number=self._numbers[place])
                if (part := self._start_of(box)) is not None:
                    if (held := self._hold(box, part)) is None:
                        break
                    moves.append((part, held))
                count += 1
            elif habit or self._earlier[place] < self._place:  # the loader passed its counterpart over
                place, count = place + 1, 0
            else:
                break
        self._next = (place, count)
        return moves

    def _fit_ring(self) -> bool:
        """A loader that allocates as it goes earns a larger ring. False while there is none to use."""
        size = min(max(self._in_use, self._delivered) // _SHARE, LARGEST_RING)
        if size >= max(2 * self._ring_size, _SMALLEST_RING):
            if self._starts:
                return False
            self._ring, self._ring_size = self._ring.new_empty(0), size
            try:
                self._ring = self._ring.new_empty(size - size % _ALIGNMENT)
            except torch.OutOfMemoryError:
                self._ring_size = LARGEST_RING
        return self._ring.numel() > 0

    def _start_of(self, box: Box) -> Box | None:
        most, size = self._ring.numel() // _PIECES, math.prod(box.shape) * box.dtype.itemsize
        if size <= most:
            return box
        rows = most * box.shape[0] // size
        return box.rows(0, rows) if rows else None

    def _hold(self, box: Box, part: Box) -> torch.Tensor | None:
        size = math.prod(part.shape) * part.dtype.itemsize
        begin = self._end if self._starts else 0
        oldest = self._starts[0].begin if self._starts else -1
        if begin > oldest and begin + size > self._ring.numel():
            begin = 0
        if begin <= oldest < begin + size:
            return None
        held = self._ring[begin : begin + size].view(part.dtype).view(part.shape)
        self._end = begin + size + -size % _ALIGNMENT
        self._starts.append(_Start(box, held, begin))
        return held
