"""Takes lazy tensors around PyTorch's import of DTensor, which takes longer than most loads.

PyTorch makes it before it first calls any class's `__torch_dispatch__`, but not for a mode's. So in a program that does
not have DTensor, lazy tensors get a `__torch_function__` that runs each call under a mode.
"""

import sys
from collections.abc import Callable
from typing import Any

import torch
from torch.autograd import forward_ad
from torch.overrides import handle_torch_function
from torch.utils._pytree import tree_leaves

_SLOW_IMPORT = "torch.distributed.tensor"
_COPY = torch.Tensor.copy_
_FACTS = ("shape", "ndim", "dtype", "device", "size", "dim", "numel")
# A mode, a transform such as vmap, or a tracer adds a key of its own to the thread's.
_USUAL_KEYS = (
    torch.DispatchKeySet(torch.DispatchKey.BackendSelect) | torch.DispatchKeySet(torch.DispatchKey.ADInplaceOrView)
).raw_repr()

NO_FUNCTION = torch._C._disabled_torch_function_impl
unhooked = torch._C.DisableTorchFunctionSubclass


class _Mode:
    """It is no TorchDispatchMode, as that would import the compiler."""

    def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if len(types) == 1 and hasattr(types[0], "_reads_on_demand"):
            return types[0].__torch_dispatch__(function, types, args, kwargs)
        return function(*args, **(kwargs or {}))


def call(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """The compiler imports DTensor, so it never meets the mode."""
    if _SLOW_IMPORT in sys.modules or torch._C._len_torch_dispatch_stack():
        return function(*args, **kwargs)
    mode: Any = _Mode()
    try:
        torch._C._push_on_torch_dispatch_stack(mode)
        return function(*args, **kwargs)
    finally:
        torch._C._pop_torch_dispatch_stack(None)


def _is_bare_copy(target: torch.Tensor, source: Any, non_blocking: bool = False) -> bool:
    """Whether nothing records or transforms `target.copy_(source)`, so that it needs no dispatcher."""
    return (
        type(target) in (torch.Tensor, torch.nn.Parameter)
        and not (torch.is_grad_enabled() and (target.requires_grad or source.requires_grad))
        and forward_ad._current_level < 0
        and not torch._C._dispatch_tls_local_include_set().raw_repr() & ~_USUAL_KEYS
    )


def _on_function(cls: Any, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
    kwargs = kwargs or {}
    if len(types) > 1 and (others := set(types) - {cls, torch.Tensor}):  # they act as they do beside a plain tensor
        leaves = tree_leaves((args, kwargs), is_leaf=lambda arg: type(arg) in others)
        return handle_torch_function(function, [arg for arg in leaves if type(arg) in others], *args, **kwargs)
    with unhooked():
        if function is _COPY and not kwargs and _is_bare_copy(*args) and args[1]._send_to(target := args[0]):
            return target.copy_(target)  # moves nothing, but counts the version and refuses an inference tensor
        return call(function, *args, **kwargs)


def _answer_at_once(name: str) -> Any:
    """Through `__torch_function__` it would take several times as long."""
    stock = getattr(torch.Tensor, name)
    get = stock.__get__

    def method(*args: Any, **kwargs: Any) -> Any:
        with unhooked():
            return stock(*args, **kwargs)

    def getter(tensor: torch.Tensor) -> Any:
        with unhooked():
            return get(tensor)

    return method if callable(stock) else property(getter)


_WITH = {name: _answer_at_once(name) for name in _FACTS} | {"__torch_function__": classmethod(_on_function)}
_WITHOUT = {name: getattr(torch.Tensor, name) for name in _FACTS} | {"__torch_function__": NO_FUNCTION}


def take_if_needed(cls: type) -> None:
    """Engines and most libraries have made the import, and are spared the detour."""
    for name, attribute in (_WITHOUT if _SLOW_IMPORT in sys.modules else _WITH).items():
        setattr(cls, name, attribute)
