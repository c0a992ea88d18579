"""The memory of a model's tensors: whether it can be filled, and which names share it."""

import bisect
import itertools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import torch

from headrace._frameworks.torch import extent, has_memory, is_plain
from headrace._models import shares
from headrace._native import HeadraceError

# to_empty() and assign=True are no advice: both leave unset the buffers that no checkpoint holds.
_NO_MEMORY = (
    "has no memory yet. Build the model on its real device, so that the buffers which no checkpoint holds get their "
    "values. With transformers, skip the random weights by building it under `with torch.device(device), "
    "no_init_weights():` after `from transformers.initialization import no_init_weights`, and then call "
    "model.tie_weights()"
)


@dataclass
class Target:
    name: str
    tensor: torch.Tensor
    """Of a DTensor, this rank's share."""
    begin: int
    end: int
    overlaps: bool = False

    @classmethod
    def of(cls, name: str, tensor: torch.Tensor) -> "Target":
        tensor = shares.local(tensor)
        return cls(name, tensor, tensor.data_ptr(), tensor.data_ptr() + extent(tensor))

    def place(self) -> tuple[object, ...]:
        return self.tensor.device, self.begin, self.tensor.dtype, self.tensor.shape, self.tensor.stride()

    def storage(self) -> tuple[object, ...]:
        return self.tensor.device, self.tensor.untyped_storage().data_ptr()


def state_of(model: object) -> dict[str, Any]:
    if isinstance(model, torch.nn.Module):
        state = model.state_dict(keep_vars=True).items()
        # What get_extra_state() gives is not the module's own memory.
        return {name: tensor for name, tensor in state if name.rpartition(".")[2] != "_extra_state"}
    if isinstance(model, Mapping):
        return dict(model)
    raise TypeError(f"model must be a torch.nn.Module or a mapping of tensors, not {type(model).__name__}")


def _objection(tensor: object) -> str | None:
    tensor = shares.local(tensor)
    if not isinstance(tensor, torch.Tensor):
        return f"is a {type(tensor).__name__}, not a tensor"
    if torch.nn.parameter.is_lazy(tensor):
        return "has no memory yet. Run the model once, so that its lazy modules learn their shapes"
    if tensor.is_meta:
        return _NO_MEMORY
    if not has_memory(tensor) or tensor.is_quantized:
        return "is not a plain dense tensor"
    if not is_plain(tensor):
        return "has too little memory, as its storage was freed or shrunk"
    if tensor.numel() and any(n > 1 and stride == 0 for n, stride in zip(tensor.shape, tensor.stride(), strict=True)):
        return "is expanded, so its elements share memory"
    return None


def find(model: object, state: Mapping[str, Any], names: Iterable[str]) -> list[Target]:
    targets = []
    for name in names:
        if objection := _objection(state[name]):
            raise HeadraceError(f"{name!r} cannot be filled in place: it {objection}")
        targets.append(Target.of(name, state[name]))
    if isinstance(model, torch.nn.Module):
        _refuse_copies(model, targets)
    return targets


def _refuse_copies(model: torch.nn.Module, targets: list[Target]) -> None:
    """A hook or a wrapper may put copies in the state dict. The next call then gives them at other addresses."""
    own = {id(shares.local(tensor)) for tensor in (*model.parameters(), *model.buffers())}
    doubted = [target for target in targets if id(target.tensor) not in own and target.tensor.numel()]
    again = state_of(model) if doubted else {}
    for target in doubted:
        if shares.local(again[target.name]).data_ptr() != target.begin:
            raise HeadraceError(
                f"{target.name!r} cannot be filled in place: state_dict() gives a copy of it, "
                "so use load_state_dict(headrace.load(path))"
            )


class Coverage:
    """Tells whether filling the targets also fills another tensor."""

    def __init__(self, targets: list[Target]) -> None:
        self._tensors = {id(target.tensor) for target in targets}
        self._places = {target.place() for target in targets}
        ranges: dict[torch.device, list[tuple[int, int]]] = {}
        for target in sorted(targets, key=lambda target: target.begin):
            if target.tensor.nbytes == target.end - target.begin:
                ranges.setdefault(target.tensor.device, []).append((target.begin, target.end))
        self._begins = {device: [begin for begin, _ in some] for device, some in ranges.items()}
        self._reach = {
            device: [*itertools.accumulate((end for _, end in some), max)] for device, some in ranges.items()
        }

    def covers(self, tensor: Any) -> bool:
        if _objection(tensor):
            return False
        other = Target.of("", tensor)
        if other.begin == other.end:
            return id(other.tensor) in self._tensors
        before = bisect.bisect_right(self._begins.get(other.tensor.device, ()), other.begin)
        return other.place() in self._places or (
            before > 0 and other.end <= self._reach[other.tensor.device][before - 1]
        )


def untie(targets: list[Target]) -> dict[str, str]:
    """For each name, the one that fills its memory: the last, as in `load_state_dict`. Marks other overlaps."""
    last = {target.place(): target for target in targets}
    furthest: dict[torch.device, Target] = {}
    for target in sorted(last.values(), key=lambda target: target.begin):
        before = furthest.setdefault(target.tensor.device, target)
        if before is not target and target.begin < before.end:
            before.overlaps = target.overlaps = True
        if target.end > before.end:
            furthest[target.tensor.device] = target
    return {target.name: last[target.place()].name for target in targets}
