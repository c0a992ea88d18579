"""PyTorch's files, modules and process groups, with an address."""

import os
from dataclasses import replace

import huggingface_hub
import pytest
import safetensors.numpy
import torch
from remote_support import command, weights

import headrace
from headrace import distributed
from headrace.torch import load_pt
from ranks_support import on_ranks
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
    assert len(web.distinct()) <= 3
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


def test_lazy_and_load_into_take_an_address(web, tmp_path):
    stored, filled = torch.nn.Linear(300, 300), torch.nn.Linear(300, 300)
    web.files["model.safetensors"] = safetensors.numpy.save({n: t.numpy() for n, t in stored.state_dict().items()})
    headrace.load_into(filled, web.url)
    assert torch.equal(filled.weight, stored.weight) and torch.equal(headrace.lazy(web.url)["weight"], stored.weight)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_ranks_load_a_url_and_hash_and_cache_what_comes_from_the_hub(hub):
    def load_together(address):
        def body(rank):
            try:
                loaded = distributed.load(address, "cpu", budget=2 << 20)
            except (headrace.HeadraceError, distributed.RankError) as error:
                return "do not have its hash" in str(error) and "wrong hash"
            return all((loaded[name].numpy() == tensors[name]).all() for name in tensors)

        return on_ranks(2, body)

    tensors = weights()
    hub.files["model.safetensors"] = file = safetensors.numpy.save(tensors)
    assert load_together(f"{hub.url}/bytes/model.safetensors") == [True, True]
    hub.cdn.spoil(lambda reply: replace(reply, body=bytes(len(reply.body))), -1, lambda it: it.range[1] == len(file))
    assert load_together("hf://owner/name") == ["wrong hash"] * 2
    hub.cdn.fault = lambda request, reply: reply
    assert load_together("hf://owner/name") == [True, True]
    assert huggingface_hub.try_to_load_from_cache("owner/name", "model.safetensors")
