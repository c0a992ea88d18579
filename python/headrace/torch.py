"""Loading and saving for PyTorch, in place of `safetensors.torch`."""

import typing as _typing

import torch

from headrace._frameworks import torch as _torch
from headrace._loading import catalogue as _catalogue
from headrace._loading import from_bytes as _from_bytes
from headrace._loading import load_pt as _load_pt
from headrace._loading.safe_open import safe_open
from headrace._models import load_model as _load_model
from headrace._models import moving as _moving
from headrace._raw import TensorSpec, deserialize, serialize, serialize_file
from headrace._saving import from_torch as _from_torch
from headrace._saving import steps as _steps

__all__ = [
    "TensorSpec",
    "deserialize",
    "load",
    "load_file",
    "load_model",
    "load_pt",
    "safe_open",
    "save",
    "save_file",
    "save_model",
    "save_sharded",
    "serialize",
    "serialize_file",
    "storage_ptr",
    "storage_size",
    "to",
]

_Thing = _typing.TypeVar("_Thing")


def load_file(
    filename: _catalogue.Path, device: _torch.Device = "cpu", *, backend: str = "mmap"
) -> dict[str, torch.Tensor]:
    """Loads one safetensors file, and returns its tensors by name in the order of their bytes.

    Each tensor comes from PyTorch's allocator on the device's current stream, and holds its data on return.

    Args:
        filename: The file. For a folder or a shard index, use `headrace.load`.
        device: "cpu", "cuda:N", a GPU's index or a `torch.device`. As in safetensors, the string "cuda" is GPU 0.
        backend: "mmap" or "pread", as safetensors takes it. It has no effect: headrace chooses how to read.
    """
    _catalogue.check_file_arguments(filename, backend)
    return _catalogue.load_checkpoint(filename, _torch.Torch(device), single_file=True)


def load(data: bytes) -> dict[str, torch.Tensor]:
    """Loads the bytes of a safetensors file, and returns its CPU tensors by name in the order of their bytes."""
    return _from_bytes.load_bytes(data, _torch.Torch("cpu"))


def load_pt(path: _catalogue.Path, map_location: _load_pt.MapLocation = None) -> _typing.Any:
    """Loads a file of `torch.save` as `torch.load(path, map_location, weights_only=True)` does.

    It gives the same nest, values, strides, shared storages and devices, and raises `pickle.UnpicklingError` for what
    that call refuses. The tensors hold their data on return.

    PyTorch's restricted reader builds the nest, so this calls what that call would: PyTorch's functions that rebuild
    tensors, and the classes that the program has allowed. `headrace.load` calls nothing that a file names.

    Args:
        path: One file, here or at an address. For a folder or a shard index, use `headrace.load`.
        map_location: A device for every storage, a dict from the saved devices' names to others, or a function. By
            default each storage returns to the device that it was saved from. A function gets each storage on the CPU,
            so name a device for the speed of the link.
    """
    return _load_pt.load_pt(path, map_location)


def save(tensors: dict[str, torch.Tensor], metadata: _steps.Metadata = None) -> bytes:
    """The bytes of the file that `save_file` would write."""
    _from_torch.check_as_safetensors(tensors)
    return _steps.to_bytes(_from_torch.sources(tensors), metadata)


def save_file(tensors: dict[str, torch.Tensor], filename: _catalogue.Path, metadata: _steps.Metadata = None) -> None:
    """Saves tensors, from any devices, as one safetensors file.

    They are read after the work on each device's current stream. The GIL is released, and Ctrl-C cancels. A failure or
    a crash leaves the old file whole.

    Args:
        tensors: Dense and contiguous, and none may overlap another. For a model with tied weights, use `save_model`.
        filename: The file, whose folder must exist.
        metadata: Text for the header.
    """
    _from_torch.check_as_safetensors(tensors)
    _steps.to_file(_from_torch.sources(tensors), metadata, filename)


def save_sharded(
    tensors: dict[str, torch.Tensor],
    folder: _catalogue.Path,
    metadata: _steps.Metadata = None,
    *,
    max_shard_size: int | str = "50GB",
    name: str = "model",
    progress: _catalogue.Progress | None = None,
) -> None:
    """Saves tensors into a model folder as transformers does: one file if they fit, and else shards with an index.

    It replaces the folder's checkpoint in one step, so a failure or a crash leaves the old one or the new one, whole.
    It is refused if it would destroy a tensor that the old index does not list, or if config.json would hide it.
    It removes the old shards of its `name` unless another index lists them, and leaves files of other names.

    Args:
        tensors: Dense ones. Those that share memory are each written in full.
        folder: It is made if it is missing.
        metadata: Text for every shard's header. "format" is "pt" unless it is given.
        max_shard_size: Bytes, or a size such as "5GB" or "512MiB". A larger tensor gets a shard of its own.
        name: What the files' names start with.
        progress: Called on this thread with the bytes done and the total, about 20 times a second and just before the
            old checkpoint is replaced. An exception that it raises stops the save and reaches the caller.
    """
    _from_torch.check_kinds(tensors)
    metadata = {"format": "pt", **(metadata or {})}
    _steps.to_folder(_from_torch.sources(tensors), metadata, folder, max_shard_size, name, progress)


def save_model(
    model: torch.nn.Module, filename: _catalogue.Path, metadata: _steps.Metadata = None, force_contiguous: bool = True
) -> None:
    """Saves a model's state as one file, with each group of tied tensors stored once.

    Args:
        model: The model.
        filename: The file, whose folder must exist.
        metadata: Text for the header, which also gets each dropped name with the name that was kept for it.
        force_contiguous: Copy the tensors that are not contiguous, where they would otherwise be an error.
    """
    state = model.state_dict()
    dropped = _from_torch.duplicates(state)
    kept = {name: tensor for name, tensor in state.items() if name not in dropped}
    (_from_torch.check_kinds if force_contiguous else _from_torch.check_as_safetensors)(kept)
    _steps.to_file(_from_torch.sources(kept), {**dropped, **(metadata or {})} if dropped else metadata, filename)


def load_model(
    model: torch.nn.Module,
    filename: _catalogue.Path,
    strict: bool = True,
    device: _torch.Device = "cpu",
    *,
    backend: str = "mmap",
) -> tuple[set[str], list[str]]:
    """Loads one file into a model, tied weights too, and returns the missing names and the unexpected ones.

    Args:
        model: Its tensors are filled in place, on whichever devices they are.
        filename: The file.
        strict: Raise RuntimeError if any name is missing or unexpected.
        device: Where a tensor waits if it cannot go straight into the model, as when a hook must see it first.
        backend: As `load_file` takes it.
    """
    _catalogue.check_file_arguments(filename, backend)
    framework = _torch.Torch(device)
    return _load_model.load_model(model, _catalogue.Catalogue(filename, single_file=True), strict, framework)


def to(thing: _Thing, device: str | int | torch.device) -> _Thing:
    """Moves a module, a tensor or a nest of them, as their own `to` would. Between the CPU and a GPU, in either
    direction, the bytes go through headrace's staged copies, and tensors that shared memory still do.

    The copies follow the work on the GPU's current stream, and are complete on return. Gradients flow back through
    them. PyTorch itself moves sparse and quantized tensors, subclasses of Tensor, and tensors between two GPUs.

    Args:
        thing: A module moves in place. Mappings, lists, tuples, sets and dataclasses are rebuilt, and whatever else
            they hold is kept.
        device: As `torch.device` takes it, so plain "cuda" is the current GPU.
    """
    moved: _Thing = _moving.move(thing, torch.device(device))
    return moved


def storage_ptr(tensor: torch.Tensor) -> int:
    """The address of a tensor's storage, or 0 if it has no memory."""
    try:
        return tensor.untyped_storage().data_ptr()
    except NotImplementedError:
        return 0


def storage_size(tensor: torch.Tensor) -> int:
    """The bytes of a tensor's storage, which may hold more than the tensor."""
    return tensor.untyped_storage().nbytes()
