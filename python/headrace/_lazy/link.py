"""One running load, from a checkpoint to one of PyTorch's devices."""

import threading
from collections.abc import Mapping

import torch

from headrace import _native
from headrace._frameworks.torch import Torch
from headrace._lazy.ahead import ReadAhead
from headrace._lazy.boxes import Box, Move
from headrace._loading.catalogue import Catalogue
from headrace._loading.parts import Entry
from headrace._native import HeadraceError

_ALL = -1


class Link:
    """Any failure, Ctrl-C too, cancels the load before it is raised, so that no memory is written afterwards."""

    _moves: object = None

    def __init__(
        self, catalogue: Catalogue, entries: Mapping[str, Entry], device: torch.device, reads_ahead: bool
    ) -> None:
        self.device = device
        self.users = 0  # counted by its owner, who finishes it when there are none
        self.has_failed = False
        self._gpu = None if device.type == "cpu" else device.index
        self._held: dict[int, torch.Tensor] = {}
        self._ahead = ReadAhead.create(entries, device, self._stream()) if reads_ahead else None
        self._guessing = threading.Lock()
        self._moves = _native.start_moves(catalogue.handle, Torch(device).device, tuple(entries))

    def __del__(self) -> None:
        self.cancel()  # before the memory that it writes to is freed

    def _stream(self) -> int | None:
        """The current one. The public way to it takes a tenth of the time that a whole copy may."""
        return None if self._gpu is None else torch._C._cuda_getCurrentRawStream(self._gpu)

    def send(self, moves: tuple[Move, ...], stream: int | None) -> None:
        _native.add_moves(self._moves, moves, stream)

    def settle(self, number: int, stream: int | None) -> None:
        """Waits until the tensor's copies are queued, and makes the stream wait for them."""
        _native.await_moves(self._moves, number, stream)

    def deliver(self, box: Box, target: torch.Tensor) -> None:
        stream, ahead = self._stream(), self._ahead
        try:
            # Several threads keep the link busy without reading ahead.
            if ahead is not None and ahead.stream == stream and self._guessing.acquire(blocking=False):
                try:
                    ahead.deliver(self, box, target)
                finally:
                    self._guessing.release()
            else:
                self.send((box.move_to(target),), stream)
                self.settle(box.number, stream)
        except BaseException:
            self.cancel()
            raise

    def hold(self, moves: list[tuple[Box, torch.Tensor]]) -> None:
        """Starts moves to tensors that nobody else uses until their `release`, one for each stored tensor."""
        for box, _ in moves:
            if box.number in self._held:
                self.release(box.number)
        self._held.update((box.number, target) for box, target in moves)
        try:
            self.send(tuple(box.move_to(target) for box, target in moves), self._stream())
        except BaseException:
            self.cancel()
            raise

    def release(self, number: int) -> None:
        if self.has_failed and self._moves is None:
            raise HeadraceError("the load was stopped by an earlier failure")
        try:
            if self._moves is not None:
                self.settle(number, self._stream())
        except BaseException:
            self.cancel()
            raise
        self._held.pop(number, None)

    def cancel(self) -> None:
        if (moves := self._moves) is not None:
            self.has_failed = True
            _native.cancel_moves(moves)

    def finish(self) -> None:
        """Waits for all that is under way, and raises a failure that has not been raised yet."""
        if self._moves is None:
            return
        try:
            if not self.has_failed:
                self.settle(_ALL, None)
                _native.finish_moves(self._moves)
        except BaseException:
            self.cancel()
            raise
        finally:
            self._moves = self._ahead = None
            self._held.clear()
