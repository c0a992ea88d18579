"""NumPy's types and allocator."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from headrace import _imports
from headrace._loading.catalogue import DTYPE_NAMES, Framework, Shape
from headrace._native import HeadraceError

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]


def _extended_type(dtype: str) -> Any:
    advice = f'NumPy has no type for {dtype}: run "pip install --upgrade ml_dtypes"'
    try:
        with _imports.importing:
            import ml_dtypes
    except ImportError:
        raise TypeError(advice) from None
    if not hasattr(ml_dtypes, DTYPE_NAMES[dtype]):
        raise TypeError(advice)
    return getattr(ml_dtypes, DTYPE_NAMES[dtype])


class NumPy(Framework[Array]):
    device = "cpu"
    max_rank = 32 if np.__version__.startswith("1.") else 64

    def dtype_name(self, dtype: object) -> str | None:
        if isinstance(dtype, type):
            dtype = np.dtype(dtype)
        return super().dtype_name(dtype)

    def check_destination(self, tensor: Array) -> None:
        if not (tensor.flags.c_contiguous and tensor.flags.writeable) or tensor.dtype.hasobject:
            raise ValueError("its destination must be a contiguous, writable array of numbers")

    def allocator(self, dtype: str) -> Callable[[Shape], Array]:
        if dtype == "F4" or dtype not in DTYPE_NAMES:
            raise HeadraceError(f"NumPy has no type for {dtype}, whose values share bytes")
        if dtype.startswith("BITS"):
            raise HeadraceError(f'NumPy has no type for {dtype}, which only PyTorch has: pass framework="torch"')
        extended = dtype in ("BF16", "C32", "BC32") or dtype.startswith("F8_")
        return partial(np.empty, dtype=np.dtype(_extended_type(dtype) if extended else DTYPE_NAMES[dtype]))
