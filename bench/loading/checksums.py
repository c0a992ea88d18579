"""Position-sensitive checksums of tensors, computed on the device that holds them."""

from typing import Any

import numpy
import torch

BLOCK_WORDS = 4 << 20


class Fingerprinter:
    """Sums each 32 MiB block's 64-bit words times distinct odd numbers, so one changed word always shows."""

    def __init__(self, device: str) -> None:
        self._weights = torch.arange(1, 2 * BLOCK_WORDS, 2, dtype=torch.int64, device=device)

    def __call__(self, tensor: torch.Tensor) -> dict[str, Any]:
        blocks = words(tensor).split(BLOCK_WORDS)
        sums = torch.stack([(block * self._weights[: len(block)]).sum() for block in blocks])
        return {"dtype": str(tensor.dtype), "shape": list(tensor.shape), "sums": sums.tolist()}


def words(tensor: torch.Tensor) -> torch.Tensor:
    """The tensor's bytes as 64-bit words. Every tensor of the benchmark's models is a whole number of them."""
    return tensor.view(-1).view(torch.int64)


def _as_torch(tensor: Any) -> torch.Tensor:
    if isinstance(tensor, numpy.ndarray):
        return torch.from_numpy(tensor.view(numpy.uint8)).view(getattr(torch, tensor.dtype.name))
    return tensor


def check(tensors: dict[str, Any], expected: dict[str, Any], device: str) -> None:
    """Raises ValueError unless `tensors` are exactly the expected ones, and on `device`."""
    if odd := sorted(tensors.keys() ^ expected.keys()):
        raise ValueError(f"wrong tensors: {len(odd)} missing or extra, such as {odd[0]}")
    fingerprint = Fingerprinter(device)
    for name, loaded in tensors.items():
        tensor = _as_torch(loaded)
        if tensor.device != torch.device(device):
            raise ValueError(f"wrong tensors: {name} is on {tensor.device}")
        if fingerprint(tensor) != expected[name]:
            raise ValueError(f"wrong tensors: {name} differs from what was saved")
