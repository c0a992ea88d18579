"""A framework's allocation that fails on an integrated device is tried once more, after the files are evicted."""

import pytest

from python_support import MIB, run_python, write_many

SCRIPT = """
    import math, sys
    from headrace._loading import catalogue as _catalogue

    class Cramped(_catalogue.Framework):
        device = "cpu"
        max_rank = 8
        calls = 0

        def allocator(self, dtype):
            return self.allocate

        def allocate(self, shape):
            self.calls += 1
            if 3 <= self.calls < 3 + int(sys.argv[2]):
                raise MemoryError("no room")
            return bytearray(math.prod(shape))

    framework = Cramped()
    try:
        tensors = _catalogue.load_checkpoint(sys.argv[1], framework, single_file=True)
    except MemoryError:
        print("refused", framework.calls)
    else:
        whole = open(sys.argv[1], "rb").read()
        print(len(tensors) == 5 and whole.endswith(b"".join(tensors.values())), framework.calls)
"""


@pytest.mark.parametrize(
    ("integrated", "failures", "expected"), [("1", 1, "True 6"), ("1", 2, "refused 4"), ("0", 1, "refused 3")]
)
def test_a_failed_allocation_gets_one_more_try_on_an_integrated_device_alone(tmp_path, integrated, failures, expected):
    path = write_many(tmp_path / "model.safetensors", 5, MIB)
    assert run_python(SCRIPT, path, failures, HEADRACE_INTEGRATED=integrated).strip() == expected
