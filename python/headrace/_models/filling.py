"""Loading into the tensors that a PyTorch model already has.

Bytes go straight to their place, except those that a load hook of the model's would see. These wait on the CPU, and
`load_state_dict` then takes them in. It gets the other tensors as themselves, which it copies at no cost.
"""

from collections.abc import Callable
from typing import Any

import torch

from headrace._frameworks.torch import Torch
from headrace._loading.catalogue import Catalogue, Mismatch, Progress
from headrace._loading.choices import Slices, indexer
from headrace._loading.parts import Index, Part
from headrace._models import naming, reports, shares, targets
from headrace._models.hooks import Hooks
from headrace._models.writes import Tally, Writes
from headrace._native import HeadraceError


class Filling:
    """Making one checks everything, and writes nothing."""

    def __init__(
        self,
        model: Any,
        catalogue: Catalogue,
        strict: bool,
        slices: Slices | None = None,
        rename: naming.Rename | None = None,
    ) -> None:
        self._model, self._catalogue, self._strict = model, catalogue, strict
        self._state, self._hooks = targets.state_of(model), Hooks(model)
        renamed = naming.renamed(catalogue.tensors, rename)
        self._stored = naming.match(dict.fromkeys((*self._state, *self._hooks.extra_state)), renamed)
        self._targets = targets.find(model, self._state, (name for name in self._state if name in self._stored))

        taken = set(self._stored.values())
        strays = {new: name for new, name in renamed.items() if not (name in taken or catalogue.tensors[name].unlisted)}
        self.mismatch = Mismatch(self._missing(), list(strays.values()))
        if strict and any(self.mismatch):
            raise reports.refusal(catalogue.path, self.mismatch)

        # A hook may have a use for a name that the model lacks.
        self._stored |= {
            seen: name
            for new, name in strays.items()
            if (seen := self._hooks.seen_as(new)) and seen not in self._stored
        }
        self._waiting = {name: Part() for name in self._stored if name not in self._state}
        self._writes = Writes(catalogue)
        self._plan(indexer(catalogue, slices))
        self._writes.check_room()

    def _missing(self) -> list[str]:
        absent = [name for name in self._state if name not in self._stored]
        coverage = targets.Coverage(self._targets if absent else [])
        return [name for name in absent if not coverage.covers(self._state[name])]

    def _plan(self, index_of: Callable[[str], Index]) -> None:
        self._targets = [target for target in self._targets if shares.is_here(self._state[target.name])]
        self._filler = targets.untie(self._targets)
        # Whatever shares a storage with a tensor that waits must wait too, so that the model's last name still wins.
        watched = {target.storage() for target in self._targets if self._hooks.seen_as(target.name)}
        for target in self._targets:
            name, tensor = self._stored[target.name], self._state[target.name]
            index = index_of(name)
            if shares.is_distributed(tensor):
                if index is not None:
                    raise HeadraceError(f"{target.name!r} is a DTensor, which knows its share: give it no slice")
                self._writes.check_shape(name, None, tensor)
                index = shares.index_of_share(target.name, tensor)
            part = self._writes.check(name, target, index)
            if watched and target.storage() in watched:
                self._waiting[target.name] = Part(index)
            elif self._filler[target.name] == target.name:
                self._writes.add(name, target, part)

    def stale(self) -> list[str]:
        """The model's names whose tensors are not known to be whole and new."""
        return [name for name, filler in self._filler.items() if self._stored[filler] not in self._writes.whole]

    def write(self, tally: Tally) -> None:
        written = [tensor for target in self._targets for tensor in (target.tensor, self._state[target.name])]
        # So that autograd refuses a backward pass that saved the old values.
        torch.autograd.graph.increment_version([tensor for tensor in written if not tensor.is_inference()])
        self._writes.run(tally)

    def run(self, progress: Progress | None) -> Mismatch:
        parts = {self._stored[name]: part for name, part in self._waiting.items()}
        sizes = (self._catalogue.size_of(name, part) for name, part in parts.items())
        tally = Tally(progress, self._writes.size() + sum(sizes) if progress else 0)
        waiting = self._catalogue.load(Torch("cpu"), parts, parts=parts, progress=tally) if parts else {}
        try:
            with reports.damage(self.stale):
                self.write(tally)
                if self._hooks.exist:
                    self._run_hooks(waiting)
        finally:
            waiting.clear()  # a traceback would keep them alive
        tally.finish()
        return self.mismatch

    def _run_hooks(self, waiting: dict[str, torch.Tensor]) -> None:
        values = {name: self._state[name] for name in self._stored if name in self._state}
        for name in self._waiting:
            value, own = waiting[self._stored[name]], self._state.get(name)
            values[name] = shares.like(own, value) if shares.is_distributed(own) else value
        given = set(values)
        try:
            with torch.inference_mode(any(target.tensor.is_inference() for target in self._targets)):
                result = self._model.load_state_dict(values, strict=False)
        finally:
            values.clear()
            for device in {target.tensor.device for target in self._targets}:
                Torch(device).synchronize()

        missing, unexpected = result or (self.mismatch.missing, [])  # an override may return nothing
        offered, lacking = set(map(self._stored.get, given)), given.union(self.mismatch.missing)
        self._writes.whole.update(self._stored[name] for name in given.difference(missing))
        self.mismatch = Mismatch(
            [name for name in missing if name in lacking],
            [name for name in self.mismatch.unexpected if result is None or name not in offered]
            + [self._stored.get(name, name) for name in unexpected],
        )
        if self._strict and any(self.mismatch):
            raise reports.refusal(self._catalogue.path, self.mismatch)
