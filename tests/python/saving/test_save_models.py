"""save_model and load_model, against those of safetensors."""

import copy

import pytest
import safetensors.torch
import torch
from save_support import facts, with_sorted_metadata
from torch import nn

import headrace.torch
from headrace._frameworks import torch as _torch


class Swapping(nn.Linear):
    """Its loading needs the values that it had before."""

    def _load_from_state_dict(self, state, prefix, *rest):
        state[prefix + "bias"] = state[prefix + "bias"] + self.bias
        super()._load_from_state_dict(state, prefix, *rest)


def keep_old_weight(module, state, prefix, *_):
    state[prefix + "weight"] = module.weight.detach().clone()


def make(kind, seed=0):
    torch.manual_seed(seed)
    model = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), Swapping(4, 4) if kind == "override" else nn.Linear(4, 4))
    if kind == "tied":
        model[2].weight = model[0].weight
        model[1].register_buffer("row", model[0].weight.detach()[1])
    elif kind == "transposed":
        model[0].weight = nn.Parameter(torch.randn(4, 4).T)
    elif kind == "hook":
        model[0].register_load_state_dict_pre_hook(keep_old_weight)
    elif kind == "longer":
        model.append(nn.Linear(4, 2))
    elif kind == "wider":
        model[2] = nn.Linear(4, 5)
    elif kind == "integers":
        model[1].running_mean = torch.arange(4)
    return model.to(torch.bfloat16) if kind == "bf16" else model


KINDS = ["plain", "tied", "transposed", "bf16", "hook", "override", "longer", "wider", "integers"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("metadata", [None, {"2.weight": "mine"}])
def test_save_model_writes_the_references_bytes_and_leaves_the_metadata_alone(tmp_path, kind, metadata):
    given = copy.copy(metadata)
    headrace.torch.save_model(make(kind), tmp_path / "ours", given)
    safetensors.torch.save_model(make(kind), tmp_path / "theirs", copy.copy(metadata))
    assert (tmp_path / "ours").read_bytes() == with_sorted_metadata((tmp_path / "theirs").read_bytes())
    assert given == metadata


def outcome(load_model, kind, path, strict):
    model = make(kind, seed=1)
    try:
        result = load_model(model, path, strict)
    except RuntimeError as error:
        result = str(error)
    return result, facts(model.state_dict())


@pytest.mark.parametrize("stored", ["plain", "tied", "bf16", "longer"])
def test_load_model_gives_the_references_result_message_and_model(tmp_path, stored):
    safetensors.torch.save_model(make(stored), tmp_path / "a")
    for kind in KINDS:
        for strict in (True, False):
            ours = outcome(headrace.torch.load_model, kind, tmp_path / "a", strict)
            assert ours == outcome(safetensors.torch.load_model, kind, tmp_path / "a", strict), (kind, strict)


def test_load_model_allocates_no_tensor_for_an_ordinary_model(tmp_path, monkeypatch):
    headrace.torch.save_model(make("tied"), tmp_path / "a")
    model, allocated = make("tied", seed=1), []
    monkeypatch.setattr(_torch.Torch, "allocator", lambda *_: allocated.append)
    assert headrace.torch.load_model(model, tmp_path / "a") == (set(), [])
    assert facts(model.state_dict()) == facts(make("tied").state_dict())
    assert not allocated


def test_without_force_contiguous_a_transposed_weight_is_refused(tmp_path):
    with pytest.raises(ValueError, match="force_contiguous"):
        headrace.torch.save_model(make("transposed"), tmp_path / "a", force_contiguous=False)


def views(*ranges):
    model, flat = nn.Module(), torch.randn(8)
    for number, (begin, end) in enumerate(ranges):
        model.register_buffer(f"b{number}", flat[begin:end])
    return model


@pytest.mark.parametrize("ranges", [[(0, 4), (4, 8)], [(0, 8), (1, 2), (5, 6)]], ids=["apart", "within one"])
def test_views_of_a_flat_buffer_make_the_round_trip(tmp_path, ranges):
    saved, loaded = views(*ranges), views(*ranges)
    headrace.torch.save_model(saved, tmp_path / "a")
    assert headrace.torch.load_model(loaded, tmp_path / "a") == (set(), [])
    assert facts(loaded.state_dict()) == facts(saved.state_dict())


def test_overlapping_views_of_which_none_is_whole_are_refused(tmp_path):
    with pytest.raises(RuntimeError, match="none covers"):
        headrace.torch.save_model(views((0, 5), (3, 8)), tmp_path / "a")
