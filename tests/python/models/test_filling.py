"""headrace.load_into, against load_state_dict."""

import copy
import os
import sys

import pytest
import torch
from safetensors.torch import save_file
from torch import nn

import headrace
from headrace._models import writes
from python_support import MIB, bytes_of, write_many


def assert_same(actual, expected):
    assert (actual.dtype, actual.shape, bytes_of(actual)) == (expected.dtype, expected.shape, bytes_of(expected))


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
    monkeypatch.setattr(writes, "_BATCH_BYTES", 100)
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


def test_an_untouched_model_that_memory_could_not_hold_is_refused_before_anything_is_written(tmp_path, monkeypatch):
    monkeypatch.setattr(writes.Writes, "run", lambda *_: pytest.fail("the kernel would have ended the load"))
    model = {f"t{i}": torch.empty(1 << 30, dtype=torch.uint8) for i in range(4096)}
    with pytest.raises(MemoryError, match=r"cannot fill the model: .* bytes of host memory"):
        headrace.load_into(model, write_many(tmp_path / "model.safetensors", 4096, 1 << 30, sparse=True))


def calls_to_fill(folder, count):
    flat = torch.zeros(2 * count)
    views = {f"t{i}": flat[2 * i : 2 * i + 2] for i in range(count)}
    path, calls = write(folder, {name: torch.ones(2) for name in list(views)[::2]}), []
    sys.setprofile(lambda *_: calls.append(None))
    try:
        missing, _ = headrace.load_into(views, path, strict=False)
    finally:
        sys.setprofile(None)
    assert missing == list(views)[1::2] and flat.tolist() == [1, 1, 0, 0] * (count // 2)
    return len(calls)


def test_the_work_for_views_of_one_buffer_grows_as_their_number_does(tmp_path):
    assert calls_to_fill(tmp_path, 4000) < 11 * calls_to_fill(tmp_path, 400)


@pytest.mark.parametrize("through", ["load_into", "load_model"])
def test_a_file_that_is_cut_short_gives_a_list_of_the_tensors_that_are_not_new(tmp_path, monkeypatch, through):
    model = nn.Sequential(*(nn.Linear(1024, 1024, bias=False) for _ in range(4)))
    path = write(tmp_path, {name: torch.ones_like(tensor) for name, tensor in model.state_dict().items()})
    run = writes.Writes.run
    monkeypatch.setattr(writes.Writes, "run", lambda *arguments: (os.truncate(path, 10 * MIB), run(*arguments)))
    with pytest.raises(headrace.HeadraceError, match=r"model\.safetensors.*model is damaged.*'3\.weight'") as caught:
        (headrace.load_into if through == "load_into" else headrace.torch.load_model)(model, path)
    assert {"2.weight", "3.weight"} <= set(caught.value.damaged)
    assert all((tensor == 1).all() for name, tensor in model.state_dict().items() if name not in caught.value.damaged)


def test_an_interrupt_keeps_its_type_and_lists_only_what_is_not_new(tmp_path):
    shared = torch.zeros(2, 3).t()
    model = {"direct": torch.zeros(4), "copied": shared, "tied": shared}
    path = write(tmp_path, {name: torch.ones(tensor.shape) for name, tensor in model.items()})
    model["early"] = model["direct"][:2]
    with pytest.raises(KeyboardInterrupt, match="model is damaged") as caught, pytest.MonkeyPatch.context() as patch:
        patch.setattr(writes.Writes, "_copy", lambda *_: exec("raise KeyboardInterrupt"))
        headrace.load_into(model, path)
    assert caught.value.damaged == ["copied", "tied"] and model["direct"].all()


@pytest.mark.parametrize(
    "rename",
    [
        {"": "net", "old": "net.1", "old.b": "net.1.bias", "head": None},
        lambda name: {"old.weight": "net.1.weight", "old.b": "net.1.bias", "older": "net.older"}.get(name),
    ],
)
def test_names_are_changed_or_left_out_by_a_mapping_or_a_function(tmp_path, rename):
    state = {"old.weight": torch.rand(2, 6), "old.b": torch.rand(2), "older": torch.rand(1), "head.w": torch.rand(1)}
    model = {"net.1.weight": torch.zeros(2, 3), "net.1.bias": torch.zeros(2), "net.older": torch.zeros(1)}
    slices = {"old.weight": (..., slice(3, 6))}
    assert headrace.load_into(model, write(tmp_path, state), rename=rename, slices=slices) == ([], [])
    for tensor, expected in zip(
        model.values(), (state["old.weight"][:, 3:], state["old.b"], state["older"]), strict=True
    ):
        assert_same(tensor, expected)


def test_a_renaming_that_is_ambiguous_or_wrong_is_named(saved):
    with pytest.raises(headrace.HeadraceError, match=r"rename gives both '[23].weight' and '[23].weight' the name"):
        headrace.load_into(network(), saved[0], rename={"2": "3"})
    with pytest.raises(TypeError, match="rename must give a str or None"):
        headrace.load_into(network(), saved[0], rename=len)
    result = headrace.load_into(network(), saved[0], rename={"2": "9"}, strict=False)
    assert result == (["2.weight"], ["2.weight"])


@pytest.mark.parametrize("stored", ["", "_orig_mod."])
@pytest.mark.parametrize("compiled", ["whole", "layer", "nothing"])
def test_a_compiled_model_and_a_plain_one_take_each_others_checkpoints(tmp_path, saved, stored, compiled):
    plain = network()
    model = torch.compile(plain, backend="eager") if compiled == "whole" else copy.copy(plain)
    if compiled == "layer":
        model = nn.Sequential(*plain[:3], torch.compile(plain[3], backend="eager"))
    path = write(tmp_path, {stored + name: tensor for name, tensor in saved[1].items()})
    assert headrace.load_into(model, path) == ([], [])
    for name, tensor in plain.state_dict().items():
        assert_same(tensor, saved[1][name])
