"""Moving modules and nests of tensors between the CPU and a GPU through the library's copies.

A module moves by its own `to`, so that its overrides and checks hold. A mode takes over the copies that this makes.
"""

import copy
import dataclasses
import warnings
from collections import UserDict, deque
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from headrace import _native
from headrace._frameworks.torch import Torch, extent, is_plain
from headrace._loading.catalogue import CheckpointWarning
from headrace._native import HeadraceError

_WIDEST_ELEMENT = 16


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


def _carry(source: torch.Tensor, begin: int, size: int, device: torch.device) -> torch.UntypedStorage:
    """A copy on `device` of some bytes of the tensor's storage, made after the work on the GPU's current stream."""
    upload = device.type != "cpu"
    gpu = Torch(device if upload else source.device)
    if not upload:
        _native.check_host_room(size)
    result = torch.empty(size, dtype=torch.uint8, device=device)
    old, new = source.untyped_storage().data_ptr() + begin, result.data_ptr()
    _native.copy(gpu.device, gpu.stream() or 0, upload, *((new, old) if upload else (old, new)), size)
    return result.untyped_storage()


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

    def __init__(self, keeping_ties_of: Iterable[torch.Tensor] = (), optional: bool = False) -> None:
        """If `optional`, a GPU that headrace cannot open is left to PyTorch, with a warning."""
        super().__init__()
        self._optional, self._failed = optional, False
        self._ties = _ties(keeping_ties_of)

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if function in (torch.Tensor.to, torch.Tensor.cuda) and _is_ordinary(args[0]):
            device, dtype = _destination(function, args[1:], kwargs)
            if device is not None and _crosses(args[0].device, device) and self._opens(args[0].device, device):
                source = args[0] if dtype is None else args[0].to(dtype)
                return _Moved.apply(source, lambda: self._move(source, device))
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

    def _move(self, source: torch.Tensor, device: torch.device) -> torch.Tensor:
        _, stretch = self._ties.get(id(source), (None, None))
        if stretch is None or stretch.storage != source.untyped_storage().data_ptr():
            if not _is_dense(source):
                source = source.clone()
            stretch = _Stretch(0, _begin(source), _begin(source) + source.nbytes)
        if device not in stretch.arrived:
            stretch.arrived[device] = _carry(source, stretch.begin, stretch.end - stretch.begin, device)
        offset = (_begin(source) - stretch.begin) // source.element_size()
        result = torch.empty(0, dtype=source.dtype, device=device)
        return result.set_(stretch.arrived[device], offset, source.shape, source.stride())


def _is_dense(tensor: torch.Tensor) -> bool:
    return tensor.permute(sorted(range(tensor.ndim), key=tensor.stride, reverse=True)).is_contiguous()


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
            tensors.extend(item.parameters())  # each moves in place, and so once
            tensors.extend(buffer for _, buffer in item.named_buffers(remove_duplicate=False))
            tensors.extend(parameter.grad for parameter in item.parameters() if parameter.grad is not None)
        elif isinstance(item, torch.Tensor):
            tensors.append(item)
        return item

    def change(item: Any) -> Any:
        if id(item) not in moved:
            moved[id(item)] = item, item.to(device)
        return moved[id(item)][1]

    if _map(thing, note) is thing and not (isinstance(thing, tuple) or hasattr(thing, "to")):
        raise TypeError(f"to takes a module, a tensor or a nest of them, not {type(thing).__name__}")
    copies = Copies(tensors)
    tensors.clear()  # so that a buffer's old memory is freed as soon as it has moved
    with copies:
        return _map(thing, change)
