"""Loads checkpoints onto the GPU at the speed of the link.

`headrace.load` takes a file, a shard index or a model folder. `headrace.torch` and `headrace.numpy` stand in for
safetensors' modules of those names. No framework is imported until it is used.
"""

from __future__ import annotations

import importlib as _importlib
import typing as _typing

from headrace import _frameworks, _imports, _native
from headrace._libraries import switches as _switches
from headrace._loading import catalogue as _catalogue
from headrace._loading import choices as _choices
from headrace._loading.catalogue import CheckpointWarning
from headrace._loading.inspect import CheckpointInfo, FileInfo, TensorInfo, inspect
from headrace._loading.iterate import iterate
from headrace._loading.safe_open import safe_open
from headrace._native import HeadraceError
from headrace._raw import TensorSpec, deserialize, serialize, serialize_file

if _typing.TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Mapping
    from typing import Any, Literal

    from torch import Tensor
    from torch.nn import Module

    from headrace._frameworks.numpy import Array
    from headrace._frameworks.torch import Device
    from headrace._lazy.checkpoint import LazyCheckpoint
    from headrace._loading.choices import Slices
    from headrace._models.naming import Rename

    Devices = Mapping[str, Device] | Callable[[str], Device]
else:

    def __getattr__(name: str) -> object:
        if name in ("distributed", "numpy", "torch", *_switches.LIBRARIES):
            with _imports.importing:
                return _importlib.import_module(f"headrace.{name}")
        raise AttributeError(f"module 'headrace' has no attribute {name!r}")


__all__ = [
    "CheckpointInfo",
    "CheckpointWarning",
    "FileInfo",
    "HeadraceError",
    "SafetensorError",
    "TensorInfo",
    "TensorSpec",
    "deserialize",
    "disable",
    "enable",
    "inspect",
    "iterate",
    "lazy",
    "load",
    "load_into",
    "memory_usage",
    "safe_open",
    "serialize",
    "serialize_file",
    "trim",
]
__version__: str = _native.version

SafetensorError = HeadraceError  # for code that was written for safetensors


@_typing.overload
def load(
    path: _catalogue.Path,
    device: Device | Devices = ...,
    framework: Literal["torch", "pt", "pytorch"] = ...,
    *,
    names: Iterable[str] | None = ...,
    slices: Slices | None = ...,
    dtype: object = ...,
    revision: str | None = ...,
    ignore_trailing_bytes: bool = ...,
    include_unlisted: bool = ...,
    progress: _catalogue.Progress | None = ...,
) -> dict[str, Tensor]: ...
@_typing.overload
def load(
    path: _catalogue.Path,
    device: Device | Devices = ...,
    *,
    framework: Literal["numpy", "np"],
    names: Iterable[str] | None = ...,
    slices: Slices | None = ...,
    dtype: object = ...,
    revision: str | None = ...,
    ignore_trailing_bytes: bool = ...,
    include_unlisted: bool = ...,
    progress: _catalogue.Progress | None = ...,
) -> dict[str, Array]: ...
@_typing.overload
def load(
    path: _catalogue.Path,
    device: Device | Devices = ...,
    framework: str = ...,
    *,
    names: Iterable[str] | None = ...,
    slices: Slices | None = ...,
    dtype: object = ...,
    revision: str | None = ...,
    ignore_trailing_bytes: bool = ...,
    include_unlisted: bool = ...,
    progress: _catalogue.Progress | None = ...,
) -> dict[str, Any]: ...
def load(
    path: _catalogue.Path,
    device: Device | Devices = "auto",
    framework: str = "torch",
    *,
    names: Iterable[str] | None = None,
    slices: Slices | None = None,
    dtype: object = None,
    revision: str | None = None,
    ignore_trailing_bytes: bool = False,
    include_unlisted: bool = False,
    progress: _catalogue.Progress | None = None,
) -> dict[str, Any]:
    """Loads a checkpoint, and returns its tensors by name in the order of their bytes.

    The GIL is released while data moves, and Ctrl-C stops the load. After a failure no tensor stays allocated.

    Args:
        path: A file of safetensors, GGUF or `torch.save`, a shard index, a model folder, or an
            hf://, s3://, gs:// or https:// address.
        device: As `headrace.torch.load_file` takes it, or "auto": PyTorch's current GPU if it has one, and else the
            CPU. NumPy has the CPU alone. Or one for each tensor: a function of its name, or a mapping in which the
            longest dotted prefix of its name counts, "" being the shortest.
        framework: "torch" (also "pt" and "pytorch"), "numpy" (also "np"), "jax" (also "flax") or "cupy".
        names: Load only these tensors, whether the index lists them or not.
        slices: Load only `tensor[index]`: a mapping from names to indices, or a function of a name and a shape that
            gives an index or None. An index is made of integers, slices with positive steps, None and `...`.
        dtype: Cast every float tensor to float64, float32, float16 or bfloat16: the framework's type, or its name.
        revision: The branch, tag or commit of an hf:// address.
        ignore_trailing_bytes: Accept, with a warning, a file that has bytes which belong to no tensor.
        include_unlisted: Without `names`, also load the tensors that a shard holds and the index does not list.
        progress: Called on this thread with the bytes done and the total, about 20 times a second and at the end.
            An exception that it raises stops the load and reaches the caller.
    """
    if slices is None and dtype is None and not _choices.is_per_tensor(device):
        return _catalogue.load_checkpoint(
            path,
            _frameworks.framework_for(framework, _typing.cast("Device", device)),
            single_file=False,
            names=names,
            include_unlisted=include_unlisted,
            progress=progress,
            revision=revision,
            ignore_trailing_bytes=ignore_trailing_bytes,
        )
    _catalogue.check_progress(progress)
    _frameworks.framework_for(framework, None if _choices.is_per_tensor(device) else _typing.cast("Device", device))
    catalogue = _catalogue.Catalogue(path, revision=revision, ignore_trailing_bytes=ignore_trailing_bytes)
    groups = _choices.group_by_device(
        catalogue, lambda one: _frameworks.framework_for(framework, one), device, names, include_unlisted, slices, dtype
    )
    return _catalogue.load_groups(catalogue, groups, progress)


def load_into(
    model: Module | Mapping[str, Tensor],
    path: _catalogue.Path,
    *,
    strict: bool = True,
    rename: Rename | None = None,
    slices: Slices | None = None,
    revision: str | None = None,
    ignore_trailing_bytes: bool = False,
    progress: _catalogue.Progress | None = None,
) -> _catalogue.Mismatch:
    """Fills a PyTorch model's parameters and buffers where they are, each cast to its own type.

    Names, shapes and types are checked before any byte moves. No tensor is written before the work queued on its
    device's current stream has finished, and all hold their data on return. The model's load hooks run. If the call
    fails once writing has begun, the exception says so, and its `damaged` lists the tensors that are not whole and new.

    A wrong shape, a meta, freed or expanded tensor, or a module whose `state_dict()` gives copies raises HeadraceError
    and leaves the model as it was. A tensor that is not contiguous, overlaps another or needs an unusual cast goes
    through `copy_`, which takes up to 256 MiB more on its device, or the size of the largest such tensor. A module
    with a load pre-hook or its own loading code gets its tensors on the CPU first, so they need room there.

    Args:
        model: A module, compiled or not, or a mapping from names to tensors. A DTensor gets this rank's share.
            To skip the load hooks and overrides of `load_state_dict`, pass `dict(model.state_dict())`.
        path: As `load` takes it, like `slices`, `revision`, `ignore_trailing_bytes` and `progress`.
        strict: Refuse a checkpoint whose names are not the model's. One name is enough for tied tensors, and of
            several the model's last wins. The `_orig_mod` of `torch.compile` is ignored on both sides.
        rename: A function from a stored name to the model's, or a mapping that replaces the longest dotted prefix of
            a stored name. None for a name leaves that tensor out. `slices` takes the stored names.

    Returns:
        A named tuple of the `missing` and the `unexpected` names.
    """
    with _imports.importing:
        from headrace._models.filling import Filling

    _catalogue.check_progress(progress)
    return Filling(
        model,
        _catalogue.Catalogue(path, revision=revision, ignore_trailing_bytes=ignore_trailing_bytes),
        strict,
        slices,
        rename,
    ).run(progress)


def lazy(
    path: _catalogue.Path,
    *,
    revision: str | None = None,
    include_unlisted: bool = False,
    ignore_trailing_bytes: bool = False,
) -> LazyCheckpoint:
    """Opens a checkpoint, for a `with` block, as a mapping of PyTorch tensors that have no bytes yet.

    Views stay lazy. `parameter.copy_(view)` and `view.to(device)` move just the view's bytes, and any other operation
    reads what it needs first. The arguments are as `load` takes them. Names come in the order of their bytes, and the
    mapping's `bytes_read` counts the stored bytes that were delivered within the block.

    `contiguous()` and `to(dtype)` between float types read nothing until the block ends. Casts from float32, float16,
    bfloat16, float8_e4m3fn and float8_e5m2 to float64, float32, float16 and bfloat16 happen on the way. PyTorch makes
    any other from a copy in host memory. Two names are two tensors, even if a file stores them in one storage.

    A copy to a GPU is ordered on the current stream, and is refused in a capture. Several threads may copy at once.
    Once a copy has raised, nothing more is written, and other threads' copies to that device fail too. The end of the
    block waits for all transfers, and raises any failure that has not been raised yet.
    """
    with _imports.importing:
        from headrace._lazy.checkpoint import LazyCheckpoint

    catalogue = _catalogue.Catalogue(path, revision=revision, ignore_trailing_bytes=ignore_trailing_bytes)
    return LazyCheckpoint(catalogue, catalogue.choose(None, include_unlisted))


def enable() -> None:
    """Makes transformers, diffusers, accelerate, PEFT and timm load through headrace, and imports none of them.

    A library's hook goes in when the program imports it, or now if it has. A version that headrace does not know keeps
    its own loader, with a RuntimeWarning. A file that headrace refuses goes to the library, with a CheckpointWarning.

    Where headrace would not be faster, the library loads as usual, with no warning:

    - tensors that stay on the CPU or on disk, devices other than CUDA and ROCm GPUs, and files under 64 MiB;
    - a model whose tensors are too small for their number, and in timm any tensor under 4 MiB;
    - files that are neither safetensors nor of `torch.save`, and tensors there that are not row-major;
    - every .bin file of accelerate, and those of timm that are nested or from before PyTorch 1.6;
    - `state_dict=`, `disable_mmap=True`, DeepSpeed ZeRO-3, and a `to` with `non_blocking` or `memory_format`;
    - in transformers, a cast that `lazy` does not make on the way;
    - in diffusers, quantized models, tensor-parallel loads and `from_single_file`.
    """
    _switches.enable_on_import(_switches.LIBRARIES)


def disable() -> None:
    """Gives every library its own loader back. A load that is under way ends as it began."""
    _switches.disable(*_switches.LIBRARIES)


def memory_usage() -> dict[str, dict[str, int]]:
    """The bytes that headrace itself holds for each device that this process has used, such as "cuda:0".

    The keys of each entry are "pinned", "pinned_peak", "staging", "bounces", "device" and "device_peak". Loaded
    tensors belong to their framework, and are not counted.
    """
    return {device: _native.usage(device) for device in sorted(_native.open_devices())}


def trim() -> None:
    """Frees the pinned host memory that no load is using. The next load pins what it needs again."""
    for device in _native.open_devices():
        _native.trim(device)
