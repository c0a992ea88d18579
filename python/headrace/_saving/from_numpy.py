"""What to save of NumPy's arrays."""

from collections.abc import Mapping

import numpy as np

from headrace._frameworks.numpy import Array
from headrace._loading.catalogue import STORED_NAMES
from headrace._native import HeadraceError
from headrace._saving.steps import Source


def _source(name: str, array: Array) -> Source:
    if not isinstance(array, np.ndarray | np.generic):
        raise ValueError(f"{name!r} is a {type(array).__name__}, not a NumPy array")
    if array.dtype.name not in STORED_NAMES:
        raise HeadraceError(f"{name!r} is of {array.dtype}, for which safetensors has no type")
    little_endian = array.dtype.newbyteorder("<") if array.dtype.byteorder == ">" else None
    dense = np.asarray(array, little_endian, order="C")
    return Source(STORED_NAMES[array.dtype.name], dense.shape, dense.ctypes.data, dense.nbytes, dense)


def sources(arrays: dict[str, Array]) -> dict[str, Source]:
    if not isinstance(arrays, Mapping):
        raise ValueError(f"expected a dict of NumPy arrays, not {type(arrays).__name__}")
    return {name: _source(name, array) for name, array in arrays.items()}
