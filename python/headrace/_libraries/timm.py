"""timm reads a file with `load_file`, and copies it into the model. For a model on a GPU it gets lazy tensors."""

import importlib
from collections.abc import Callable
from functools import partial
from typing import Any

from headrace._libraries import files
from headrace._libraries.hook import Hook


def _on_fill(hook: Hook, stock: Callable[..., Any], model: Any, *args: Any, **kwargs: Any) -> Any:
    with files.Files() as opened:
        is_served = all(opened.device(tensor.device) is not None for tensor in model.parameters())
        with hook.during(opened if is_served else None):
            return stock(model, *args, **kwargs)


def _on_load_file(hook: Hook, stock: Callable[..., Any], filename: str, device: Any = "cpu", **options: Any) -> Any:
    if (opened := hook.load.get()) is None or str(device) != "cpu":
        return files.on_load_file(stock, filename, device, **options)
    stamp = files.stamp_of(filename)
    tensors = stock(filename, device=device, **options)
    for name, mapped in list(tensors.items()):
        lazy = opened.tensor(filename, stamp, name, mapped.shape) if mapped.nbytes >= files.SMALLEST_TENSOR else None
        tensors[name] = mapped if lazy is None else lazy
    return tensors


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
    for name, modules in {"load_checkpoint": (models, helpers, factory), "load_pretrained": (models, builder)}.items():
        for module in modules:
            hook.wrap(module, name, partial(_on_fill, hook), ["model"])
    return hook
