"""Turning a library's hook on and off, now or when the program imports that library."""

import importlib
import importlib.abc
import os
import sys
import threading
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

from headrace import _imports
from headrace._libraries.hook import Hook, warn_of_version

# Each library's hook goes in once this module of its own has run.
_LOADER_MODULES = {
    "transformers.modeling_utils": "transformers",
    "diffusers.models.modeling_utils": "diffusers",
    "accelerate.utils.modeling": "accelerate",
    "peft.utils.save_and_load": "peft",
    "timm.models": "timm",
}
LIBRARIES = tuple(_LOADER_MODULES.values())

# Nothing is imported under this lock, as a thread may ask for it while it imports.
_lock = threading.RLock()
os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)
_hooks: dict[str, Hook] = {}
_wanted: dict[str, set[str]] = {library: set() for library in LIBRARIES}  # by whose `enable`


def _install(library: str) -> bool:
    if library not in _hooks:
        try:
            hook: Hook = importlib.import_module(f"headrace._libraries.{library}").create()
        except (ImportError, AttributeError, TypeError) as error:
            warn_of_version(library, error)
            return False
        with _lock:
            if _wanted[library] and _hooks.setdefault(library, hook) is hook:
                hook.install()
    return True


def _check_layout(library: str) -> None:
    """A loader module that has moved is never imported, so its absence is noticed here. Nothing is imported."""
    module = next(name for name, owner in _LOADER_MODULES.items() if owner == library)
    spec = getattr(sys.modules.get(library), "__spec__", None)
    for part in module.split(".")[1:]:
        spec = spec and PathFinder.find_spec(part, list(spec.submodule_search_locations or ()))
    if spec is None:
        warn_of_version(library, f"it has no module {module}")


class _Loader(importlib.abc.Loader):
    """Stands in for a module's loader until the module runs."""

    def __init__(self, spec: ModuleSpec) -> None:
        self._spec = spec
        self._stock: Any = spec.loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stock, name)

    def create_module(self, spec: ModuleSpec) -> Any:
        return self._stock.create_module(spec)

    def exec_module(self, module: ModuleType) -> None:
        self._spec.loader = module.__loader__ = self._stock
        self._stock.exec_module(module)
        if _wanted[library := self._spec.name.partition(".")[0]]:
            (_check_layout if library == self._spec.name else _install)(library)


class _Finder(importlib.abc.MetaPathFinder):
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if (name not in _LOADER_MODULES and name not in LIBRARIES) or self not in sys.meta_path:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            if (spec := finder.find_spec(name, path, target)) is not None:
                spec.loader = spec.loader and _Loader(spec)
                return spec
        return None


_finder = _Finder()


def enable(library: str) -> bool:
    with _imports.importing:
        importlib.import_module(library)  # its absence is an error, and no matter of versions
        with _lock:
            _wanted[library].add(library)
        return _install(library)


def enable_on_import(libraries: Sequence[str], asker: str | None = None) -> None:
    """`asker` is the library whose `disable` ends this, if it is not each one's own."""
    with _lock:
        for library in libraries:
            _wanted[library].add(asker or library)
        if _finder not in sys.meta_path:
            sys.meta_path = [_finder, *sys.meta_path]  # another thread may be going through the list
    with _imports.importing:
        for module, library in _LOADER_MODULES.items():
            if library in libraries and module in sys.modules:
                _install(library)
            elif library in libraries and sys.modules.get(library) is not None:
                _check_layout(library)


def disable(*libraries: str) -> None:
    with _lock:
        for library, askers in _wanted.items():
            askers -= set(LIBRARIES if library in libraries else libraries)
            if not askers and library in _hooks:
                _hooks.pop(library).remove()
        if not any(_wanted.values()):
            sys.meta_path = [finder for finder in sys.meta_path if finder is not _finder]
