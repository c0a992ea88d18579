"""Files that torch.save wrote give the values that it was given, through everything that takes a checkpoint."""

import argparse
import collections
import json
import os
import subprocess

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import headrace
from headrace import distributed
from headrace._frameworks.torch import Torch
from headrace._loading.catalogue import Catalogue
from headrace._loading.parts import Part
from python_support import BUILD
from ranks_support import on_ranks
from torch_files import DTYPES, awkward, bases, noise, repack, saved, values, views

quick = settings(max_examples=150, deadline=None, derandomize=True, database=None)
LEGACY = {"_use_new_zipfile_serialization": False}
Pair = collections.namedtuple("Pair", "first second")


def load(path, **options):
    return headrace.load(path, device="cpu", framework="torch", **options)


def assert_values(actual, expected):
    assert sorted(actual) == sorted(expected)
    for name, tensor in expected.items():
        assert (actual[name].dtype, actual[name].shape) == (tensor.dtype, tensor.shape), name
        same = values(actual[name]) == values(tensor)
        assert same and actual[name].is_contiguous(), name


@pytest.mark.parametrize("form", [{}, LEGACY], ids=["zip", "legacy"])
@pytest.mark.parametrize("protocol", [1, 2, 3, 4, 5])
def test_every_layout_loads(tmp_path, form, protocol):
    tensors = awkward()
    assert_values(load(saved(tmp_path / "any-name", tensors, pickle_protocol=protocol, **form)), tensors)


@pytest.mark.filterwarnings("ignore:.*experimental")
def test_every_type_loads(tmp_path):
    tensors = {str(dtype): noise(24, dtype).reshape(2, 3, 4).transpose(0, 1)[1:] for dtype in DTYPES}
    assert_values(load(saved(tmp_path / "m.pt", tensors)), tensors)


@quick
@given(st.data())
def test_any_range_of_any_views_bytes_loads(tmp_path_factory, data):
    tensor = data.draw(bases().flatmap(views))
    path = saved(tmp_path_factory.mktemp("views") / "m.pt", {"t": tensor})
    assert_values(load(path), {"t": tensor})

    begin, end = sorted(data.draw(st.integers(0, tensor.nbytes)) for _ in range(2))
    index = slice(begin, end, data.draw(st.sampled_from([1, 1, 2, 3, 7, 12])))
    part = Catalogue(path).load(Torch("cpu"), ["t"], parts={"t": Part(index, as_bytes=True)})["t"]
    assert values(part) == values(tensor)[index]


@quick
@given(st.data())
def test_slices_and_casts_of_any_view(tmp_path_factory, data):
    tensor = data.draw(views(torch.arange(700.0)))
    index = tuple(data.draw(st.slices(length).filter(lambda s: (s.step or 1) > 0)) for length in tensor.shape)
    dtype = data.draw(st.sampled_from([torch.float32, torch.float64, torch.bfloat16]))
    path = saved(tmp_path_factory.mktemp("views") / "m.pt", {"t": tensor})
    assert_values(load(path, slices={"t": index}, dtype=dtype), {"t": tensor[index].to(dtype)})


def test_the_iterator_and_load_into_agree(tmp_path):
    tensors = awkward()
    path = saved(tmp_path / "m.pt", tensors)
    assert_values(dict(headrace.iterate(path, device="cpu", framework="torch")), tensors)
    targets = {name: torch.zeros(tensor.shape, dtype=tensor.dtype) for name, tensor in tensors.items()}
    headrace.load_into(targets, path)
    assert_values(targets, tensors)


@pytest.mark.parametrize("profile", [None, "h100", "strix-halo"])
def test_the_command_verifies_tensors_that_are_larger_than_a_chunk(tmp_path, profile):
    pairs = noise(96, torch.float4_e2m1fn_x2).reshape(4, 6, 4).transpose(0, 1)
    path = saved(tmp_path / "m.pt", awkward(1100) | {"pairs": pairs})
    simulated = {"LD_LIBRARY_PATH": str(BUILD / "sim/lib"), "HEADRACE_SIM_PROFILE": profile} if profile else {}
    command = [BUILD / "headrace", "load", path, "--verify", "--json", "--device", "auto" if profile else "cpu"]
    done = subprocess.run(command, env=os.environ | simulated | {"HEADRACE_CHUNK_SIZE": "256K"}, capture_output=True)
    report = json.loads(done.stdout)
    assert report["verified"] and not done.stderr, report
    assert ("cpu" in str(report["device"])) == (profile is None)


def test_an_offset_gives_the_right_bytes_or_none(tmp_path):
    tensors = awkward()
    path = saved(tmp_path / "m.pt", tensors)
    info = headrace.inspect(path)
    assert info.format == "torch"
    with path.open("rb") as file:
        for name, tensor in tensors.items():
            entry = info.tensors[name]
            assert entry.size == tensor.nbytes
            assert entry.strides == (None if tensor.is_contiguous() else tensor.stride())
            assert os.pread(file.fileno(), entry.size, entry.offset) == (b"" if entry.strides else values(tensor))
    assert info.tensors["columns"].origin == info.tensors["plain"].offset + 3 * 4


class Settings(dict):
    """As EasyDict has it: each item is an attribute too."""

    def __init__(self, **items):
        super().__init__(items)
        self.__dict__.update(items)


class Runs:
    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_a_nest_gives_dotted_names_and_lists_the_rest(tmp_path):
    t = [torch.full((2,), float(i)) for i in range(9)]
    t[6].note = "an attribute"
    owner, runs = argparse.Namespace(lr=1), Runs()
    owner.children, runs.path = [argparse.Namespace(parent=owner)], str(tmp_path / "ran")
    nest = {
        "state_dict": collections.OrderedDict({"layer.weight": torch.nn.Parameter(t[0])}),
        "optimizer": {"state": {0: {"exp_avg": t[1]}}, "param_groups": [{"lr": 0.001, "params": [0]}]},
        "more": [t[2], (None, Pair(t[3], 5)), {(1, 2): t[4]}, Settings(w=t[5]), t[6], t[7].untyped_storage()],
        "epoch": -3,
        "args": owner,
        "trap": runs,
        "type": torch.float16,
    }
    path = saved(tmp_path / "m.ckpt", nest)
    names = ["state_dict.layer.weight", "optimizer.state.0.exp_avg", "more.0", "more.1.1.0", "more.2.#0", "more.3.w"]
    assert_values(load(path), dict(zip([*names, "more.4", "more.5"], [*t[:7], t[7].view(torch.uint8)], strict=True)))
    listed = {"epoch": "-3", "args": "<argparse.Namespace>", "optimizer.param_groups.0.lr": "0.001"}
    assert (listed | {"trap": "<posix.mkdir>", "type": "<torch.float16>"}).items() <= headrace.inspect(
        path
    ).metadata.items()
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("form", [{}, LEGACY], ids=["zip", "legacy"])
def test_a_whole_module_gives_the_names_of_its_state_dict(tmp_path, form):
    shared = torch.nn.Linear(2, 2)
    model = torch.nn.Sequential(shared, torch.nn.BatchNorm1d(2), shared)
    assert_values(load(saved(tmp_path / "m.pt", model, **form)), model.state_dict())


def test_a_lone_tensor_has_a_name(tmp_path):
    assert_values(load(saved(tmp_path / "m.pt", torch.ones(3))), {"tensor": torch.ones(3)})


def test_another_zip_writers_archive_loads(tmp_path):
    tensors = awkward()
    assert_values(load(repack(saved(tmp_path / "m.pt", tensors))), tensors)


def test_an_archive_past_4_gib_loads(tmp_path):
    with torch.serialization.skip_data():
        torch.save({"large": torch.empty(2**32 + 8, dtype=torch.uint8), "after": torch.empty(4)}, tmp_path / "m.pt")
    offset = torch.load(tmp_path / "m.pt", map_location="meta")["after"].untyped_storage()._checkpoint_offset
    with open(tmp_path / "m.pt", "r+b") as file:
        os.pwrite(file.fileno(), values(torch.arange(4.0)), offset)
    assert headrace.inspect(tmp_path / "m.pt").tensors["large"].size == 2**32 + 8
    assert_values(load(tmp_path / "m.pt", names=["after"]), {"after": torch.arange(4.0)})


def test_an_index_joins_pytorch_shards(tmp_path):
    tensors = awkward()
    places = {name: f"pytorch_model-0000{i % 2 + 1}-of-00002.bin" for i, name in enumerate(tensors)}
    for shard in set(places.values()):
        torch.save({name: tensors[name] for name in tensors if places[name] == shard}, tmp_path / shard)
    (tmp_path / "pytorch_model.bin.index.json").write_text(json.dumps({"metadata": {}, "weight_map": places}))
    torch.save(argparse.Namespace(), tmp_path / "training_args.bin")
    assert_values(load(tmp_path), tensors)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: torch.eye(3).to_sparse(), "sparse"),
        (lambda: torch.ones(3, device="meta"), "meta device"),
        (lambda: torch.ones(3, dtype=torch.complex64).conj(), "conjugate"),
        (lambda: torch.ones(3, dtype=torch.complex64).conj().imag, "negative"),
        (lambda: torch.quantize_per_tensor(torch.ones(3), 0.1, 0, torch.qint8), "quantized"),
        (lambda: noise(6, torch.float4_e2m1fn_x2).reshape(2, 3).t(), "4-bit"),
    ],
)
def test_a_tensor_whose_values_are_not_its_bytes_fails_alone(tmp_path, make, cause):
    path = saved(tmp_path / "m.pt", {"odd": make(), "fine": torch.ones(2)})
    assert cause in headrace.inspect(path).tensors["odd"].obstacle
    with pytest.raises(headrace.HeadraceError, match=f"'odd'.*{cause}"):
        load(path)
    assert_values(load(path, names=["fine"]), {"fine": torch.ones(2)})
    with headrace.lazy(path) as lazy:
        assert torch.zeros(2).copy_(lazy["fine"]).tolist() == [1, 1]
        with pytest.raises(headrace.HeadraceError, match=cause):
            lazy["odd"].clone().tolist()
    assert cause in subprocess.run([BUILD / "headrace", "load", path], capture_output=True, text=True).stderr


@quick
@given(st.data())
def test_any_view_of_a_lazy_tensor(tmp_path_factory, data):
    tensor = data.draw(views(torch.arange(700.0)))
    begin, step = data.draw(st.integers(0, 5)), data.draw(st.integers(1, 5))
    with headrace.lazy(saved(tmp_path_factory.mktemp("views") / "m.pt", {"t": tensor})) as lazy:
        for view in (lambda t: t.reshape(-1)[begin::step], lambda t: t.permute([*range(t.dim())][::-1])):
            target = torch.zeros(view(tensor).shape, dtype=torch.float64)
            assert torch.equal(target.copy_(view(lazy["t"])), view(tensor).double())


def test_ranks_share_the_reading_of_any_layout(tmp_path):
    tensors = awkward()
    path = saved(tmp_path / "m.pt", tensors)
    on_ranks(3, lambda *_: assert_values(distributed.load(path, device="cpu"), tensors))
