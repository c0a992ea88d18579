"""Regular expressions that are compiled when they are first used.

transformers compiles one for each tensor of a load, and in a process's first load one for each rule of every model that
it knows. It uses a handful, and the rest take half as long as 7 GB take to cross the link.
"""

import re
from collections.abc import Callable
from typing import Any


class _Pattern:
    def __init__(self, *arguments: Any) -> None:
        self._arguments = arguments

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """So that the functions of `re` take it."""
        return re.Pattern

    def __getattr__(self, name: str) -> Any:
        value = vars(self)[name] = getattr(re.compile(*self._arguments), name)
        return value

    def __reduce_ex__(self, protocol: object) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        """A copy or a pickle is of the real thing."""
        return re.compile, self._arguments


def compile_later(stock: Callable[..., Any], pattern: Any, flags: int = 0) -> Any:
    return _Pattern(pattern, flags) if type(pattern) is str else stock(pattern, flags)
