"""Moving modules and nests of tensors between the CPU and a GPU through the library's copies.

A module moves by its own `to`, so that its overrides and checks hold. A mode takes over the copies that this makes.
"""

import contextlib
import copy
import dataclasses
import warnings
from collections import OrderedDict, UserDict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent import futures
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from headrace._frameworks.torch import Torch, extent, is_plain
from headrace._loading.catalogue import CheckpointWarning
from headrace._models import carrying
from headrace._models.carrying import Bytes
from headrace._native import HeadraceError

_WIDEST_ELEMENT = 16

# The link rests for about a millisecond between batches. The first is small, as the link rests until it is ready.
_FIRST_BATCH = 256 << 20
_BATCH = 2 << 30

# What `Module.to` calls between its copies. None of it writes to a tensor's elements.
_HARMLESS = {
    "__get__",
    "__set__",
    "_has_compatible_shallow_copy_type",
    "_parse_to",
    "_set_grad_enabled",
    "is_complex",
    "is_floating_point",
}


def _crosses(source: torch.device, target: torch.device) -> bool:
    """Whether a copy is between the host and a GPU, outside a capture."""
    return {source.type, target.type} == {"cpu", "cuda"} and not (
        torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing()  # type: ignore[no-untyped-call]
    )


def _is_ordinary(tensor: Any) -> bool:
    """Whether its bytes are all there is to it."""
    plain = type(tensor) in (torch.Tensor, torch.nn.Parameter) and is_plain(tensor) and tensor.numel() > 0
    return plain and not (tensor.is_quantized or tensor.is_conj() or tensor.is_neg())


def _begin(tensor: torch.Tensor) -> int:
    return int(tensor.storage_offset()) * tensor.element_size()


@dataclasses.dataclass
class _Stretch:
    """Bytes of one storage that move as one."""

    storage: int
    begin: int
    end: int
    arrived: dict[torch.device, torch.UntypedStorage] = dataclasses.field(default_factory=dict)

    def bytes_of(self, tensor: torch.Tensor) -> Bytes:
        storage = tensor.untyped_storage()
        return Bytes(storage, storage.data_ptr() + self.begin, self.end - self.begin)


def _ties(tensors: Iterable[torch.Tensor]) -> dict[int, tuple[torch.Tensor, _Stretch]]:
    """By id, those that overlap another or come twice. Sharing a storage is no tie: a mapped file's tensors do."""
    storages: dict[object, list[torch.Tensor]] = {}
    for tensor in filter(_is_ordinary, tensors):
        storages.setdefault((tensor.device, tensor.untyped_storage().data_ptr()), []).append(tensor)
    groups: list[tuple[_Stretch, list[torch.Tensor]]] = []
    for sharers in storages.values():
        stretch = _Stretch(0, 0, 0)
        for tensor in sorted(sharers, key=_begin):
            if (begin := _begin(tensor)) >= stretch.end:
                stretch = _Stretch(tensor.untyped_storage().data_ptr(), begin - begin % _WIDEST_ELEMENT, begin)
                groups.append((stretch, []))
            stretch.end = max(stretch.end, begin + extent(tensor))
            groups[-1][1].append(tensor)
    return {id(tensor): (tensor, stretch) for stretch, group in groups if len(group) > 1 for tensor in group}


def tensors_of(module: torch.nn.Module) -> Iterator[torch.Tensor]:
    """In the order in which its `to` moves them. A parameter moves in place, and so comes once."""
    seen: set[int] = set()

    def visit(part: torch.nn.Module) -> Iterator[torch.Tensor | None]:
        for child in part.children():
            yield from visit(child)
        for parameter in part._parameters.values():
            if parameter is not None and id(parameter) not in seen:
                seen.add(id(parameter))
                yield from (parameter, parameter.grad)
        yield from part._buffers.values()

    return (tensor for tensor in visit(module) if tensor is not None)


class _Moved(torch.autograd.Function):
    """Sends gradients back, as `Tensor.to` does."""

    @staticmethod
    def forward(context: Any, source: torch.Tensor, move: Callable[[], torch.Tensor]) -> torch.Tensor:
        context.device = source.device
        return move()

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None]:
        return gradient.to(context.device), None


class Copies(TorchFunctionMode):
    """Within it, `Tensor.to` and `Tensor.cuda` go through the library wherever that gives the same tensor."""

    def __init__(self, expected: Iterable[torch.Tensor] = (), keeps_ties: bool = False, optional: bool = False) -> None:
        """When one of the `expected` tensors moves, those after it are copied with it, and wait for their own `to`.

        If `optional`, a GPU that headrace cannot open is left to PyTorch, with a warning.
        """
        super().__init__()
        self._optional, self._failed = optional, False
        tensors = list(expected)
        self._ties = _ties(tensors) if keeps_ties else {}
        self._expected = OrderedDict((id(tensor), tensor) for tensor in tensors)
        self._ahead: dict[tuple[int, int, torch.device], tuple[Bytes, torch.UntypedStorage, futures.Future[None]]] = {}
        self._latest: futures.Future[None] | None = None
        self._thread = futures.ThreadPoolExecutor(1, "headrace")

    def __exit__(self, *details: Any) -> None:
        super().__exit__(*details)  # type: ignore[no-untyped-call]
        self._thread.shutdown(cancel_futures=True)
        self._ahead.clear()

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if function in (torch.Tensor.to, torch.Tensor.cuda) and _is_ordinary(args[0]):
            device, dtype = _destination(function, args[1:], kwargs)
            if device is not None and _crosses(args[0].device, device) and self._opens(args[0].device, device):
                # PyTorch casts on the CPU in both directions, and a GPU gives other bits for a NaN.
                source = args[0].to(dtype) if dtype is not None and args[0].is_cpu else args[0]
                if source is not args[0]:
                    self._expected.clear()  # the others will be cast too
                if source.requires_grad and torch.is_grad_enabled():
                    moved = _Moved.apply(source, lambda: self._move(source, device))
                else:
                    moved = self._move(source, device)
                return moved if dtype is None else moved.to(dtype)
        elif getattr(function, "__name__", "") not in _HARMLESS:
            self._forget()  # it may write to a tensor that has been copied, or free one that is being read
        return function(*args, **kwargs)

    def _opens(self, *devices: torch.device) -> bool:
        if self._optional and not self._failed:
            try:
                for device in devices:
                    Torch(device)
            except (HeadraceError, RuntimeError, ValueError) as error:
                self._failed = True
                warnings.warn(f"headrace leaves this move to PyTorch: {error}", CheckpointWarning, stacklevel=1)
        return not self._failed

    def _stretch(self, tensor: torch.Tensor) -> _Stretch | None:
        """None if it must be made dense first."""
        _, tied = self._ties.get(id(tensor), (None, None))
        if tied is not None and tied.storage == tensor.untyped_storage().data_ptr():
            return tied
        return _Stretch(0, _begin(tensor), _begin(tensor) + tensor.nbytes) if _is_dense(tensor) else None

    def _forget(self) -> None:
        if self._latest is not None:
            self._latest.exception()  # only waits
        self._ahead.clear()

    def _send(self, batch: list[Bytes], most: int, source: torch.device, device: torch.device) -> None:
        """Starts on `batch` and the tensors that are expected next. If they do not fit, each will ask for itself."""
        keyed = {(wanted.address, wanted.size, device): wanted for wanted in batch}
        size = sum(wanted.size for wanted in batch)
        while self._expected and size < most:
            _, tensor = self._expected.popitem(last=False)
            stretch = self._stretch(tensor) if tensor.device == source and _is_ordinary(tensor) else None
            if stretch is not None and device not in stretch.arrived:
                more = stretch.bytes_of(tensor)
                if (key := (more.address, more.size, device)) not in self._ahead:
                    keyed[key] = more
                    size += more.size
        if keyed:
            thread = None if batch and not self._expected else self._thread  # with nothing to do meanwhile
            with contextlib.suppress(torch.cuda.OutOfMemoryError, MemoryError):
                results, self._latest = carrying.start(list(keyed.values()), device, thread)
                for (key, old), new in zip(keyed.items(), results, strict=True):
                    self._ahead[key] = old, new, self._latest

    def _fetch(self, wanted: Bytes, device: torch.device, is_expected: bool) -> torch.UntypedStorage:
        """One batch is on the link while the one before it is handed out, and the one after it is made ready."""
        key, source = (wanted.address, wanted.size, device), wanted.storage.device
        if is_expected and key not in self._ahead:
            self._forget()  # these were passed over
            self._send([wanted], min(_FIRST_BATCH, _BATCH), source, device)
        if key not in self._ahead:
            return carrying.start([wanted], device)[0][0]
        _, result, job = self._ahead.pop(key)
        if job is self._latest and self._expected:
            self._ahead = {key: row for key, row in self._ahead.items() if row[2] is job}  # the others were passed over
            self._send([], _BATCH, source, device)
        job.result()
        return result

    def _move(self, source: torch.Tensor, device: torch.device) -> torch.Tensor:
        is_expected = self._expected.pop(id(source), None) is not None
        while (stretch := self._stretch(source)) is None:
            source = source.clone()
        if device not in stretch.arrived:
            stretch.arrived[device] = self._fetch(stretch.bytes_of(source), device, is_expected)
        offset = (_begin(source) - stretch.begin) // source.element_size()
        result = torch.empty(0, dtype=source.dtype, device=device)
        return result.set_(stretch.arrived[device], offset, source.shape, source.stride())


def _is_dense(tensor: torch.Tensor) -> bool:
    return (
        tensor.is_contiguous()
        or tensor.permute(sorted(range(tensor.ndim), key=tensor.stride, reverse=True)).is_contiguous()
    )


def _destination(function: Any, args: Any, kwargs: Any) -> tuple[torch.device | None, torch.dtype | None]:
    """No device for a call that asks for more than a device and a type."""
    if function is torch.Tensor.cuda:
        if len(args) > 1 or kwargs.keys() - {"device"}:
            return None, None
        place = args[0] if args else kwargs.get("device")
        device = torch.device("cuda" if place is None else place)
        return (device if device.type == "cuda" else None), None
    try:
        device, dtype, non_blocking, layout = torch._C._nn._parse_to(*args, **kwargs)
    except (RuntimeError, TypeError):  # `copy=`, or a mistake that PyTorch will name
        return None, None
    return (None if non_blocking or layout is not None else device), dtype


def _map(thing: Any, change: Callable[[Any], Any]) -> Any:
    """The nest, in containers of the same types, with `change` made to whatever in it has a method `to`."""
    if callable(getattr(thing, "to", None)) and not isinstance(thing, dict | UserDict | type):
        return change(thing)
    if isinstance(thing, dict | UserDict):
        result = copy.copy(thing)  # keeps attributes, such as a state dict's versions
        for key, value in thing.items():
            result[key] = _map(value, change)
        return result
    if isinstance(thing, Mapping):
        return {key: _map(value, change) for key, value in thing.items()}
    if isinstance(thing, deque):
        return deque((_map(item, change) for item in thing), thing.maxlen)
    if isinstance(thing, list | tuple | set | frozenset):
        return getattr(thing, "_make", type(thing))([_map(item, change) for item in thing])
    if dataclasses.is_dataclass(thing) and not isinstance(thing, type):
        record = copy.copy(thing)
        for field in dataclasses.fields(thing):
            object.__setattr__(record, field.name, _map(getattr(thing, field.name), change))
        return record
    return thing


def move(thing: Any, device: torch.device) -> Any:
    tensors: list[torch.Tensor] = []
    moved: dict[int, tuple[Any, Any]] = {}

    def note(item: Any) -> Any:
        if isinstance(item, torch.nn.Module):
            tensors.extend(tensors_of(item))
        elif isinstance(item, torch.Tensor):
            tensors.append(item)
        return item

    def change(item: Any) -> Any:
        if id(item) not in moved:
            moved[id(item)] = item, item.to(device)
        return moved[id(item)][1]

    if _map(thing, note) is thing and not (isinstance(thing, tuple) or hasattr(thing, "to")):
        raise TypeError(f"to takes a module, a tensor or a nest of them, not {type(thing).__name__}")
    copies = Copies(tensors, keeps_ties=True)
    tensors.clear()  # so that a buffer's old memory is freed as soon as it has moved
    with copies:
        return _map(thing, change)
