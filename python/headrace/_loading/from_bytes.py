"""A safetensors file that is already in memory."""

from headrace import _native
from headrace._loading.catalogue import Catalogue, Framework, Tensor

_NAME = "the data"


def open_bytes(data: bytes | bytearray | memoryview, stacklevel: int = 2) -> Catalogue:
    """`stacklevel` is that of `Catalogue`."""
    if not isinstance(data, bytes | bytearray | memoryview):
        raise TypeError(f"data must be bytes, not {type(data).__name__}")
    return Catalogue(_NAME, stacklevel=stacklevel + 1, handle=_native.open_memory(_NAME, data))


def load_bytes(data: bytes | bytearray | memoryview, framework: Framework[Tensor]) -> dict[str, Tensor]:
    return open_bytes(data, stacklevel=3).load(framework)
