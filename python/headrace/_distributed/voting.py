"""The ranks of a process group in step: each does work alone, and a vote tells all of them how it went."""

import hashlib
import signal
import struct
import threading
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from types import FrameType
from typing import Any

import torch
import torch.distributed as dist

from headrace._native import HeadraceError

_BALLOT_SIZE = 1024
_BALLOT_HEAD = struct.Struct("<?H")  # whether the rank failed, and the length of its text
_TEXT_SIZE = _BALLOT_SIZE - _BALLOT_HEAD.size


class RankError(HeadraceError):
    """Another rank failed. The message names it and the cause, and that rank raises the cause itself."""

    __module__ = "headrace.distributed"


def backends(group: dist.ProcessGroup | None) -> dict[str, str]:
    """The group's backend for each type of device."""
    return dict(pair.partition(":")[::2] for pair in dist.get_backend_config(group).split(","))


def _digest(lines: Sequence[str]) -> str:
    return hashlib.sha256("\n".join(lines).encode(errors="backslashreplace")).hexdigest()


def _ballot(failed: bool, text: str) -> bytearray:
    data = text.encode(errors="backslashreplace")
    if len(data) > _TEXT_SIZE:  # a message starts with the kind and the path, and ends with the cause
        keep = _TEXT_SIZE // 2 - 3
        data = data[:keep] + b" ... " + data[-keep:]
    return bytearray(_BALLOT_HEAD.pack(failed, len(data)) + data.ljust(_TEXT_SIZE, b"\0"))


class Ranks:
    """All ranks must make the same calls. Whatever can fail on one of them goes inside `attempt`."""

    def __init__(self, group: dist.ProcessGroup | None) -> None:
        self.rank, self.count = dist.get_rank(group), dist.get_world_size(group)
        self._group = group
        self._global_ranks = dist.get_process_group_ranks(dist.group.WORLD if group is None else group)
        self._failure: BaseException | None = None
        self._interruptible = False
        self._handlers: dict[int, Callable[[int, FrameType | None], object]] = {}
        self._held_signals: list[int] = []

    def reserve_ballots(self, device: torch.device) -> None:
        """Comes before all else, so that a rank which runs out of memory can still say so."""
        self._ballots = self.buffer(self.count * _BALLOT_SIZE, device)

    @staticmethod
    def buffer(size: int, device: torch.device) -> torch.Tensor:
        with torch.inference_mode(False):  # gloo's threads are outside the caller's mode, and could not write to it
            return torch.empty(size, dtype=torch.uint8, device=device)

    def own_part(self, buffer: torch.Tensor) -> torch.Tensor:
        return buffer.view(self.count, -1)[self.rank]

    def share(self, buffer: torch.Tensor, senders: Sequence[int]) -> list[Any]:
        """Starts to give every rank each sender's equal part of `buffer`, and returns the work to wait for."""
        if len(senders) == self.count:
            return [dist.all_gather_into_tensor(buffer, self.own_part(buffer), self._group, async_op=True)]
        return [
            dist.broadcast(part, self._global_ranks[sender], self._group, async_op=True)
            for sender, part in zip(senders, buffer.view(len(senders), -1), strict=True)
        ]

    def attempt(self, step: Callable[..., object], *arguments: object) -> None:
        """Does `step` unless an earlier one failed, and keeps its exception for the next vote."""
        if self._failure is not None:
            return
        try:
            try:
                self._interruptible = True
                while self._held_signals:
                    self._on_signal(self._held_signals.pop(0), None)
                step(*arguments)
            finally:
                self._interruptible = False
        except BaseException as error:
            self._failure = error

    def vote(self, text: str = "") -> list[str]:
        """Raises on all ranks if an attempt failed on any. Otherwise returns each rank's `text`."""
        failed = self._failure is not None
        if failed:
            text = traceback.format_exception_only(self._failure)[0].strip()  # survives a broken __str__
        self.own_part(self._ballots).copy_(torch.frombuffer(_ballot(failed, text), dtype=torch.uint8))
        self.share(self._ballots, range(self.count))[0].wait()
        received = bytearray(self.count * _BALLOT_SIZE)
        torch.frombuffer(received, dtype=torch.uint8).copy_(self._ballots)

        texts, failures = [], []
        for rank, start in zip(self._global_ranks, range(0, len(received), _BALLOT_SIZE), strict=True):
            failed, length = _BALLOT_HEAD.unpack_from(received, start)
            begin = start + _BALLOT_HEAD.size
            texts.append(received[begin : begin + length].decode(errors="replace"))
            if failed:
                failures.append(f"rank {rank} failed: {texts[-1]}")
        if self._failure is not None:
            self._failure.add_note(f"This happened on rank {self._global_ranks[self.rank]}. The others were told.")
            try:
                raise self._failure
            finally:
                self._failure = None  # its traceback leads back here
        if failures:
            raise RankError(failures[0] + (f" ({len(failures)} ranks failed in all)" if len(failures) > 1 else ""))
        return texts

    def agree(self, lines: Sequence[str]) -> None:
        """A vote that also raises on all ranks unless their `lines` are equal, and quotes the first that is not."""
        if self._unanimous(lines):
            return
        equal, unequal = 0, max(map(int, self.vote(str(len(lines)))))  # lengths of prefixes
        while unequal - equal > 1:
            middle = (equal + unequal) // 2
            equal, unequal = (middle, unequal) if self._unanimous(lines[:middle]) else (equal, middle)
        texts = self.vote(lines[equal] if equal < len(lines) else "nothing more")
        other = next((rank for rank, text in enumerate(texts) if text != texts[0]), 1)
        raise HeadraceError(
            f"the ranks disagree on what to load: where rank {self._global_ranks[0]} has {texts[0]}, "
            f"rank {self._global_ranks[other]} has {texts[other]}"
        )

    def like_the_first(self, lines: Sequence[str]) -> list[int]:
        """A vote that gives the ranks whose `lines` are those of the first."""
        digests = self.vote(_digest(lines))
        return [rank for rank, digest in enumerate(digests) if digest == digests[0]]

    def _unanimous(self, lines: Sequence[str]) -> bool:
        return len(self.like_the_first(lines)) == self.count

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        if not self._interruptible:
            self._held_signals.append(number)
            return
        self._interruptible = False  # and stays so if the handler raises, to shield `attempt` from a second signal
        self._handlers[number](number, frame)
        self._interruptible = True

    @contextmanager
    def signals_held(self) -> Iterator[None]:
        """Runs Python's handlers of SIGINT and SIGTERM only within attempts: between two collectives, their
        exception would leave the other ranks waiting."""
        try:
            if threading.current_thread() is threading.main_thread():
                for number in (signal.SIGINT, signal.SIGTERM):
                    if callable(handler := signal.getsignal(number)):
                        self._handlers[number] = handler
                        signal.signal(number, self._on_signal)
            yield
        finally:
            for held, handler in self._handlers.items():
                if signal.getsignal(held) == self._on_signal:
                    signal.signal(held, handler)
            for held in self._held_signals:
                self._handlers[held](held, None)
