"""Loading and saving for PyTorch, in place of `safetensors.torch`."""

import torch

from headrace import _from_bytes, _load_model, _loading, _save_torch, _saving, _torch

__all__ = ["load", "load_file", "load_model", "save", "save_file", "save_model", "save_sharded"]


def load_file(
    filename: _loading.Path, device: _torch.Device = "cpu", *, backend: str = "mmap"
) -> dict[str, torch.Tensor]:
    """Loads one safetensors file, and returns its tensors by name in the order of their bytes.

    Each tensor comes from PyTorch's allocator on the device's current stream, and holds its data on return.

    Args:
        filename: The file. For a folder or a shard index, use `headrace.load`.
        device: "cpu", "cuda:N", a GPU's index or a `torch.device`. As in safetensors, the string "cuda" is GPU 0.
        backend: "mmap" or "pread", as safetensors takes it. It has no effect: headrace chooses how to read.
    """
    _loading.check_file_arguments(filename, backend)
    return _loading.load_checkpoint(filename, _torch.Torch(device), single_file=True)


def load(data: bytes) -> dict[str, torch.Tensor]:
    """Loads the bytes of a safetensors file, and returns its CPU tensors by name in the order of their bytes."""
    return _from_bytes.load_bytes(data, _torch.Torch("cpu"))


def save(tensors: dict[str, torch.Tensor], metadata: _saving.Metadata = None) -> bytes:
    """The bytes of the file that `save_file` would write."""
    _save_torch.check_as_safetensors(tensors)
    return _saving.to_bytes(_save_torch.sources(tensors), metadata)


def save_file(tensors: dict[str, torch.Tensor], filename: _loading.Path, metadata: _saving.Metadata = None) -> None:
    """Saves tensors, from any devices, as one safetensors file.

    They are read after the work on each device's current stream. The GIL is released, and Ctrl-C cancels. A failure or
    a crash leaves the old file whole.

    Args:
        tensors: Dense and contiguous, and none may overlap another. For a model with tied weights, use `save_model`.
        filename: The file, whose folder must exist.
        metadata: Text for the header.
    """
    _save_torch.check_as_safetensors(tensors)
    _saving.to_file(_save_torch.sources(tensors), metadata, filename)


def save_sharded(
    tensors: dict[str, torch.Tensor],
    folder: _loading.Path,
    metadata: _saving.Metadata = None,
    *,
    max_shard_size: int | str = "50GB",
    name: str = "model",
    progress: _loading.Progress | None = None,
) -> None:
    """Saves tensors into a model folder as transformers does: one file if they fit, and else shards with an index.

    It replaces the folder's checkpoint in one step, so a failure or a crash leaves the old one or the new one, whole.

    Args:
        tensors: Dense ones. Those that share memory are each written in full.
        folder: It is made if it is missing.
        metadata: Text for every shard's header. "format" is "pt" unless it is given.
        max_shard_size: Bytes, or a size such as "5GB" or "512MiB". A larger tensor gets a shard of its own.
        name: What the files' names start with.
        progress: Called on this thread with the bytes done and the total, about 20 times a second and just before the
            old checkpoint is replaced. An exception that it raises stops the save and reaches the caller.
    """
    _save_torch.check_kinds(tensors)
    metadata = {"format": "pt", **(metadata or {})}
    _saving.to_folder(_save_torch.sources(tensors), metadata, folder, max_shard_size, name, progress)


def save_model(
    model: torch.nn.Module, filename: _loading.Path, metadata: _saving.Metadata = None, force_contiguous: bool = True
) -> None:
    """Saves a model's state as one file, with each group of tied tensors stored once.

    Args:
        model: The model.
        filename: The file, whose folder must exist.
        metadata: Text for the header, which also gets each dropped name with the name that was kept for it.
        force_contiguous: Copy the tensors that are not contiguous, where they would otherwise be an error.
    """
    state = model.state_dict()
    dropped = _save_torch.duplicates(state)
    kept = {name: tensor for name, tensor in state.items() if name not in dropped}
    (_save_torch.check_kinds if force_contiguous else _save_torch.check_as_safetensors)(kept)
    _saving.to_file(_save_torch.sources(kept), {**dropped, **(metadata or {})} if dropped else metadata, filename)


def load_model(
    model: torch.nn.Module,
    filename: _loading.Path,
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
    _loading.check_file_arguments(filename, backend)
    framework = _torch.Torch(device)
    return _load_model.load_model(model, _loading.Catalogue(filename, single_file=True), strict, framework)
