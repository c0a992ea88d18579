"""The names that safetensors' modules have beside their loads and saves."""

import ctypes
import importlib

import pytest
import safetensors
import safetensors.torch
import torch

import headrace
import headrace.torch
from headrace._loading.catalogue import STORED_NAMES
from python_support import BITS, write

MEMORY = ctypes.create_string_buffer(bytes(range(64)))


def spec(module, dtype, shape, size):
    return module.TensorSpec(dtype=dtype, shape=shape, data_ptr=ctypes.addressof(MEMORY), data_len=size)


@pytest.mark.parametrize("name", ["", ".torch", ".numpy"])
def test_every_public_name_of_safetensors_is_here(name):
    theirs, ours = importlib.import_module(f"safetensors{name}"), importlib.import_module(f"headrace{name}")
    public = {
        key
        for key, value in vars(theirs).items()
        if not key.startswith("_") and callable(value) and value.__module__.startswith(("safetensors", "builtins"))
    }
    assert "safe_open" in public and public <= set(ours.__all__)


def test_bare_memory_is_serialized_to_the_same_bytes(tmp_path):
    def specs(module):
        sizes = {dtype: 6 * max(BITS[stored], 8) // 8 for dtype, stored in STORED_NAMES.items()}
        return {dtype: spec(module, dtype, (2, 3), size) for dtype, size in sizes.items()}

    assert repr(specs(headrace)) == repr(specs(safetensors))
    expected = safetensors.serialize(specs(safetensors), {"a": "b"})
    headrace.serialize_file(specs(headrace), tmp_path / "file", {"a": "b"})
    assert headrace.serialize(specs(headrace), {"a": "b"}) == (tmp_path / "file").read_bytes() == expected


@pytest.mark.parametrize("module", [safetensors, headrace])
def test_a_wrong_spec_is_refused_as_safetensors_refuses_it(module):
    for arguments, kind in [
        (("F32", [2], 8), module.SafetensorError),
        (("float32", [2], 7), module.SafetensorError),
        (("float32", [2], 12), module.SafetensorError),
        (("float4_e2m1fn_x2", [], 1), module.SafetensorError),
        (("float32", [-2], 8), OverflowError),
    ]:
        with pytest.raises(kind):
            module.serialize({"a": spec(module, *arguments)})
    with pytest.raises(TypeError):
        module.serialize({"a": b"bytes"})


def test_every_type_is_deserialized_to_the_same_entries(tmp_path):
    entries = {dtype: (dtype, [4, 3]) for dtype in BITS} | {"empty": ("F32", [0, 2]), "scalar": ("I16", [])}
    data = write(tmp_path / "file", entries).read_bytes()
    assert dict(headrace.deserialize(data)) == dict(safetensors.deserialize(data))
    with pytest.raises(headrace.SafetensorError):
        headrace.deserialize(data[:-1])


@pytest.mark.parametrize("tensor", [torch.ones(9)[2:4], torch.ones(3, device="meta")])
def test_a_storage_is_described_alike(tensor):
    for name in ("storage_ptr", "storage_size"):
        assert getattr(headrace.torch, name)(tensor) == getattr(safetensors.torch, name)(tensor)
