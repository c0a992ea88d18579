"""timm reads a file with `load_file` or `torch.load`, and copies it into the model. For a model on a GPU it gets lazy
tensors.
"""

import importlib
import inspect
import zipfile
from collections.abc import Callable
from functools import partial
from typing import Any

from headrace._libraries import files
from headrace._libraries.hook import Hook, arguments


def _on_fill(hook: Hook, stock: Callable[..., Any], model: Any, *args: Any, **kwargs: Any) -> Any:
    with files.Files() as opened:
        is_large = sum(tensor.numel() * tensor.itemsize for tensor in model.parameters()) >= files.SMALLEST_FILE
        is_served = is_large and all(opened.device(tensor.device) is not None for tensor in model.parameters())
        with hook.during(opened if is_served else None):
            return stock(model, *args, **kwargs)


def _made_lazy(loaded: Any, opened: files.Files, path: str, stamp: files.Stamp) -> Any:
    for name, mapped in files.plain_tensors(loaded).items():
        lazy = (
            opened.tensor(path, stamp, name, mapped.shape)
            if mapped.numel() * mapped.itemsize >= files.SMALLEST_TENSOR
            else None
        )
        loaded[name] = mapped if lazy is None else lazy
    return loaded


def _on_load_file(hook: Hook, stock: Callable[..., Any], filename: str, device: Any = "cpu", **options: Any) -> Any:
    if (opened := hook.load.get()) is None or str(device) != "cpu":
        return files.on_load_file(stock, filename, device, **options)
    stamp = files.stamp_of(filename)
    return _made_lazy(stock(filename, device=device, **options), opened, filename, stamp)


def _on_torch_load(hook: Hook, stock: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    given = arguments(stock, args, kwargs).arguments
    opened, path = hook.load.get(), given["checkpoint_path"]
    if opened is None or str(given["map_location"]) != "cpu":
        return stock(*args, **kwargs)
    stamp = files.stamp_of(path)
    if opened.open(path, stamp) is None or not zipfile.is_zipfile(path):  # PyTorch maps no file of the older form
        return stock(*args, **kwargs)
    return _made_lazy(stock(**given | {"mmap": True}), opened, path, stamp)


def create() -> Hook:
    models = importlib.import_module("timm.models")
    helpers, hub, builder, factory = (
        importlib.import_module(f"timm.models.{name}") for name in ("_helpers", "_hub", "_builder", "_factory")
    )
    hook = Hook()
    for module in (helpers, hub):  # they call `safetensors.torch.load_file`, which others must find as it is
        package = module.safetensors
        load_file = hook.wrapper(package.torch, "load_file", partial(_on_load_file, hook), ["filename", "device"])
        hook.replace(
            module, "safetensors", files.Overlay(package, torch=files.Overlay(package.torch, load_file=load_file))
        )
    for module in (helpers, hub):  # older releases have no such function, and keep their `.bin` files
        if hasattr(module, "_torch_load") and "mmap" in inspect.signature(module._torch_load).parameters:
            hook.wrap(module, "_torch_load", partial(_on_torch_load, hook), ["checkpoint_path", "map_location"])
    for name, modules in {"load_checkpoint": (models, helpers, factory), "load_pretrained": (models, builder)}.items():
        for module in modules:
            hook.wrap(module, name, partial(_on_fill, hook), ["model"])
    return hook
