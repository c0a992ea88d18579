"""A checkpoint as an engine takes it: pairs of a name and a lazy tensor, file by file and then by name."""

import contextlib
import contextvars
import os
import re
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias

import torch

from headrace import _native
from headrace._engines.options import Options
from headrace._engines.stamps import stamp_of
from headrace._engines.versions import Opening
from headrace._frameworks.torch import Torch
from headrace._lazy.ahead import LARGEST_RING
from headrace._lazy.checkpoint import LazyCheckpoint
from headrace._loading.catalogue import Catalogue, CheckpointWarning
from headrace._native import HeadraceError
from headrace._text import printable

Weights: TypeAlias = Iterator[tuple[str, torch.Tensor]]
Wanted: TypeAlias = Callable[[str], bool]

_load: contextvars.ContextVar[contextlib.ExitStack | None] = contextvars.ContextVar("load", default=None)


@contextlib.contextmanager
def one_load() -> Iterator[None]:
    """Ends the reading that a model has walked away from, and raises its failure, such as a hash that does not match.

    Python only prints what a dropped generator raises.
    """
    with contextlib.ExitStack() as load:
        load.callback(_load.reset, _load.set(load))
        yield


def natural_order(path: str) -> list[str | int]:
    return [int(part) if at % 2 else part for at, part in enumerate(re.split(r"(\d+)", os.path.basename(path)))]


def _pairs(
    catalogue: Catalogue, files: Sequence[str], options: Options, wanted: Wanted, is_last: bool = True
) -> Weights:
    """Engines take all that a file holds, whatever the index says. `files` are the catalogue's, in the order to use."""
    places = {file: place for place, file in enumerate(files)}
    order = [places[file.path] for file in catalogue.files]
    names = sorted(filter(wanted, catalogue.tensors), key=lambda name: (order[catalogue.tensors[name].file], name))
    if options.device == "cpu":
        yield from ((name, catalogue.load(Torch("cpu"), [name])[name]) for name in names)
        return
    tensors = LazyCheckpoint(catalogue, names, reads_ahead=options.budget >= LARGEST_RING)
    if (load := _load.get()) is not None:
        load.enter_context(tensors)
    with tensors if load is None else contextlib.nullcontext():
        yield from ((name, tensors.unshared(name)) for name in names)
    if load is not None and is_last:
        tensors.supply.rest()  # closing would read all of a lazy copy that the model's loop has yet to let go
    else:
        tensors.close()


def read_checkpoint(path: str, options: Options, opening: Opening, wanted: Wanted) -> Weights:
    """For a path or an address whose files headrace chooses."""
    catalogue = Catalogue(path)
    opening.compare([catalogue], {})
    yield from _pairs(catalogue, sorted((file.path for file in catalogue.files), key=natural_order), options, wanted)


def _open(path: str) -> Catalogue:
    """Refuses a pickle with a tensor that only PyTorch can build, such as one of torchao's."""
    catalogue = Catalogue(path, single_file=path.endswith(".safetensors"))
    for _, _, obstacle in _native.list_layouts(catalogue.handle):
        if obstacle is not None:
            raise HeadraceError(f"one of its tensors cannot be loaded: {obstacle}")
    return catalogue


def open_together(files: list[str]) -> Catalogue | None:
    """Reading ahead runs across the shards of one checkpoint. None unless their folder is one, with nothing odd."""
    try:
        with warnings.catch_warnings(action="error", category=CheckpointWarning):
            catalogue = _open(os.path.dirname(files[0]))
    except (CheckpointWarning, HeadraceError, OSError):
        return None
    return catalogue if sorted(file.path for file in catalogue.files) == sorted(files) else None


def _open_alone(file: str) -> Catalogue | str:
    """The file, or why headrace cannot read it."""
    try:
        return _open(file)
    except (HeadraceError, OSError) as error:
        return f"{type(error).__name__}: {error}"


def read_files(
    files: list[str], options: Options, opening: Opening, wanted: Wanted, stock: Callable[[str], Weights]
) -> Weights:
    """For the files that an engine chose. `stock` is its own reader, which gets any that headrace refuses.

    All are opened before any is read, so that a save or a flipped link meanwhile does not mix two versions.
    """
    folders = {folder: os.path.realpath(folder) for folder in set(map(os.path.dirname, files))}
    files = [os.path.join(folders[folder], name) for folder, name in map(os.path.split, files)]
    if len(files) > 1 and (together := open_together(files)) is not None:
        opening.compare([together], {})
        yield from _pairs(together, files, options, wanted)
        return
    stamps = {file: stamp_of(file) for file in files}
    opened = deque((file, _open_alone(file)) for file in files)

    def check(file: str, cause: str) -> None:
        if stamp_of(file) != stamps[file]:
            raise HeadraceError(f"{printable(file)} changed during the load, so load the model again ({cause})")

    for file in files:
        check(file, "it was being opened")
    opening.compare(
        [outcome for _, outcome in opened if isinstance(outcome, Catalogue)],
        {file: stamps[file] for file, outcome in opened if isinstance(outcome, str)},
    )
    while opened:
        file, outcome = opened.popleft()
        if isinstance(outcome, Catalogue):
            yield from _pairs(outcome, [outcome.files[0].path], options, wanted, is_last=not opened)
            continue
        check(file, outcome)
        message = f"the engine's own loader reads {printable(file)}, as headrace could not: {outcome}"
        warnings.warn(message, CheckpointWarning, stacklevel=1)
        for name, tensor in stock(file):
            # A plain one may map the file, and a later write would then change it.
            copy = tensor.clone() if type(tensor) is torch.Tensor else tensor
            check(file, outcome)
            yield name, copy
