"""Operations that take a way of their own through PyTorch. Each gives, and leaves, what it does with plain tensors."""

import pytest
import torch
import torch._decomp  # adds kernels in Python, as torch.compile and the engines do
from lazy_support import assert_same
from safetensors.torch import load_file, save_file
from torch._dispatch.python import enable_python_dispatcher
from torch._subclasses import FakeTensorMode
from torch.nn import functional
from torch.nn.utils import rnn

import headrace
import headrace.torch

torch.manual_seed(0)
X = torch.randn(4, 6)
STORED = {"w": torch.randn(4, 6), "mean": torch.randn(6), "var": torch.rand(6), "n": torch.tensor(7)}
STORED |= {"scale": torch.tensor(0.5), "flag": torch.tensor(True), "phase": torch.tensor(1 + 2j)}
STORED |= {"sizes": torch.tensor([3, 1])}


def gradient_through_a_narrowed_view(tensors):
    addend = torch.ones(6, requires_grad=True)
    tensors["w"].narrow(0, 1, 2).add_(addend)
    return torch.autograd.grad((tensors["w"] * X).sum(), addend)[0]


OPERATIONS = {
    "batch_norm": lambda t: functional.batch_norm(X, t["mean"], t["var"]),
    "batch_norm in training": lambda t: functional.batch_norm(X, t["mean"], t["var"], training=True),
    "batch_norm_update_stats": lambda t: torch.batch_norm_update_stats(X, t["mean"], t["var"], 0.1)[0],
    "interpolate": lambda t: functional.interpolate(t["w"][None, None], scale_factor=2, mode="bilinear"),
    "dequantize": lambda t: t["w"].dequantize().zero_(),
    "sparse": lambda t: torch.sparse_coo_tensor([range(6)], t["mean"], check_invariants=True)._values().zero_(),
    "randint_like": lambda t: torch.randint_like(X, t["n"]),
    "list of floats": lambda t: torch.tensor([t["scale"], t["w"][1, 2]]),
    "list of integers": lambda t: torch.tensor([t["n"]]),
    "list of booleans": lambda t: torch.tensor([t["flag"]]),
    "list of complex numbers": lambda t: torch.tensor([t["phase"]]),
    "tensor_split": lambda t: X.tensor_split(t["sizes"].flip(0))[1] + X.tensor_split(t["sizes"][1:])[0].sum(),
    "pad_packed_sequence": lambda t: rnn.pad_packed_sequence(rnn.PackedSequence(t["w"], t["sizes"]))[0],
    "choose_qparams_optimized": lambda t: torch.choose_qparams_optimized(t["mean"], 6, 20, 0.16, 4)[0],
    "set_ with an offset": lambda t: torch.empty(0).set_(t["w"], 2, (2, 3), (6, 1)).mul_(2),
    "set_ on a lazy tensor": lambda t: t["var"].set_(t["w"], 2, (6,), (1,)).mul_(2),
    "gradient": gradient_through_a_narrowed_view,
}


@pytest.mark.parametrize("name", OPERATIONS)
def test_the_result_and_the_side_effects_are_those_of_plain_tensors(tmp_path, name):
    save_file(STORED, tmp_path / "model.safetensors")
    plain = {key: tensor.clone() for key, tensor in STORED.items()}
    torch.manual_seed(1)
    expected = OPERATIONS[name](plain)
    with headrace.lazy(tmp_path) as tensors:
        torch.manual_seed(1)
        assert_same(OPERATIONS[name](tensors), expected)
        for key, tensor in plain.items():
            assert_same(tensors[key], tensor)


def test_the_compilers_tensors_still_get_its_own_kernels(tmp_path):
    save_file(STORED, tmp_path / "model.safetensors")
    with headrace.lazy(tmp_path), enable_python_dispatcher(), FakeTensorMode():
        assert [len(part) for part in torch.empty(6).tensor_split(torch.tensor([2]))] == [2, 4]


def test_views_of_a_pickles_strided_tensors_have_their_values(tmp_path):
    stored = {"turned": X.t(), "gaps": X[1:, ::2], "repeated": X[0].expand(3, 6)}
    torch.save(stored, tmp_path / "model.pt")
    with headrace.lazy(tmp_path / "model.pt") as tensors:
        for name, tensor in stored.items():
            assert_same(tensors[name][1:, 1:3].double(), tensor[1:, 1:3].double())
            assert_same(tensors[name].reshape(-1)[2:7], tensor.reshape(-1)[2:7])


def test_lazy_tensors_are_saved_like_plain_ones_even_over_their_own_file(tmp_path):
    def edited(tensors):
        return {"turned": tensors["w"].t().contiguous(), "half": tensors["var"].half(), "end": tensors["mean"][2:]}

    save_file(STORED, path := tmp_path / "model.safetensors")
    with headrace.lazy(path) as tensors, pytest.raises(RuntimeError, match="share memory"):
        headrace.torch.save_file({"all": tensors["w"], "row": tensors["w"][1]}, path)
    with headrace.lazy(path) as tensors:
        headrace.torch.save_file(edited(tensors), path)
    for name, tensor in edited(STORED).items():
        assert_same(load_file(path)[name], tensor)
