"""The tensors of some safetensors files in vLLM's order, with its own reader taking over where headrace fails."""

import os
import re
import warnings
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any, TypeAlias

from headrace._engines.stamps import stamp_of
from headrace._loading.catalogue import Catalogue, CheckpointWarning, Framework
from headrace._loading.iterate import iterate_catalogue
from headrace._native import HeadraceError
from headrace._text import printable

Weights: TypeAlias = Iterator[tuple[str, Any]]


def _natural_order(path: str) -> list[str | int]:
    return [int(part) if at % 2 else part for at, part in enumerate(re.split(r"(\d+)", os.path.basename(path)))]


def _open(file: str) -> Catalogue | str:
    """The file, or why headrace cannot read it."""
    try:
        return Catalogue(file, single_file=True)
    except Exception as error:
        return f"{type(error).__name__}: {error}"


def read_files(
    files: list[str],
    target: Callable[[], Framework[Any]],
    budget: int,
    *,
    wanted: Callable[[str], bool],
    stock: Callable[[str], Weights],
) -> Weights:
    """Each file is opened on its own, because vLLM takes all that a file holds, whatever the index says. All are
    opened before any is read, so that a save or a flipped link meanwhile does not mix two versions."""
    folders = {folder: os.path.realpath(folder) for folder in set(map(os.path.dirname, files))}
    files = [os.path.join(folders[folder], name) for folder, name in map(os.path.split, files)]
    stamps = {file: stamp_of(file) for file in files}
    opened = deque((file, _open(file)) for file in sorted(files, key=_natural_order))

    def check(file: str, cause: str) -> None:
        if stamp_of(file) != stamps[file]:
            raise HeadraceError(f"{printable(file)} changed during the load, so load the model again ({cause})")

    for file in files:
        check(file, "it was being opened")
    while opened:
        file, catalogue = opened.popleft()
        delivered = set()
        if isinstance(catalogue, str):
            cause = catalogue
        else:
            try:
                names = sorted(filter(wanted, catalogue.tensors))
                with closing(iterate_catalogue(catalogue, target(), names, budget)) as pairs:
                    for name in names:
                        yield next(pairs)  # no variable may keep the tensor while the next one loads
                        delivered.add(name)
                continue
            except Exception as error:
                cause = f"{type(error).__name__}: {error}"
        check(file, cause)
        what = printable(f"the rest of {file}" if delivered else file)
        warnings.warn(
            f"vLLM's own loader reads {what}, as headrace could not: {cause}", CheckpointWarning, stacklevel=1
        )
        yield from ((name, tensor) for name, tensor in stock(file) if name not in delivered)
        check(file, cause)
