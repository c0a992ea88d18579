"""Moves the tensors that one `from_pretrained` asks for, in no more device memory than transformers would use."""

import os
import re
import warnings
from collections import defaultdict, deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import torch

from headrace._engines.stamps import stamp_of
from headrace._frameworks.torch import Torch
from headrace._loading.catalogue import DTYPE_NAMES, Catalogue, CheckpointWarning, Part
from headrace._native import HeadraceError

# Large enough to hide the tail of each call, and small enough that Ctrl-C does not wait long for one.
_BATCH_BYTES = 1 << 30
_CAST_TARGETS = {torch.float64: "F64", torch.float32: "F32", torch.float16: "F16", torch.bfloat16: "BF16"}
# F64 is absent: PyTorch may round it twice on the way to 16 bits, and the model must get PyTorch's bits.
_CAST_SOURCES = {"F32", "F16", "BF16", "F8_E4M3", "F8_E5M2"}
_EXPERT_NUMBER = re.compile(r"(?<=\.experts\.)\d+(?=\.)")


class _Target(Torch):
    """A device with the stream that is current on the thread that allocates, whichever thread then loads."""

    def __init__(self, place: torch.device) -> None:
        super().__init__(place)
        self.place = place
        self._stream = super().stream()

    def stream(self) -> int | None:
        return self._stream


@dataclass
class _Request:
    catalogue: Catalogue
    name: str
    target: _Target
    dtype: torch.dtype
    cast: str | None
    tensor: torch.Tensor | None = None
    arrival: Future[None] = field(default_factory=Future)

    def allocate(self) -> None:
        with torch.inference_mode(False):  # as on transformers' threads, so that the model can be trained
            shape = self.catalogue.tensors[self.name].shape
            self.tensor = torch.empty(shape, dtype=self.dtype, device=self.target.place)

    def take(self) -> torch.Tensor | None:
        """Waits for the tensor and lets go of it, so that transformers can free it once it is converted."""
        self.arrival.result()
        tensor, self.tensor = self.tensor, None
        return tensor


def _fill(requests: list[_Request]) -> None:
    calls: defaultdict[tuple[Catalogue, _Target], dict[str, Part]] = defaultdict(dict)
    for request in requests:
        calls[request.catalogue, request.target][request.name] = Part(dtype=request.cast, into=request.tensor)
    for (catalogue, target), parts in calls.items():
        catalogue.load(target, parts.keys(), parts=parts)


def _take_on_demand(request: _Request, group: list[_Request]) -> torch.Tensor | None:
    if not request.arrival.done():
        for member in group:
            member.allocate()
        _fill(group)
        while group:
            group.pop().arrival.set_result(None)
    return request.take()


def has_gpu(config: Any) -> bool:
    """Whether a load puts any tensor where headrace would take it."""
    places = (config.device_map or {"": "cpu"}).values()
    return any(place != "disk" and _is_served(place) for place in places)


def _is_served(place: Any) -> bool:
    """transformers only maps what stays on the CPU, which no read can beat."""
    return isinstance(place, int) or str(place).partition(":")[0] == "cuda"


def _step_aside(subject: object, error: Exception) -> None:
    message = f"headrace leaves {subject} to transformers' own loader: {error}"
    warnings.warn(message, CheckpointWarning, stacklevel=2)


class ModelLoad:
    """One call of `_load_pretrained_model`. Its methods run on that call's thread."""

    def __init__(self, files: list[str], config: Any) -> None:
        # A link such as `latest` is followed once, so that all shards come from one folder.
        self._folders = {folder: os.path.realpath(folder) for folder in set(map(os.path.dirname, files))}
        # A conversion needs room for its result, which tensors that were loaded ahead of it would take.
        self._converts = any(getattr(rule, "operations", None) for rule in config.weight_mapping or ())

        self._origins: dict[int, tuple[object, str, str]] = {}
        self._catalogues: dict[str, Catalogue] = {}
        self._targets: dict[object, _Target | None] = {}
        self._groups: defaultdict[str, list[_Request]] = defaultdict(list)
        self._queue: deque[_Request] = deque()
        self._loader = ThreadPoolExecutor(1, "headrace")
        self._asked = False
        self._watched = False

    def was_bypassed(self, model: Any) -> bool:
        """Nothing is asked for either if no name matches, and the model then stays on the meta device."""
        return self._watched and not self._asked and any(not tensor.is_meta for tensor in model.parameters())

    def open(self, path: str | os.PathLike[str], stock: Callable[[str], Any]) -> "WatchedFile":
        """Opens a file for both loaders. If it is replaced between the two openings, transformers reads it alone."""
        folder, name = os.path.split(os.fspath(path))
        path = os.path.join(self._folders.get(folder, folder), name)
        stamp = stamp_of(path)
        file = stock(path)
        try:
            catalogue = Catalogue(path, single_file=True)
        except (HeadraceError, OSError) as error:
            _step_aside(repr(path), error)
        else:
            if stamp is not None and stamp == stamp_of(path):
                self._catalogues[path] = catalogue
        return WatchedFile(file, path, self)

    def watch(self, lazy: object, path: str, name: str) -> None:
        """Notes where one of safetensors' lazy slices comes from. Holding it keeps its id its own."""
        self._origins[id(lazy)] = (lazy, path, name)
        self._watched = True

    def request(
        self, lazy: object, device: Any, dtype: Any, stock: Callable[[], Any], *, eager: bool, sharded: bool
    ) -> Any:
        """A function that gives the tensor. `eager` says that transformers would start on it at once."""
        self._asked = True
        request = None if sharded else self._plan(lazy, device, dtype)
        if request is None:
            # transformers takes futures or functions, but not both for one parameter.
            pending = stock()
            return pending.result if isinstance(pending, Future) else pending
        if eager and not self._converts:
            # Allocating here spares the loader thread a wait for the GIL at every tensor.
            request.allocate()
            self._queue.append(request)
            self._loader.submit(self._load_batch)
            return request.take
        # A layer's experts are small and are stacked into one parameter, so they travel together.
        group = self._groups[_EXPERT_NUMBER.sub("*", request.name)] if eager else []
        group.append(request)
        return lambda: _take_on_demand(request, group)

    def close(self) -> None:
        """Waits for the batch in flight, and drops what was not delivered."""
        self._loader.shutdown(cancel_futures=True)
        self._queue.clear()
        self._origins.clear()
        self._catalogues.clear()
        for group in self._groups.values():
            group.clear()

    def _plan(self, lazy: Any, device: Any, dtype: Any) -> _Request | None:
        if id(lazy) not in self._origins or (target := self._target(device)) is None:
            return None
        _, path, name = self._origins[id(lazy)]
        if (catalogue := self._catalogues.get(path)) is None or (entry := catalogue.tensors.get(name)) is None:
            return None
        stored = getattr(torch, DTYPE_NAMES.get(entry.dtype, ""), None)
        if stored is None or entry.size == 0 or list(entry.held_shape) != lazy.get_shape():
            return None
        if dtype is None or dtype == stored:
            return _Request(catalogue, name, target, stored, None)
        if entry.dtype in _CAST_SOURCES and dtype in _CAST_TARGETS:
            return _Request(catalogue, name, target, dtype, _CAST_TARGETS[dtype])
        return None

    def _target(self, device: Any) -> _Target | None:
        if device not in self._targets:
            self._targets[device] = None
            if _is_served(device):
                place = torch.device(device)
                try:
                    self._targets[device] = _Target(place)
                except (HeadraceError, RuntimeError, ValueError) as error:
                    _step_aside(f"device {place}", error)
        return self._targets[device]

    def _load_batch(self) -> None:
        """Runs on the loader thread, while transformers goes on naming tensors and setting parameters."""
        batch, size = [], 0
        while self._queue and size < _BATCH_BYTES:
            request = self._queue.popleft()
            batch.append(request)
            size += request.catalogue.tensors[request.name].size
        try:
            _fill(batch)
        except BaseException as error:
            for request in batch:
                request.arrival.set_exception(error)
        else:
            for request in batch:
                request.arrival.set_result(None)


class WatchedFile:
    """safetensors' open file, which tells `load` of each lazy slice that it hands out."""

    def __init__(self, file: Any, path: str, load: ModelLoad) -> None:
        self._file = file
        self._path = path
        self._load = load

    def get_slice(self, name: str) -> Any:
        lazy = self._file.get_slice(name)
        self._load.watch(lazy, self._path, name)
        return lazy

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)

    def __enter__(self) -> Any:
        return self._file.__enter__()

    def __exit__(self, *details: object) -> Any:
        return self._file.__exit__(*details)
