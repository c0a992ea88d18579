"""PEFT reads an adapter with `load_file`, or with `torch.load`."""

import importlib
from collections.abc import Callable
from typing import Any

from headrace._libraries import files
from headrace._libraries.hook import Hook


def _on_torch_load(stock: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    match args, kwargs:
        case [path], {"map_location": device, **others} if not others:
            return files.load_pt_or(lambda: stock(*args, **kwargs), path, device)
    return stock(*args, **kwargs)


def create() -> Hook:
    loading = importlib.import_module("peft.utils.save_and_load")
    hook = Hook()
    hook.wrap(loading, "safe_load_file", files.on_load_file, ["filename", "device"])
    hook.wrap(loading, "torch_load", _on_torch_load, ["weights_only"])
    return hook
