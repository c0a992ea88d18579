"""The tensors of some safetensors files in vLLM's order, with its own reader taking over where headrace fails."""

import os
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any, TypeAlias

from headrace._loading.catalogue import Catalogue, CheckpointWarning, Framework
from headrace._loading.iterate import iterate_catalogue
from headrace._text import printable

Weights: TypeAlias = Iterator[tuple[str, Any]]


def _natural_order(path: str) -> list[str | int]:
    return [int(part) if at % 2 else part for at, part in enumerate(re.split(r"(\d+)", os.path.basename(path)))]


def read_files(
    files: list[str],
    target: Callable[[], Framework[Any]],
    budget: int,
    *,
    wanted: Callable[[str], bool],
    stock: Callable[[str], Weights],
) -> Weights:
    """Each file is opened on its own, because vLLM takes all that a file holds, whatever the index says."""
    for file in sorted(files, key=_natural_order):
        delivered = set()
        try:
            catalogue = Catalogue(os.path.abspath(file), single_file=True)
            names = sorted(filter(wanted, catalogue.tensors))
            with closing(iterate_catalogue(catalogue, target(), names, budget)) as pairs:
                for name in names:
                    yield next(pairs)  # no variable may keep the tensor while the next one loads
                    delivered.add(name)
            continue
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"
        what = printable(f"the rest of {file}" if delivered else file)
        warnings.warn(
            f"vLLM's own loader reads {what}, as headrace could not: {cause}", CheckpointWarning, stacklevel=1
        )
        yield from ((name, tensor) for name, tensor in stock(file) if name not in delivered)
