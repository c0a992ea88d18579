"""What these tests share."""

import threading
import weakref

import python_support as common
from headrace._frameworks import numpy as _numpy
from headrace._loading import catalogue as _catalogue

KIB = 1 << 10


def same(actual, expected):
    common.assert_same({"": actual}, {"": expected})


def helpers():
    return [thread for thread in threading.enumerate() if thread.name == "headrace-read-ahead"]


def settle():
    """Lets all that was started finish loading."""
    for thread in helpers():
        thread.join()


class Ledger:
    """Watches every array that a load allocates for NumPy, on any thread, and refuses those beyond `capacity`."""

    def __init__(self, monkeypatch):
        self.sizes, self.capacity = {}, float("inf")
        self.allocated = self.peak = self.on_caller = 0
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
                self.on_caller += threading.current_thread() is threading.main_thread()
            return array

        return watched


def count_loads(monkeypatch):
    """A list that gains an item for each load."""
    calls, load = [], _catalogue.Catalogue.load
    monkeypatch.setattr(_catalogue.Catalogue, "load", lambda *args, **kw: calls.append(None) or load(*args, **kw))
    return calls
