"""Each framework's types, devices and allocator."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from headrace import _imports
from headrace._native import HeadraceError

if TYPE_CHECKING:
    from headrace._frameworks.torch import Device
    from headrace._loading.catalogue import Framework


def framework_for(name: str, device: Device) -> Framework[Any]:
    if name in ("torch", "pt", "pytorch"):
        try:
            with _imports.importing:
                from headrace._frameworks import torch as _torch
        except ModuleNotFoundError as error:
            error.add_note('Install PyTorch, or pass framework="numpy".')
            raise
        return _torch.Torch(_torch.best_device() if device == "auto" else device)
    if name in ("numpy", "np"):
        with _imports.importing:
            from headrace._frameworks import numpy as _numpy

        if device is not None and str(device) not in ("auto", "cpu"):
            raise HeadraceError(f"device {device!r} is invalid: NumPy's arrays are always on the CPU")
        return _numpy.NumPy()
    if name in ("jax", "flax", "cupy"):
        with _imports.importing:
            from headrace._frameworks import dlpack as _dlpack

        return _dlpack.CuPy(device) if name == "cupy" else _dlpack.Jax(device)
    raise HeadraceError(f'framework {name!r} is invalid: use "torch", "numpy", "jax" or "cupy"')
