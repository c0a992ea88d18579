from collections.abc import Callable
from typing import Any, TypeVar

from headrace._loading import Framework
from headrace._parts import Row

_Tensor = TypeVar("_Tensor")

version: str

class HeadraceError(Exception): ...

def open_checkpoint(path: bytes, single_file: bool, arrays: bool = ..., /) -> object: ...
def checkpoint_warnings(checkpoint: object, /) -> list[str]: ...
def checkpoint_metadata(checkpoint: object, /) -> list[tuple[str, dict[str, Any], dict[str, Any]]]: ...
def list_tensors(
    checkpoint: object, /
) -> list[tuple[str, tuple[int, str, tuple[int, ...], int, int, int, bool, tuple[int, ...]]]]: ...
def list_files(checkpoint: object, /) -> list[tuple[str, int, dict[str, str] | None]]: ...
def dtypes() -> dict[str, tuple[int, int, int, bool]]: ...

# How strided slices are read, for tests and benchmarks: "best", "windows", "reads" or "mapped".
def force_gather(method: str, /) -> None: ...
def load(
    checkpoint: object,
    framework: Framework[_Tensor],
    device: str,
    stream: int | None,
    names: tuple[str, ...] | None,
    include_unlisted: bool,
    progress: Callable[[int, int], object] | None,
    parts: tuple[Row, ...] = ...,
    /,
) -> dict[str, _Tensor]: ...

# The hr_load_report of the process's last load that succeeded, for tests and benchmarks.
def last_report() -> dict[str, int | str] | None: ...
def open_device(device: str, /) -> None: ...
def open_devices() -> list[str]: ...
def close_devices() -> None: ...
def trim(device: str, /) -> None: ...
def usage(device: str, /) -> dict[str, int]: ...

# A buffer and its address; then a DLPack capsule that takes the buffer over.
def create_buffer(device: str, size: int, /) -> tuple[object, int]: ...
def export_buffer(
    buffer: object, device: tuple[int, int], dtype: tuple[int, int], shape: tuple[int, ...], versioned: bool, /
) -> object: ...

# To bytes without a path, and to a folder with a stem. A row is a name, dtype, shape, address, size and device's place.
# `metadata` has the keys and then the values.
def save(
    path: bytes | None,
    devices: tuple[tuple[str, int | None], ...],
    rows: tuple[tuple[str, int, tuple[int, ...], int, int, int], ...],
    metadata: tuple[str, ...] | None,
    progress: Callable[[int, int], object] | None,
    stem: str | None,
    max_shard_size: int,
    /,
) -> bytes | None: ...
