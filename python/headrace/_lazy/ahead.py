"""What the extension needs to read ahead: a ring on the device, and which tensors are each other's counterparts."""

import re
import threading
from collections.abc import Mapping

import torch

from headrace import _native
from headrace._lazy.boxes import Move
from headrace._loading.parts import Entry

_SHARE = 51  # the ring is at most one part in so many of the memory in use, which keeps the peak within 2%
_SMALLEST_RING = 1 << 20
LARGEST_RING = 256 << 20
_SEGMENT = 2 << 20  # PyTorch reserves multiples of this
_ALIGNMENT = 512
_LAYER_NUMBER = re.compile(r"\d+")


def _memory_in_use(device: torch.device) -> int:
    try:
        return int(torch.cuda.memory_stats_as_nested_dict(device)["allocated_bytes"]["all"]["current"])
    except (RuntimeError, KeyError):  # an allocator that was plugged in has no statistics
        return 0


def _kinds(entries: Mapping[str, Entry]) -> tuple[int, ...]:
    """For each tensor, the place of the first that differs from it only in its layer."""
    firsts: dict[object, int] = {}
    return tuple(
        firsts.setdefault((_LAYER_NUMBER.sub("", name, 1), entry.dtype, entry.shape), place)
        for place, (name, entry) in enumerate(entries.items())
    )


class ReadAhead:
    """It must be kept until the load has finished or been cancelled."""

    def __init__(
        self, load: _native.Load, entries: Mapping[str, Entry], device: torch.device, stream: int, in_use: int
    ) -> None:
        self._load, self._device, self._stream, self._in_use = load, device, stream, in_use
        self._guessing = threading.Lock()
        self._delivered = 0
        self._ring: torch.Tensor | None = None
        self._next_ring = _SMALLEST_RING  # a loader that allocates as it goes earns larger ones
        load.read_ahead(tuple(entry.number for entry in entries.values()), _kinds(entries))
        self._fit_ring()

    @classmethod
    def create(
        cls, load: _native.Load, entries: Mapping[str, Entry], device: torch.device, stream: int | None
    ) -> "ReadAhead | None":
        """None on the CPU, where there is no link to keep busy."""
        return None if stream is None else cls(load, entries, device, stream, _memory_in_use(device))

    def deliver(self, move: Move, size: int, stream: int | None, is_sent: bool = False) -> bool:
        """False for another stream, or beside another thread. Several threads keep the link busy as it is."""
        if stream != self._stream or not self._guessing.acquire(blocking=False):
            return False
        try:
            self._delivered += size
            if self._delivered > self._in_use:
                self._fit_ring()
            self._load.deliver(move, self._stream, is_sent)
        finally:
            self._guessing.release()
        return True

    def _fit_ring(self) -> None:
        size = min(max(self._in_use, self._delivered) // _SHARE, LARGEST_RING)
        if size < self._next_ring or not self._load.set_ring(0, 0):
            return
        self._ring, self._next_ring = None, 2 * size
        size -= size % (_SEGMENT if size > 4 * _SEGMENT else _ALIGNMENT)
        try:
            self._ring = torch.empty(size, dtype=torch.uint8, device=self._device)
        except torch.OutOfMemoryError:
            self._next_ring = 2 * LARGEST_RING
        else:
            self._load.set_ring(self._ring.data_ptr(), size)
