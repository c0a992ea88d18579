"""Loading for NumPy, in place of `safetensors.numpy`."""

from headrace import _loading, _numpy

__all__ = ["load_file"]


def load_file(filename: _loading.Path, *, backend: str = "mmap") -> dict[str, _numpy.Array]:
    """Loads one safetensors file, and returns its arrays by name in the order of their bytes.

    Each array is writable and owns its memory. BF16 and the F8 types need the package ml_dtypes.

    Args:
        filename: The file. For a folder or a shard index, use `headrace.load`.
        backend: "mmap" or "pread", as safetensors takes it. It has no effect: headrace chooses how to read.
    """
    _loading.check_file_arguments(filename, backend)
    return _loading.load_checkpoint(filename, _numpy.NumPy(), single_file=True)
