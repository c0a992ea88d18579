"""Loading a sequence of tensors in batches, on other threads, before the caller asks for them."""

import bisect
import contextlib
import gc
import itertools
import os
import threading
from collections import deque
from collections.abc import Callable, Sequence
from typing import Generic

from headrace import _native
from headrace._loading.catalogue import Catalogue, Framework, Tensor
from headrace._loading.parts import Part, held_type

# One moves while the caller takes the other. A load has a tail of about 1 ms, so large batches suit the link, and two
# loads at once would have to share the pinned slots.
_BATCHES_IN_WINDOW = 2


class _CancelledError(Exception):
    pass


class _Batch(Generic[Tensor]):
    """One load on its own thread. Its tensors belong to the stream that was current when it was made."""

    def __init__(self, catalogue: Catalogue, framework: Framework[Tensor], names: Sequence[str], end: int) -> None:
        self.end = end
        self.tensors: dict[str, Tensor] = {}
        self.cancelled = False
        self.stream = framework.stream()
        self._done = threading.Event()
        self._catalogue, self._framework, self._names = catalogue, framework, names
        self._process = os.getpid()
        self._thread: threading.Thread | None = None

    def start(self, after: "_Batch[Tensor] | None") -> None:
        """Fails quietly: the caller loads again what is missing, and so meets an error at the tensor that has it."""
        steps: list[Callable[[], object]] = [self._framework.follower()]
        if after is not None and after._process == self._process:
            steps.append(after._done.wait)
        try:
            parts = None
            if self.stream is not None:
                # Memory that is taken now is free once the work queued so far is done. Memory taken on the other
                # thread would have to wait for the caller's later work too, and nothing would overlap.
                parts = self._allocate()
                steps.append(self._framework.fence())
            # No daemon, because PyTorch aborts the process if the interpreter ends under one of its calls.
            thread = threading.Thread(target=self._run, args=(steps, parts), name="headrace-read-ahead", daemon=False)
            thread.start()
        except Exception:
            self._done.set()
        else:
            self._thread = thread

    def wait(self) -> None:
        """Returns once the thread is gone. `tensors` is empty if it failed, or was left behind by a fork."""
        if self._thread is not None and self._process == os.getpid():
            self._done.wait()  # before Python 3.13, a join that Ctrl-C interrupts takes the thread for ended
            self._thread.join()
        self._thread = None

    def _allocate(self) -> dict[str, Part]:
        parts = {}
        sizes = [self._catalogue.entry(name).size for name in self._names]
        if sum(sizes) <= self._framework.group_size:
            self._framework.expect(sizes)
        for name in self._names:
            entry = self._catalogue.entry(name)
            if entry.size > 0:
                allocate = self._framework.allocator(held_type(entry.dtype))
                parts[name] = Part(into=allocate(entry.held_shape))
        return parts

    def _check(self, *_progress: int) -> None:
        if self.cancelled:
            raise _CancelledError

    def _run(self, steps: list[Callable[[], object]], parts: dict[str, Part] | None) -> None:
        try:
            with contextlib.suppress(Exception):
                for step in steps:
                    step()
                    self._check()
                self.tensors = self._catalogue.load(
                    self._framework, self._names, parts=parts, progress=self._check, after_stream=False
                )
        finally:
            self._done.set()


class ReadAhead(Generic[Tensor]):
    """Gives the tensors of `names`, which has no repeats, by position. For one thread at a time."""

    def __init__(self, catalogue: Catalogue, framework: Framework[Tensor], names: Sequence[str]) -> None:
        self.names = names
        self._catalogue, self._framework = catalogue, framework
        self._starts = [0, *itertools.accumulate(catalogue.entry(name).size for name in names)]
        self._batches: deque[_Batch[Tensor]] = deque()
        self._cursor = 0  # the batches cover the positions from here
        self._planned = 0  # up to here
        self._failed = range(0)  # the last batch that failed, whose tensors are loaded one at a time
        if _native.note_collection not in gc.callbacks:
            gc.callbacks.append(_native.note_collection)

    def covers(self, position: int) -> bool:
        return self._cursor <= position < self._planned

    def bytes_between(self, begin: int, end: int) -> int:
        return self._starts[end] - self._starts[begin]

    def take(self, position: int, window: int) -> Tensor:
        """A fresh tensor. At most `window` bytes of those that follow it are then loaded or loading."""
        if not self.covers(position):
            self._restart(position)
            self._plan(window)
        tensor = None
        while self.covers(position):
            tensor = self._claim()
        if tensor is None:
            name = self.names[position]
            tensor = self._catalogue.load(self._framework, (name,))[name]
            self._restart(position + 1)
        self._plan(window)
        return tensor

    def clear(self) -> None:
        """Stops the threads and frees what was not taken."""
        self._planned = self._cursor
        batches, self._batches = self._batches, deque()
        for batch in batches:
            batch.cancelled = True
        # The collector may end an iterator on one of these very threads, or under a lock that they need. They then end
        # by themselves, and their tensors go with them.
        if _native.is_collecting():
            return
        for batch in batches:
            batch.wait()
            batch.tensors.clear()

    def _restart(self, position: int) -> None:
        self.clear()
        self._cursor = self._planned = position

    def _plan(self, window: int) -> None:
        while window > 0 and self._planned < len(self.names) and self._planned not in self._failed:
            begin = self._planned
            limit = self._starts[begin] + window // _BATCHES_IN_WINDOW
            end = max(bisect.bisect_right(self._starts, limit) - 1, begin + 1)
            if self.bytes_between(self._cursor, end) > window:
                return
            batch = _Batch(self._catalogue, self._framework, self.names[begin:end], end)
            batch.start(self._batches[-1] if self._batches else None)
            self._batches.append(batch)
            self._planned = end

    def _claim(self) -> Tensor | None:
        """The tensor at the cursor, or None with everything cleared: a lack of memory may be why it is missing."""
        batch = self._batches[0]
        batch.wait()
        tensor = batch.tensors.pop(self.names[self._cursor], None)
        if tensor is None:
            self._failed = range(self._cursor, batch.end)
            self.clear()
            return None
        self._cursor += 1
        if self._cursor == batch.end:
            self._batches.popleft()
        if self._framework.stream() != batch.stream:
            self._framework.adopt(tensor)
        return tensor
