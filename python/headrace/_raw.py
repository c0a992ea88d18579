"""safetensors' functions that take and give bare memory."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from headrace._loading import from_bytes
from headrace._loading.catalogue import STORED_NAMES, Framework, Path, Shape
from headrace._loading.parts import DTYPES, Part
from headrace._native import HeadraceError
from headrace._saving import steps


def _unsigned(number: int) -> int:
    if not 0 <= (number := operator.index(number)) < 1 << 64:
        raise OverflowError(f"{number} is not an unsigned 64-bit number")
    return number


class TensorSpec:
    """A tensor in host memory, for `serialize` and `serialize_file`. The memory must outlive those calls.

    `dtype` is given as "float32", and reads back as "F32". For "float4_e2m1fn_x2", `shape` is given in pairs, and
    reads back in values.
    """

    __module__ = "headrace"

    def __init__(self, *, dtype: str, shape: Sequence[int], data_ptr: int, data_len: int) -> None:
        if dtype not in STORED_NAMES:
            raise HeadraceError(f"dtype {dtype!r} is invalid: use one of {', '.join(STORED_NAMES)}")
        lengths = [_unsigned(length) for length in shape]
        if STORED_NAMES[dtype] == "F4" and lengths:
            lengths[-1] = _unsigned(2 * lengths[-1])
        self._source = steps.Source(STORED_NAMES[dtype], tuple(lengths), _unsigned(data_ptr), _unsigned(data_len), None)

    dtype = property(lambda self: self._source.dtype)
    shape = property(lambda self: list(self._source.shape))
    data_ptr = property(lambda self: self._source.address)
    data_len = property(lambda self: self._source.size)

    def __repr__(self) -> str:
        return (
            f"TensorSpec(dtype={self.dtype!r}, shape={self.shape}, data_ptr={self.data_ptr}, data_len={self.data_len})"
        )


def _sources(specs: dict[str, TensorSpec]) -> dict[str, steps.Source]:
    for name, spec in specs.items():
        if not isinstance(spec, TensorSpec):
            raise TypeError(f"{name!r} is a {type(spec).__name__}, not a headrace.TensorSpec")
        source, dtype = spec._source, DTYPES[spec._source.dtype]
        if math.prod(source.shape) * dtype.block_bytes != source.size * dtype.block_size:
            raise HeadraceError(f"{name!r} is {source.dtype} {list(source.shape)}, which is not {source.size} bytes")
    return {name: spec._source for name, spec in specs.items()}


def serialize(tensor_dict: dict[str, TensorSpec], metadata: steps.Metadata = None) -> bytes:
    """The bytes of the file that `serialize_file` would write."""
    return steps.to_bytes(_sources(tensor_dict), metadata)


def serialize_file(tensor_dict: dict[str, TensorSpec], filename: Path, metadata: steps.Metadata = None) -> None:
    """Saves tensors as one safetensors file. A failure or a crash leaves the old file whole."""
    steps.to_file(_sources(tensor_dict), metadata, filename)


class Bytes(Framework[bytearray]):
    device = "cpu"
    max_rank = 1

    def allocator(self, dtype: str) -> Callable[[Shape], bytearray]:
        return lambda shape: bytearray(shape[0])


def deserialize(bytes: bytes) -> list[tuple[str, dict[str, Any]]]:
    """Each tensor of a safetensors file's bytes: its name, and a dict of its "dtype", "shape" and "data"."""
    catalogue = from_bytes.open_bytes(bytes)
    data = catalogue.load(Bytes(), parts=dict.fromkeys(catalogue.tensors, Part(as_bytes=True)))
    return [
        (name, {"dtype": entry.dtype, "shape": list(entry.shape), "data": data[name]})
        for name, entry in catalogue.tensors.items()
    ]
