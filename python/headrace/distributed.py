"""Loading one checkpoint onto every rank of a torch.distributed process group, reading each byte once."""

from __future__ import annotations

import contextlib as _contextlib
import operator as _operator
import traceback as _traceback
import typing as _typing

import torch as _pytorch
import torch.distributed as _dist

from headrace._distributed import shared_load as _shared_load
from headrace._distributed import voting as _voting
from headrace._distributed.voting import RankError
from headrace._frameworks import torch as _torch
from headrace._loading import catalogue as _catalogue
from headrace._loading import choices as _choices

if _typing.TYPE_CHECKING:
    from collections.abc import Iterable

__all__ = ["RankError", "load"]


def _target(device: _torch.Device) -> _torch.Torch:
    if device == "auto":
        return _torch.Torch(_torch.best_device())
    # Elsewhere plain "cuda" is GPU 0, which would put every rank of a machine there.
    return _torch.Torch(_pytorch.device("cuda") if device == "cuda" else device)


def _group_gpu(group: _dist.ProcessGroup | None, device: _torch.Device) -> _pytorch.device:
    """The GPU on which this rank takes part in the group's collectives."""
    bound = getattr(_dist.group.WORLD if group is None else group, "bound_device_id", None)
    if isinstance(bound, _pytorch.device) and bound.type == "cuda":
        return bound
    with _contextlib.suppress(Exception):  # a bad `device` is reported later, when the others can be told
        if (name := _target(device).device) != "cpu":
            return _pytorch.device("cuda", int(name.partition(":")[2]))
    return _pytorch.device("cuda", _pytorch.cuda.current_device())


def load(
    path: _catalogue.Path,
    device: _torch.Device = "auto",
    *,
    group: _dist.ProcessGroup | None = None,
    names: Iterable[str] | None = None,
    dtype: object = None,
    revision: str | None = None,
    include_unlisted: bool = False,
    budget: int = 512 << 20,
    progress: _catalogue.Progress | None = None,
) -> dict[str, _pytorch.Tensor]:
    """Gives every rank all the tensors, as `headrace.load` would give them to the group's first rank.

    The ranks that have opened the very same files as the first share the reading, and the others receive.
    It is a collective: every rank of the group must call it. If one fails it raises its own exception, the others
    raise `RankError`, no tensor stays allocated, and the group can still be used. Use the group for nothing else
    meanwhile. Ctrl-C and SIGTERM's handler wait for the current collective to end.

    The ranks first compare their arguments, the tensors' names, types and shapes, and samples of the bytes. On a
    difference every rank raises HeadraceError. A killed process, a broken network or a GPU too full for the collective
    cannot be announced, so the other ranks then get PyTorch's error, at the latest after the group's timeout.

    Args:
        path: As `headrace.load` takes it, and so are `names`, `dtype`, `revision` and `include_unlisted`. Each rank
            may have its own copy of the checkpoint. The ranks must choose the same tensors, `dtype` and `budget`.
        device: This rank's device. "cuda" is PyTorch's current GPU, and so is "auto" if there is one.
        group: The process group, or None for the default one.
        budget: The bytes of each rank's buffers, which it needs beside the tensors until the call returns. They
            are on the CPU with gloo, which may add a copy of one, and on the GPU with NCCL. In a group with both
            backends they follow `device`, so all ranks must choose the same kind.
        progress: Called on this thread with the bytes done and the total, after each round of sharing.
    """
    if _dist.get_rank(group) < 0:
        raise ValueError(f"rank {_dist.get_rank()} is not in the group: only its members may call load")
    backends = _voting.backends(group)
    cpu = _pytorch.device("cpu")
    ranks = _voting.Ranks(group)
    lines: list[str] = []
    job: _shared_load.SharedLoad
    wire = cpu

    def prepare() -> None:
        nonlocal job, wire
        _catalogue.check_progress(progress)
        if _operator.index(budget) <= 0:
            raise ValueError(f"budget must be a positive number of bytes, not {budget}")
        target = _target(device)
        cast = None if dtype is None else _choices.cast_target(target, dtype)
        # gloo would take a GPU's bytes back to the host to send them.
        if "cpu" not in backends or (target.device != "cpu" and backends.get("cuda", "gloo") != "gloo"):
            wire = _group_gpu(group, device)
        catalogue = _catalogue.Catalogue(path, revision=revision, stacklevel=4)
        chosen = _shared_load.choose(catalogue, names, include_unlisted)
        job = _shared_load.SharedLoad(ranks, catalogue, chosen, target, cast, progress)
        options = [f"budget={_operator.index(budget)}", f"dtype={cast}", f"a {wire.type} device"]
        lines.extend(options + _shared_load.describe(catalogue, chosen))

    try:
        with ranks.signals_held():
            ranks.reserve_ballots(cpu if "cpu" in backends else _group_gpu(group, device))
            ranks.attempt(prepare)
            ranks.agree(lines)
            return job.run(wire, _operator.index(budget))
    except BaseException as error:
        _traceback.clear_frames(error.__traceback__)  # they hold views, which would keep the memory allocated
        raise
