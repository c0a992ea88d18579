"""The lazy tensor. PyTorch works out its views; an operation that needs values gets a plain tensor in its place."""

import re
import threading
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from headrace._frameworks.torch import is_plain
from headrace._lazy import detour
from headrace._lazy.boxes import Box, Packing, is_nested, span
from headrace._lazy.supply import Supply

_CPU = torch.device("cpu")
_THREE_INTS = (int, int, int)
_aten = torch.ops.aten
_natively = torch._C._DisableTorchDispatch

# Their schemas do not say that they share, or look at, their argument's storage.
_SECRET_VIEWS = (_aten._unsafe_view, _aten.unsafe_split, _aten.unsafe_split_with_sizes)
_STORAGE_READERS = (_aten.as_strided_copy, _aten.as_strided_scatter, _aten._reshape_alias_copy, _aten.is_set_to)
# Nor do theirs say that they write to an argument, or keep it in their result.
_SECRET_WRITERS = re.compile(r"batch_norm|^dequantize$|^_sparse_.*_tensor|^sparse_.*_tensor")
# These views have more to them than a shape, strides and a type.
_FLAGGED_VIEWS = (_aten._conj, _aten._neg_view)
# These take the memory of the argument at this position without a word to its class.
_RAW_READERS = {
    _aten.tensor_split.tensor_indices_or_sections: 1,
    _aten._pad_packed_sequence.default: 1,
    _aten.choose_qparams_optimized.default: 0,
    _aten.set_.source_Tensor_storage_offset: 1,
}


class Bytes:
    """What a lazy tensor shares with its views: a place in the checkpoint, or memory once that could be written."""

    def __init__(self, supply: Supply, whole: Box, packing: Packing | None = None) -> None:
        """They are those of a stored tensor, which `whole` gives as one dimension, or else of a `packing`."""
        self.supply = supply
        self.memory: torch.UntypedStorage | None = None
        self.read_in_passing = 0
        self.whole = whole
        self.packing = packing
        self._filling = threading.Lock()

    def box(self, view: torch.Tensor) -> Box | None:
        """None if the view's values have to come from memory."""
        if self.memory is not None or 0 in (shape := tuple(view.shape)):
            return None
        first, strides, dtype = int(view.storage_offset()), view.stride(), view.dtype
        if self.packing is not None:
            return self.packing.view(first, shape, strides) if dtype == self.whole.dtype else None
        as_bytes = self.whole.as_bytes or dtype != self.whole.dtype
        return Box(self.whole.number, dtype, as_bytes, dtype, first, shape, strides)

    def fill(self) -> torch.UntypedStorage:
        with self._filling:
            if self.memory is None:
                self.memory = self.supply.read(self.whole).untyped_storage()
        return self.memory


class LazyTensor(torch.Tensor):
    """A tensor on the CPU whose bytes are read when they are needed."""

    _bytes: Bytes
    _reads_on_demand = True

    __torch_function__ = detour.NO_FUNCTION  # type: ignore[assignment]

    @classmethod
    def __torch_dispatch__(cls, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        if (handler := _handlers.get(function)) is None:
            handler = _handlers[function] = _choose_handler(function)
        return handler(function, *args, **kwargs) if kwargs else handler(function, *args)

    def narrow(self, *args: Any, **kwargs: Any) -> torch.Tensor:
        """Loaders call this for every parameter, and the way through the dispatcher takes several times as long."""
        if self._bytes.memory is None and not kwargs and tuple(map(type, args)) == _THREE_INTS:
            with detour.unhooked(), _natively():
                if not self.requires_grad:
                    view = super().narrow(*args).as_subclass(LazyTensor)  # autograd still knows its base
                    view._bytes = self._bytes
                    return view
        return super().narrow(*args, **kwargs)

    def _send_to(self, target: torch.Tensor) -> bool:
        """The usual `target.copy_(self)`, of which autograd learns nothing. False, with nothing done, for any other."""
        box = self._bytes.box(self)
        box = None if box is None else box.cast(target.dtype)
        return box is not None and _is_ordinary(target) and self._bytes.supply.send(box, target)

    @property
    def _is_param(self) -> bool:
        return "__torch_function__" in vars(self)

    @_is_param.setter
    def _is_param(self, _: bool) -> None:
        """`torch.nn.Parameter` sets this. Attention layers compute otherwise if a weight has a `__torch_function__`."""
        vars(self)["__torch_function__"] = detour.NO_FUNCTION

    def __repr__(self) -> str:  # type: ignore[override]
        return repr(_values(self))

    def __format__(self, specification: str) -> str:
        return format(_values(self), specification)

    def __deepcopy__(self, memo: dict[Any, Any]) -> Any:
        return _in_memory(self).requires_grad_(self.requires_grad).__deepcopy__(memo)  # type: ignore[no-untyped-call]

    def __reduce_ex__(self, protocol: Any) -> Any:
        return _in_memory(self).requires_grad_(self.requires_grad).__reduce_ex__(protocol)  # type: ignore[no-untyped-call]


def _give_out_memory(name: str) -> None:
    def method(self: LazyTensor, *args: Any, **kwargs: Any) -> Any:
        plain = _in_memory(self).requires_grad_(self.requires_grad)
        result = getattr(plain, name)(*args, **kwargs)
        return self if result is plain else result

    setattr(LazyTensor, name, method)


for _name in ("data_ptr", "const_data_ptr", "untyped_storage", "numpy", "__dlpack__", "apply_", "map_", "map2_"):
    if hasattr(torch.Tensor, _name):
        _give_out_memory(_name)


def _give_out_values(name: str) -> None:
    setattr(LazyTensor, name, lambda self: getattr(_values(self), name)())


# `torch.tensor([scalar, ...])` asks for the numbers while it has switched our dispatcher off.
for _name in ("tolist", "__float__", "__int__", "__index__", "__complex__", "__bool__"):
    _give_out_values(_name)


def create(shared: Bytes, shape: Any, strides: Any, dtype: torch.dtype) -> LazyTensor:
    tensor: LazyTensor = torch.Tensor._make_wrapper_subclass(LazyTensor, shape, strides, dtype=dtype, device=_CPU)
    torch._C._set_throw_on_mutable_data_ptr(tensor)  # an extension that asks for its address gets an error, not NULL
    tensor._bytes = shared
    return tensor


def stored_as(tensor: torch.Tensor, dtype: torch.dtype | None) -> tuple[Supply, Box] | None:
    """Where a tensor's values can be read from, as `dtype`. None if that takes PyTorch's help."""
    if not isinstance(tensor, LazyTensor) or (box := tensor._bytes.box(tensor)) is None:
        return None
    box = box.cast(dtype or box.dtype)
    return None if box is None else (tensor._bytes.supply, box)


def _wrap(view: torch.Tensor, shared: Bytes) -> LazyTensor:
    tensor = torch.Tensor._make_subclass(LazyTensor, view)
    tensor._bytes = shared
    return tensor


def _in_memory(tensor: LazyTensor) -> torch.Tensor:
    """A plain alias. From now on all views of the tensor use that memory."""
    memory = tensor._bytes.fill()
    with torch.inference_mode(tensor.is_inference()):
        plain = torch.empty(0, dtype=tensor.dtype, device=memory.device)
        return plain.set_(memory, tensor.storage_offset(), tensor.shape, tensor.stride())


def _values(tensor: LazyTensor) -> torch.Tensor:
    """A plain tensor to read from. It has the same strides, as they decide a result's layout and a sum's order."""
    shared = tensor._bytes
    if not tensor.numel():
        return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device="cpu")
    if (box := shared.box(tensor)) is None:
        return _in_memory(tensor)
    # A tensor that is used again and again is read at most three times over.
    if shared.read_in_passing > shared.whole.stored_size:
        return _in_memory(tensor)
    shared.read_in_passing += box.stored_size
    lengths = tuple(length if stride else 1 for length, stride in zip(box.shape, tensor.stride(), strict=True))
    if not is_nested(lengths, tensor.stride()):
        return _in_memory(tensor)
    values = shared.supply.allocate(span(lengths, tensor.stride()), tensor.dtype)
    shared.supply.deliver(box._replace(shape=lengths), values.as_strided(lengths, tensor.stride()))
    return values.as_strided(tensor.shape, tensor.stride())


def _adopt(tensor: LazyTensor, memory: torch.UntypedStorage) -> None:
    if memory is not tensor._bytes.memory:
        tensor._bytes = Bytes(tensor._bytes.supply, tensor._bytes.whole)
        tensor._bytes.memory = memory


def _point_at(tensor: LazyTensor, plain: torch.Tensor) -> None:
    """Gives the tensor the memory and the geometry of a plain one."""
    _adopt(tensor, memory := plain.untyped_storage())
    with _natively(), torch._C._AutoDispatchBelowADInplaceOrView():
        tensor.set_(memory, plain.storage_offset(), plain.shape, plain.stride())


def _on_view(function: Any, tensor: Any, *args: Any, **kwargs: Any) -> Any:
    if not isinstance(tensor, LazyTensor) or tensor._bytes.memory is not None:
        return _on_memory(function, tensor, *args, **kwargs)
    with _natively():
        result = function(tensor, *args, **kwargs)
        if isinstance(result, torch.Tensor):
            return _wrap(result, tensor._bytes)
        return [_wrap(view, tensor._bytes) for view in result]


def _on_detach(function: Any, tensor: LazyTensor) -> Any:
    """`torch.nn.Parameter` demands that this keeps the class."""
    with _natively():
        return _wrap(function(tensor), tensor._bytes)


def _on_values(function: Any, *args: Any, **kwargs: Any) -> Any:
    args, kwargs = tree_map_only(LazyTensor, _values, (args, kwargs))
    return function(*args, **kwargs)


def _on_memory(function: Any, *args: Any, **kwargs: Any) -> Any:
    args, kwargs = tree_map_only(LazyTensor, _in_memory, (args, kwargs))
    return function(*args, **kwargs)


def _on_write(function: Any, *args: Any, **kwargs: Any) -> Any:
    written: dict[int, tuple[LazyTensor, torch.Tensor]] = {}

    def expose(tensor: LazyTensor) -> torch.Tensor:
        plain = next((plain for lazy, plain in written.values() if lazy is tensor), None)
        plain = _in_memory(tensor) if plain is None else plain
        written[id(plain)] = tensor, plain
        return plain

    targets = {argument.name for argument in function._schema.arguments if argument.is_write}
    names = (argument.name for argument in function._schema.arguments)
    args = tuple(tree_map_only(LazyTensor, expose, arg) if next(names) in targets else arg for arg in args)
    kwargs = {name: tree_map_only(LazyTensor, expose, arg) if name in targets else arg for name, arg in kwargs.items()}
    result = (_on_memory if torch.Tag.inplace_view in function.tags else _on_values)(function, *args, **kwargs)
    for tensor, plain in written.values():
        _point_at(tensor, plain)  # the operation may have resized or transposed it
    return tree_map_only(torch.Tensor, lambda plain: written.get(id(plain), (plain,))[0], result)


def _is_ordinary(target: Any) -> bool:
    return is_plain(target) and (target.is_cuda or target.is_cpu) and not (target.is_conj() or target.is_neg())


def _on_copy(function: Any, target: Any, source: Any, non_blocking: bool = False) -> Any:
    is_ordinary = _is_ordinary(target)
    if is_ordinary and (stored := stored_as(source, target.dtype)):
        supply, box = stored
        supply.deliver(box, target)
        return target
    if is_ordinary and isinstance(source, LazyTensor) and source._bytes.packing and source.shape == target.shape:
        shape = source._bytes.packing.split(source.shape, source.stride())
        if len(shape) > source.ndim:
            _on_copy(function, target.view(shape), _on_view(_aten.view.default, source, shape))
            return target
    if isinstance(target, torch.Tensor) and target.is_meta:
        return function(target, torch.empty(source.shape, dtype=source.dtype, device="meta"))
    return _on_write(function, target, source, non_blocking)


def _on_new_copy(function: Any, source: LazyTensor, **options: Any) -> Any:
    """`to`, `contiguous` and `clone`. The first two stay lazy on the CPU, as a loader's next step is often `copy_`."""
    shared, dtype = source._bytes, options.get("dtype") or source.dtype
    device = torch.device(options.get("device") or "cpu")
    ordinary = options.get("layout") in (None, torch.strided) and not options.get("pin_memory")
    box = shared.box(source)
    box = None if box is None else box.cast(dtype)
    if not ordinary or (box is None and device.type != "meta"):
        return _on_values(function, source, **options)
    layout = options.get("memory_format") or torch.preserve_format
    changes = dtype != source.dtype or (layout == torch.contiguous_format and not source.is_contiguous())
    waits = device.type == "cpu" and changes and shared.supply.is_open
    is_dense = source.is_contiguous() and layout == torch.preserve_format
    if box is not None and is_dense and (ordered := shared.supply.collect(box, device)) is not None:
        return ordered
    with _natively():
        result = torch.empty_like(source, dtype=dtype, device="meta" if waits else device, memory_format=layout)
    if box is None or not waits:
        return _on_copy(_aten.copy_.default, result, source)
    order = sorted(range(result.ndim), key=result.stride, reverse=True)
    whole = box._replace(shape=tuple(box.shape[i] for i in order), strides=tuple(box.strides[i] for i in order))
    copy = Bytes(shared.supply, whole, Packing(box, result.stride()))
    shared.supply.fill_on_close(copy)
    return create(copy, result.shape, result.stride(), dtype)


def _on_blank(function: Any, *args: Any, **kwargs: Any) -> Any:
    """For those that read no value."""
    with _natively():
        return function(*args, **kwargs)


def _on_composite(function: Any, *args: Any, **kwargs: Any) -> Any:
    """Inference mode skips the step that takes these apart."""
    return detour.call(function._op_dk, torch.DispatchKey.CompositeImplicitAutograd, *args, **kwargs)


def _on_data_assignment(target: torch.Tensor, source: torch.Tensor) -> Any:
    """`target.data = source` takes the source's storage without a word to its class, but it asks this first."""
    for tensor in (source, target):
        if isinstance(tensor, LazyTensor):
            _point_at(tensor, _in_memory(tensor))
    is_allowed = _on_composite(_aten._has_compatible_shallow_copy_type.default, target, source)
    if is_allowed and isinstance(target, LazyTensor):
        _adopt(target, source.untyped_storage())
    return is_allowed


def _on_raw_read(function: Any, *args: Any, **kwargs: Any) -> Any:
    """For a composite that takes an argument's memory in C++."""
    if isinstance(tensor := args[_RAW_READERS[function]], LazyTensor):
        _point_at(tensor, _in_memory(tensor))
    return function.decompose(*args, **kwargs)


def _is_composite(function: Any) -> bool:
    """The operator's own method also counts the compiler's kernels in Python, which the dispatcher cannot call."""
    has_kernel = partial(torch._C._dispatch_has_kernel_for_dispatch_key, function.name())
    return has_kernel(torch.DispatchKey.CompositeImplicitAutograd) and not has_kernel(torch.DispatchKey.CPU)


def _choose_handler(function: Any) -> Callable[..., Any]:
    packet, schema = function.overloadpacket, function._schema
    name = packet.__name__
    if function.namespace == "aten" and _is_composite(function):
        return _on_composite
    if schema.is_mutable:
        return _on_write
    if function.namespace != "aten" or packet in _STORAGE_READERS + _FLAGGED_VIEWS or _SECRET_WRITERS.search(name):
        return _on_memory
    if function.is_view or packet in _SECRET_VIEWS:
        return _on_view
    has_one_tensor = sum(isinstance(argument.type, torch.TensorType) for argument in schema.arguments) == 1
    makes_another = has_one_tensor and (name.startswith("new_") or name.endswith("_like"))
    reads_nothing = makes_another or name in ("is_pinned", "is_same_size")
    return _on_blank if reads_nothing else _on_values


_handlers: dict[Any, Callable[..., Any]] = {
    _aten.copy_.default: _on_copy,
    _aten._to_copy.default: _on_new_copy,
    _aten.clone.default: _on_new_copy,
    _aten.detach.default: _on_detach,
}

_library = torch.library.Library("aten", "IMPL")  # type: ignore[no-untyped-call]


def _intercept(function: Any, handler: Callable[..., Any]) -> None:
    """All modes and classes with a dispatcher come by this key. From PyTorch 2.9 they can be passed on unchanged."""
    key = "PythonTLSSnapshot"
    stock = torch.library.get_kernel(function, key) if hasattr(torch.library, "get_kernel") else None

    def kernel(keys: Any, *args: Any, **kwargs: Any) -> Any:
        if stock is None or any(isinstance(arg, LazyTensor) for arg in args):
            return handler(*args, **kwargs)
        return stock.call_boxed(keys, *args, **kwargs)

    _library.impl(function, kernel, key, with_keyset=True)  # type: ignore[no-untyped-call]


_intercept(_aten._has_compatible_shallow_copy_type.default, _on_data_assignment)
for _function in _RAW_READERS:
    _intercept(_function, partial(_on_raw_read, _function))
