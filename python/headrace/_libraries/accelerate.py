"""accelerate reads a file for one device with `load_file`, and a file for several tensor by tensor."""

import importlib
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from headrace._lazy.tensor import stored_as
from headrace._libraries import files
from headrace._libraries.hook import Hook


def _on_read(hook: Hook, stock: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    with files.Files() as opened, hook.during(opened):
        return stock(*args, **kwargs)


def _on_open(hook: Hook, stock: Callable[..., Any], path: str, *args: Any, **kwargs: Any) -> Any:
    opened, stamp = hook.load.get(), files.stamp_of(path)
    file = stock(path, *args, **kwargs)
    if opened is None or stamp is None or (device := opened.device(kwargs.get("device"))) is None:
        return file

    def get_tensor(name: str) -> Any:
        lazy = opened.tensor(path, stamp, name, file.get_slice(name).get_shape())
        if lazy is None or lazy.nbytes < files.SMALLEST_TENSOR or (stored := stored_as(lazy, None)) is None:
            return file.get_tensor(name)
        # Not `lazy.to`: the first operation on any tensor subclass makes PyTorch import DTensor, which takes a second.
        supply, box = stored
        supply.deliver(box, tensor := torch.empty(box.shape, dtype=box.dtype, device=device))
        return tensor

    return files.Overlay(file, get_tensor=get_tensor)


def create() -> Hook:
    modeling = importlib.import_module("accelerate.utils.modeling")
    hook = Hook()
    hook.wrap(modeling, "load_state_dict", partial(_on_read, hook))
    hook.wrap(modeling, "safe_open", partial(_on_open, hook))
    hook.wrap(modeling, "safe_load_file", files.on_load_file, ["filename", "device"])
    return hook
