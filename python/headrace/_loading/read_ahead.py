"""Loading a sequence of tensors before the caller asks for them."""

import bisect
import itertools
from collections import deque
from collections.abc import Sequence
from typing import Generic

from headrace import _native
from headrace._loading.catalogue import Catalogue, Framework, Tensor

# The window is topped up by halves, so that a framework can allocate many tensors at once.
_BATCHES_IN_WINDOW = 2
# A load chooses its way of reading by this many of the tensors to come.
_EXPECTED = 256


class ReadAhead(Generic[Tensor]):
    """Gives the tensors of `names`, which has no repeats, by position. For one thread at a time."""

    def __init__(self, catalogue: Catalogue, framework: Framework[Tensor], names: Sequence[str]) -> None:
        self.names = names
        self._catalogue, self._framework = catalogue, framework
        self._starts = [0, *itertools.accumulate(catalogue.entry(name).size for name in names)]
        self._load: _native.Load | None = None
        self._arrived: dict[str, Tensor] = {}  # not taken yet, of loads that have finished
        self._batches: deque[tuple[int, int | None]] = deque()  # where each ends, and the stream of its memory
        self._cursor = 0  # the batches cover the positions from here
        self._planned = 0  # up to here
        self._failed = range(0)  # these are loaded one at a time, so that an error comes at the tensor that has it

    def covers(self, position: int) -> bool:
        return self._cursor <= position < self._planned

    def bytes_between(self, begin: int, end: int) -> int:
        return self._starts[end] - self._starts[begin]

    def start_at(self, position: int, lead: int) -> None:
        """Starts on a tensor that is about to be taken, and on at most `lead` bytes of those that follow it."""
        try:
            self._skip_to(position)
            self._plan(self.bytes_between(position, position + 1) + lead)
        except BaseException:
            self.clear()
            raise

    def take(self, position: int, window: int, finish: bool = False) -> Tensor:
        """A fresh tensor. At most `window` bytes of those that follow it are then loaded or loading.

        With `finish` it first ends the load under way, since a source may know only then that its bytes were wrong.
        """
        try:
            return self._take(position, window, finish)
        except BaseException:
            self.clear()  # Ctrl-C can come between a step of the load and our note of it
            raise

    def _take(self, position: int, window: int, finish: bool) -> Tensor:
        if not self.covers(position):
            self._skip_to(position)
            self._plan(window)
        tensor = None
        while self.covers(position):
            tensor = self._claim()
        if tensor is None:
            name = self.names[position]
            tensor = self._catalogue.load(self._framework, (name,))[name]
            self._skip_to(position + 1)
        if finish:
            self.finish()
        self._plan(window)
        return tensor

    def finish(self) -> None:
        """Waits for all that was planned, and fails if it completes a file that does not have its hash."""
        load, self._load = self._load, None
        if load is not None:
            self._arrived |= load.finish()

    def clear(self) -> None:
        """Stops loading, and frees what was not taken."""
        load, self._load = self._load, None
        self._planned = self._cursor
        self._batches.clear()
        self._arrived.clear()
        _native.close_loads([load] if load else [])

    def _skip_to(self, position: int) -> None:
        if self._batches:
            self.clear()
        self._cursor = self._planned = position

    def _give_up(self, end: int) -> None:
        """A lack of memory may be the cause, so all that was loaded ahead goes."""
        self._failed = range(self._cursor, end)
        self.clear()

    def _reach(self, begin: int, size: int) -> int:
        """The end of the tensors from `begin` on that fit in so many bytes."""
        return bisect.bisect_right(self._starts, self._starts[begin] + size) - 1

    def _plan(self, window: int) -> None:
        while window > 0 and self._planned < len(self.names) and self._planned not in self._failed:
            begin = self._planned
            end = max(self._reach(begin, window // _BATCHES_IN_WINDOW), begin + 1)
            if (most := self._reach(self._cursor, window)) < end:
                # Behind a tensor that takes most of the window, a short batch keeps the link busy.
                if len(self._batches) > 1 or most <= begin:
                    return
                end = most
            try:
                self._add(begin, end)
            except Exception:
                self._give_up(end)

    def _add(self, begin: int, end: int) -> None:
        framework, stream = self._framework, self._framework.stream()
        if self._load is None:
            expected = tuple(self.names[begin : max(end, begin + _EXPECTED)])
            self._load = _native.Load(self._catalogue.handle, framework, framework.device, expected)
        self._batches.append((end, stream))
        self._load.add(tuple(self.names[begin:end]), False, (), stream, None)
        self._planned = end

    def _claim(self) -> Tensor | None:
        """The tensor at the cursor, or None with everything cleared."""
        end, stream = self._batches[0]
        name = self.names[self._cursor]
        tensor = self._arrived.pop(name, None)
        if tensor is None and self._load:
            tensor = self._load.take(name)
        if tensor is None:
            self._give_up(end)
            return None
        self._cursor += 1
        if self._cursor == end:
            self._batches.popleft()
        return self._framework.adopt(tensor, stream)
