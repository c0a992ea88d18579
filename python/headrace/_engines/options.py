"""What an engine's `--model-loader-extra-config` says to headrace."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any


@dataclass(frozen=True)
class Options:
    weights: str | None = field(default=None, repr=False)  # an address can hold a signature
    budget: int = 1 << 30
    device: str = "auto"

    def __post_init__(self) -> None:
        if self.weights is not None and not (isinstance(self.weights, str) and self.weights):
            raise ValueError('headrace\'s "weights" must be the path or the address of a checkpoint')
        if type(self.budget) is not int or self.budget < 0:
            raise ValueError(f'headrace\'s "budget" must be a number of bytes, not {self.budget!r}')
        if self.device not in ("auto", "cpu"):
            raise ValueError(f'headrace\'s "device" must be "auto" or "cpu", not {self.device!r}')


def split_options(extra: Mapping[str, Any]) -> tuple[Options, dict[str, Any]]:
    """Ours, and those that are left for the engine's own loader."""
    rest = dict(extra)
    return Options(**{one.name: rest.pop(one.name) for one in fields(Options) if one.name in rest}), rest
