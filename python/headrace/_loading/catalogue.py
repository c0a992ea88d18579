"""The steps of a load that all frameworks share."""

import errno
import math
import os
import threading
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

from headrace import _native
from headrace._loading.credentials import access_to
from headrace._loading.parts import DTYPES, Row, make_row
from headrace._loading.parts import Entry as Entry
from headrace._loading.parts import Part as Part
from headrace._loading.parts import Shape as Shape
from headrace._loading.shutdown import loading_threads
from headrace._native import HeadraceError
from headrace._text import printable

Tensor = TypeVar("Tensor")
Path: TypeAlias = str | os.PathLike[str]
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
STORED_NAMES = {name: dtype for dtype, name in DTYPE_NAMES.items()}
# Only PyTorch's own files have these, so they are never saved.
DTYPE_NAMES |= {"C128": "complex128", "C32": "complex32", "BC32": "bcomplex32", "F8_E5M3FNU": "float8_e5m3fnu"}
DTYPE_NAMES |= {name.upper(): name for name in ("bits8", "bits16", "bits1x8", "bits2x4", "bits4x2")}


class CheckpointWarning(UserWarning):
    """Something odd in a checkpoint that does not stop its load, such as a tensor that the index does not list."""

    __module__ = "headrace"


class Mismatch(NamedTuple):
    """The names that a model and a checkpoint do not share."""

    missing: list[str]
    """In the model alone, and left as they were."""
    unexpected: list[str]
    """In the checkpoint alone, and not read."""


class File(NamedTuple):
    path: str
    size: int
    metadata: dict[str, str] | None
    stamp: str
    """On one machine, files with the same stamp are the same file, unchanged. Empty for bytes in memory."""


class Framework(ABC, Generic[Tensor]):
    """How the extension gets tensors on one device.

    A tensor gives its memory through the buffer protocol, or else through `data_ptr()` and `nbytes`.
    """

    device: str
    """The device's name in headrace, such as "hip:0"."""
    max_rank: int
    group_size = 0
    """The most bytes of tensors that `expect` is told of at once, or 0 if it has no use for them."""

    def expect(self, sizes: Sequence[int]) -> None:
        """Tensors of these sizes in bytes are about to be allocated."""
        return

    def stream(self) -> int | None:
        """The native stream that the allocator orders its memory on."""
        return None

    def adopt(self, tensor: Tensor, stream: int | None) -> Tensor:
        """Makes a tensor that was allocated earlier, for `stream`, as good as one that this thread allocates now."""
        return tensor

    def deliver(self, tensor: Tensor) -> Tensor:
        """What the user gets for a tensor that has been loaded. It runs on the user's thread."""
        return tensor

    def deliver_all(self, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
        return tensors

    def dtype_name(self, dtype: object) -> str | None:
        """The safetensors name of one of the framework's types, which may be given as "float16" or "F16" too."""
        name = str(dtype).removeprefix("torch.")
        return name if name in DTYPE_NAMES else STORED_NAMES.get(name)

    def check_destination(self, tensor: Tensor) -> None:
        """Raises ValueError unless the tensor is one piece of writable memory on this device."""
        return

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


def name_tuple(names: Iterable[str]) -> tuple[str, ...]:
    if isinstance(names, str | bytes):
        raise TypeError("names must be a collection of names, not one string")
    result = tuple(names)
    for name in result:
        if not isinstance(name, str):
            raise TypeError(f"a tensor's name must be a str, not {type(name).__name__}")
    return result


def check_progress(progress: Progress | None) -> None:
    if progress is not None and not callable(progress):
        raise TypeError(f"progress must be callable, not {type(progress).__name__}")


def _open(path: str, single_file: bool, arrays: bool, storages: bool, revision: str | None, trailing: bool) -> object:
    if "\0" in path:
        raise FileNotFoundError(errno.ENOENT, "A path cannot hold a NUL", _native.redact(path))
    if revision is not None and not isinstance(revision, str):
        raise TypeError(f"revision must be a str, not {type(revision).__name__}")
    if _native.is_address(path):
        return _native.open_address(
            os.fsencode(path), single_file, arrays, storages, revision, access_to(path), trailing
        )
    return _native.open_checkpoint(os.fsencode(path), single_file, arrays, storages, trailing)


class Catalogue:
    """A checkpoint whose headers have been read. It holds its files, never changes, and any thread may use it."""

    # Not cached_property, whose lock a forked child can inherit held.
    _tensors: dict[str, Entry] | None = None
    _files: list[File] | None = None

    def __init__(
        self,
        path: Path,
        single_file: bool = False,
        revision: str | None = None,
        stacklevel: int = 2,
        arrays: bool = False,
        handle: object = None,
        torch_storages: bool = False,
        ignore_trailing_bytes: bool = False,
    ) -> None:
        """`stacklevel` places the checkpoint's warnings as if the caller gave them. `arrays` keeps GGUF's arrays.
        With `handle` the checkpoint is open already, and `path` is only its name. `torch_storages` is as in C.
        """
        self.path = _native.redact(os.fsdecode(path))
        """For messages: it holds no password or signature, so it may not open the checkpoint again."""
        self.handle = handle or _open(
            os.fsdecode(path), single_file, arrays, torch_storages, revision, ignore_trailing_bytes
        )
        for warning in _native.checkpoint_warnings(self.handle):
            warnings.warn(warning, CheckpointWarning, stacklevel=stacklevel + 1)

    @property
    def tensors(self) -> dict[str, Entry]:
        """In the order of their bytes, the unlisted ones too."""
        if self._tensors is None:
            self._tensors = {name: Entry._make(row) for name, row in _native.list_tensors(self.handle)}
        return self._tensors

    @property
    def files(self) -> list[File]:
        if self._files is None:
            self._files = [File._make(row) for row in _native.list_files(self.handle)]
        return self._files

    def entry(self, name: str) -> Entry:
        if name not in self.tensors:
            raise HeadraceError(f"{printable(self.path)} has no tensor {name!r}")
        return self.tensors[name]

    def choose(self, names: Iterable[str] | None, include_unlisted: bool) -> tuple[str, ...]:
        """The names as given, or else those that a load takes by default."""
        return _native.choose(self.handle, include_unlisted) if names is None else name_tuple(names)

    def describe(self, name: str) -> str:
        return f"{printable(self.files[self.entry(name).file].path)}: tensor {name!r}"

    def _row(self, name: str, part: Part, framework: Framework[Any] | None = None) -> Row:
        entry = self.entry(name)
        try:
            if framework is not None and part.into is not None:
                framework.check_destination(part.into)
            return make_row(entry, part)
        except (HeadraceError, IndexError, TypeError, ValueError) as error:
            error.args = (f"{self.describe(name)}: {error}",)
            raise

    def shape_of(self, name: str, part: Part) -> Shape:
        return self._row(name, part)[4]

    def size_of(self, name: str, part: Part) -> int:
        """The bytes that a part takes on the device."""
        dtype = "U8" if part.as_bytes else part.dtype or self.entry(name).dtype
        count = math.prod(self.shape_of(name, part))
        _, size, width, quantized = DTYPES[dtype]
        return count if quantized or dtype == "F4" else count * width // size

    def rows(self, framework: Framework[Any], names: Iterable[str], parts: Mapping[str, Part]) -> tuple[Row, ...]:
        rows = []  # with no closure, which Python 3.11 can leak when memory runs out, and the files with it
        for name in dict.fromkeys(names):
            if name in parts:
                rows.append(self._row(name, parts[name], framework))
        return tuple(rows)

    def load(
        self,
        framework: Framework[Tensor],
        names: Iterable[str] | None = None,
        *,
        parts: Mapping[str, Part] | None = None,
        include_unlisted: bool = False,
        progress: Progress | None = None,
        whole: set[str] | None = None,
    ) -> dict[str, Tensor]:
        """Loads the named tensors, or all. One that has no entry in `parts` arrives whole, in new memory.

        The names of those that have arrived are added to `whole`, also after a failure.
        """
        check_progress(progress)
        chosen = None if names is None else name_tuple(names)
        rows = self.rows(framework, parts if chosen is None else chosen, parts) if parts else ()
        return _run(self, [(framework, chosen, rows)], include_unlisted, progress, whole)[0]


def _tick(loads: list[_native.Load], progress: Progress) -> None:
    done, total = map(sum, zip(*(load.progress() for load in loads), strict=True))
    if total > 0:
        progress(min(done, total - 1), total)  # the last bytes may still be on the link


def _run(
    catalogue: Catalogue,
    requests: Sequence[tuple[Framework[Tensor], tuple[str, ...] | None, tuple[Row, ...]]],
    include_unlisted: bool,
    progress: Progress | None,
    whole: set[str] | None,
) -> list[dict[str, Tensor]]:
    """One load for each device, all at once."""
    loads: list[_native.Load] = []
    results: list[dict[str, Tensor]] = []
    tick = None if progress is None else partial(_tick, loads, progress)
    loading_threads.append(thread := threading.get_ident())
    try:
        for framework, names, rows in requests:
            loads.append(_native.Load(catalogue.handle, framework, framework.device))
            # The total is known only once the last has been given its tensors.
            loads[-1].add(
                names, include_unlisted, rows, framework.stream(), tick if len(loads) == len(requests) else None
            )
        for load in loads:
            load.wait(tick)
        if progress is not None:
            progress(*[sum(load.progress()[1] for load in loads)] * 2)
        for load in loads:
            results.append(load.finish())
            if whole is not None:
                whole.update(results[-1])
    except BaseException:
        _native.close_loads(loads, whole)
        results.clear()  # a traceback would keep them alive
        raise
    finally:
        loading_threads.remove(thread)
    return results


def load_groups(
    catalogue: Catalogue,
    groups: Mapping[Framework[Tensor], Mapping[str, Part]],
    progress: Progress | None,
    whole: set[str] | None = None,
) -> dict[str, Tensor]:
    """Loads each group's parts through its framework, and returns all in the order of their bytes."""
    requests = [
        (framework, tuple(parts), catalogue.rows(framework, parts, parts)) for framework, parts in groups.items()
    ]
    results = _run(catalogue, requests, False, progress, whole)
    try:
        results[:] = [framework.deliver_all(result) for framework, result in zip(groups, results, strict=True)]
        owners = {name: number for number, parts in enumerate(groups.values()) for name in parts}
        return {
            name: results[owners[name]][name] for name in sorted(owners, key=lambda name: catalogue.entry(name).number)
        }
    finally:
        results.clear()


def load_checkpoint(
    path: Path,
    framework: Framework[Tensor],
    *,
    single_file: bool,
    names: Iterable[str] | None = None,
    include_unlisted: bool = False,
    progress: Progress | None = None,
    revision: str | None = None,
    ignore_trailing_bytes: bool = False,
) -> dict[str, Tensor]:
    """Loads `path`. Only a public function may call this, so that warnings point at that function's caller."""
    check_progress(progress)
    chosen = None if names is None else name_tuple(names)
    catalogue = Catalogue(path, single_file, revision, stacklevel=3, ignore_trailing_bytes=ignore_trailing_bytes)
    return framework.deliver_all(
        catalogue.load(framework, chosen, include_unlisted=include_unlisted, progress=progress)
    )
