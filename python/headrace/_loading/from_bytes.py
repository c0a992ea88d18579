"""Loading a safetensors file that is already in memory."""

import os

from headrace._loading.catalogue import Catalogue, Framework, Tensor
from headrace._native import HeadraceError


def load_bytes(data: bytes | bytearray | memoryview, framework: Framework[Tensor]) -> dict[str, Tensor]:
    """Goes through a file in memory, so that these bytes meet the same checks as any others."""
    if not isinstance(data, bytes | bytearray | memoryview):
        raise TypeError(f"data must be bytes, not {type(data).__name__}")
    descriptor = os.memfd_create("headrace")
    try:
        with open(descriptor, "wb", closefd=False) as file:
            file.write(data)
        return _load(f"/proc/self/fd/{descriptor}", framework)
    finally:
        os.close(descriptor)


def _load(path: str, framework: Framework[Tensor]) -> dict[str, Tensor]:
    try:
        return Catalogue(path, single_file=True, stacklevel=4, called="the data").load(framework)
    except (HeadraceError, MemoryError, TypeError, ValueError) as error:
        error.args = (str(error).replace(path, "the data", 1),)
        raise
