"""JAX and CuPy, which take over headrace's memory through DLPack."""

import importlib
import math
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

from headrace import _imports, _native
from headrace._frameworks.numpy import NumPy
from headrace._loading.catalogue import Framework, Shape
from headrace._native import HeadraceError

_DEVICE_TYPES = {"cpu": 1, "cuda": 2, "hip": 10}
_JAX_GPUS = ("gpu", "cuda", "rocm")
# DLPack's code and bits.
_TYPES = {
    **{f"I{bits}": (0, bits) for bits in (8, 16, 32, 64)},
    **{f"U{bits}": (1, bits) for bits in (8, 16, 32, 64)},
    **{f"F{bits}": (2, bits) for bits in (16, 32, 64)},
    "BF16": (4, 16),
    "C64": (5, 64),
    "C128": (5, 128),
    "BOOL": (6, 8),
    "F8_E4M3": (10, 8),
    "F8_E4M3FNUZ": (11, 8),
    "F8_E5M2": (12, 8),
    "F8_E5M2FNUZ": (13, 8),
    "F8_E8M0": (14, 8),
}


class Block:
    """A tensor of one or more elements, whose memory passes to the first consumer."""

    def __init__(self, device: str, dtype: str, shape: Shape) -> None:
        kind, _, index = device.partition(":")
        self.dtype, self.shape = dtype, shape
        self.nbytes = math.prod(shape) * _TYPES[dtype][1] // 8
        self._device = _DEVICE_TYPES[kind], int(index or 0)
        self._buffer, self._address = _native.create_buffer(device, self.nbytes)

    def data_ptr(self) -> int:
        return self._address

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._device

    def __dlpack__(
        self,
        *,
        stream: int | None = None,  # has nothing to wait for, as a load ends with its bytes in place
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        if copy or dl_device not in (None, self._device):
            raise BufferError("headrace hands its memory over, and does not copy it")
        versioned = max_version is not None and max_version[0] >= 1
        return _native.export_buffer(self._buffer, self._device, _TYPES[self.dtype], self.shape, versioned)


class Consumer(Framework[Any]):
    """Loads into blocks, which `deliver` turns into the framework's arrays."""

    name: str
    max_rank = NumPy.max_rank

    def __init__(self, device: str) -> None:
        self.device = device
        _native.open_device(device)

    def has(self, dtype: str) -> bool:
        return dtype in _TYPES

    def allocator(self, dtype: str) -> Callable[[Shape], Any]:
        if not self.has(dtype):
            raise HeadraceError(f"{self.name} takes no {dtype} through DLPack")
        return partial(Block, self.device, dtype)

    def empty(self, dtype: str, shape: Shape) -> Any:
        return NumPy().empty(dtype, shape)  # NumPy refuses dimensions that overflow

    def dtype_name(self, dtype: object) -> str | None:
        return NumPy().dtype_name(dtype)

    def deliver_all(self, tensors: dict[str, Any]) -> dict[str, Any]:
        try:
            return {name: self.deliver(tensors.pop(name)) for name in list(tensors)}
        finally:
            tensors.clear()  # a traceback would keep them alive


def _import(module: str) -> Any:
    try:
        with _imports.importing:
            return importlib.import_module(module)
    except ModuleNotFoundError as error:
        error.add_note(f"Install {module}, or choose another framework.")
        raise


def _gpu_index(device: object, kind: str | None, framework: str) -> int:
    """The index in "cuda", "cuda:N", "hip:N" or N. "cuda" names an AMD GPU too, as it does in PyTorch."""
    text = f"cuda:{device}" if isinstance(device, int) and device >= 0 else device
    named, colon, index = text.partition(":") if isinstance(text, str) else ("", "", "")
    if named not in ("cuda", "hip"):
        raise HeadraceError(f"device {device!r} is invalid for {framework}")
    if colon and not (index.isascii() and index.isdigit()):
        raise ValueError(f"device {device!r} is invalid: a number must follow the colon")
    if kind is None or named not in ("cuda", kind):
        raise RuntimeError(f"device {device!r} is absent: {framework} has no such GPU")
    return int(index or 0)


class Jax(Consumer):
    name = "JAX"

    def __init__(self, device: object) -> None:
        self._jax = _import("jax")
        self._target = target = self._find(device)
        if target.platform not in ("cpu", *_JAX_GPUS):
            raise HeadraceError(f"JAX's device {target} is invalid: headrace loads onto the CPU and GPUs")
        super().__init__("cpu" if target.platform == "cpu" else f"{self._kind(target)}:{target.local_hardware_id}")

    @staticmethod
    def _kind(gpu: Any) -> str:
        return "hip" if "rocm" in gpu.client.platform_version.lower() else "cuda"

    def _find(self, device: object) -> Any:
        jax = self._jax
        if isinstance(device, jax.Device):
            return device
        if device is None or device == "cpu":
            return jax.local_devices(backend="cpu")[0]
        if device == "auto":
            default = jax.config.jax_default_device
            return default if isinstance(default, jax.Device) else jax.local_devices(backend=default)[0]
        gpus = {gpu.local_hardware_id: gpu for gpu in jax.local_devices() if gpu.platform in _JAX_GPUS}
        index = _gpu_index(device, next(map(self._kind, gpus.values()), None), self.name)
        if index not in gpus:
            raise RuntimeError(f"device {device!r} is absent: JAX has no such GPU")
        return gpus[index]

    def deliver(self, tensor: Any) -> Any:
        if not isinstance(tensor, Block):
            return self._jax.device_put(tensor, self._target)
        if tensor.dtype in ("I64", "U64") and not self._jax.config.jax_enable_x64:
            return self._narrow(tensor)
        if tensor.dtype == "F64" and not self._jax.config.jax_enable_x64:
            warnings.warn("JAX rounds F64 tensors to 32 bits: set JAX_ENABLE_X64=1 to keep their values", stacklevel=1)
        return self._jax.dlpack.from_dlpack(tensor, device=self._target)

    def _narrow(self, tensor: Block) -> Any:
        """JAX would keep the low 32 bits of each integer, whatever its value."""
        home = self._jax if hasattr(self._jax, "enable_x64") else _import("jax.experimental")
        with home.enable_x64(True):
            wide = self._jax.dlpack.from_dlpack(tensor, device=self._target)
            narrow = wide.astype("int32" if tensor.dtype == "I64" else "uint32")
            if (narrow != wide).any():
                raise HeadraceError(f"a tensor of {tensor.dtype} has values past JAX's 32 bits: set JAX_ENABLE_X64=1")
        return narrow

    def explain(self, error: Exception, subject: str) -> Exception:
        explained = super().explain(error, subject)
        if isinstance(error, MemoryError) and self.device != "cpu":
            explained.add_note("JAX reserves most of the GPU's memory unless XLA_PYTHON_CLIENT_PREALLOCATE=false.")
        return explained


class CuPy(Consumer):
    name = "CuPy"

    def __init__(self, device: object) -> None:
        self._cupy = cupy = _import("cupy")
        kind = "hip" if cupy.cuda.runtime.is_hip else "cuda"
        if isinstance(device, cupy.cuda.Device):
            self._index = device.id
        elif device is None or device == "auto":
            self._index = cupy.cuda.runtime.getDevice()
        else:
            self._index = _gpu_index(device, kind, self.name)
        super().__init__(f"{kind}:{self._index}")

    def has(self, dtype: str) -> bool:
        return super().has(dtype) and not dtype.startswith("F8_")

    def deliver(self, tensor: Any) -> Any:
        with self._cupy.cuda.Device(self._index):
            if isinstance(tensor, Block):
                return self._cupy.from_dlpack(tensor)
            return self._cupy.empty(tensor.shape, tensor.dtype)
