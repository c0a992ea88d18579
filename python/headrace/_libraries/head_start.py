"""Starts on a model's first file while transformers still works out its conversions, which can take as long as the
file does. That is done only where the tensors to come are plain to see. transformers still decides what it takes."""

import contextlib
import contextvars
import dataclasses
import os
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from headrace._libraries import files
from headrace._libraries.hook import Hook

# With one of these, transformers wants other tensors than the stored ones, or wants them one at a time.
_OTHER_WAYS = ("distributed_config", "tp_plan", "tp_size", "device_mesh", "state_dict", "disable_mmap", "gguf_file")
_MOST_BYTES = 8 << 30


@dataclasses.dataclass
class _Call:
    """One `from_pretrained`, and what it has decided so far."""

    opened: files.Files
    places: Any = None
    paths: Any = None
    model: Any = None
    """Set once it has a head start."""


_call: contextvars.ContextVar[_Call | None] = contextvars.ContextVar("call", default=None)


def files_for(model: Any) -> files.Files:
    """Those of the model's head start, if it has one."""
    call = _call.get()
    return call.opened if call is not None and call.model is model else files.Files()


def _on_call(hook: Hook, stock: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    is_plain = all(kwargs.get(name) in (None, False) for name in _OTHER_WAYS)
    with files.Files() as opened, hook.during(None):
        token = _call.set(_Call(opened) if is_plain and not os.environ.get("HF_DEACTIVATE_ASYNC_LOAD") else None)
        try:
            return stock(*args, **kwargs)
        finally:
            _call.reset(token)


def _note(field: str, stock: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    result = stock(*args, **kwargs)
    if (call := _call.get()) is not None:
        setattr(call, field, result)
    return result


def _start(call: _Call, model: Any, warm_up: Callable[..., Any]) -> None:
    match call.places, call.paths:
        case {"": place, **others}, ([str(first), *_], _) if not others and first.endswith(".safetensors"):
            paths = [os.path.join(os.path.realpath(f), b) for f, b in map(os.path.split, call.paths[0])]
        case _:
            return
    if getattr(model.config, "distributed_config", None) is not None or not files.is_gpu(place):
        return
    if (tensors := call.opened.open_shards(paths)) is None or (device := call.opened.device(place)) is None:
        return
    own, wishes, size = model.state_dict(), [], 0
    if not tensors.keys() <= own.keys():
        return
    for name in tensors:
        if (tensor := tensors.unshared(name)).shape != own[name].shape or size > _MOST_BYTES:
            break
        wishes.append((tensor, device, own[name].dtype))
        size += own[name].nbytes
    warm_up(model, dict.fromkeys(own, device), None)
    call.model = model
    with torch.inference_mode(False):
        call.opened.order(wishes)


def _on_conversions(
    warm_up: Callable[..., Any], stock: Callable[..., Any], model: Any, *args: Any, **kwargs: Any
) -> Any:
    call = _call.get()
    if call is not None and call.model is None and all(given is None for given in (*args, *kwargs.values())):
        _start(call, model, warm_up)  # neither names to map nor a quantizer
    return stock(model, *args, **kwargs)


def _on_warm_up(stock: Callable[..., Any], model: Any, *args: Any, **kwargs: Any) -> Any:
    """A second time, it would reserve the model's memory again."""
    call = _call.get()
    return None if call is not None and call.model is model else stock(model, *args, **kwargs)


def wrap(hook: Hook, modeling: Any) -> None:
    """A version that lacks one of these only loses the head start: nothing starts unless the last is wrapped."""
    with contextlib.suppress(AttributeError, KeyError, TypeError):
        method = vars(modeling.PreTrainedModel)["from_pretrained"]
        wrapper = hook.wrapper(method, "__func__", partial(_on_call, hook))
        hook.replace(modeling.PreTrainedModel, "from_pretrained", classmethod(wrapper))
        hook.wrap(modeling, "check_and_set_device_map", partial(_note, "places"))
        hook.wrap(modeling, "_get_resolved_checkpoint_files", partial(_note, "paths"))
        hook.wrap(modeling, "caching_allocator_warmup", _on_warm_up, ["model", "expanded_device_map", "hf_quantizer"])
        on_conversions = partial(_on_conversions, modeling.caching_allocator_warmup)
        hook.wrap(modeling, "get_model_conversion_mapping", on_conversions, ["model", "key_mapping", "hf_quantizer"])
