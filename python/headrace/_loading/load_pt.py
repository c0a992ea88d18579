"""A file of `torch.save` as the nest that it was. Storages come through a load, and PyTorch's own restricted reader
builds the rest around them, so it calls and refuses what `torch.load(weights_only=True)` does. That reader has no
public name, so each load first checks that the installed PyTorch has it, and that it is restricted.
"""

import contextlib
import inspect
import io
import operator
import pickle
from collections.abc import Callable
from typing import Any, TypeAlias

import torch

from headrace import _native
from headrace._frameworks.torch import Torch
from headrace._loading.catalogue import Catalogue, Path
from headrace._raw import Bytes
from headrace._text import printable

MapLocation: TypeAlias = "str | torch.device | dict[str, str] | Callable[[Any, str], Any] | None"

serialization: Any = torch.serialization
storage_types: Any = torch.storage

# The catalogue's name for the pickle. Under it, the metadata says whether that makes anything but dicts and tensors.
_PICKLE = ""

_PRIVATE_NAMES = operator.attrgetter(
    "serialization._serialization_tls",
    "serialization._validate_device",
    "_utils._validate_loaded_sparse_tensors",
    "_weights_only_unpickler.Unpickler",
)
# It names a function that no restricted reader gives out, and does not call it.
_FORBIDDEN = b"\x80\x02cos\ngetpid\n."


def _unpickler(pickled: bytes | bytearray) -> Any:
    return vars(torch)["_weights_only_unpickler"].Unpickler(io.BytesIO(pickled), encoding="utf-8")


def _check_pytorch() -> None:
    try:
        _PRIVATE_NAMES(torch)
        storage_types.TypedStorage(wrap_storage=storage_types.UntypedStorage(0), dtype=torch.uint8, _internal=True)
        probe = _unpickler(_FORBIDDEN)
        with contextlib.suppress(pickle.UnpicklingError):
            probe.load()
            raise TypeError("its reader is not restricted")
    except (AttributeError, TypeError) as error:
        raise _native.HeadraceError(
            f"load_pt does not fit PyTorch {torch.__version__}: {error}; use torch.load(weights_only=True), or "
            "headrace.load for the tensors alone"
        ) from None


def _target(map_location: MapLocation, saved_on: str) -> str | None:
    """None if a function decides, which wants the storage on the CPU."""
    if callable(map_location):
        return None
    if isinstance(map_location, dict):
        return str(map_location.get(saved_on, saved_on))
    return saved_on if map_location is None else str(map_location)


class _Storages:
    """Those of one file, on their way to their devices."""

    def __init__(self, catalogue: Catalogue, map_location: MapLocation) -> None:
        self._catalogue, self._map_location = catalogue, map_location
        self._saved_on = dict(catalogue.files[0].metadata or {})
        self._targets = {place: _target(map_location, place) for key, place in self._saved_on.items() if key != _PICKLE}
        # Building a tensor does not read it. Other objects may, and so does a move to another kind of device.
        self.are_read = self._saved_on.pop(_PICKLE) != "tensors"
        self.loads: list[_native.Load] = []
        self._buffers: dict[str, torch.Tensor] = {}
        self._storages: dict[str, torch.UntypedStorage] = {}

    def start(self) -> None:
        keys: dict[str, list[str]] = {}
        for key, place in self._saved_on.items():
            keys.setdefault(place, []).append(key)
        groups: dict[torch.device, list[str]] = {}
        for place, target in self._targets.items():
            if target is not None and target.startswith("cuda"):
                groups.setdefault(serialization._validate_device(target, "cuda"), []).extend(keys[place])
            elif target != "meta":
                groups.setdefault(torch.device("cpu"), []).extend(keys[place])
                self.are_read |= target != "cpu"
        for device, names in groups.items():
            framework = Torch(device)
            self.loads.append(_native.Load(self._catalogue.handle, framework, framework.device))
            self.loads[-1].add(tuple(names), False, (), framework.stream(), None)
            self._buffers |= self.loads[-1].peek()

    def wait(self) -> None:
        while self.loads:
            self.loads[-1].wait(None)
            self.loads.pop().finish()

    def _restore(self, key: str) -> Any:
        place = self._saved_on[key]
        target = self._targets[place]
        if target == "meta":
            return storage_types.UntypedStorage(self._catalogue.tensors[key].size, device="meta")
        storage = self._buffers.pop(key).untyped_storage()
        if storage.device.type == "cuda":
            return storage
        moved = self._map_location(storage, place) if callable(self._map_location) else None
        return serialization.default_restore_location(storage, target or place) if moved is None else moved

    def find(self, reference: tuple[Any, ...]) -> Any:
        _, kind, key, *_ = reference
        if key not in self._storages:
            self._storages[key] = self._restore(key)
        dtype = torch.uint8 if kind is torch.UntypedStorage else kind.dtype
        return storage_types.TypedStorage(wrap_storage=self._storages[key], dtype=dtype, _internal=True)

    def check_sizes(self) -> None:
        """PyTorch makes a storage grow for a tensor that reaches past it, and the new part is unset memory."""
        for key, storage in self._storages.items():
            if storage.nbytes() != self._catalogue.tensors[key].size:
                raise _native.HeadraceError(f"{self._catalogue.describe(key)}: a view reaches past this storage")

    def clear(self) -> None:
        _native.close_loads(self.loads)
        self._buffers.clear()
        self._storages.clear()


def _unpickle(pickled: bytes | bytearray, storages: _Storages, map_location: MapLocation) -> Any:
    unpickler = _unpickler(pickled)
    unpickler.persistent_load = storages.find
    settings = serialization._serialization_tls
    settings.map_location = map_location  # for tensors that have no storage of their own
    try:
        nest = unpickler.load()
    finally:
        settings.map_location = None
        vars(unpickler).clear()  # a traceback would keep its tensors
    if storages.are_read:
        storages.check_sizes()
        validate: Any = torch._utils._validate_loaded_sparse_tensors
        validate(**dict.fromkeys(inspect.signature(validate).parameters.keys() & {"weights_only"}, True))
    return nest


def _check_legacy(catalogue: Catalogue) -> None:
    """Some releases of PyTorch refuse the form that came before the zip archive, and others take it."""
    if (catalogue.files[0].metadata or {})[_PICKLE] != "legacy":
        return
    sample = io.BytesIO()
    torch.save(None, sample, _use_new_zipfile_serialization=False)
    try:
        torch.load(io.BytesIO(sample.getvalue()), weights_only=True)
    except pickle.UnpicklingError as error:
        advice = "headrace.load and `headrace convert` read its tensors"
        raise pickle.UnpicklingError(f"{printable(catalogue.path)}: {error}; {advice}") from None


def load_pt(path: Path, map_location: MapLocation) -> Any:
    _check_pytorch()
    catalogue = Catalogue(path, single_file=True, stacklevel=3, torch_storages=True)
    _check_legacy(catalogue)
    storages = _Storages(catalogue, map_location)
    try:
        storages.start()
        pickled = catalogue.load(Bytes(), [_PICKLE])[_PICKLE]
        if storages.are_read:
            storages.wait()
        nest = _unpickle(pickled, storages, map_location)
        storages.wait()
        return nest
    finally:
        storages.clear()
