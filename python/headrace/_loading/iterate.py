"""A checkpoint's tensors one after another, within a budget of memory."""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any

from headrace._frameworks import framework_for
from headrace._loading.catalogue import Catalogue, Framework, Path, name_tuple
from headrace._loading.read_ahead import ReadAhead

if TYPE_CHECKING:
    from collections.abc import Generator, Iterable

    from headrace._frameworks.torch import Device

DEFAULT_BUDGET = 1 << 30


def iterate(
    path: Path,
    device: Device = "auto",
    framework: str = "torch",
    *,
    budget: int = DEFAULT_BUDGET,
    names: Iterable[str] | None = None,
    include_unlisted: bool = False,
    revision: str | None = None,
    ignore_trailing_bytes: bool = False,
) -> Generator[tuple[str, Any], None, None]:
    """Yields a checkpoint's (name, tensor) pairs in the order of their bytes, and loads ahead while you work.

    Each tensor owns its memory, stays valid for as long as you hold it, and is safe on the stream that is current when
    it is yielded. Closing or dropping the iterator frees what was loaded ahead. The headers are read by this call.

    Args:
        path: As `headrace.load` takes it, and so are `framework`, `include_unlisted`, `revision` and
            `ignore_trailing_bytes`.
        device: One device for all tensors, named as for `headrace.load`.
        budget: The most bytes of tensors that are loaded or loading and not yet yielded. A larger tensor is loaded
            alone, when you ask for it.
        names: Yield only these tensors, once each and in this order.
    """
    if operator.index(budget) < 0:
        raise ValueError(f"budget must be 0 or more bytes, not {budget}")
    chosen = None if names is None else name_tuple(names)
    target = framework_for(framework, device)
    catalogue = Catalogue(path, revision=revision, ignore_trailing_bytes=ignore_trailing_bytes, stacklevel=2)
    return iterate_catalogue(catalogue, target, catalogue.choose(chosen, include_unlisted), operator.index(budget))


def iterate_catalogue(
    catalogue: Catalogue, framework: Framework[Any], names: Iterable[str], budget: int = DEFAULT_BUDGET
) -> Generator[tuple[str, Any], None, None]:
    reader = ReadAhead(catalogue, framework, list(dict.fromkeys(names)))  # refuses an unknown name before the first
    return _pairs(reader, framework, budget)


def _pairs(reader: ReadAhead[Any], framework: Framework[Any], budget: int) -> Generator[tuple[str, Any], None, None]:
    try:
        for position, name in enumerate(reader.names):
            yield name, framework.deliver(reader.take(position, budget))  # no variable may keep the tensor
        reader.finish()
    finally:
        reader.clear()
