"""Loading a safetensors file that is already in memory."""

import os

from headrace._loading import Catalogue, Framework, Tensor
from headrace._native import HeadraceError


def load_bytes(data: bytes | bytearray | memoryview, framework: Framework[Tensor]) -> dict[str, Tensor]:
    """Goes through a file in memory, so that these bytes meet the same checks as any others."""
    if not isinstance(data, bytes | bytearray | memoryview):
        raise TypeError(f"data must be bytes, not {type(data).__name__}")
    with open(os.memfd_create("headrace"), "wb") as file:
        file.write(data)
        file.flush()
        path = f"/proc/self/fd/{file.fileno()}"
        try:
            return Catalogue(path, single_file=True, stacklevel=3, called="the data").load(framework)
        except (HeadraceError, MemoryError, TypeError, ValueError) as error:
            error.args = (str(error).replace(path, "the data", 1),)
            raise
