"""What to save of PyTorch's tensors, and which of them share memory."""

from collections.abc import Collection, Mapping
from typing import Any

import torch

from headrace._frameworks.torch import Torch, extent, is_plain
from headrace._loading.catalogue import STORED_NAMES
from headrace._native import HeadraceError
from headrace._saving.steps import Source


class _NoSuchType(HeadraceError, KeyError):
    """safetensors raises KeyError here."""

    __str__ = HeadraceError.__str__


def _gives_memory(tensor: Any) -> bool:
    """A lazy tensor is known by its mark, as importing its class registers a kernel with PyTorch."""
    return is_plain(tensor) or hasattr(tensor, "_reads_on_demand")


def overlapping(tensors: Mapping[str, Any]) -> list[list[str]]:
    """Each group of names whose tensors overlap in one storage, sorted."""
    storages: dict[object, list[tuple[int, str]]] = {}
    for name, tensor in tensors.items():
        if _gives_memory(tensor) and tensor.numel():
            storage = tensor.untyped_storage()
            key = (tensor.device, storage.data_ptr(), storage.nbytes())
            storages.setdefault(key, []).append((tensor.data_ptr(), name))
    groups: list[list[str]] = []
    for sharers in storages.values():
        end = 0
        for begin, name in sorted(sharers):
            if begin >= end:
                groups.append([])
            groups[-1].append(name)
            end = max(end, begin + extent(tensors[name]))
    return sorted(sorted(group) for group in groups if len(group) > 1)


def duplicates(state: Mapping[str, Any], preferred: Collection[str] = ()) -> dict[str, str]:
    """For each name that need not be stored, the name whose tensor holds its data."""
    holders = {}
    for group in overlapping(state):
        size = state[group[0]].untyped_storage().nbytes()
        whole = [name for name in group if state[name].nbytes == extent(state[name]) == size]
        if not whole:
            raise RuntimeError(f"the tensors {group} overlap, and none covers their whole storage: clone them")
        kept = next((name for name in whole if name in preferred), whole[0])
        holders.update({name: kept for name in group if name != kept})
    return holders


def check_kinds(tensors: dict[str, torch.Tensor]) -> None:
    if not isinstance(tensors, dict):
        raise ValueError(f"expected a dict of tensors, not {type(tensors).__name__}")
    for name, tensor in tensors.items():
        if not isinstance(tensor, torch.Tensor):
            raise ValueError(f"{name!r} is a {type(tensor).__name__}, not a tensor")
        if tensor.layout != torch.strided:
            raise ValueError(f"{name!r} is sparse, which safetensors cannot hold: use to_dense()")
        if tensor.is_meta:
            raise NotImplementedError(f"{name!r} is on the meta device, so it has no data")
        if not _gives_memory(tensor):
            raise RuntimeError(f"{name!r} ({type(tensor).__name__}) does not hold its data in a storage of its own")


def check_as_safetensors(tensors: dict[str, torch.Tensor]) -> None:
    check_kinds(tensors)
    if groups := overlapping(tensors):
        raise RuntimeError(f"these tensors share memory, which a load would not restore: {groups}. Use save_model")
    for name, tensor in tensors.items():
        if not tensor.is_contiguous():
            raise ValueError(f"{name!r} is not contiguous: use contiguous(), or save_model's force_contiguous")


def _source(name: str, tensor: torch.Tensor, places: dict[torch.device, tuple[str, int | None]]) -> Source:
    dtype = STORED_NAMES.get(str(tensor.dtype).removeprefix("torch."))
    if dtype is None:
        raise _NoSuchType(f"{name!r} is of {tensor.dtype}, for which safetensors has no type")
    shape = tuple(tensor.shape)
    if dtype == "F4":
        if not shape:
            raise HeadraceError(f"{name!r} is a scalar of {tensor.dtype}, whose two values need a dimension")
        shape = (*shape[:-1], shape[-1] * 2)
    # A lazy conjugate or negation is in the tensor's flags, and not yet in its memory.
    tensor = tensor.detach().resolve_conj().resolve_neg().contiguous()
    if not (tensor.is_cpu or tensor.is_cuda):
        tensor = tensor.cpu()
    if tensor.device not in places:
        framework = Torch(tensor.device)
        places[tensor.device] = framework.device, framework.stream()
    return Source(dtype, shape, tensor.data_ptr(), tensor.nbytes, tensor, *places[tensor.device])


def sources(tensors: dict[str, torch.Tensor]) -> dict[str, Source]:
    places: dict[torch.device, tuple[str, int | None]] = {}
    return {name: _source(name, tensor, places) for name, tensor in tensors.items()}
