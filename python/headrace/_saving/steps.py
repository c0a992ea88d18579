"""The steps of a save that all frameworks share."""

import os
from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

from headrace import _native
from headrace._loading.catalogue import Path, Progress, Shape, check_progress
from headrace._loading.parts import DTYPES
from headrace._native import HeadraceError

Metadata: TypeAlias = dict[str, str] | None


class Source(NamedTuple):
    """A dense tensor as the header will describe it, and the memory that holds it."""

    dtype: str
    shape: Shape
    address: int
    size: int
    owner: object
    device: str = "cpu"
    stream: int | None = None


def _texts(metadata: Metadata) -> tuple[str, ...] | None:
    if metadata is None:
        return None
    if not isinstance(metadata, Mapping):
        raise TypeError(f"metadata must be a dict, not {type(metadata).__name__}")
    for key, value in metadata.items():
        if not isinstance(key, str) or not isinstance(value, str):
            raise TypeError(f"metadata must map str to str, and maps {key!r} to a {type(value).__name__}")
    return (*metadata, *metadata.values())


def _run(
    sources: dict[str, Source],
    metadata: Metadata,
    path: Path | None,
    progress: Progress | None = None,
    stem: str | None = None,
    max_shard_size: int = 0,
) -> bytes | None:
    encoded = None if path is None else os.fsencode(path)
    if encoded and b"\0" in encoded:
        raise HeadraceError(f"{path!r}: a path cannot hold a NUL")
    devices: dict[tuple[str, int | None], int] = {}
    rows = []
    for name, source in sources.items():
        if not isinstance(name, str):
            raise TypeError(f"a tensor's name must be a str, not {type(name).__name__}")
        device = devices.setdefault((source.device, source.stream), len(devices))
        rows.append((name, DTYPES[source.dtype][0], source.shape, source.address, source.size, device))
    return _native.save(encoded, tuple(devices), tuple(rows), _texts(metadata), progress, stem, max_shard_size)


def to_bytes(sources: dict[str, Source], metadata: Metadata) -> bytes:
    return _run(sources, metadata, None) or b""


def to_file(sources: dict[str, Source], metadata: Metadata, filename: Path) -> None:
    _run(sources, metadata, os.fspath(filename))


def _byte_count(size: int | str) -> int:
    if isinstance(size, str):
        size = _native.parse_size("max_shard_size", size)
    if not isinstance(size, int) or isinstance(size, bool):
        raise TypeError(f"max_shard_size must be an int or a str, not {type(size).__name__}")
    if size < 1:
        raise ValueError(f"max_shard_size must be at least 1 byte, not {size}")
    return min(size, 2**63)


def to_folder(
    sources: dict[str, Source],
    metadata: Metadata,
    folder: Path,
    max_shard_size: int | str,
    name: str,
    progress: Progress | None,
) -> None:
    check_progress(progress)
    if not isinstance(name, str):
        raise TypeError(f"name must be a str, not {type(name).__name__}")
    _run(sources, metadata, os.fspath(folder), progress, name, _byte_count(max_shard_size))
