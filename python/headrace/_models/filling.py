"""Loading into the tensors that a PyTorch model already has."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import torch

from headrace._frameworks.torch import Torch, extent, has_memory, is_plain
from headrace._loading.catalogue import Catalogue, Framework, Mismatch, Progress
from headrace._loading.choices import Slices, indexer
from headrace._loading.parts import CAST_TARGETS, DTYPES, Index, Part, can_cast, held_type
from headrace._loading.spread import load_groups
from headrace._native import HeadraceError
from headrace._text import printable

_BATCH_BYTES = 256 << 20
_NAMES_SHOWN = 8


@dataclass
class _Target:
    name: str
    tensor: torch.Tensor
    begin: int
    end: int
    overlaps: bool = False

    def covers(self, other: "_Target") -> bool:
        mine, theirs = self.tensor, other.tensor
        if mine.device != theirs.device or not self.begin <= other.begin < other.end <= self.end:
            return False
        return mine.nbytes == self.end - self.begin or self.place() == other.place()

    def place(self) -> tuple[object, ...]:
        return self.tensor.device, self.begin, self.tensor.dtype, self.tensor.shape, self.tensor.stride()


def _is_extra_state(name: str) -> bool:
    """What get_extra_state() gives is not the module's own memory."""
    return name.rpartition(".")[2] == "_extra_state"


def _state(model: object) -> dict[str, torch.Tensor]:
    if isinstance(model, torch.nn.Module):
        state = model.state_dict(keep_vars=True).items()
        return {name: tensor for name, tensor in state if not _is_extra_state(name)}
    if isinstance(model, Mapping):
        return dict(model)
    raise TypeError(f"model must be a torch.nn.Module or a mapping of tensors, not {type(model).__name__}")


def _objection(tensor: object) -> str | None:
    if not isinstance(tensor, torch.Tensor):
        return f"is a {type(tensor).__name__}, not a tensor"
    if torch.nn.parameter.is_lazy(tensor) or tensor.is_meta:
        return "has no memory yet: use to_empty(), or load_state_dict(headrace.load(path), assign=True)"
    if not has_memory(tensor) or tensor.is_quantized:
        return "is not a plain dense tensor"
    if not is_plain(tensor):
        return "has too little memory, as its storage was freed or shrunk"
    if tensor.numel() and any(n > 1 and stride == 0 for n, stride in zip(tensor.shape, tensor.stride(), strict=True)):
        return "is expanded, so its elements share memory"
    return None


def _target(name: str, tensor: torch.Tensor) -> _Target:
    return _Target(name, tensor, tensor.data_ptr(), tensor.data_ptr() + extent(tensor))


def _targets(state: Mapping[str, torch.Tensor], catalogue: Catalogue) -> list[_Target]:
    for name, tensor in state.items():
        if name in catalogue.tensors and (objection := _objection(tensor)):
            raise HeadraceError(f"{name!r} cannot be filled in place: it {objection}")
    return [_target(name, tensor) for name, tensor in state.items() if name in catalogue.tensors]


def _refuse_copies(model: torch.nn.Module, targets: list[_Target]) -> None:
    """A hook or a wrapper may put copies in the state dict. The next call then gives them at other addresses."""
    own = {id(tensor) for tensor in (*model.parameters(), *model.buffers())}
    doubted = [target for target in targets if id(target.tensor) not in own and target.tensor.numel()]
    again = _state(model) if doubted else {}
    for target in doubted:
        if again[target.name].data_ptr() != target.begin:
            raise HeadraceError(
                f"{target.name!r} cannot be filled in place: state_dict() gives a copy of it, "
                "so use load_state_dict(headrace.load(path))"
            )


def _mismatch(state: Mapping[str, torch.Tensor], targets: list[_Target], catalogue: Catalogue) -> Mismatch:
    by_storage: dict[int, list[_Target]] = {}
    for target in targets:
        by_storage.setdefault(target.tensor.untyped_storage().data_ptr(), []).append(target)

    def is_tied(name: str, tensor: torch.Tensor) -> bool:
        sharers = () if _objection(tensor) else by_storage.get(tensor.untyped_storage().data_ptr(), ())
        return any(other.covers(_target(name, tensor)) for other in sharers)

    return Mismatch(
        [name for name, tensor in state.items() if name not in catalogue.tensors and not is_tied(name, tensor)],
        [name for name, entry in catalogue.tensors.items() if name not in state and not entry.unlisted],
    )


def _refuse(path: str, mismatch: Mismatch) -> HeadraceError:
    def some(names: list[str]) -> str:
        more = len(names) - _NAMES_SHOWN
        return f"{names[:_NAMES_SHOWN]}" + (f" and {more} more" if more > 0 else "")

    kinds = {
        "missing from it": mismatch.missing,
        "not in the model": [name for name in mismatch.unexpected if not _is_extra_state(name)],
        "extra state, which only load_state_dict sets": [name for name in mismatch.unexpected if _is_extra_state(name)],
    }
    problems = "; ".join(f"{kind}: {some(names)}" for kind, names in kinds.items() if names)
    return HeadraceError(f"{printable(path)} does not match the model, and strict is on; {problems}")


def _untie(targets: list[_Target]) -> list[_Target]:
    """Keeps the last name for each piece of memory, as `load_state_dict` does in effect, and marks other overlaps."""
    last = {target.place(): target for target in targets}
    kept = [target for target in targets if last[target.place()] is target]
    furthest: dict[torch.device, _Target] = {}
    for target in sorted(kept, key=lambda target: target.begin):
        before = furthest.setdefault(target.tensor.device, target)
        if before is not target and target.begin < before.end:
            before.overlaps = target.overlaps = True
        if target.end > before.end:
            furthest[target.tensor.device] = target
    return kept


def _part(catalogue: Catalogue, framework: Torch, target: _Target, index: Index) -> Part:
    """With no `into` if the tensor needs a copy made by PyTorch."""
    tensor, stored = target.tensor, catalogue.tensors[target.name].dtype
    held, wanted = held_type(stored), framework.dtype_name(tensor.dtype)
    cast = wanted if can_cast(stored) and wanted in CAST_TARGETS else None
    if wanted != held and (DTYPES[stored].block_size > 1 or wanted == "F4"):
        raise HeadraceError(f"{catalogue.describe(target.name)} is {stored}, which cannot become {tensor.dtype}")
    shape = catalogue.shape_of(target.name, Part(index))
    if shape != tensor.shape:
        raise HeadraceError(
            f"{catalogue.describe(target.name)} gives the shape {list(shape)}, and the model has {list(tensor.shape)}"
        )
    plain = tensor.is_contiguous() and not (target.overlaps or tensor.is_conj() or tensor.is_neg())
    if plain and (cast or wanted == held):
        return Part(index, cast, tensor)
    framework.allocator(cast or held)  # raises now if PyTorch lacks the type
    return Part(index, cast)


def _batches(catalogue: Catalogue, parts: Mapping[str, Part]) -> Iterator[dict[str, Part]]:
    batch: dict[str, Part] = {}
    room = _BATCH_BYTES
    for name, part in parts.items():
        size = catalogue.size_of(name, part)
        if batch and size > room:
            yield batch
            batch, room = {}, _BATCH_BYTES
        batch[name] = part
        room -= size
    if batch:
        yield batch


class _Tally:
    """Reports several loads, one after another, as one."""

    def __init__(self, progress: Progress | None, total: int) -> None:
        self._progress, self._total, self._before = progress, total, 0

    def __call__(self, done: int, total: int) -> None:
        if self._progress is not None and self._before + done < self._total:
            self._progress(self._before + done, self._total)
        if done == total:
            self._before += total

    def finish(self) -> None:
        if self._progress is not None:
            self._progress(self._total, self._total)


def _copy_batch(
    catalogue: Catalogue, framework: Torch, batch: dict[str, Part], state: Mapping[str, torch.Tensor], tally: _Tally
) -> None:
    loaded = catalogue.load(framework, batch, parts=batch, progress=tally)
    try:
        with torch.inference_mode():  # the one mode that may write to any tensor
            for name in batch:
                state[name].copy_(loaded[name])
    finally:
        loaded.clear()
        framework.synchronize()


def fill(
    model: object, catalogue: Catalogue, strict: bool, slices: Slices | None, progress: Progress | None
) -> Mismatch:
    state = _state(model)
    targets = _targets(state, catalogue)
    if isinstance(model, torch.nn.Module):
        _refuse_copies(model, targets)
    mismatch = _mismatch(state, targets, catalogue)
    if strict and any(mismatch):
        raise _refuse(catalogue.path, mismatch)

    index_of = indexer(catalogue, slices)
    kept = {target.name for target in _untie(targets)}
    frameworks = {device: Torch(device) for device in {target.tensor.device for target in targets}}
    direct: dict[Framework[Any], dict[str, Part]] = {}
    copied: dict[Torch, dict[str, Part]] = {}
    total = 0
    for target in targets:
        framework = frameworks[target.tensor.device]
        part = _part(catalogue, framework, target, index_of(target.name))
        if target.name in kept:
            group = copied.setdefault(framework, {}) if part.into is None else direct.setdefault(framework, {})
            group[target.name] = part
            total += catalogue.size_of(target.name, part) if progress else 0

    # So that autograd refuses a backward pass that saved the old values.
    torch.autograd.graph.increment_version([target.tensor for target in targets if not target.tensor.is_inference()])
    tally = _Tally(progress, total)
    load_groups(catalogue, direct, tally)
    for framework, parts in copied.items():
        for batch in _batches(catalogue, parts):
            _copy_batch(catalogue, framework, batch, state, tally)
    tally.finish()
    return mismatch
