"""accelerate reads a file for one device with `load_file`, and a file for several tensor by tensor."""

import importlib
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from headrace._lazy.tensor import stored_as
from headrace._libraries import files
from headrace._libraries.hook import Hook, arguments
from headrace._models.naming import splits


def _on_read(hook: Hook, stock: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    with files.Files() as opened, hook.during((opened, arguments(stock, args, kwargs).arguments["device_map"] or {})):
        return stock(*args, **kwargs)


def _on_open(hook: Hook, stock: Callable[..., Any], path: str, *args: Any, **kwargs: Any) -> Any:
    """accelerate opens the file once for each device, and takes the tensors of that device's modules."""
    load, stamp = hook.load.get(), files.stamp_of(path)
    file = stock(path, *args, **kwargs)
    if load is None or stamp is None or not files.is_gpu(place := kwargs.get("device", "")):
        return file
    opened, places = load
    modules = {
        name
        for name, other in places.items()
        if name and files.is_gpu(other) and torch.device(other) == torch.device(place)
    }
    names = [name for name in file.keys() if any(prefix in modules for prefix, _ in splits(name))]  # noqa: SIM118
    tensors = opened.open(path, stamp) if names and files.may_be_worth_it(stamp, len(names)) else None
    wanted = {name: tensors.unshared(name) for name in names if name in tensors} if tensors else {}
    if not files.is_worth_it(wanted.values()) or (device := opened.device(place)) is None:
        return file
    opened.order((lazy, device, None) for lazy in wanted.values())

    def get_tensor(name: str) -> Any:
        stored = stored_as(wanted[name], None) if name in wanted else None
        tensor = None if stored is None else stored[0].collect(stored[1], device)
        return file.get_tensor(name) if tensor is None else tensor

    return files.Overlay(file, get_tensor=get_tensor)


def create() -> Hook:
    modeling = importlib.import_module("accelerate.utils.modeling")
    hook = Hook()
    hook.wrap(modeling, "load_state_dict", partial(_on_read, hook), ["checkpoint_file", "device_map"])
    hook.wrap(modeling, "safe_open", partial(_on_open, hook))
    hook.wrap(modeling, "safe_load_file", files.on_load_file, ["filename", "device"])
    return hook
