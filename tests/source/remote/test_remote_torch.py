"""Files of torch.save on a server."""

import os

import pytest
import torch
from remote_support import command

import headrace
from headrace.torch import load_pt
from torch_files import assert_same_nest, awkward, repack, saved, values

TENSORS = awkward() | {f"layer.{i}": torch.full((1000 + i,), i) for i in range(200)}


def assert_loads(address):
    loaded = headrace.load(address, device="cpu", framework="torch")
    assert {name: values(tensor) for name, tensor in loaded.items()} == {n: values(t) for n, t in TENSORS.items()}


@pytest.mark.parametrize("zipped", [True, False])
def test_opening_takes_a_few_requests_however_many_storages(web, tmp_path, zipped):
    path = saved(tmp_path / "m.pt", TENSORS, _use_new_zipfile_serialization=zipped)
    web.files["m.pt"] = path.read_bytes()
    assert headrace.inspect(f"{web.url}/m.pt").tensors == headrace.inspect(path).tensors
    assert len(web.requests) <= 3
    assert_loads(f"{web.url}/m.pt")


def test_another_zip_writers_places_are_read_and_not_guessed(web, tmp_path):
    web.files["m.pt"] = repack(saved(tmp_path / "m.pt", TENSORS)).read_bytes()
    assert_loads(f"{web.url}/m.pt")


def test_a_folder_loads_and_converts(web, tmp_path):
    path = saved(tmp_path / "m.pt", TENSORS)
    web.files = {"m/pytorch_model.bin": path.read_bytes(), "m/config.json": b"{}", "m/merges.txt": b"a b"}
    assert_same_nest(load_pt(f"{web.url}/m/pytorch_model.bin"), torch.load(path, weights_only=True))
    command("convert", f"{web.url}/m", "out")
    assert sorted(os.listdir("out")) == ["config.json", "merges.txt", "model.safetensors"]
    assert (tmp_path / "out/merges.txt").read_text() == "a b"
    assert_loads("out")
