"""headrace.load_into, against load_state_dict."""

import copy

import pytest
import torch
from safetensors.torch import save_file
from slices_support import assert_same
from torch import nn

import headrace
from headrace._models import filling as _filling


def network():
    model = nn.Sequential(nn.Conv2d(3, 4, 2), nn.BatchNorm2d(4), nn.Embedding(7, 5), nn.Linear(5, 7))
    model.register_buffer("scratch", torch.ones(2), persistent=False)
    return model


@pytest.fixture
def saved(tmp_path):
    torch.manual_seed(0)
    state = {name: (torch.randn(tensor.shape) * 9).to(tensor.dtype) for name, tensor in network().state_dict().items()}
    return write(tmp_path, state), state


def write(folder, state):
    save_file(state, folder / "model.safetensors")
    return folder / "model.safetensors"


def assert_filled_as_pytorch_would(model, path, state):
    expected = copy.deepcopy(model)
    expected.load_state_dict(state, strict=False)
    places = {name: (tensor.data_ptr(), tensor.stride()) for name, tensor in model.state_dict().items()}
    assert headrace.load_into(model, path) == ([], [])
    for name, tensor in model.state_dict().items():
        assert (tensor.data_ptr(), tensor.stride()) == places[name]
        assert_same(tensor, expected.state_dict()[name])


def test_each_tensor_is_filled_where_it_is_in_its_own_type_and_layout(saved, monkeypatch):
    monkeypatch.setattr(_filling, "_BATCH_BYTES", 100)
    model = network()
    model[0].to(torch.bfloat16, memory_format=torch.channels_last)
    model[1].half().num_batches_tracked = torch.tensor(0, dtype=torch.int32)
    model[2].to(torch.float8_e4m3fn)
    model[3].double().weight = nn.Parameter(torch.zeros(5, 7).t())
    assert_filled_as_pytorch_would(model, *saved)


@pytest.mark.parametrize("dropped", [None, "2.weight", "3.weight"])
def test_one_name_is_enough_for_tied_tensors_and_the_last_wins(tmp_path, saved, dropped):
    model, state = network(), {name: tensor for name, tensor in saved[1].items() if name != dropped}
    model[3].weight = model[2].weight
    assert_filled_as_pytorch_would(model, write(tmp_path, state), state)


def test_views_that_overlap_are_filled_in_order_and_leave_the_rest_alone(tmp_path):
    base = torch.zeros(3, 6)
    views = {"columns": base[:, 1:3], "row": base[1], "inner": base[1, 4:], "outer": base[2, 3:]}
    path = write(tmp_path, {"row": torch.full((6,), 1.0), "columns": torch.full((3, 2), 2.0)})
    assert headrace.load_into(views, path, strict=False) == (["outer"], [])
    assert base.tolist() == [[0, 2, 2, 0, 0, 0], [1, 1, 1, 1, 1, 1], [0, 2, 2, 0, 0, 0]]


def test_odd_names_are_reported_or_refused_before_anything_is_written(saved):
    path, state = saved
    model = {"0.bias": torch.zeros(4), "absent": torch.zeros(1)}
    with pytest.raises(headrace.HeadraceError, match=r"missing from it: \['absent'\]; not in the model: .* and 1 more"):
        headrace.load_into(model, path)
    assert not model["0.bias"].any()
    result = headrace.load_into(model, path, strict=False)
    assert (result.missing, set(result.unexpected)) == (["absent"], state.keys() - {"0.bias"})
    assert_same(model["0.bias"], state["0.bias"])


def shrunk(size):
    """As FSDP leaves a parameter whose storage it has freed."""
    tensor = torch.zeros(40)[5:].view(7, 5)
    tensor.untyped_storage().resize_(size)
    return tensor


@pytest.mark.parametrize(
    ("bad", "words"),
    [
        (torch.zeros(5, 7), r"gives the shape \[7, 5\], and the model has \[5, 7\]"),
        (torch.zeros(7, 5, device="meta"), "no memory yet"),
        (torch.zeros(5).expand(7, 5), "expanded"),
        (torch.zeros(7, 5).to_sparse(), "not a plain dense tensor"),
        (shrunk(0), "storage was freed"),
        (shrunk(159), "storage was freed"),
        ("text", "not a tensor"),
    ],
)
def test_a_tensor_that_cannot_be_filled_is_refused_before_anything_is_written(saved, bad, words):
    model = {"0.bias": torch.zeros(4), "3.weight": bad}
    with pytest.raises(headrace.HeadraceError, match=words):
        headrace.load_into(model, saved[0], strict=False)
    assert not model["0.bias"].any()


def test_a_copy_that_state_dict_makes_is_refused_and_a_view_is_filled(saved):
    path, state = saved
    model, copying = network(), True

    def hook(module, tensors, prefix, _):
        tensors[f"{prefix}bias"] = module.bias.half() if copying else module.bias.detach()

    model[3].register_state_dict_post_hook(hook)
    with pytest.raises(headrace.HeadraceError, match=r"'3\.bias' cannot be filled in place: .* a copy"):
        headrace.load_into(model, path)
    copying = False
    headrace.load_into(model, path)
    assert_same(model[3].bias.detach(), state["3.bias"])


def test_a_rank_fills_its_share_and_progress_ends_once_at_the_total(saved):
    path, state = saved
    with torch.inference_mode():
        model = {"2.weight": torch.zeros(7, 2, dtype=torch.half), "3.weight": torch.zeros(2, 7).t()}
    reports = []
    headrace.load_into(
        model, path, strict=False, slices=lambda *_: (..., slice(2, 4)), progress=lambda *now: reports.append(now)
    )
    assert_same(model["2.weight"], state["2.weight"][:, 2:4].half())
    assert_same(model["3.weight"], state["3.weight"][:, 2:4])
    assert reports == sorted(reports) and reports.count((84, 84)) == 1 and reports[-1] == (84, 84)


def test_autograd_notices_that_a_saved_parameter_has_changed(saved):
    model = network()
    loss = model[3].weight.square().sum()
    headrace.load_into(model, saved[0])
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_extra_state_is_named_as_what_cannot_be_filled(tmp_path):
    class Stateful(torch.nn.Linear):
        def get_extra_state(self):
            return torch.ones(1)

    model = torch.nn.Sequential(Stateful(2, 2))
    headrace.torch.save_file(model.state_dict(), tmp_path / "model.safetensors")
    with pytest.raises(headrace.HeadraceError, match=r"strict is on; extra state, .*: \['0._extra_state'\]$"):
        headrace.load_into(model, tmp_path)
    assert headrace.load_into(model, tmp_path, strict=False) == ([], ["0._extra_state"])
