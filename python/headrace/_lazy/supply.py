"""Takes boxes of one checkpoint to PyTorch's tensors, through one running load for each device."""

import contextlib
import math
import os
import threading
import weakref
from collections.abc import Iterable, Mapping
from typing import NamedTuple, Protocol

import torch

from headrace import _native
from headrace._lazy.boxes import Box, is_nested
from headrace._lazy.link import Link
from headrace._loading.catalogue import Catalogue
from headrace._loading.parts import Entry

# The link is slow for rows narrower than this, and a copy on the device is not.
_NARROWEST_ROW = 256


class Unfilled(Protocol):
    def fill(self) -> object: ...


class _Order(NamedTuple):
    box: Box
    tensor: torch.Tensor
    link: Link


def _takes_moves(target: torch.Tensor) -> bool:
    if target.is_contiguous():
        return True
    row = 1
    for stride, length in sorted(zip(target.stride(), target.shape, strict=True)):
        row *= length if stride == row else 1
    is_wide = target.is_cpu or row == target.numel() or row * target.itemsize >= _NARROWEST_ROW
    return is_wide and is_nested(target.shape, target.stride())


class Supply:
    """Any thread may use it. Once it is closed, each delivery is a load of its own."""

    def __init__(self, catalogue: Catalogue, entries: Mapping[str, Entry], reads_ahead: bool) -> None:
        """`entries` are in the order in which they are likely to be asked for."""
        self.catalogue = catalogue
        self.is_open = True
        self.bytes_read = 0
        self._entries = entries
        self._names = {entry.number: name for name, entry in entries.items()}
        self._reads_ahead = reads_ahead
        self._unfilled: weakref.WeakSet[Unfilled] = weakref.WeakSet()
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._process = os.getpid()
        self._lock = threading.RLock()
        self._links: dict[torch.device, Link] = {}
        self._orders: dict[int, _Order] = {}

    def _locked(self) -> contextlib.AbstractContextManager[object]:
        if self._process != os.getpid():  # the loads, and perhaps the lock, are the parent's
            self._start_afresh()
        return self._lock

    def _join(self, device: torch.device, number: int) -> Link:
        with self._locked():
            link = self._links.get(device)
            if link is None or link.has_failed:
                expected = self._entries if self.is_open else {self._names[number]: self._entries[self._names[number]]}
                link = Link(self.catalogue, expected, device, self._reads_ahead and self.is_open)
                if self.is_open:
                    self._links[device] = link
            link.users += 1
        return link

    def _leave(self, link: Link) -> None:
        with self._lock:
            link.users -= 1
            is_last = link.users == 0 and self._links.get(link.device) is not link
        if is_last:
            link.finish()

    def _count(self, box: Box) -> None:
        with self._lock:
            self.bytes_read += box.stored_size

    @staticmethod
    def allocate(count: int, dtype: torch.dtype) -> torch.Tensor:
        _native.check_host_room(count * dtype.itemsize)
        return torch.empty(count * dtype.itemsize, dtype=torch.uint8, device="cpu").view(dtype)

    def read(self, box: Box) -> torch.Tensor:
        tensor = self.allocate(math.prod(box.shape), box.dtype).view(box.shape)
        self.deliver(box, tensor)
        return tensor

    def deliver(self, box: Box, target: torch.Tensor) -> None:
        """As `target.copy_` would. The target has the box's type."""
        if not self.send(box, target):
            between = torch.empty(box.shape, dtype=box.dtype, device=target.device)
            self.deliver(box, between)
            target.copy_(between)

    def send(self, box: Box, target: torch.Tensor) -> bool:
        """False, with nothing done, if that takes a tensor in between."""
        if target.shape != box.shape or not _takes_moves(target):
            return False
        if target.numel():
            link = self._join(target.device, box.number)
            try:
                link.deliver(box, target)
            finally:
                self._leave(link)
            self._count(box)
        return True

    def order(self, boxes: Iterable[Box], device: torch.device) -> None:
        """Starts on new dense tensors that a `to` is known to ask for. One box is kept for each stored tensor."""
        moves = [(box, torch.empty(box.shape, dtype=box.dtype, device=device)) for box in boxes]
        if not moves:
            return
        link = self._join(moves[0][1].device, moves[0][0].number)
        try:
            link.hold(moves)
        finally:
            self._leave(link)
        self._orders.update((box.number, _Order(box, tensor, link)) for box, tensor in moves)

    def collect(self, box: Box, device: torch.device) -> torch.Tensor | None:
        """The tensor that was ordered, if it is this one."""
        if (order := self._orders.get(box.number)) is None:
            return None
        if device.type == "cuda" and device.index is None:
            device = torch.device("cuda", torch.cuda.current_device())
        with self._locked():
            if order.tensor.device != device or self._orders.pop(box.number, None) is None:
                return None
            order.link.users += 1
        try:
            order.link.release(box.number)
        finally:
            self._leave(order.link)
        if not box.is_same(order.box):
            return None
        self._count(box)
        return order.tensor

    def fill_on_close(self, copy: Unfilled) -> None:
        with self._locked():
            self._unfilled.add(copy)

    def rest(self) -> None:
        """Waits for the loads that are running, and ends them. The next delivery starts another."""
        with self._locked():
            idle = [link for link in self._links.values() if link.users == 0]
            self._links.clear()
        with contextlib.ExitStack() as stack:
            for link in idle:
                stack.callback(link.finish)

    def close(self, cancels: bool = False) -> None:
        """Copies that are still in use get their bytes now, so that they no longer depend on the files."""
        try:
            with self._locked():
                unfilled = [] if cancels else list(self._unfilled)
                links = list(self._links.values()) if cancels else []
            for link in links:
                link.cancel()
            for copy in unfilled:
                copy.fill()
        finally:
            self.is_open = False
            self._orders.clear()
            self.rest()
