"""The part of a DTensor that this rank holds."""

import sys
from typing import Any

import torch

from headrace._loading.parts import Index
from headrace._native import HeadraceError


def is_distributed(tensor: object) -> bool:
    module = sys.modules.get("torch.distributed.tensor")  # slow to import, and no DTensor exists without it
    return isinstance(tensor, getattr(module, "DTensor", ()))


def local(tensor: Any) -> Any:
    """The tensor that has the memory."""
    return tensor._local_tensor if is_distributed(tensor) else tensor


def like(tensor: Any, share: torch.Tensor) -> torch.Tensor:
    """A DTensor that is laid out as `tensor` is, of which this rank holds `share`."""
    result: torch.Tensor = type(tensor).from_local(
        share, tensor.device_mesh, tensor.placements, shape=tensor.shape, stride=tensor.stride()
    )
    return result


def _chunk(positions: torch.Tensor, count: int, number: int) -> torch.Tensor:
    size = -(-len(positions) // count)
    return positions[number * size : (number + 1) * size]


def index_of_share(name: str, tensor: Any) -> Index:
    """What to take of the whole tensor. The rank must be in the tensor's mesh."""
    mesh = tensor.device_mesh
    held: dict[int, torch.Tensor] = {}
    for placement, count, number in zip(tensor.placements, mesh.shape, mesh.get_coordinate(), strict=True):
        if placement.is_replicate():
            continue
        if type(placement).__name__ not in ("Shard", "_StridedShard"):
            raise HeadraceError(f"{name!r} cannot be filled in place: {placement!r} is neither a shard nor a replica")
        dimension = placement.dim % tensor.ndim
        positions = held[dimension] if dimension in held else torch.arange(tensor.shape[dimension], device="cpu")
        # FSDP over tensor parallelism: each part that a later dimension of the mesh will get is sharded on its own.
        parts = getattr(placement, "split_factor", 1)
        held[dimension] = torch.cat([_chunk(_chunk(positions, parts, part), count, number) for part in range(parts)])

    index = [slice(None)] * tensor.ndim
    for dimension, positions in held.items():
        begin, end = (int(positions[0]), int(positions[-1]) + 1) if len(positions) else (0, 0)
        if end - begin != len(positions):
            raise HeadraceError(f"{name!r} cannot be filled in place: its share of dimension {dimension} has gaps")
        index[dimension] = slice(begin, end)
    return tuple(index)


def is_here(tensor: Any) -> bool:
    """False for a DTensor whose mesh does not include this rank."""
    return not is_distributed(tensor) or tensor.device_mesh.get_coordinate() is not None
