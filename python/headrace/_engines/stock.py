"""Running an engine's own method for its weights with other readers, so that its choices hold in every release."""

import types
import warnings
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from headrace._engines.weights import Weights
from headrace._loading.catalogue import CheckpointWarning
from headrace._text import printable

OWN_FILES = (
    "this model, or a feature that is switched on, opens the weights' files in its own way, so they cannot come from "
    'an address or from "weights": give the engine the folder or the repo id that holds them'
)


def _with_globals(function: Any, replacements: dict[str, Any]) -> Callable[..., Weights]:
    """A copy of `function` that sees other values for some of its module's names. The module stays as it is."""
    names = function.__globals__ | replacements
    result = types.FunctionType(function.__code__, names, None, function.__defaults__, function.__closure__)
    result.__kwdefaults__ = function.__kwdefaults__
    return result


def run_with_reader(
    method: Any, readers: Iterable[str], read: Callable[..., Weights], loader: Any, source: Any, **options: Any
) -> Weights:
    """Where `method` calls one of `readers`, `read` gets that function and its arguments."""
    reached = False

    def replacement(*arguments: Any, **keywords: Any) -> Weights:
        nonlocal reached
        reached = True
        return read(*arguments, **keywords)

    replacements = {name: partial(replacement, stock) for name in readers if (stock := method.__globals__.get(name))}
    weights = _with_globals(method, replacements)(loader, source, **options)
    if not reached:
        warnings.warn(
            f"the engine's own loader reads {printable(source.model_or_path)}: its weights need a reader of "
            "their own, or this release of the engine opens them in a way that headrace does not know",
            CheckpointWarning,
            stacklevel=1,
        )
    return weights
