"""Makes transformers' `from_pretrained` load through headrace.

transformers still chooses the files and the tensors, and each tensor's device and type. Three of its private names are
wrapped, so that headrace learns those choices and moves the bytes. So are a model's `to` and `cuda`.
"""

from __future__ import annotations

import contextvars as _contextvars
import functools as _functools
import importlib as _importlib
import inspect as _inspect
import typing as _typing
import warnings as _warnings

from headrace import _imports
from headrace._engines import pretrained as _pretrained
from headrace._models import moving as _moving

if _typing.TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

__all__ = ["disable", "enable"]


class _Hook:
    """Installs the wrappers, or raises and changes nothing if transformers is not as they expect."""

    def __init__(self) -> None:
        modeling = _importlib.import_module("transformers.modeling_utils")
        core = _importlib.import_module("transformers.core_model_loading")
        self._load_model = modeling.PreTrainedModel._load_pretrained_model
        self._safe_open = modeling.safe_open
        self._spawn = core.spawn_materialize
        self._load_signature = _inspect.signature(self._load_model)
        self._check_signatures()

        self._current: _contextvars.ContextVar[_pretrained.ModelLoad | None]
        self._current = _contextvars.ContextVar("load", default=None)
        self._loads: set[_pretrained.ModelLoad] = set()
        self._removed = False
        self._patches: list[tuple[object, str, object, object]] = []
        self._wrap(modeling.PreTrainedModel, "_load_pretrained_model", self._on_load_model)
        self._wrap(modeling, "safe_open", self._on_safe_open)
        self._wrap(core, "spawn_materialize", self._on_spawn)
        for name in ("to", "cuda"):
            if name in vars(modeling.PreTrainedModel):
                stock = getattr(modeling.PreTrainedModel, name)
                self._wrap(modeling.PreTrainedModel, name, _functools.partial(self._on_move, stock))

    def _check_signatures(self) -> None:
        if not {"model", "state_dict", "checkpoint_files", "load_config"} <= self._load_signature.parameters.keys():
            raise TypeError(f"_load_pretrained_model takes {list(self._load_signature.parameters)}")
        # An argument that we do not know could change what the tensor should hold.
        names = list(_inspect.signature(self._spawn).parameters)
        if names[:4] != ["thread_pool", "tensor", "device", "dtype"] or set(names[4:]) - {"sharding_op", "tensor_idx"}:
            raise TypeError(f"spawn_materialize takes {names}")

    def _wrap(self, owner: object, name: str, handler: Callable[..., Any]) -> None:
        stock = getattr(owner, name)

        @_functools.wraps(stock, updated=())
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            return (stock if self._removed and self._current.get() is None else handler)(*args, **kwargs)

        original = _inspect.getattr_static(owner, name)
        installed = staticmethod(wrapper) if isinstance(original, staticmethod) else wrapper
        self._patches.append((owner, name, original, installed))
        setattr(owner, name, installed)

    def remove(self) -> None:
        self._removed = True
        self._restore()

    def _restore(self) -> None:
        """A load that has begun keeps the wrappers to its end. One that another library has wrapped in turn stays where
        it is, and passes every call on."""
        with _imports.importing:
            for owner, name, original, installed in self._patches if self._removed and not self._loads else ():
                if vars(owner).get(name) is installed:
                    setattr(owner, name, original)

    def _on_load_model(self, *args: Any, **kwargs: Any) -> Any:
        given = self._load_signature.bind(*args, **kwargs).arguments
        load = None
        if given.get("state_dict") is None and given.get("checkpoint_files"):
            try:
                if _pretrained.has_gpu(given["load_config"]):
                    load = _pretrained.ModelLoad(given["checkpoint_files"], given["load_config"])
            except AttributeError as error:
                _warn_of_version(error)
        token = self._current.set(load)
        try:
            if load is not None:
                self._loads.add(load)
            result = self._load_model(*args, **kwargs)
        finally:
            self._current.reset(token)
            if load is not None:
                load.close()
                self._loads.discard(load)
                self._restore()
        if load is not None and load.was_bypassed(given["model"]) and not self._removed:
            _warn_of_version("it read the tensors without spawn_materialize")
        return result

    @staticmethod
    def _on_move(stock: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        with _moving.Copies(optional=True):
            return stock(*args, **kwargs)

    def _on_safe_open(self, *args: Any, **kwargs: Any) -> Any:
        if (load := self._current.get()) is None or not args:
            return self._safe_open(*args, **kwargs)
        return load.open(args[0], lambda path: self._safe_open(path, *args[1:], **kwargs))

    def _on_spawn(
        self, thread_pool: Any, tensor: Any, device: Any = None, dtype: Any = None, *args: Any, **kwargs: Any
    ) -> Any:
        stock = _functools.partial(self._spawn, thread_pool, tensor, device, dtype, *args, **kwargs)
        if (load := self._current.get()) is None:
            return stock()
        sharded = bool(args) or kwargs.get("sharding_op") is not None
        return load.request(tensor, device, dtype, stock, eager=thread_pool is not None, sharded=sharded)


_hook: _Hook | None = None  # guarded by the lock on imports


def _warn_of_version(cause: object) -> None:
    version = _importlib.import_module("transformers").__version__
    message = f"headrace does not fit transformers {version}, which keeps its own loader: {cause}"
    _warnings.warn(message, RuntimeWarning, stacklevel=3)


def enable() -> bool:
    """Makes every later `from_pretrained` in this process load through headrace. Calling it again does nothing.

    Returns False, with a RuntimeWarning, if this version of transformers loads in a way that headrace does not know.
    transformers then works as it did.
    """
    global _hook
    with _imports.importing:
        _importlib.import_module("transformers")  # its absence is an error, and no matter of versions
        if _hook is None:
            try:
                _hook = _Hook()
            except (ImportError, AttributeError, TypeError) as error:
                _warn_of_version(error)
        return _hook is not None


def disable() -> None:
    """Gives `from_pretrained` its own loader back. A load that is under way ends as it began."""
    global _hook
    with _imports.importing:
        if _hook is not None:
            _hook.remove()
            _hook = None
