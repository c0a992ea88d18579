"""diffusers maps a file and sets each parameter from it. Lazy tensors take the place of those that go to a GPU."""

import copy
import importlib
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch.utils.weak import WeakIdKeyDictionary

from headrace._libraries import files
from headrace._libraries.hook import Hook, arguments

_origins = WeakIdKeyDictionary()  # a mapped tensor's path, stamp, name and version


def _version(tensor: torch.Tensor) -> int | None:
    return None if tensor.is_inference() else tensor._version


def _on_read(stock: Callable[..., Any], checkpoint_file: Any, *args: Any, **kwargs: Any) -> Any:
    stamp = files.stamp_of(checkpoint_file)
    tensors = stock(checkpoint_file, *args, **kwargs)
    is_mapped = not args and not any(kwargs.values())
    plain = files.plain_tensors(tensors)
    if is_mapped and files.may_be_worth_it(stamp, len(plain)) and not str(checkpoint_file).endswith(".gguf"):
        for name, tensor in plain.items():
            _origins[tensor] = checkpoint_file, stamp, name, _version(tensor)
    return tensors


def _likely_dtype(name: str, stored: torch.Tensor, own: torch.Tensor, given: dict[str, Any]) -> Any:
    """diffusers still decides. If it asks for another type, that is loaded then."""
    if given["dtype"] is None or not stored.is_floating_point():
        return own.dtype
    return torch.float32 if set(given["keep_in_fp32_modules"] or ()) & set(name.split(".")) else given["dtype"]


def _on_set(place_of: Callable[..., Any], stock: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    if not _origins:
        return stock(*args, **kwargs)
    call = arguments(stock, args, kwargs)
    given = call.arguments
    places = given["device_map"] or {"": "cpu"}
    if given["hf_quantizer"] is not None or not any(map(files.is_gpu, places.values())):
        return stock(*args, **kwargs)
    if not files.is_worth_it(each for each in files.plain_tensors(given["state_dict"]).values() if each in _origins):
        return stock(*args, **kwargs)
    own, wishes = given["model"].state_dict(), []
    tensors = given["state_dict"] = copy.copy(given["state_dict"])
    with files.Files() as opened:
        for name, mapped in list(tensors.items()):
            if name not in own or mapped not in _origins or _origins[mapped][3] != _version(mapped):
                continue
            device, (path, stamp, stored_name, _) = opened.device(place_of(name, places)), _origins[mapped]
            if device is not None and (lazy := opened.tensor(path, stamp, stored_name, mapped.shape)) is not None:
                tensors[name] = lazy
                wishes.append((lazy, device, _likely_dtype(name, mapped, own[name], given)))
        opened.order(wishes)
        return stock(*call.args, **call.kwargs)


def create() -> Hook:
    modeling = importlib.import_module("diffusers.models.modeling_utils")
    loading = importlib.import_module("diffusers.models.model_loading_utils")
    hook = Hook()
    for module in (modeling, loading):
        hook.wrap(module, "load_state_dict", _on_read, ["checkpoint_file"])
    takes = ("model", "state_dict", "dtype", "hf_quantizer", "keep_in_fp32_modules", "device_map")
    hook.wrap(loading, "load_model_dict_into_meta", partial(_on_set, loading._determine_param_device), takes)
    files.wrap_moves(hook, modeling.ModelMixin)
    return hook
