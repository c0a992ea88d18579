"""load_into runs a model's load hooks, to the result that load_state_dict gives."""

import pytest
import torch
from safetensors.torch import load_file, save_file
from torch import nn

import headrace
from python_support import Allocations


class Derived(nn.Linear):
    def __init__(self):
        super().__init__(3, 3)
        self.register_load_state_dict_post_hook(lambda module, _: module.refresh())
        self.refresh()

    def refresh(self):
        self.scaled = 2 * self.weight.detach()

    def forward(self, x):
        return x @ self.scaled


class Blended(nn.Linear):
    """Its hook needs the old values beside the stored ones."""

    def __init__(self):
        super().__init__(3, 3)
        self.register_load_state_dict_pre_hook(Blended.blend)

    def blend(self, state, prefix, *_):
        state[f"{prefix}weight"] = (state[f"{prefix}weight"] + self.weight) / 2
        if f"{prefix}shift" in state:
            state[f"{prefix}bias"] = state.pop(f"{prefix}shift")


class Transposed(nn.Linear):
    def __init__(self):
        super().__init__(3, 3)

    def _load_from_state_dict(self, state, prefix, *rest):
        state[f"{prefix}weight"] = state[f"{prefix}weight"].t()
        super()._load_from_state_dict(state, prefix, *rest)


class Stateful(nn.Linear):
    def __init__(self):
        super().__init__(3, 3)
        self.gain = 1.0

    def get_extra_state(self):
        return torch.tensor(self.gain)

    def set_extra_state(self, state):
        self.gain = float(state)

    def forward(self, x):
        return super().forward(x) * self.gain


class Negating(nn.Sequential):
    def load_state_dict(self, state, **options):
        super().load_state_dict({name: -tensor for name, tensor in state.items()}, **options)


def build(layer, outer=nn.Sequential, tied=False):
    torch.manual_seed(0)
    model = outer(layer(), nn.Linear(3, 3))
    if tied:
        model[1].weight = model[0].weight
    return model


def store(folder, model, change=lambda name: name):
    state = {change(name): torch.randn(tensor.shape) for name, tensor in model.state_dict().items()}
    save_file(state, folder / "model.safetensors")
    return folder / "model.safetensors"


def assert_same_output(model, expected):
    assert torch.equal(model(torch.eye(3)), expected(torch.eye(3)))


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("outer", [nn.Sequential, Negating])
@pytest.mark.parametrize("layer", [Derived, Blended, Transposed, Stateful])
def test_the_model_computes_what_it_does_after_load_state_dict(tmp_path, layer, outer, tied):
    model, expected = build(layer, outer, tied), build(layer, outer, tied)
    path, places = store(tmp_path, model), [tensor.data_ptr() for tensor in model.parameters()]
    expected.load_state_dict(load_file(path))
    if tied and layer is Derived and outer is nn.Sequential:
        expected[0].refresh()  # PyTorch ran the hook before the tied weight's last name was loaded
    reports = []
    assert headrace.load_into(model, path, progress=lambda *now: reports.append(now)) == ([], [])
    assert_same_output(model, expected)
    assert [tensor.data_ptr() for tensor in model.parameters()] == places
    assert reports == sorted(reports) and [done == total for done, total in reports].count(True) == 1


@pytest.mark.parametrize("layer", [Derived, Blended, Transposed, Stateful])
def test_load_model_runs_them_too(tmp_path, layer):
    model, expected = build(layer), build(layer)
    expected.load_state_dict(load_file(path := store(tmp_path, model)))
    headrace.torch.load_model(model, path)
    assert_same_output(model, expected)


@pytest.mark.parametrize(("layer", "waiting"), [(Derived, 0), (Blended, 2), (Stateful, 1)])
def test_only_the_tensors_that_a_hook_sees_take_memory_of_their_own(tmp_path, layer, waiting):
    path = store(tmp_path, model := build(layer))
    with Allocations() as allocations:
        headrace.load_into(model, path)
    assert allocations.count == waiting


@pytest.mark.parametrize("wrap", [lambda model: model, lambda model: torch.compile(model, backend="eager")])
def test_without_strict_a_hook_gets_the_names_that_the_model_lacks(tmp_path, wrap):
    model, expected = build(Blended), build(Blended)
    path = store(tmp_path, model, lambda name: name.replace("bias", "shift"))
    expected.load_state_dict(load_file(path), strict=False)
    missing, unexpected = headrace.load_into(wrap(model), path, strict=False)
    assert ([name.removeprefix("_orig_mod.") for name in missing], unexpected) == (["1.bias"], ["1.shift"])
    assert_same_output(model, expected)


def test_a_hook_that_fails_leaves_a_model_that_is_called_damaged(tmp_path):
    model = build(Blended)
    model[0].register_load_state_dict_pre_hook(lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError, match="model is damaged") as caught:
        headrace.load_into(model, store(tmp_path, model))
    assert caught.value.damaged == ["0.weight", "0.bias"]


def test_strict_notices_a_tensor_that_a_hook_dropped(tmp_path):
    model = build(Blended)
    model[0].register_load_state_dict_pre_hook(lambda _, state, *rest: state.pop("0.bias"))
    with pytest.raises(headrace.HeadraceError, match=r"missing from it: \['0.bias'\].*damaged.*\['0.bias'\]"):
        headrace.load_into(model, store(tmp_path, model))
