"""Any chain of views, reads and writes gives what plain tensors give, in every alias."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from lazy_support import assert_same
from safetensors.torch import save_file

import headrace

pytestmark = pytest.mark.usefixtures("both_ways")
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
FLOATS = (torch.float32, torch.bfloat16, torch.float16, torch.float64)


def dim(x, n):
    return n % max(x.ndim, 1)


def into(target, x):
    target.copy_(x)
    return target.cpu()


def columns(x, n, _):
    target = torch.zeros((*x.shape[:-1], 2 * x.shape[-1] + 1), dtype=x.dtype, device=DEVICE)
    target[..., 1::2].copy_(x) if n % 2 else target.narrow(-1, 1, x.shape[-1]).copy_(x)
    return target.cpu()


def assign_data(x, *_):
    holder = torch.zeros(1, dtype=x.dtype)
    holder.data = x
    return holder


def fill_through_numpy(x, n, _):
    x.numpy()[...] = n
    return x


STEPS = {
    "narrow": lambda x, n, m: x.narrow(dim(x, n), m % 3, max(x.shape[dim(x, n)] - m % 3 - n % 2, 0)),
    "step": lambda x, n, m: x[n % 2 :: m % 3 + 1],
    "last": lambda x, n, m: x[..., n % 3 : m + 2],
    "select": lambda x, n, m: x.select(dim(x, n), m % 2),
    "split": lambda x, n, m: x.split(m % 3 + 1, dim(x, n))[-1],
    "unsafe_split": lambda x, n, m: x.unsafe_split(m % 3 + 1, dim(x, n))[0],
    "chunk": lambda x, n, m: torch.chunk(x, 2, dim(x, n))[m % 2],
    "unbind": lambda x, n, m: x.unbind(dim(x, n))[0],
    "transpose": lambda x, n, m: x.transpose(dim(x, n), dim(x, m)),
    "view": lambda x, n, m: x.view(n % 3 + 1, -1),
    "reshape": lambda x, n, m: x.reshape(-1, m % 4 + 1),
    "flatten": lambda x, n, m: x.flatten(),
    "unsqueeze": lambda x, n, m: x[None].squeeze(-1),
    "expand": lambda x, n, m: x.expand(2, *x.shape),
    "diagonal": lambda x, n, m: x.diagonal(n % 2),
    "unfold": lambda x, n, m: x.unfold(dim(x, n), 2, m % 3 + 1),
    "reinterpret": lambda x, n, m: x.view((torch.uint8, torch.int16, torch.int32)[n % 3]),
    "data": lambda x, n, m: x.data if n % 2 else x.detach(),
    "contiguous": lambda x, n, m: x.contiguous(),
    "cast": lambda x, n, m: x.to(FLOATS[n % 4]),
    "clone": lambda x, n, m: x.clone(),
    "to": lambda x, n, m: x.to(DEVICE, FLOATS[n % 4], copy=True).cpu(),
    "copy": lambda x, n, m: into(torch.zeros(x.shape, dtype=(*FLOATS, x.dtype)[n % 5], device=DEVICE), x),
    "copy turned": lambda x, n, m: into(torch.zeros(x.shape[::-1], device=DEVICE).permute([*range(x.ndim)][::-1]), x),
    "copy columns": columns,
    "broadcast": lambda x, n, m: into(torch.zeros((2, *x.shape), dtype=x.dtype, device=DEVICE), x),
    "sum": lambda x, n, m: x.sum(dim(x, n)),
    "add": lambda x, n, m: x + x,
    "cat": lambda x, n, m: torch.cat([x, x], dim(x, n)),
    "pick": lambda x, n, m: x[[0, m % 2]],
    "item": lambda x, n, m: torch.tensor(x[(0,) * x.ndim].item()),
    "list": lambda x, n, m: torch.tensor(x.tolist()),
    "add_": lambda x, n, m: x.add_(n),
    "assign": lambda x, n, m: x.__setitem__(0, m) or x,
    "copy_": lambda x, n, m: x.copy_(x.flip(dim(x, n))),
    "out": lambda x, n, m: torch.neg(x.clone(), out=x),
    "foreach": lambda x, n, m: torch._foreach_mul_([x], 2)[0],
    "transpose_": lambda x, n, m: x.transpose_(0, -1),
    "unsqueeze_": lambda x, n, m: x.unsqueeze_(0),
    "assign data": assign_data,
    "numpy": fill_through_numpy,
}
small = st.integers(0, 11)


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    torch.manual_seed(0)
    tensors = {
        "cube": torch.randn(4, 6, 8),
        "matrix": torch.randn(6, 6).bfloat16(),
        "column": torch.randn(6, 1).double(),
        "integers": torch.arange(24, dtype=torch.int32).view(3, 8),
        "scalar": torch.tensor(1.5),
    }
    save_file(tensors, path := tmp_path_factory.mktemp("chains") / "model.safetensors")
    return path, tensors


@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(
    name=st.sampled_from(["cube", "cube", "matrix", "column", "integers", "scalar"]),
    steps=st.lists(
        st.tuples(st.sampled_from(list(STEPS)), st.sampled_from([-1, -1, -1, 0, -2]), small, small),
        min_size=3,
        max_size=8,
    ),
    inference=st.tuples(st.booleans(), st.booleans()),
    checks_inside=st.booleans(),
)
def test_a_chain_gives_what_plain_tensors_give(checkpoint, name, steps, inference, checks_inside):
    path, stored = checkpoint
    with headrace.lazy(path) as tensors:
        with torch.inference_mode(all(inference)):
            pairs = [(tensors[name], stored[name].clone())]
        with torch.inference_mode(inference[0]):
            for step, which, n, m in steps:
                lazy, plain = pairs[max(which, -len(pairs))]
                try:
                    expected = STEPS[step](plain, n, m)
                except (RuntimeError, IndexError, TypeError, ValueError) as error:
                    with pytest.raises(type(error)):
                        STEPS[step](lazy, n, m)
                    continue
                pairs.append((STEPS[step](lazy, n, m), expected))
                assert pairs[-1][0].stride() == expected.stride() or not expected.numel()
        if checks_inside:
            pairs = [(lazy.clone(), plain) for lazy, plain in [*pairs, (tensors[name], pairs[0][1])]]
    for lazy, plain in pairs:
        assert_same(lazy, plain)
