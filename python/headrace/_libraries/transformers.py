"""transformers chooses the files, the tensors, and each one's device, type and share. Lazy tensors bring the bytes."""

import importlib
import inspect
import os
import re
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any

import torch

from headrace._lazy.tensor import stored_as
from headrace._libraries import files, patterns
from headrace._libraries.hook import Hook, arguments, warn_of_version
from headrace._loading.catalogue import DTYPE_NAMES

_EXPERT_NUMBER = re.compile(r"(?<=\.experts\.)\d+(?=\.)")


class _Shares(files.Overlay):
    """safetensors' slice, whose parts arrive on their device."""

    def __getitem__(self, index: Any) -> Any:
        return self._lazy[index].to(self._device, self._dtype, copy=True)


class _Load:
    """One call of `_load_pretrained_model`. Its methods run on that call's thread."""

    def __init__(self, opened: files.Files, paths: list[str], config: Any) -> None:
        self._files = opened
        # A link such as `latest` is followed once, so that all shards come from one folder.
        self._folders = {folder: os.path.realpath(folder) for folder in set(map(os.path.dirname, paths))}
        opened.open_shards([self._follow(path)[0] for path in paths])
        # A conversion needs room for its result, which tensors that were loaded ahead of it would take.
        self._converts = any(getattr(rule, "operations", None) for rule in config.weight_mapping or ())
        self._origins: dict[int, tuple[object, str, files.Stamp, str]] = {}
        self._groups: defaultdict[str, list[Any]] = defaultdict(list)
        self._was_asked = False

    def was_bypassed(self, model: Any) -> bool:
        """Nothing is asked for either if no name matches, and the model then stays on the meta device."""
        return bool(self._origins) and not self._was_asked and not all(tensor.is_meta for tensor in model.parameters())

    def _follow(self, path: str) -> tuple[str, files.Stamp]:
        folder, base = os.path.split(os.fspath(path))
        path = os.path.join(self._folders.get(folder, folder), base)
        return path, files.stamp_of(path)

    def read(self, stock: Callable[..., Any], path: str, *args: Any, **kwargs: Any) -> Any:
        """A file of `torch.save`, which transformers maps."""
        if args or "map_location" in kwargs or kwargs.get("disable_mmap"):
            return stock(path, *args, **kwargs)
        path, stamp = self._follow(path)
        tensors = stock(path, **kwargs)
        if self._files.open(path, stamp) is None or stamp != files.stamp_of(path):
            return tensors
        for name, stored in files.plain_tensors(tensors).items():
            self._origins[id(stored)] = stored, path, stamp, name
        return tensors

    def open(self, stock: Callable[..., Any], path: str, *args: Any, **kwargs: Any) -> Any:
        path, stamp = self._follow(path)
        file = stock(path, *args, **kwargs)
        if self._files.open(path, stamp) is None or stamp != files.stamp_of(path):
            return file

        def get_slice(name: str) -> Any:
            stored = file.get_slice(name)
            self._origins[id(stored)] = stored, path, stamp, name  # holding it keeps its id its own
            return stored

        return files.Overlay(file, get_slice=get_slice)

    def spawn(
        self,
        stock: Callable[..., Any],
        thread_pool: Any,
        tensor: Any,
        device: Any = None,
        dtype: Any = None,
        *args: Any,
        **kwargs: Any,
    ) -> Any:
        """Without a pool of threads, transformers wants one tensor at a time."""
        self._was_asked = True
        lazy = None
        if files.is_gpu(device) and id(tensor) in self._origins:
            _, path, stamp, name = self._origins[id(tensor)]
            lazy = self._files.tensor(
                path, stamp, name, tensor.shape if torch.is_tensor(tensor) else tensor.get_shape()
            )
        target = None if lazy is None else self._files.device(device)  # a small file is not worth opening a device
        if target is None or lazy is None or stored_as(lazy, dtype) is None:
            pending = stock(thread_pool, tensor, device, dtype, *args, **kwargs)
        elif args or kwargs.get("sharding_op") is not None:
            shares = _Shares(tensor, get_shape=partial(list, lazy.shape), _lazy=lazy, _device=target, _dtype=dtype)
            pending = stock(thread_pool, shares, device, dtype, *args, **kwargs)
        else:
            # A layer's experts are small and are stacked into one parameter, so they travel together.
            wishes = self._groups[_EXPERT_NUMBER.sub("*", name)] if thread_pool is not None else []
            wishes.append((lazy, target, dtype))
            if thread_pool is not None and not self._converts:
                self._order(wishes)
            return partial(self._take, wishes, lazy, target, dtype)
        # transformers takes futures or functions, but not both for one parameter.
        return pending.result if isinstance(pending, Future) else pending

    def _order(self, wishes: list[Any]) -> None:
        with torch.inference_mode(False):  # as on transformers' threads, so that the model can be trained
            self._files.order(wishes)
        wishes.clear()

    def _take(self, wishes: list[Any], lazy: torch.Tensor, device: torch.device, dtype: Any) -> torch.Tensor:
        if wishes:
            self._order(wishes)
        return lazy.to(device, dtype, copy=True)


def _within_load(hook: Hook, method: Callable[..., Any], stock: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    load = hook.load.get()
    return stock(*args, **kwargs) if load is None or not args else method(load, stock, *args, **kwargs)


def _only_maps(tensor: Any, device: Any = None, dtype: Any = None, *args: Any, **kwargs: Any) -> bool:
    """Whether `spawn_materialize` has only to make a view of a mapped safetensors file. Windows maps none."""
    if os.name == "nt" or not hasattr(tensor, "get_dtype"):
        return False
    if args or kwargs.get("sharding_op") is not None or str(device) != "cpu":
        return False
    return dtype in (None, getattr(torch, DTYPE_NAMES.get(tensor.get_dtype(), ""), None))


def _on_spawn(hook: Hook, stock: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    if args and (load := hook.load.get()) is not None:
        return load.spawn(stock, *args, **kwargs)
    if len(args) < 2 or args[0] is None or not _only_maps(*args[1:], **kwargs):
        return stock(*args, **kwargs)
    # Threads would only take turns at the GIL.
    done: Future[Any] = Future()
    with torch.inference_mode(False):
        done.set_result(stock(None, *args[1:], **kwargs)())
    return done


def _on_load_model(hook: Hook, stock: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    given, load = arguments(stock, args, kwargs).arguments, None
    with files.Files() as opened:
        try:
            config, paths = given["load_config"], given["checkpoint_files"]
            if (
                given["state_dict"] is None
                and paths
                and any(map(files.is_gpu, (config.device_map or {"": "cpu"}).values()))
            ):
                load = _Load(opened, paths, config)
        except AttributeError as error:
            warn_of_version("transformers", error)
        with hook.during(load):
            result = stock(*args, **kwargs)
    if load is not None and load.was_bypassed(given["model"]):
        warn_of_version("transformers", "it read the tensors without spawn_materialize")
    return result


def create() -> Hook:
    modeling = importlib.import_module("transformers.modeling_utils")
    core = importlib.import_module("transformers.core_model_loading")
    # An argument that we do not know could change what the tensor should hold.
    names = list(inspect.signature(core.spawn_materialize).parameters)
    if names != ["thread_pool", "tensor", "device", "dtype", "sharding_op", "tensor_idx"][: max(len(names), 4)]:
        raise TypeError(f"spawn_materialize takes {names}")

    hook = Hook()
    takes = ("model", "state_dict", "checkpoint_files", "load_config")
    hook.wrap(modeling.PreTrainedModel, "_load_pretrained_model", partial(_on_load_model, hook), takes)
    hook.wrap(modeling, "safe_open", partial(_within_load, hook, _Load.open))
    hook.wrap(modeling, "load_state_dict", partial(_within_load, hook, _Load.read))
    hook.wrap(core, "spawn_materialize", partial(_on_spawn, hook))
    files.wrap_moves(hook, modeling.PreTrainedModel)
    if getattr(core, "re", None) is re:
        hook.replace(core, "re", files.Overlay(re, compile=hook.wrapper(re, "compile", patterns.compile_later)))
    return hook
