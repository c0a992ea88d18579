"""Loading for PyTorch, in place of `safetensors.torch`."""

import torch

from headrace import _loading, _torch

__all__ = ["load_file"]


def load_file(
    filename: _loading.Path, device: _torch.Device = "cpu", *, backend: str = "mmap"
) -> dict[str, torch.Tensor]:
    """Loads one safetensors file, and returns its tensors by name in the order of their bytes.

    Each tensor comes from PyTorch's allocator on the device's current stream, and holds its data on return.

    Args:
        filename: The file. For a folder or a shard index, use `headrace.load`.
        device: "cpu", "cuda:N", a GPU's index or a `torch.device`. As in safetensors, the string "cuda" is GPU 0.
        backend: "mmap" or "pread", as safetensors takes it. It has no effect: headrace chooses how to read.
    """
    _loading.check_file_arguments(filename, backend)
    return _loading.load_checkpoint(filename, _torch.Torch(device), single_file=True)
