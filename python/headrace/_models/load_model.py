"""safetensors' `load_model`, which reads straight into the model wherever that changes no result."""

from collections.abc import Iterator

import torch

from headrace._frameworks.torch import Torch, is_plain
from headrace._loading.catalogue import Catalogue
from headrace._loading.parts import CAST_TARGETS, can_cast
from headrace._models import hooks, reports
from headrace._models.filling import Filling
from headrace._models.writes import Tally
from headrace._saving import from_torch as _from_torch
from headrace._text import printable


def _stock_tensors(module: torch.nn.Module, prefix: str) -> Iterator[tuple[str, torch.Tensor | None]]:
    """The parameters and buffers that no code of the user's sees on their way in."""
    if hooks.sees_values(module):
        return
    for name, tensor in (*module._parameters.items(), *module._buffers.items()):
        yield prefix + name, tensor
    for name, child in module._modules.items():
        if child is not None:
            yield from _stock_tensors(child, f"{prefix}{name}.")


def _fillable(
    model: torch.nn.Module, state: dict[str, torch.Tensor], catalogue: Catalogue, framework: Torch
) -> dict[str, torch.Tensor]:
    if hooks.has_own_loader(model):
        return {}
    stored = {name: tensor for name, tensor in state.items() if name in catalogue.tensors}
    contested = {name for group in _from_torch.overlapping(stored) for name in group}

    def fits(name: str, tensor: torch.Tensor) -> bool:
        if name in contested or not is_plain(tensor) or not (tensor.is_cpu or tensor.is_cuda):
            return False
        entry, wanted = catalogue.tensors[name], framework.dtype_name(tensor.dtype)
        arrives = wanted == entry.dtype or (can_cast(entry.dtype) and wanted in CAST_TARGETS)
        return arrives and tensor.is_contiguous() and entry.held_shape == tensor.shape

    own = dict(_stock_tensors(model, ""))
    return {name: tensor for name, tensor in stored.items() if own.get(name) is tensor and fits(name, tensor)}


def load_model(
    model: torch.nn.Module, catalogue: Catalogue, strict: bool, framework: Torch
) -> tuple[set[str], list[str]]:
    state = model.state_dict(keep_vars=True)
    dropped = _from_torch.duplicates(state, catalogue.tensors)
    filled = _fillable(model, state, catalogue, framework)
    loaded = catalogue.load(framework, [name for name in catalogue.tensors if name not in filled])
    filling = Filling(filled, catalogue, strict=False)
    with reports.damage(lambda: filling.stale() + [name for name in loaded if name in state]):
        filling.write(Tally(None, 0))

    # Copying a tensor onto itself is free, and leaves the hooks and the checks to PyTorch.
    loaded.update(filled)
    absent, unexpected = model.load_state_dict({name: loaded[name] for name in catalogue.tensors}, strict=False)
    unexpected += [name for name in dropped if name not in absent]
    missing = set(absent).difference(dropped)
    if strict and (missing or unexpected):
        lines = [f"Error(s) in loading state_dict for {type(model).__name__}:"]
        for kind, names in (("Missing", missing), ("Unexpected", unexpected)):
            if names:
                listed = ", ".join(f'"{printable(name)}"' for name in sorted(names))
                lines.append(f"    {kind} key(s) in state_dict: {listed}")
        raise RuntimeError("\n".join(lines))
    return missing, unexpected
