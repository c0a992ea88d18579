"""headrace.load: folders, indexes, chosen tensors, warnings and progress."""

import json
import warnings

import numpy as np
import pytest
import safetensors.torch
import torch

import headrace
from python_support import MIB, assert_same, bytes_of, stored_bytes, write, write_many


@pytest.fixture
def path(tmp_path):
    return write_many(tmp_path / "model.safetensors", 4, MIB)


@pytest.fixture
def shards(tmp_path):
    """A folder whose first shard has a stale copy of "b", and a tensor that the index does not list."""
    entry = ("F32", [8])
    write(tmp_path / "one.safetensors", {"a": entry, "b": entry, "extra": entry}, seed=1)
    write(tmp_path / "two.safetensors", {"b": entry}, seed=2)
    index = {"metadata": {}, "weight_map": {"a": "one.safetensors", "b": "two.safetensors"}}
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps(index))
    return tmp_path


def test_the_default_is_torch_on_the_best_device(path):
    tensors = headrace.load(path.parent)
    assert_same(tensors, safetensors.torch.load_file(path))
    assert tensors["t0"].device.type == ("cuda" if torch.cuda.is_available() else "cpu")


@pytest.mark.parametrize(
    ("framework", "kind"), [("pt", torch.Tensor), ("pytorch", torch.Tensor), ("numpy", np.ndarray), ("np", np.ndarray)]
)
def test_frameworks_have_the_names_that_safetensors_gives_them(path, framework, kind):
    assert type(headrace.load(path, "cpu", framework)["t0"]) is kind


def test_named_tensors_come_once_each_in_file_order(path):
    tensors = headrace.load(path, framework="numpy", names=iter(["t3", "t1", "t3"]))
    expected = stored_bytes(path)
    assert [(name, bytes_of(tensor)) for name, tensor in tensors.items()] == [(n, expected[n]) for n in ("t1", "t3")]


def test_no_names_means_no_tensors(path):
    assert headrace.load(path, names=[]) == {}


def test_the_index_decides_and_oddities_warn_at_the_callers_line(shards):
    with pytest.warns(headrace.CheckpointWarning) as caught:
        tensors = headrace.load(shards)
    assert list(tensors) == ["a", "b"]
    assert bytes_of(tensors["b"]) == stored_bytes(shards / "two.safetensors")["b"]
    assert any("extra" in str(warning.message) for warning in caught)
    assert {warning.filename for warning in caught} == {__file__}


def test_unlisted_tensors_load_on_request(shards):
    with warnings.catch_warnings(action="ignore", category=headrace.CheckpointWarning):
        assert set(headrace.load(shards, include_unlisted=True)) == {"a", "b", "extra"}
        assert set(headrace.load(shards, names=["extra"])) == {"extra"}


def test_a_missing_shard_is_named(shards):
    (shards / "two.safetensors").unlink()
    with pytest.raises(FileNotFoundError, match=r"two\.safetensors"):
        headrace.load(shards)


def test_progress_rises_to_the_total_of_the_chosen_tensors(path):
    calls = []
    headrace.load(path, names=["t0", "t2"], progress=lambda done, total: calls.append((done, total)))
    assert calls == sorted(calls)
    assert calls[-1] == (2 * MIB, 2 * MIB)


def test_a_progress_callback_may_load_too(path):
    inner = []
    outer = headrace.load(path, progress=lambda *_: inner.append(headrace.load(path)))
    assert_same(inner[-1], outer)
