"""Fails the interpreter's first, second, ... last allocation in each kind of call that reaches the extension."""

import importlib.util

import pytest

from python_support import run_python

pytestmark = pytest.mark.skipif(
    importlib.util.find_spec("_testcapi") is None, reason="this Python lacks _testcapi, which fails allocations"
)

SCRIPT = """
    import _testcapi, gc, os, sys
    import numpy as np
    import headrace, headrace.numpy

    path, other = os.path.join(sys.argv[1], "a.safetensors"), os.path.join(sys.argv[1], "b.safetensors")
    tensors = {"first": np.arange(600, dtype=np.float32).reshape(300, 2), "second": np.ones(3, np.uint8)}
    headrace.numpy.save_file(tensors, path, {"key": "value"})
    stored = open(path, "rb").read()

    def open_and_slice():
        with headrace.safe_open(path, "numpy") as file:
            return file.metadata(), file.get_slice("first")[280:, 1:], file.get_tensor("second")

    def save_file():
        headrace.numpy.save_file(tensors, other, {"key": "value"})

    def same(got):
        return got.keys() == tensors.keys() and all(np.array_equal(got[name], tensors[name]) for name in got)

    call, is_right = {
        "load_file": (lambda: headrace.numpy.load_file(path), same),
        "load_bytes": (lambda: headrace.numpy.load(stored), same),
        "slice": (open_and_slice, lambda got: np.array_equal(got[1], tensors["first"][280:, 1:])),
        "inspect": (lambda: headrace.inspect(path), lambda got: got == headrace.inspect(path)),
        "save": (lambda: headrace.numpy.save(tensors, {"key": "value"}), lambda got: got == stored),
        "save_file": (save_file, lambda got: open(other, "rb").read() == stored),
    }[sys.argv[2]]

    def attempt(nth):
        _testcapi.set_nomemory(nth, nth + 1)
        try:
            return True, call()
        except Exception as error:
            return False, error
        finally:
            _testcapi.remove_mem_hooks()

    assert is_right(call())
    gc.collect()
    descriptors = len(os.listdir("/proc/self/fd"))
    nth = errors = last_error = 0
    while nth < last_error + 200:
        worked, result = attempt(nth)
        if worked:
            assert is_right(result), nth
        else:
            # The last two are how locks and ctypes report it.
            causes = ("MemoryError", "can't allocate", "NULL object passed to Py_BuildValue")
            assert any(cause in repr(result) for cause in causes), (nth, result)
            errors, last_error = errors + 1, nth
        nth += 1
    del result
    gc.collect()
    assert len(os.listdir("/proc/self/fd")) == descriptors
    assert set(os.listdir(sys.argv[1])) <= {"a.safetensors", "b.safetensors"}
    print(errors)
"""


@pytest.mark.parametrize("call", ["load_file", "load_bytes", "slice", "inspect", "save", "save_file"])
def test_each_allocation_may_fail(tmp_path, call):
    errors = int(run_python(SCRIPT, tmp_path, call, quiet=False))
    print(errors, "allocations failed the call")
    assert errors > 0
