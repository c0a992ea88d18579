"""headrace.torch.to. Without a GPU, the library copies from the CPU to the CPU."""

import collections
import copy
import dataclasses
import os
import threading
import time
from unittest import mock

import pytest
import torch
from safetensors.torch import load_file, save_file
from torch import nn

import headrace.torch
from headrace import _native
from headrace._models import carrying, moving
from python_support import BUILD, HERE, MIB, bytes_of, run_python

GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.fixture(params=[("cpu", "cpu"), *(pytest.param(way, marks=GPU) for way in [("cpu", "cuda"), ("cuda", "cpu")])])
def way(request, monkeypatch):
    """The source, the target, and the sizes of the library's copies."""
    sizes, real = [], _native.copy

    def copy(*arguments):
        sizes.extend(size for _, _, size in arguments[-1])
        real(*arguments)

    monkeypatch.setattr(_native, "copy", mock.Mock(side_effect=copy))
    if request.param == ("cpu", "cpu"):
        monkeypatch.setattr(moving, "_crosses", lambda *_: True)
    return *request.param, sizes


def assert_moved(moved, source, target):
    assert (moved.device.type, moved.dtype, moved.shape) == (target, source.dtype, source.shape)
    assert bytes_of(moved.detach().contiguous()) == bytes_of(source.detach().contiguous())
    assert moved.data_ptr() != source.data_ptr()


def test_every_layout_arrives_as_pytorch_would_lay_it_out(way):
    source, target, sizes = way

    def new(*shape):
        return torch.randn(shape, device=source)

    tensors = [
        new(),
        new(MIB + 1).bfloat16(),
        new(2, 3, 4, 5).to(memory_format=torch.channels_last),
        new(50, 7)[3:9],
        new(50, 7)[:, 2],
        new(6, 8).t()[::2],
        new(4).expand(3, 4),
        new(8).as_strided((3, 2), (1, 3)),
        new(9) > 0,
        new(9).to(torch.float8_e4m3fn),
    ]
    for moved, tensor in zip(headrace.torch.to(tensors, target), tensors, strict=True):
        assert_moved(moved, tensor, target)
        assert moved.stride() == tensor.to(target, copy=True).stride()
    assert sorted(sizes) == sorted(tensor.nbytes for tensor in tensors)


def test_tensors_that_overlap_still_do_and_neighbours_move_apart(way):
    source, target, sizes = way
    flat = torch.arange(100, dtype=torch.int32, device=source)
    views = {"bytes": flat.view(torch.uint8)[21:50], "wide": flat[8:20].view(torch.int64), "odd": flat[9:30:2]}
    nest = {**views, "next": flat[30:40], "again": views["odd"]}
    moved = headrace.torch.to(nest, target)
    for name, tensor in nest.items():
        assert_moved(moved[name], tensor, target)
    assert moved["again"] is moved["odd"] and sizes == [104, 40]
    for each in (nest, moved):
        each["odd"].fill_(-1)
    assert all(bytes_of(moved[name].contiguous()) == bytes_of(nest[name].contiguous()) for name in nest)


def test_a_module_moves_in_place_with_its_ties_and_gradients(way):
    source, target, sizes = way
    model = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4), nn.BatchNorm1d(4), nn.BatchNorm1d(4)).to(source)
    model[1].weight, model[3].running_var = model[0].weight, model[2].running_var
    model[1].bias = nn.Parameter(model[0].weight.data[1])
    model.eval()(torch.ones(2, 4, device=source)).sum().backward()
    before = {name: tensor.detach() for name, tensor in model.state_dict().items()}
    weight, gradient = model[0].weight, model[0].weight.grad.detach()
    if source == target:  # a tied parameter is visited twice, and on a GPU has arrived by then
        model[1].weight = nn.Parameter(weight.data)

    assert headrace.torch.to(model, target) is model and sizes
    for name, tensor in model.state_dict().items():
        assert_moved(tensor, before[name], target)
    assert_moved(weight.grad, gradient, target)
    assert model[0].weight is weight and weight.is_leaf and weight.requires_grad
    assert model[1].weight.data_ptr() == weight.data_ptr() == model[1].bias.data_ptr() - 16
    assert model[3].running_var.data_ptr() == model[2].running_var.data_ptr()


def layers(device):
    return nn.Sequential(*(nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4)) for _ in range(3))).to(device)


@pytest.mark.parametrize(("batch", "calls"), [(1 << 30, 1), (150, 3)])
def test_a_modules_tensors_share_the_librarys_calls_and_each_moves_once(way, monkeypatch, batch, calls):
    source, target, sizes = way
    monkeypatch.setattr(moving, "_BATCH", batch)
    model = layers(source)
    before = model.state_dict()
    for name, tensor in headrace.torch.to(model, target).state_dict().items():
        assert_moved(tensor, before[name], target)
    assert _native.copy.call_count == calls and sizes == [tensor.nbytes for tensor in before.values()]


def test_a_tensor_that_an_override_writes_to_during_the_move_arrives_as_written(way):
    class Doubling(nn.Linear):
        def _apply(self, *arguments):
            self.weight.data.mul_(2)
            return super()._apply(*arguments)

    source, target, _ = way
    model = nn.Sequential(nn.Linear(4, 4, device=source), Doubling(4, 4, device=source))
    expected = model[1].weight.detach() * 2
    assert_moved(headrace.torch.to(model, target)[1].weight, expected, target)


def test_a_copy_that_fails_leaves_every_tensor_whole(way, monkeypatch):
    source, target, _ = way
    monkeypatch.setattr(moving, "_BATCH", 150)
    model = layers(source)
    before, works = model.state_dict(), _native.copy.side_effect
    _native.copy.side_effect = lambda *arguments: works(*arguments) if _native.copy.call_count == 1 else 1 / 0
    with pytest.raises(ZeroDivisionError):
        headrace.torch.to(model, target)
    assert all(bytes_of(tensor) == bytes_of(before[name]) for name, tensor in model.state_dict().items())


def test_an_override_does_not_run_while_its_tensors_are_being_read(way, monkeypatch):
    """It could free them."""

    class Freeing(nn.Linear):
        def _apply(self, *arguments):
            self.weight.data.zero_()
            seen.append(len(running))
            return super()._apply(*arguments)

    def slow(*arguments):
        running.append(1)
        time.sleep(0.05)
        works(*arguments)
        running.pop()

    source, target, _ = way
    running, seen, works = [], [], _native.copy.side_effect
    monkeypatch.setattr(moving, "_BATCH", 80)
    _native.copy.side_effect = slow
    parts = nn.Linear(4, 4, device=source), Freeing(4, 4, device=source)
    parts[0]._apply = lambda *arguments: (nn.Linear._apply(parts[0], *arguments), time.sleep(0.01))
    headrace.torch.to(nn.Sequential(*parts), target)
    assert seen == [0] and not [thread for thread in threading.enumerate() if thread.name.startswith("headrace")]


def test_a_move_works_when_no_thread_can_start(way, monkeypatch):
    source, target, _ = way
    monkeypatch.setattr(moving, "_BATCH", 150)
    monkeypatch.setattr("concurrent.futures.thread._shutdown", True)  # as in an `atexit` function
    before = (model := layers(source)).state_dict()
    for name, tensor in headrace.torch.to(model, target).state_dict().items():
        assert_moved(tensor, before[name], target)


def say_file_system(monkeypatch, path, kind):
    device, table = path.stat().st_dev, path.with_name("mounts")
    table.write_text(f"7 1 {os.major(device)}:{os.minor(device)} / /mnt rw shared:1 - {kind} /dev/root rw\n")
    monkeypatch.setattr(carrying.mappings, "_MOUNTS", table)


@pytest.fixture
def mapped(tmp_path, monkeypatch):
    """A file, tensors that map it, and what moves those and gives the names of the ones that were read from it."""
    target = "cuda" if torch.cuda.is_available() else "cpu"
    if target == "cpu":
        monkeypatch.setattr(moving, "_crosses", lambda *_: True)
        monkeypatch.setattr(carrying, "_uploads", lambda _: True)
    monkeypatch.setattr(carrying, "_LEAST_FROM_FILES", 1)
    monkeypatch.setattr(_native, "read_ranges", read := mock.Mock(side_effect=_native.read_ranges))
    save_file({name: torch.randn(9, 1024) for name in "abc"}, path := tmp_path / "a model.safetensors")
    tensors = load_file(path)
    say_file_system(monkeypatch, path, "ext4")

    def move():
        moved = headrace.torch.to(tensors, target)
        for name, tensor in tensors.items():
            assert_moved(moved[name], tensor, target)
        still_open = [os.path.realpath(f"/proc/self/fd/{number}") for number in os.listdir("/proc/self/fd")]
        assert not [name for name in still_open if name.startswith(str(path)) or name.endswith("/pagemap")]
        addresses = {row[0] for call in read.call_args_list for row in call.args[-1]}
        return {name for name in moved if moved[name].data_ptr() in addresses}

    return path, tensors, move


def test_tensors_that_map_a_file_are_read_from_it(mapped):
    _, tensors, move = mapped
    tensors["a"].sum()
    tensors |= {
        "b": tensors["b"][2:5].t(),
        "other": torch.ones(3),
        "borrowed": torch.frombuffer(bytearray(8), dtype=torch.int8),
    }
    assert move() == set("abc")


@pytest.mark.parametrize(("row", "clean"), [(0, "c"), (4, "ac"), (-1, "a")])
def test_a_mapped_tensor_arrives_with_what_was_written_to_it_behind_pytorchs_back(mapped, monkeypatch, row, clean):
    _, tensors, move = mapped
    monkeypatch.setattr(carrying.mappings, "_PAGES_AT_ONCE", 2)
    tensors["b"].numpy()[row, row] = 7  # the first and the last page are also a neighbour's
    assert set(clean) <= move() <= set("ac")


@pytest.mark.parametrize("change", ["replaced", "removed", "no page map"])
def test_mapped_tensors_are_copied_unless_their_file_is_known_to_have_their_bytes(mapped, monkeypatch, change):
    path, tensors, move = mapped
    if change == "no page map":
        tensors["b"].zero_()
        monkeypatch.setattr(os, "pread", lambda _, size, __: bytes(size))
    else:
        path.unlink()
    if change == "replaced":
        for name in (path, f"{path} (deleted)"):  # the second is how the system names the old one
            save_file({name: tensor + 1 for name, tensor in tensors.items()}, name)
    assert not move()


@pytest.mark.parametrize("kind", ["overlay", "fuse.rclone"])
def test_a_file_is_not_read_where_its_mapping_may_keep_older_bytes(mapped, monkeypatch, kind):
    path, _, move = mapped
    say_file_system(monkeypatch, path, kind)
    assert not move()


Pair = collections.namedtuple("Pair", "left right")


@dataclasses.dataclass(frozen=True)
class Record:
    value: object


def test_a_nest_keeps_its_types_and_the_original_is_unchanged(way):
    source, target, sizes = way
    state = nn.BatchNorm1d(2, device=source).state_dict()
    one = torch.ones(1, device=source)
    nest = [
        state,
        Pair(one, "text"),
        (Record({3: one}), None),
        collections.UserDict(a=one),
        collections.deque([one], 4),
    ]
    before = copy.copy(state)
    moved = headrace.torch.to(nest, target)
    assert list(map(type, moved)) == list(map(type, nest)) and moved[0]._metadata == state._metadata
    assert_moved(moved[1].left, one, target)
    assert moved[1].left is moved[2][0].value[3] is moved[3]["a"] is moved[4][0] and moved[1].right == "text"
    assert len(sizes) == len(state) + 1 and nest[3]["a"] is one and all(state[name] is before[name] for name in state)
    with pytest.raises(TypeError, match="not SGD"):
        headrace.torch.to(torch.optim.SGD([one], lr=1), target)


def test_gradients_flow_back_and_other_kinds_of_tensor_go_through_pytorch(way):
    source, target, sizes = way
    leaf = torch.ones(3, device=source, requires_grad=True)
    headrace.torch.to(leaf, target).mul_(2).sum().backward()
    assert leaf.grad.tolist() == [2, 2, 2] and sizes == [12]
    others = [leaf.detach().to_sparse(), torch.tensor([1j], device=source).conj(), torch.ones(0, 2, device=source)]
    for moved, tensor in zip(headrace.torch.to(others, target), others, strict=True):
        assert moved.device.type == target and moved.to_dense().tolist() == tensor.to_dense().tolist()
    assert sizes == [12]


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float8_e4m3fn])
def test_a_cast_on_the_way_gives_pytorchs_bits(way, dtype):
    source, target, sizes = way
    tensor = torch.tensor([torch.nan, -torch.nan, torch.inf, 1e9, 1e-40, 0.1], device=source)
    with moving.Copies():
        moved = tensor.to(target, dtype)
    assert sizes and bytes_of(moved) == bytes_of(tensor.to(target, dtype))


@GPU
def test_copies_follow_the_work_on_the_current_stream():
    with torch.cuda.stream(torch.cuda.Stream()):
        tensor = torch.zeros(8 * MIB, device="cuda")
        torch.cuda._sleep(200_000_000)
        assert headrace.torch.to(tensor.fill_(3), "cpu").min() == 3


@pytest.mark.parametrize("profile", ["h100", "strix-halo"])
def test_the_extension_copies_both_ways_after_the_streams_work_on_the_simulator(profile):
    script = """
        import ctypes, os, simulated_framework as simulated
        from headrace import _native
        size, device = (5 << 20) + 1, simulated.DEVICE
        with simulated.Simulated(side_stream=True) as framework:
            block, host = simulated.Block(framework.handle, size), ctypes.create_string_buffer(size)
            _native.copy(device, framework.stream(), False, ((block.data_ptr(), ctypes.addressof(host), size),))
            print(host.raw == bytes([7]) * size)
            block, host.raw = simulated.Block(framework.handle, size), os.urandom(size)
            _native.copy(device, framework.stream(), True, ((block.data_ptr(), ctypes.addressof(host), size),))
            print(block.read() == host.raw, _native.usage(device)["staging"] > 0)
            del block
    """
    search = os.pathsep.join(filter(None, [str(HERE), os.environ.get("PYTHONPATH")]))
    settings = {"LD_LIBRARY_PATH": str(BUILD / "sim" / "lib"), "HEADRACE_SIM_PROFILE": profile, "PYTHONPATH": search}
    assert run_python(script, HEADRACE_THREADS="2", **settings).split() == ["True"] * 3
