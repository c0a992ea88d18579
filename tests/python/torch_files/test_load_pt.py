"""load_pt against torch.load(weights_only=True)."""

import argparse
import collections
import os
import pickle
import sys

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import headrace
from headrace._loading.catalogue import Catalogue
from headrace.torch import load_pt
from torch_files import assert_same_nest, awkward, bases, repack, saved, views, with_pickle

pytestmark = pytest.mark.filterwarnings("ignore:.*(experimental|deprecated|beta|pickle protocol|parse.*invariant)")
LEGACY = {"_use_new_zipfile_serialization": False}

PLAIN = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.floats(),
    st.text(st.characters(), max_size=4),
    st.binary(min_size=1, max_size=3),
    st.sampled_from([torch.float16, torch.Size([2, 3]), torch.device("cuda:1"), 2j, {1, 2}, collections.Counter("aa")]),
)
KEYS = st.one_of(st.text("ab.1", max_size=3), st.integers(0, 2), st.tuples(st.booleans()))


@st.composite
def nests(draw):
    pool = [draw(views(base)) for base in draw(st.lists(bases(), min_size=1, max_size=3)) for _ in range(2)]
    if pool[0].dtype in (torch.float32, torch.bfloat16):
        pool += [torch.nn.Parameter(pool[0], draw(st.booleans())), pool[1].detach().requires_grad_()]
    leaves = st.integers(0, len(pool) - 1).map(lambda place: pool[place])
    return draw(
        st.recursive(
            leaves | PLAIN if draw(st.booleans()) else leaves,
            lambda inner: st.one_of(
                st.lists(inner, max_size=4),
                st.lists(inner, max_size=4).map(tuple),
                st.dictionaries(KEYS, inner, max_size=4),
                st.dictionaries(KEYS, inner, max_size=4).map(collections.OrderedDict),
            ),
            max_leaves=10,
        )
    )


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(nests())
def test_any_nest_is_what_torch_gives(tmp_path_factory, nest):
    path = saved(tmp_path_factory.mktemp("nests") / "m.pt", nest)
    assert_same_nest(load_pt(path), torch.load(path, weights_only=True))


def odd_tensors():
    noted = torch.ones(2)
    noted.note = "kept"
    scales, points = torch.tensor([0.1, 0.2]), torch.tensor([1, 2])
    return {
        "sparse": torch.eye(3).to_sparse(),
        "csr": torch.eye(3).to_sparse_csr(),
        "quantized": torch.quantize_per_channel(torch.randn(2, 3), scales, points, 0, torch.qint8),
        "conjugate": torch.randn(3, dtype=torch.complex64).conj(),
        "meta": torch.ones(2, device="meta"),
        "noted": noted,
        "nothing": torch.empty(0),
    }


@pytest.mark.parametrize("form", [{}, LEGACY], ids=["zip", "legacy"])
@pytest.mark.parametrize("make", [awkward, odd_tensors, lambda: torch.nn.BatchNorm1d(2).state_dict(), lambda: 3])
def test_both_forms_and_every_kind_of_tensor(tmp_path, form, make):
    path = saved(tmp_path / "m.pt", make(), **form)
    try:
        expected = torch.load(path, weights_only=True)
    except pickle.UnpicklingError:
        assert form
        with pytest.raises(pickle.UnpicklingError, match="headrace convert"):
            load_pt(path)
    else:
        assert_same_nest(load_pt(path), expected)


def as_if_from_a_gpu(path):
    return repack(path, lambda name, content: content.replace(b"X\3\0\0\0cpu", b"X\7\0\0\0cuda:99"))


@pytest.mark.parametrize(
    "location", ["cpu", torch.device("cpu"), "meta", {"cuda:99": "cpu"}, lambda storage, _: storage.clone()]
)
def test_map_location(tmp_path, location):
    path = as_if_from_a_gpu(saved(tmp_path / "m.pt", awkward()))
    assert_same_nest(load_pt(path, location), torch.load(path, location, weights_only=True))


@pytest.mark.parametrize("location", [None, {"cuda:0": "cpu"}, lambda *_: None, "nowhere"])
def test_a_device_that_is_absent_is_refused(tmp_path, location):
    path = as_if_from_a_gpu(saved(tmp_path / "m.pt", awkward()))
    with pytest.raises(RuntimeError) as theirs:
        torch.load(path, location, weights_only=True)
    with pytest.raises(RuntimeError) as ours:
        load_pt(path, location)
    assert str(ours.value) == str(theirs.value)


class Runs:
    def __reduce__(self):
        return os.mkdir, ("ran",)


@pytest.mark.parametrize(
    ("thing", "protocol"),
    [(Runs(), 2), (argparse.Namespace(), 2), (np.ones(2), 2), (torch.nn.ReLU(), 2), (frozenset(), 2), (1, 4)],
)
def test_it_refuses_what_torch_refuses(tmp_path, monkeypatch, thing, protocol):
    monkeypatch.chdir(tmp_path)
    path = saved(tmp_path / "m.pt", [torch.ones(3), thing], pickle_protocol=protocol)
    for load in (lambda path: torch.load(path, weights_only=True), load_pt):
        with pytest.raises(pickle.UnpicklingError):
            load(path)
    assert os.listdir() == ["m.pt"]


def test_classes_that_the_program_allows_are_built(tmp_path):
    path = saved(tmp_path / "m.pt", argparse.Namespace(weight=torch.arange(3)))
    with torch.serialization.safe_globals([argparse.Namespace]):
        assert load_pt(path).weight.tolist() == [0, 1, 2]


def test_a_storage_never_grows(tmp_path):
    """The oldest way to pickle a tensor, which only PyTorch's reader understands: 9 elements of a storage of 4."""
    storage = b"(U\7storagectorch\nFloatStorage\nU\x010U\3cpuK\4tQ"
    path = with_pickle(tmp_path / "m.pt", b"ctorch\nTensor\n)R(" + storage + b"K\0K\x09\x85K\1\x85tb.")
    with pytest.raises(headrace.HeadraceError, match="reaches past"):
        load_pt(path)


def test_a_storage_is_whole_before_a_dict_is_made_of_its_values(tmp_path):
    storage = b"(U\7storagectorch\nFloatStorage\nU\x010U\3cpuK\2tQ"
    path = with_pickle(tmp_path / "m.pt", b"ccollections\nOrderedDict\n" + storage + b"\x85\x85R.")
    repack(path, lambda name, content: content[8:] if name == "data/0" else content)
    assert Catalogue(path, single_file=True, torch_storages=True).files[0].metadata[""] == "objects"
    assert load_pt(path) == torch.load(path, weights_only=True) == {2.0: 3.0}


@pytest.mark.parametrize(
    ("module", "name"),
    [
        ("torch._weights_only_unpickler", "Unpickler"),
        ("torch.serialization", "_serialization_tls"),
        ("torch.serialization", "_validate_device"),
        ("torch._utils", "_validate_loaded_sparse_tensors"),
    ],
)
def test_a_pytorch_without_a_private_name_is_refused_by_name(tmp_path, monkeypatch, module, name):
    path = saved(tmp_path / "m.pt", torch.ones(2))
    monkeypatch.delattr(sys.modules[module], name)
    with pytest.raises(headrace.HeadraceError, match=f"does not fit PyTorch .*{name}.*weights_only=True"):
        load_pt(path)


def test_pythons_own_unpickler_is_never_taken_for_the_restricted_one(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = saved(tmp_path / "m.pt", Runs())
    monkeypatch.setattr(torch._weights_only_unpickler, "Unpickler", pickle._Unpickler)
    with pytest.raises(headrace.HeadraceError, match="does not fit PyTorch"):
        load_pt(path)
    assert os.listdir() == ["m.pt"]


def test_other_formats_are_refused(tmp_path):
    headrace.torch.save_file({"a": torch.ones(1)}, tmp_path / "m.pt")
    with pytest.raises(headrace.HeadraceError, match="not a PyTorch file"):
        load_pt(tmp_path / "m.pt")


DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU"))]


@pytest.mark.parametrize("device", DEVICES)
def test_a_resumed_run_goes_on_as_if_it_had_never_stopped(tmp_path, device):
    def begin():
        model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.Dropout(), torch.nn.Linear(8, 8)).to(device)
        model[2].weight = model[0].weight
        optimizer = torch.optim.AdamW(model.parameters())
        return model, optimizer, torch.optim.lr_scheduler.StepLR(optimizer, 2)

    def train(model, optimizer, schedule):
        for _ in range(3):
            optimizer.zero_grad()
            model(torch.randn(4, 8, device=device)).square().sum().backward()
            optimizer.step()
            schedule.step()
        return model.state_dict()

    generator = torch.cuda if device == "cuda" else torch
    run = begin()
    train(*run)
    path = saved(tmp_path / "step-3.pt", {"run": [part.state_dict() for part in run], "rng": generator.get_rng_state()})
    expected = train(*run)

    resumed, state = begin(), load_pt(path)
    assert_same_nest(state, torch.load(path, weights_only=True))
    for part, part_state in zip(resumed, state["run"], strict=True):
        part.load_state_dict(part_state)
    generator.set_rng_state(state["rng"])
    assert_same_nest(train(*resumed), expected)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_every_layout_on_a_gpu(tmp_path):
    tensors = awkward(3000)
    path = saved(tmp_path / "m.pt", tensors)
    assert_same_nest(load_pt(path, "cuda"), torch.load(path, "cuda", weights_only=True))
    for dtype in (None, torch.float16):
        for name, tensor in headrace.load(path, device="cuda:0", framework="torch", dtype=dtype).items():
            assert torch.equal(tensor.cpu(), tensors[name].to(tensor.dtype)), name
