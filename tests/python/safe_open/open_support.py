"""What these tests share."""

import threading
import weakref

import python_support as common
from headrace._frameworks import numpy as _numpy
from headrace._loading import catalogue as _catalogue
from headrace._loading.read_ahead import ReadAhead

KIB = 1 << 10


def same(actual, expected):
    common.assert_same({"": actual}, {"": expected})


class Ledger:
    """Watches every array that a load allocates for NumPy, on any thread, and refuses those beyond `capacity`."""

    def __init__(self, monkeypatch):
        self.sizes, self.capacity = {}, float("inf")
        self.allocated = self.peak = 0
        self._lock = threading.RLock()
        original = _numpy.NumPy.allocator
        monkeypatch.setattr(_numpy.NumPy, "allocator", lambda fw, dtype: self._watch(original(fw, dtype)))

    @property
    def alive(self):
        return sum(list(self.sizes.values()))

    def _watch(self, allocate):
        def watched(shape):
            array = allocate(shape)
            with self._lock:
                if self.alive + array.nbytes > self.capacity:
                    raise MemoryError("the ledger is full")
                self.sizes[id(array)] = array.nbytes
                weakref.finalize(array, self.sizes.pop, id(array))
                self.allocated += array.nbytes
                self.peak = max(self.peak, self.alive)
            return array

        return watched


def count_batches(monkeypatch):
    """A list that gains an item each time that tensors are added to a load."""
    calls, add, load = [], ReadAhead._add, _catalogue.Catalogue.load
    monkeypatch.setattr(ReadAhead, "_add", lambda *args: calls.append(None) or add(*args))
    monkeypatch.setattr(_catalogue.Catalogue, "load", lambda *args, **kw: calls.append(None) or load(*args, **kw))
    return calls
