"""The steps of a load that all frameworks share."""

import atexit
import errno
import os
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Generic, TypeAlias, TypeVar

from headrace import _native
from headrace._native import HeadraceError

Tensor = TypeVar("Tensor")
Path: TypeAlias = str | os.PathLike[str]
Shape: TypeAlias = tuple[int, ...]
Progress: TypeAlias = Callable[[int, int], object]

# PyTorch, NumPy and ml_dtypes agree on the names of the types that they have.
DTYPE_NAMES = {
    "BOOL": "bool",
    "F4": "float4_e2m1fn_x2",
    "U8": "uint8",
    "I8": "int8",
    "F8_E5M2": "float8_e5m2",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E8M0": "float8_e8m0fnu",
    "F8_E4M3FNUZ": "float8_e4m3fnuz",
    "F8_E5M2FNUZ": "float8_e5m2fnuz",
    "I16": "int16",
    "U16": "uint16",
    "F16": "float16",
    "BF16": "bfloat16",
    "I32": "int32",
    "U32": "uint32",
    "F32": "float32",
    "C64": "complex64",
    "F64": "float64",
    "I64": "int64",
    "U64": "uint64",
}

atexit.register(_native.close_devices)


class CheckpointWarning(UserWarning):
    """Something odd in a checkpoint that does not stop its load, such as a tensor that the index does not list."""

    __module__ = "headrace"


class Framework(ABC, Generic[Tensor]):
    """How the extension gets tensors on one device.

    A tensor gives its memory through the buffer protocol, or else through `data_ptr()` and `nbytes`.
    """

    device: str
    """The device's name in headrace, such as "hip:0"."""
    max_rank: int

    def stream(self) -> int | None:
        """The native stream that the allocator orders its memory on."""
        return None

    @abstractmethod
    def allocator(self, dtype: str) -> Callable[[Shape], Tensor]:
        """What makes unset tensors of a safetensors dtype. It is asked for once, before anything is allocated."""

    def empty(self, dtype: str, shape: Shape) -> Tensor:
        """A tensor of no elements, whose other dimensions can be of any size."""
        return self.allocator(dtype)(shape)

    def explain(self, error: Exception, subject: str) -> Exception:
        """What to raise for `error`, which one of the above raised for the tensor that `subject` names."""
        message = f"{subject} cannot be loaded: {error}"
        for kind in (HeadraceError, MemoryError, TypeError, ValueError, RuntimeError):
            if isinstance(error, kind):
                return kind(message)
        error.add_note(f"{subject} was being allocated")
        return error


def check_file_arguments(filename: Path, backend: str) -> None:
    """Refuses what safetensors' `load_file` refuses."""
    if not isinstance(backend, str):
        raise TypeError(f"backend must be a str, not {type(backend).__name__}")
    if backend not in ("mmap", "pread"):
        raise HeadraceError(f'backend {backend!r} is invalid: use "mmap" or "pread"')
    if os.path.isdir(os.fspath(filename)):
        raise IsADirectoryError(
            errno.EISDIR, "load_file takes one file, and headrace.load takes a folder", os.fspath(filename)
        )


def _name_tuple(names: Iterable[str]) -> tuple[str, ...]:
    if isinstance(names, str | bytes):
        raise TypeError("names must be a collection of names, not one string")
    result = tuple(names)
    for name in result:
        if not isinstance(name, str):
            raise TypeError(f"a tensor's name must be a str, not {type(name).__name__}")
    return result


def load_checkpoint(
    path: Path,
    framework: Framework[Tensor],
    *,
    single_file: bool,
    names: Iterable[str] | None = None,
    include_unlisted: bool = False,
    progress: Progress | None = None,
) -> dict[str, Tensor]:
    """Loads `path`. Only a public function may call this, so that warnings point at that function's caller."""
    if progress is not None and not callable(progress):
        raise TypeError(f"progress must be callable, not {type(progress).__name__}")
    chosen = None if names is None else _name_tuple(names)
    encoded = os.fsencode(path)
    if b"\0" in encoded:
        raise FileNotFoundError(errno.ENOENT, "A path cannot hold a NUL", os.fspath(path))

    checkpoint = _native.open_checkpoint(encoded, single_file)
    for warning in _native.checkpoint_warnings(checkpoint):
        warnings.warn(warning, CheckpointWarning, stacklevel=3)
    # No variable may hold the result: a KeyboardInterrupt's traceback would keep the tensors alive through it.
    return _native.load(checkpoint, framework, framework.device, framework.stream(), chosen, include_unlisted, progress)
