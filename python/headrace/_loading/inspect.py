"""What a checkpoint holds, from its headers alone."""

from dataclasses import dataclass, field
from typing import Any, TypeAlias

from headrace import _native
from headrace._loading import catalogue as _catalogue

MetadataType: TypeAlias = "str | list[MetadataType]"


@dataclass(frozen=True, slots=True)
class TensorInfo:
    """A tensor as its file describes it."""

    dtype: str
    """Such as "BF16" or "Q4_K"."""
    shape: tuple[int, ...]
    """In elements, quantized or not, and outermost first."""
    file: int
    """A position in `CheckpointInfo.files`."""
    offset: int
    """From the start of that file. With `strides` or an `obstacle` it lies beyond every file."""
    size: int
    """In bytes."""
    unlisted: bool
    """A shard holds it but the index does not list it."""
    strides: tuple[int, ...] | None = None
    """In elements, if it is not row-major in its file."""
    origin: int | None = None
    """With `strides`, where its first element is in the file."""
    obstacle: str | None = None
    """Why it cannot be loaded, such as "it is a sparse tensor"."""


@dataclass(frozen=True, slots=True)
class FileInfo:
    """One file of a checkpoint."""

    path: str
    size: int
    metadata: dict[str, Any] = field(repr=False)
    """Strings in safetensors and PyTorch files; in GGUF also numbers, bools and lists."""
    metadata_types: dict[str, MetadataType] = field(repr=False)
    """Such as "U32" or "STRING[]", and for an array of arrays a list of their types."""


@dataclass(frozen=True, slots=True)
class CheckpointInfo:
    """The answer of `headrace.inspect`."""

    format: str
    """One of "safetensors", "gguf" and "torch"."""
    files: list[FileInfo]
    tensors: dict[str, TensorInfo] = field(repr=False)
    """In the order of their bytes."""

    @property
    def metadata(self) -> dict[str, Any]:
        """That of the first file, where a split GGUF model keeps its own."""
        return self.files[0].metadata

    @property
    def metadata_types(self) -> dict[str, MetadataType]:
        """Those of the first file."""
        return self.files[0].metadata_types


def inspect(
    path: _catalogue.Path, *, revision: str | None = None, ignore_trailing_bytes: bool = False
) -> CheckpointInfo:
    """Validates a checkpoint, and returns its files, metadata and list of tensors. No device or framework is involved.

    The arguments are as for `headrace.load`.
    """
    catalogue = _catalogue.Catalogue(path, revision=revision, ignore_trailing_bytes=ignore_trailing_bytes, arrays=True)
    metadata = _native.checkpoint_metadata(catalogue.handle)
    files = [
        FileInfo(file.path, file.size, values, types)
        for file, (_, values, types) in zip(catalogue.files, metadata, strict=True)
    ]
    layouts = _native.list_layouts(catalogue.handle)
    tensors = {
        name: TensorInfo(
            entry.dtype, entry.shape, entry.file, entry.offset, entry.size, entry.unlisted, *layouts[entry.number]
        )
        for name, entry in catalogue.tensors.items()
    }
    return CheckpointInfo(metadata[0][0], files, tensors)
