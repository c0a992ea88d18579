"""The parts of the plug-in that need no vLLM."""

import gc
import importlib.metadata
import os
import sys
import threading
import weakref

import pytest
import torch
from safetensors.torch import load_file, save_file

import headrace
from headrace._engines.vllm_files import read_files
from headrace._frameworks.torch import Torch

COUNT, SIZE = 12, 4096


class Watched(Torch):
    """Notes the most tensors that are alive at once, and has no room for those of `refused` shape."""

    def __init__(self, refused=None):
        super().__init__("cpu")
        self.refused, self.made, self.peak = refused, [], 0

    def allocator(self, dtype):
        def allocate(shape):
            if shape == self.refused:
                raise MemoryError("no room")
            tensor = Torch.allocator(self, dtype)(shape)
            self.made.append(weakref.ref(tensor))
            self.peak = max(self.peak, sum(made() is not None for made in self.made))
            return tensor

        return allocate


@pytest.fixture
def path(tmp_path):
    tensors = {f"t{i:02}": torch.full([SIZE + (i == 5)], i, dtype=torch.uint8) for i in range(COUNT)}
    save_file(tensors, tmp_path / "model.safetensors")
    return str(tmp_path / "model.safetensors")


def read(paths, target, budget=3 * SIZE):
    return read_files(paths, lambda: target, budget, wanted=bool, stock=lambda file: iter(load_file(file).items()))


@pytest.mark.parametrize(("budget", "most"), [(0, 1), (3 * SIZE, 4)])
def test_no_more_is_alive_than_the_budget_and_the_tensor_in_use(path, budget, most):
    target = Watched()
    for pair in read([path, path], target, budget):
        del pair
    assert len(target.made) == 2 * COUNT and target.peak <= most


def test_after_a_failure_the_stock_reader_gives_exactly_the_rest_of_the_file(path):
    with pytest.warns(headrace.CheckpointWarning, match="the rest of .*MemoryError.*t05"):
        pairs = list(read([path], Watched(refused=(SIZE + 1,))))
    assert [(name, int(tensor[-1])) for name, tensor in pairs] == [(f"t{i:02}", i) for i in range(COUNT)]


def test_the_stock_reader_does_not_finish_a_file_that_was_replaced(path):
    pairs = read([path], Watched(refused=(SIZE + 1,)), budget=0)
    next(pairs)
    save_file({name: tensor + 1 for name, tensor in load_file(path).items()}, f"{path}.new")
    os.replace(f"{path}.new", path)
    with pytest.raises(headrace.HeadraceError, match="changed during the load"):
        list(pairs)


def test_a_link_that_is_flipped_between_two_files_gives_the_first_version(tmp_path):
    for version in (1, 2):
        (tmp_path / str(version)).mkdir()
        for name in "ab":
            save_file({name: torch.tensor(version)}, tmp_path / str(version) / f"{name}.safetensors")
    (latest := tmp_path / "latest").symlink_to("1")
    pairs = read([str(latest / f"{name}.safetensors") for name in "ab"], Watched())
    first = next(pairs)
    latest.unlink()
    latest.symlink_to("2")
    assert [int(tensor) for _, tensor in (first, *pairs)] == [1, 1]


def test_a_hundred_loads_whole_or_abandoned_leave_nothing_behind(path):
    target = Watched()
    list(read([path], target))
    gc.collect()
    before = len(os.listdir("/proc/self/fd")), threading.active_count()
    for swap in range(100):
        (next if swap % 2 else list)(read([path], target))
    assert (len(os.listdir("/proc/self/fd")), threading.active_count()) == before
    assert all(made() is None for made in target.made)


def test_the_entry_point_only_warns_where_vllm_has_changed(monkeypatch):
    (entry,) = importlib.metadata.entry_points(group="vllm.general_plugins", name="headrace")
    monkeypatch.setitem(sys.modules, "headrace._engines.vllm", None)
    monkeypatch.delattr(headrace._engines, "vllm", raising=False)
    with pytest.warns(UserWarning, match="--load-format headrace is not available"):
        entry.load().__wrapped__()
