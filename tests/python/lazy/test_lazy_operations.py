"""Operations that take a way of their own through PyTorch. Each gives, and leaves, what it does with plain tensors."""

import pytest
import torch
import torch._decomp  # adds kernels in Python, as torch.compile and the engines do
from lazy_support import assert_same
from safetensors.torch import load_file, save_file
from torch._dispatch.python import enable_python_dispatcher
from torch._subclasses import FakeTensorMode
from torch.autograd import forward_ad
from torch.nn import functional
from torch.nn.utils import rnn
from torch.utils._python_dispatch import TorchDispatchMode

import headrace
import headrace.torch

pytestmark = pytest.mark.usefixtures("both_ways")
torch.manual_seed(0)
X = torch.randn(4, 6)
STORED = {"w": torch.randn(4, 6), "mean": torch.randn(6), "var": torch.rand(6), "n": torch.tensor(7)}
STORED |= {"scale": torch.tensor(0.5), "flag": torch.tensor(True), "phase": torch.tensor(1 + 2j)}
STORED |= {"sizes": torch.tensor([3, 1])}


def gradient_through_a_narrowed_view(tensors):
    addend = torch.ones(6, requires_grad=True)
    tensors["w"].narrow(0, 1, 2).add_(addend)
    return torch.autograd.grad((tensors["w"] * X).sum(), addend)[0]


def gradient_through_a_copy(tensors):
    leaf = torch.ones(4, 6, requires_grad=True)
    return torch.autograd.grad(((leaf * 2).copy_(tensors["w"]) + leaf).sum(), leaf)[0]


def tangent_after_a_copy(tensors):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(forward_ad.make_dual(X.clone(), X.clone()).copy_(tensors["w"])).tangent


def copy_to_an_inference_tensor(tensors):
    with torch.inference_mode():
        target = torch.zeros(4, 6)
    with pytest.raises(RuntimeError, match="Inplace update to inference tensor"):
        target.copy_(tensors["w"])
    return target


class Tagged(torch.Tensor):
    pass


def beside_another_class(tensors):
    other = X.clone().as_subclass(Tagged)
    results = (other + tensors["w"], tensors["w"] * other, functional.layer_norm(other, (6,), tensors["var"]))
    return torch.tensor([type(result) is Tagged for result in (*results, other.copy_(tensors["w"]))])


def encoder_with_a_lazy_weight(tensors):
    """Its fast path gives zeros for the padding."""
    layer = torch.nn.TransformerEncoderLayer(6, 2, 4, batch_first=True)
    encoder = torch.nn.TransformerEncoder(layer, 1).eval()
    encoder.layers[0].linear1.weight = torch.nn.Parameter(tensors["w"])
    with torch.no_grad():
        return encoder(X[None], src_key_padding_mask=torch.tensor([[False, False, True, True]]))[0, 2:]


class Log(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.names = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        self.names.append(function.overloadpacket.__name__)
        return function(*args, **(kwargs or {}))


def copy_under_a_mode(tensors):
    target = torch.zeros(4, 6)
    with Log() as log:
        target.copy_(tensors["w"].as_strided((4, 6), (6, 1)))
    return target * log.names.count("copy_")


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
    "gradient through a copy": gradient_through_a_copy,
    "tangent": tangent_after_a_copy,
    "versions": lambda t: torch.tensor([torch.zeros(4, 6).copy_(t[name])._version for name in ("w", "mean", "flag")]),
    "inference tensor": copy_to_an_inference_tensor,
    "vmap": lambda t: torch.vmap(lambda row: row.clone().copy_(t["mean"]))(X),
    "mode": copy_under_a_mode,
    "another class": beside_another_class,
    "encoder": encoder_with_a_lazy_weight,
}


@pytest.mark.filterwarnings("ignore:.*(nested tensors|torch.jit.script)")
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


@pytest.mark.skipif(not hasattr(torch.library, "get_kernel"), reason="needs PyTorch 2.9")
def test_a_mode_still_sees_operations_on_other_tensors_whole(tmp_path):
    save_file(STORED, tmp_path / "model.safetensors")
    with headrace.lazy(tmp_path), torch.inference_mode():
        x, sizes = X.clone(), STORED["sizes"].clone()
        with Log() as log:
            x.tensor_split(sizes), torch._pad_packed_sequence(x, sizes, False, 0, -1)
            torch.choose_qparams_optimized(x, 6, 20, 0.16, 4)
    assert log.names == ["tensor_split", "_pad_packed_sequence", "choose_qparams_optimized"]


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
