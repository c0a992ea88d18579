"""Checkpoints to load, and ways to compare what comes back."""

import json
import math
import os
import random
import struct
import subprocess
import sys
import textwrap
from pathlib import Path

import torch
from torch.overrides import TorchFunctionMode

HERE = Path(__file__).resolve().parent
BUILD = Path(os.environ.get("HEADRACE_BUILD", HERE.parents[1] / "build"))
MIB = 1 << 20

BITS = {
    dtype: bits
    for bits, dtypes in {
        4: "F4",
        6: "F6_E2M3 F6_E3M2",
        8: "BOOL U8 I8 F8_E5M2 F8_E4M3 F8_E8M0 F8_E4M3FNUZ F8_E5M2FNUZ",
        16: "I16 U16 F16 BF16",
        32: "I32 U32 F32",
        64: "C64 F64 I64 U64",
    }.items()
    for dtype in dtypes.split()
}
TORCH_DTYPES = [dtype for dtype in BITS if not dtype.startswith("F6")]
NUMPY_DTYPES = [dtype for dtype in TORCH_DTYPES if not dtype.startswith(("F4", "F8", "BF16"))]


def write(path, tensors, *, sparse=False, seed=0, padding=0):
    """Writes {name: (dtype, shape)} in that order, with random bytes or, if sparse, a hole.

    The frameworks' writers cannot make every valid file: they sort, align, and lack some types and shapes.
    """
    header, end = {}, 0
    for name, (dtype, shape) in tensors.items():
        size = math.prod(shape) * BITS[dtype] // 8
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [end, end + size]}
        end += size
    text = json.dumps(header).encode() + b" " * padding
    with open(path, "wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        if sparse:
            file.truncate(file.tell() + end)
        else:
            file.write(random.Random(seed).randbytes(end))
    return path


def write_many(path, count, size, **options):
    return write(path, {f"t{i}": ("U8", [size]) for i in range(count)}, **options)


def stored_bytes(path):
    """Each tensor's bytes, straight from the file."""
    content = Path(path).read_bytes()
    start = 8 + struct.unpack_from("<Q", content)[0]
    header = json.loads(content[8:start])
    return {name: content[start + e["data_offsets"][0] : start + e["data_offsets"][1]] for name, e in header.items()}


def bytes_of(tensor):
    if not isinstance(tensor, torch.Tensor):
        return tensor.tobytes()
    return tensor.reshape(-1).view(torch.uint8).cpu().numpy().tobytes() if tensor.numel() else b""


def assert_same(actual, expected):
    """The same names, types, shapes and bits, in the same order. safetensors orders empty tensors at random."""
    assert sorted(actual) == sorted(expected)
    assert [name for name in actual if actual[name].nbytes] == [name for name in expected if expected[name].nbytes]
    for name, tensor in actual.items():
        assert type(tensor) is type(expected[name]), name
        assert (tensor.dtype, tensor.shape) == (expected[name].dtype, expected[name].shape), name
        same_bits = bytes_of(tensor) == bytes_of(expected[name])  # kept from pytest, which would diff megabytes
        assert same_bits, name


class Allocations(TorchFunctionMode):
    """Counts the tensors that a load allocates, and lets `change` stand in for each allocation."""

    def __init__(self, change=lambda count, allocate: allocate()):
        super().__init__()
        self.count, self.change = 0, change

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function is not torch.Tensor.new_empty:
            return function(*args, **(kwargs or {}))
        self.count += 1
        return self.change(self.count, lambda: function(*args))


def run_python(source, *arguments, quiet=True, **environment):
    """Runs a script in a new process and returns its stdout. It must succeed, with an empty stderr if quiet."""
    result = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(source), *map(str, arguments)],
        env={**os.environ, **environment},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert result.returncode == 0 and not (quiet and result.stderr), result.stderr
    return result.stdout
