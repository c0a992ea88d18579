"""What the hooks share: when headrace helps, and lazy tensors of the very files that a library has opened."""

import contextlib
import itertools
import os
import pickle
import warnings
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, Self, TypeAlias

import torch

from headrace import _native
from headrace._engines import stamps
from headrace._engines.weights import open_together
from headrace._frameworks.torch import Torch
from headrace._lazy.boxes import held_dtype
from headrace._lazy.checkpoint import LazyCheckpoint
from headrace._lazy.supply import Supply
from headrace._lazy.tensor import stored_as
from headrace._libraries.hook import Hook
from headrace._loading.catalogue import Catalogue, CheckpointWarning, Path
from headrace._loading.load_pt import load_pt
from headrace._models.moving import Copies, tensors_of
from headrace._native import HeadraceError

Stamp: TypeAlias = tuple[int, ...] | None

# PyTorch has copied this much by the time that headrace has started its threads and pinned their memory,
SMALLEST_FILE = 64 << 20
# or has sent one tensor through them and waited for it,
SMALLEST_TENSOR = 4 << 20
# or has taken note of one of many.
TOLL = 512 << 10


def stamp_of(path: Path) -> Stamp:
    """Changes when the path leads to another file, or the file is written to. None unless the file is worth taking."""
    stamp = stamps.stamp_of(os.fspath(path)) if isinstance(path, str | os.PathLike) else None
    return stamp if stamp is not None and stamp[2] >= SMALLEST_FILE else None


def is_worth_it(tensors: Iterable[torch.Tensor]) -> bool:
    """Whether headrace would move these together sooner than PyTorch moves them one by one."""
    return sum(tensor.numel() * tensor.element_size() - TOLL for tensor in tensors) > SMALLEST_FILE


def may_be_worth_it(stamp: Stamp, count: int) -> bool:
    """The same for some of a file's tensors, as far as the file's size tells."""
    return stamp is not None and stamp[2] - count * TOLL > SMALLEST_FILE


def is_gpu(place: Any) -> bool:
    """The libraries only map what stays on the CPU, which no read can beat."""
    return isinstance(place, int) or str(place).partition(":")[0] == "cuda"


def plain_tensors(loaded: object) -> dict[str, torch.Tensor]:
    """Those of a library's state dict that headrace knows by the same names. A pickle may hold anything."""
    items = loaded.items() if isinstance(loaded, dict) else ()
    plain = (torch.Tensor, torch.nn.Parameter)
    return {name: tensor for name, tensor in items if isinstance(name, str) and type(tensor) in plain}


def _step_aside(subject: object, error: Exception) -> None:
    warnings.warn(f"headrace leaves {subject} to the library's own loader: {error}", CheckpointWarning, stacklevel=2)


class Files:
    """Those of one load."""

    def __init__(self) -> None:
        self._opened: dict[tuple[Path, Stamp], LazyCheckpoint | None] = {}
        self._devices: dict[object, torch.device | None] = {}
        self._busy: Supply | None = None
        self._closing = contextlib.ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: Any) -> None:
        self._opened.clear()
        self._busy = None
        self._closing.__exit__(*details)

    def open(self, path: Path, stamp: Stamp) -> LazyCheckpoint | None:
        """`stamp` is from before the library opened the file. If that has been replaced since, the library reads it.

        So it does a tensor that is not row-major, whose strides it would keep.
        """
        if (path, stamp) not in self._opened:
            tensors = None
            if stamp is not None and stamp == stamp_of(path):
                try:
                    catalogue = Catalogue(path, single_file=os.fspath(path).endswith(".safetensors"))
                except (HeadraceError, OSError) as error:
                    _step_aside(repr(os.fspath(path)), error)
                else:
                    tensors = self._keep(catalogue) if stamp == stamp_of(path) else None
            self._opened[path, stamp] = tensors
        return self._opened[path, stamp]

    def open_shards(self, paths: list[str]) -> None:
        """Opens a folder's files as one checkpoint where they are one, so that the link does not rest between them."""
        keys = [(path, stamp_of(path)) for path in paths]
        catalogue = open_together(paths) if len(keys) > 1 and any(stamp for _, stamp in keys) else None
        if catalogue is not None and keys == [(path, stamp_of(path)) for path in paths]:
            self._opened.update(dict.fromkeys((key for key in keys if key[1] is not None), self._keep(catalogue)))

    def _keep(self, catalogue: Catalogue) -> LazyCheckpoint:
        entries = zip(catalogue.tensors.items(), _native.list_layouts(catalogue.handle), strict=True)
        names = [name for (name, entry), layout in entries if entry.size and held_dtype(entry) and not any(layout)]
        return self._closing.enter_context(LazyCheckpoint(catalogue, names, reads_ahead=False))

    def tensor(self, path: Path, stamp: Stamp, name: str, shape: Iterable[int]) -> torch.Tensor | None:
        """None unless headrace has it, in the shape that the library sees."""
        if (tensors := self.open(path, stamp)) is None or name not in tensors:
            return None
        tensor = tensors.unshared(name)
        return tensor if tensor.shape == tuple(shape) else None

    def device(self, place: Any) -> torch.device | None:
        """None for a place that is left to the library."""
        if place not in self._devices:
            self._devices[place] = None
            if is_gpu(place):
                try:
                    Torch(device := torch.device(place))
                    self._devices[place] = device
                except (HeadraceError, RuntimeError, ValueError) as error:
                    _step_aside(f"device {place}", error)
        return self._devices[place]

    def order(self, wishes: Iterable[tuple[torch.Tensor, torch.device, torch.dtype | None]]) -> None:
        """Starts on the result of each `tensor.to(device, dtype)`, which that call then only collects."""
        rows = [(*stored, device) for tensor, device, dtype in wishes if (stored := stored_as(tensor, dtype))]
        for (supply, device), group in itertools.groupby(rows, lambda row: (row[0], row[2])):
            if self._busy is not None and self._busy is not supply:
                self._busy.rest()  # one file fills the link, and two would compete for threads and pinned memory
            self._busy = supply
            supply.order([box for _, box, _ in group], device)


def on_load_file(stock: Callable[..., Any], filename: Path, device: Any = "cpu", **options: Any) -> Any:
    """For safetensors' `load_file`."""
    if is_gpu(device) and not options and stamp_of(filename) is not None:
        try:
            return Catalogue(filename, single_file=True).load(Torch(device))
        except torch.OutOfMemoryError:
            raise
        except (HeadraceError, OSError, RuntimeError, ValueError) as error:
            _step_aside(repr(os.fspath(filename)), error)
    return stock(filename, device=device, **options)


def load_pt_or(stock: Callable[[], Any], path: Path, device: Any) -> Any:
    """For a call of `torch.load(path, device, weights_only=True)`. What PyTorch refuses, the library reports."""
    if is_gpu(device) and stamp_of(path) is not None:
        try:
            return load_pt(path, device)
        except torch.OutOfMemoryError:
            raise
        except (HeadraceError, OSError, RuntimeError, ValueError, pickle.UnpicklingError) as error:
            _step_aside(repr(os.fspath(path)), error)
    return stock()


def _is_worth_moving(model: torch.nn.Module, destination: Iterable[Any]) -> bool:
    """Whether a `to` with these arguments takes enough between the host and a GPU."""
    places = [place for place in destination if isinstance(place, str | torch.device) or type(place) is int]
    return bool(places) and is_worth_it(each for each in model.parameters() if each.is_cuda != is_gpu(places[0]))


def wrap_moves(hook: Hook, model_class: type) -> None:
    """A model that was loaded on the CPU gets to the GPU through headrace's copies."""

    def on_move(implied: tuple[str, ...], stock: Callable[..., Any], model: Any, *args: Any, **kwargs: Any) -> Any:
        is_taken = _is_worth_moving(model, (*implied, *args, *kwargs.values()))
        with Copies(tensors_of(model), optional=True) if is_taken else contextlib.nullcontext():
            return stock(model, *args, **kwargs)

    for name, implied in (("to", ()), ("cuda", ("cuda",))):
        if name in vars(model_class):
            hook.wrap(model_class, name, partial(on_move, implied))


class Overlay:
    """An object with some of its attributes replaced."""

    def __init__(self, stock: Any, **replaced: Any) -> None:
        vars(self).update(replaced, _stock=stock)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stock, name)

    def __enter__(self) -> Self:
        self._stock.__enter__()
        return self

    def __exit__(self, *details: object) -> Any:
        return self._stock.__exit__(*details)
