"""timm reads a file with `load_file` or `torch.load`, and copies it into the model. For a model on a GPU it gets lazy
tensors.
"""

import importlib
import zipfile
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from headrace._libraries import files
from headrace._libraries.hook import Hook


def _is_large(tensor: Any) -> bool:
    """timm copies one tensor at a time, so each must be worth a wait of its own."""
    return bool(tensor.numel() * tensor.itemsize >= files.SMALLEST_TENSOR)


def _on_fill(hook: Hook, stock: Callable[..., Any], model: Any, *args: Any, **kwargs: Any) -> Any:
    with files.Files() as opened:
        large = [tensor for tensor in model.parameters() if _is_large(tensor)]
        is_served = files.is_worth_it(large) and all(opened.device(tensor.device) is not None for tensor in large)
        with hook.during(opened if is_served else None):
            return stock(model, *args, **kwargs)


def _made_lazy(loaded: Any, opened: files.Files, path: str, stamp: files.Stamp) -> Any:
    for name, mapped in files.plain_tensors(loaded).items():
        lazy = opened.tensor(path, stamp, name, mapped.shape) if _is_large(mapped) else None
        loaded[name] = mapped if lazy is None else lazy
    return loaded


def _on_load_file(hook: Hook, stock: Callable[..., Any], filename: str, device: Any = "cpu", **options: Any) -> Any:
    if (opened := hook.load.get()) is None or str(device) != "cpu":
        return files.on_load_file(stock, filename, device, **options)
    stamp = files.stamp_of(filename)
    return _made_lazy(stock(filename, device=device, **options), opened, filename, stamp)


def _on_torch_load(hook: Hook, stock: Callable[..., Any], f: Any, map_location: Any = None, **options: Any) -> Any:
    opened, stamp = hook.load.get(), files.stamp_of(f)
    # PyTorch maps no file of the older form, which is no archive.
    if opened is None or str(map_location) != "cpu" or opened.open(f, stamp) is None or not zipfile.is_zipfile(f):
        return stock(f, map_location, **options)
    return _made_lazy(stock(f, map_location, **options | {"mmap": True}), opened, f, stamp)


def create() -> Hook:
    models = importlib.import_module("timm.models")
    helpers, hub, builder, factory = (
        importlib.import_module(f"timm.models.{name}") for name in ("_helpers", "_hub", "_builder", "_factory")
    )
    hook = Hook()
    for module in (helpers, hub):  # others must find safetensors and PyTorch as they are
        package = module.safetensors
        load_file = hook.wrapper(package.torch, "load_file", partial(_on_load_file, hook), ["filename", "device"])
        hook.replace(
            module, "safetensors", files.Overlay(package, torch=files.Overlay(package.torch, load_file=load_file))
        )
        hook.replace(
            module, "torch", files.Overlay(torch, load=hook.wrapper(torch, "load", partial(_on_torch_load, hook)))
        )
    for name, modules in {"load_checkpoint": (models, helpers, factory), "load_pretrained": (models, builder)}.items():
        for module in modules:
            hook.wrap(module, name, partial(_on_fill, hook), ["model"])
    return hook
