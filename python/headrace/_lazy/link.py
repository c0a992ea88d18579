"""One running load, from a checkpoint to one of PyTorch's devices."""

from collections.abc import Mapping

import torch

from headrace import _native
from headrace._frameworks.torch import Torch
from headrace._lazy.ahead import ReadAhead
from headrace._lazy.boxes import Box, Move
from headrace._loading.catalogue import Catalogue
from headrace._loading.parts import Entry
from headrace._native import HeadraceError


class Link:
    """Any failure, Ctrl-C too, cancels the load before it is raised, so that no memory is written afterwards."""

    _load: _native.Load | None = None

    def __init__(
        self, catalogue: Catalogue, entries: Mapping[str, Entry], device: torch.device, reads_ahead: bool
    ) -> None:
        self.device = device
        self.users = 0  # counted by its owner, who finishes it when there are none
        self.has_failed = False
        self._gpu = None if device.type == "cpu" else device.index
        self._held: dict[int, torch.Tensor] = {}
        framework = Torch(device)
        self._load = _native.Load(catalogue.handle, framework, framework.device, tuple(entries))
        self._ahead: ReadAhead | None = None
        self._to_guess = entries if reads_ahead else None

    def __del__(self) -> None:
        self.cancel()  # before the memory that it writes to is freed

    def _stream(self) -> int | None:
        """The current one. The public way to it takes a tenth of the time that a whole copy may."""
        return None if self._gpu is None else torch._C._cuda_getCurrentRawStream(self._gpu)

    def send(self, moves: tuple[Move, ...], stream: int | None) -> None:
        assert self._load is not None
        self._load.move(moves, stream)

    def settle(self, number: int, stream: int | None) -> None:
        """Waits until the tensor's copies are queued, and makes the stream wait for them."""
        assert self._load is not None
        self._load.settle(number, stream)

    def deliver(self, box: Box, target: torch.Tensor) -> None:
        stream, ahead, move = self._stream(), self._ahead, box.move_to(target)
        try:
            if ahead is not None and ahead.deliver(move, target.nbytes, stream):
                return
            self.send((move,), stream)
            entries, self._to_guess = self._to_guess, None
            if entries is not None:  # set up while the first copy is on its way
                assert self._load is not None
                self._ahead = ahead = ReadAhead.create(self._load, entries, self.device, stream)
                if ahead is not None:
                    ahead.deliver(move, target.nbytes, stream, is_sent=True)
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
        if self.has_failed and self._load is None:
            raise HeadraceError("the load was stopped by an earlier failure")
        try:
            if self._load is not None:
                self.settle(number, self._stream())
        except BaseException:
            self.cancel()
            raise
        self._held.pop(number, None)

    def cancel(self) -> None:
        if (load := self._load) is not None:
            self.has_failed = True
            load.cancel()

    def finish(self) -> None:
        """Waits for all that is under way, and raises a failure that has not been raised yet."""
        if self._load is None:
            return
        try:
            if not self.has_failed:
                self._load.wait(None)
                self._load.finish()
        except BaseException:
            self.cancel()
            raise
        finally:
            self._load = self._ahead = None
            self._held.clear()
