"""Loading and saving for NumPy, in place of `safetensors.numpy`."""

from headrace._frameworks import numpy as _numpy
from headrace._loading import catalogue as _catalogue
from headrace._loading import from_bytes as _from_bytes
from headrace._loading.safe_open import safe_open
from headrace._raw import TensorSpec, deserialize, serialize, serialize_file
from headrace._saving import from_numpy as _from_numpy
from headrace._saving import steps as _steps

__all__ = [
    "TensorSpec",
    "deserialize",
    "load",
    "load_file",
    "safe_open",
    "save",
    "save_file",
    "serialize",
    "serialize_file",
]


def load_file(filename: _catalogue.Path, *, backend: str = "mmap") -> dict[str, _numpy.Array]:
    """Loads one safetensors file, and returns its arrays by name in the order of their bytes.

    Each array is writable and owns its memory. BF16 and the F8 types need the package ml_dtypes.

    Args:
        filename: The file. For a folder or a shard index, use `headrace.load`.
        backend: "mmap" or "pread", as safetensors takes it. It has no effect: headrace chooses how to read.
    """
    _catalogue.check_file_arguments(filename, backend)
    return _catalogue.load_checkpoint(filename, _numpy.NumPy(), single_file=True)


def load(data: bytes) -> dict[str, _numpy.Array]:
    """Loads the bytes of a safetensors file, and returns its arrays by name in the order of their bytes."""
    return _from_bytes.load_bytes(data, _numpy.NumPy())


def save(tensor_dict: dict[str, _numpy.Array], metadata: _steps.Metadata = None) -> bytes:
    """The bytes of the file that `save_file` would write."""
    return _steps.to_bytes(_from_numpy.sources(tensor_dict), metadata)


def save_file(
    tensor_dict: dict[str, _numpy.Array], filename: _catalogue.Path, metadata: _steps.Metadata = None
) -> None:
    """Saves arrays as one safetensors file.

    The GIL is released, and Ctrl-C cancels. A failure or a crash leaves the old file whole.

    Args:
        tensor_dict: The arrays by name. One that is not C-contiguous and little-endian is copied first.
        filename: The file, whose folder must exist.
        metadata: Text for the header.
    """
    _steps.to_file(_from_numpy.sources(tensor_dict), metadata, filename)
