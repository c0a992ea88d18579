"""Wrapping some of a library's functions, all or none, and unwrapping them."""

import contextlib
import contextvars
import functools
import inspect
import sys
import warnings
from collections.abc import Callable, Collection, Iterator
from typing import Any


def warn_of_version(library: str, cause: object) -> None:
    version = getattr(sys.modules.get(library), "__version__", "of this version")
    message = f"headrace does not fit {library} {version}, which keeps its own loader: {cause}"
    warnings.warn(message, RuntimeWarning, stacklevel=2)


def arguments(function: Callable[..., Any], args: Any, kwargs: Any) -> inspect.BoundArguments:
    given = inspect.signature(function).bind(*args, **kwargs)
    given.apply_defaults()
    return given


class Hook:
    """Changes nothing until `install`."""

    def __init__(self) -> None:
        self.load: contextvars.ContextVar[Any] = contextvars.ContextVar("load", default=None)
        self._patches: list[tuple[object, str, object, object]] = []
        self._loads: list[object] = []
        self._is_removed = False

    def wrapper(
        self, owner: object, name: str, handler: Callable[..., Any], takes: Collection[str] = ()
    ) -> Callable[..., Any]:
        """`handler` gets the stock function and then its arguments. TypeError unless that `takes` those names."""
        stock = getattr(owner, name)
        if takes and not set(takes) <= set(names := inspect.signature(stock).parameters):
            raise TypeError(f"{name} takes {list(names)}")

        @functools.wraps(stock, updated=())
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            if self._is_removed and self.load.get() is None:
                return stock(*args, **kwargs)
            return handler(stock, *args, **kwargs)

        return wrapper

    def wrap(self, owner: object, name: str, handler: Callable[..., Any], takes: Collection[str] = ()) -> None:
        wrapper = self.wrapper(owner, name, handler, takes)
        is_static = isinstance(inspect.getattr_static(owner, name), staticmethod)
        self.replace(owner, name, staticmethod(wrapper) if is_static else wrapper)

    def replace(self, owner: object, name: str, replacement: object) -> None:
        self._patches.append((owner, name, inspect.getattr_static(owner, name), replacement))

    @contextlib.contextmanager
    def during(self, load: object) -> Iterator[None]:
        """Makes `load` this thread's. It keeps the wrappers to its end."""
        token = self.load.set(load)
        self._loads.append(load)
        try:
            yield
        finally:
            self.load.reset(token)
            self._loads.remove(load)
            self._restore()

    def install(self) -> None:
        for owner, name, _, replacement in self._patches:
            setattr(owner, name, replacement)

    def remove(self) -> None:
        self._is_removed = True
        self._restore()

    def _restore(self) -> None:
        """A wrapper that has been wrapped in turn stays where it is, and passes every call on."""
        for owner, name, original, replacement in self._patches if self._is_removed and not self._loads else ():
            if vars(owner).get(name) is replacement:
                setattr(owner, name, original)
