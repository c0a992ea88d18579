"""safetensors' `safe_open`, which loads ahead of a caller who walks through the file."""

from __future__ import annotations

import math
import threading
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from headrace._frameworks import framework_for
from headrace._loading import indexing as _indexing
from headrace._loading.catalogue import Catalogue, Entry, Framework, Part, Path, check_file_arguments
from headrace._loading.read_ahead import ReadAhead
from headrace._native import HeadraceError

if TYPE_CHECKING:
    from headrace._frameworks.torch import Device

MAX_WINDOW = 1 << 30
WINDOW_PER_BYTE_TAKEN = 4
# A first tensor of this size is followed by a quarter as much, or the link would idle until the next call.
LARGE_OPENING = 64 << 20
# A load that finishes checks a download's hash if nearly all of the file has been read. This is well before that point.
_UNTAKEN_SHARE_TO_CHECK = 1 / 8


class _Walk:
    """One order in which a caller may go through the file."""

    def __init__(self, catalogue: Catalogue, framework: Framework[Any], names: list[str]) -> None:
        self.ahead = ReadAhead(catalogue, framework, names)
        self.positions = {name: position for position, name in enumerate(names)}

    def steps(self, last: str, name: str) -> bool:
        return self.positions[name] == self.positions[last] + 1

    def skipped_bytes(self, last: str, name: str) -> int:
        return self.ahead.bytes_between(self.positions[last] + 1, self.positions[name])


class _Reader:
    """What a file and its slices share. It reads ahead in proportion to what the caller has taken in order."""

    def __init__(self, catalogue: Catalogue, framework: Framework[Any]) -> None:
        self.catalogue, self.framework = catalogue, framework
        self.closed = False
        self._lock = threading.Lock()  # over what follows; a thread that finds it held loads for itself
        self._last: str | None = None
        self._walk: _Walk | None = None
        self._credit = 0  # bytes taken in order, less those skipped
        self._walks: list[_Walk] = []
        self._until_checks = math.inf  # bytes left to take before each step of a walk finishes its load
        if (file := catalogue.files[0]).path.startswith("hf://"):
            total = sum(entry.size for entry in catalogue.tensors.values())
            self._until_checks = total - file.size * _UNTAKEN_SHARE_TO_CHECK

    def entry(self, name: str) -> Entry:
        if not isinstance(name, str):
            raise TypeError(f"a tensor's name must be a str, not {type(name).__name__}")
        return self.catalogue.entry(name)

    def part(self, name: str, index: _indexing.Index) -> Any:
        self._until_checks -= self.entry(name).size
        return self.framework.deliver(self.catalogue.load(self.framework, (name,), parts={name: Part(index)})[name])

    def whole(self, name: str) -> Any:
        size = self.entry(name).size
        self._until_checks -= size
        if not self.closed and self._lock.acquire(blocking=False):
            try:
                opens = self._last is None and size >= LARGE_OPENING
                if walk := self._follow(name, size, opens):
                    window = min(size // 4 if opens else WINDOW_PER_BYTE_TAKEN * self._credit, MAX_WINDOW)
                    if opens:
                        walk.ahead.start_at(0, window)
                    finish = self._until_checks <= 0
                    return self.framework.deliver(walk.ahead.take(walk.positions[name], window, finish))
            finally:
                self._lock.release()
                if self.closed:  # by another thread, meanwhile
                    self.close()
        return self.framework.deliver(self.catalogue.load(self.framework, (name,))[name])

    def stop_reading_ahead(self) -> None:
        if self._lock.acquire(blocking=False):
            try:
                self._switch(None)
            finally:
                self._lock.release()

    def close(self) -> None:
        self.closed = True
        self.stop_reading_ahead()

    def _switch(self, walk: _Walk | None) -> None:
        if self._walk is not None and self._walk is not walk:
            self._walk.ahead.clear()
        self._walk = walk

    def _follow(self, name: str, size: int, opens: bool) -> _Walk | None:
        """Notes a request, and returns the walk that it continues or, if it `opens` one, that it begins."""
        last, self._last = self._last, name
        walk, current = None, self._walk
        if not self._walks and (opens or last is not None):
            names, walk_in = list(self.catalogue.tensors), partial(_Walk, self.catalogue, self.framework)
            self._walks = [walk_in(sorted(names)), walk_in(names)]
        for each in (current, *self._walks):
            if walk is None and each is not None:
                follows = opens and each.positions[name] == 0 if last is None else each.steps(last, name)
                walk = each if follows else None
        if walk is None and current is not None and current.ahead.covers(current.positions[name]):
            walk = current
        if last is not None and walk is not None:
            self._credit = max(self._credit + size - walk.skipped_bytes(last, name), 0)
        else:
            self._credit = size
        self._switch(walk)
        return walk


class Slice:
    """A tensor that is not loaded yet. An index means what it means on the whole tensor, and gives a new tensor."""

    def __init__(self, reader: _Reader, name: str) -> None:
        self._reader, self._name, self._entry = reader, name, reader.entry(name)

    def get_shape(self) -> list[int]:
        """The shape as the header has it."""
        return list(self._entry.shape)

    def get_dtype(self) -> str:
        """The type as the header has it, such as "F32"."""
        return self._entry.dtype

    def __getitem__(self, index: Any) -> Any:
        read, rest = _indexing.split(index, self._entry.held_shape)
        tensor = self._reader.whole(self._name) if read is None else self._reader.part(self._name, read)
        return tensor if rest is None else tensor[rest]


class safe_open:
    """Opens one safetensors file and reads its header. `with` is optional, and threads may share the object.

    Every tensor that it gives is new, owns its memory and holds its data on return. When `get_tensor` calls follow the
    order of `keys()` or `offset_keys()`, the next tensors load while you work. They take at most four times the bytes
    that you have taken, and never more than 1 GiB.

    `get_slice` loads only the chosen elements for integers and slices, the range that a list of integers spans, and the
    whole tensor for any other index. With JAX, an integer out of range raises IndexError.

    Args:
        filename: The file.
        framework: "pt" (also "torch" and "pytorch"), "np" ("numpy"), "jax" ("flax") or "cupy".
        device: One device, named as for `headrace.load`. As in safetensors, JAX takes "cpu" for its default device.
        backend: "mmap" or "pread", as safetensors takes it. It has no effect: headrace chooses how to read.
    """

    __module__ = "headrace"

    def __init__(self, filename: Path, framework: str, device: Device = "cpu", *, backend: str = "mmap") -> None:
        if not isinstance(framework, str):
            raise TypeError(f"framework must be a str, not {type(framework).__name__}")
        check_file_arguments(filename, backend)
        if framework in ("jax", "flax", "cupy") and device in ("cpu", None):
            device = "auto"
        target = framework_for(framework, device)
        self._reader: _Reader | None = _Reader(Catalogue(filename, single_file=True, stacklevel=2), target)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _exc_type: object, _exc_value: object, _traceback: object) -> None:
        """Frees what was loaded ahead. Tensors and slices stay usable, and the file stays open for slices alone."""
        reader, self._reader = self._reader, None
        if reader is not None:
            reader.close()

    def _open(self) -> _Reader:
        if (reader := self._reader) is None:
            raise HeadraceError("File is closed")
        return reader

    def keys(self) -> list[str]:
        """The tensors' names, sorted."""
        return sorted(self._open().catalogue.tensors)

    def offset_keys(self) -> list[str]:
        """The tensors' names in the order of their bytes."""
        return list(self._open().catalogue.tensors)

    def metadata(self) -> dict[str, str] | None:
        """The header's `__metadata__`, or None if it has none."""
        metadata = self._open().catalogue.files[0].metadata
        return None if metadata is None else dict(metadata)

    def get_tensor(self, name: str) -> Any:
        """Loads one tensor. Calls that follow `keys()` or `offset_keys()` make it load the next ones meanwhile."""
        return self._open().whole(name)

    def get_tensors(self) -> dict[str, Any]:
        """Loads every tensor, and returns them by name in the order of their bytes."""
        reader = self._open()
        reader.stop_reading_ahead()
        return reader.framework.deliver_all(reader.catalogue.load(reader.framework))

    def get_slice(self, name: str) -> Slice:
        """The tensor's shape and type, and a way to load part of it."""
        return Slice(self._open(), name)
