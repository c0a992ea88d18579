"""The parts of the plug-ins that need no engine."""

import gc
import importlib.metadata
import json
import os
import shutil
import sys
import threading
import warnings
from unittest import mock

import pytest
import torch
from engine_support import counting
from safetensors.torch import load_file, save_file

import headrace
from headrace._engines import entry_points, versions, weights
from headrace._engines.options import Options
from headrace._engines.versions import Opening
from headrace._lazy.link import Link

pytestmark = pytest.mark.filterwarnings("error::headrace.CheckpointWarning")
either_way = pytest.mark.parametrize("indexed", [True, False], ids=["one checkpoint", "loose files"])


def write(folder, version, indexed, refused=(), files="ab"):
    """Each of the files has two tensors that hold `version`."""
    folder.mkdir(exist_ok=True)
    for file in files:
        shape = [1] * 4097 if file in refused else [1]  # more dimensions than headrace allows
        save_file({f"{file}{at}": torch.full(shape, version) for at in (1, 0)}, folder / "draft")
        os.replace(folder / "draft", folder / f"{file}.safetensors")
    if indexed:
        shards = {f"{file}{at}": f"{file}.safetensors" for file in files for at in (0, 1)}
        (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))


def read(folder, files="ab", opening=None, **options):
    paths = [str(folder / f"{file}.safetensors") for file in files]
    return weights.read_files(
        paths, Options(**options), opening or Opening(), bool, lambda file: iter(load_file(file).items())
    )


def values(pairs):
    return [tensor.item() for _, tensor in pairs]


@either_way
@pytest.mark.parametrize("files", ["cba", "ca", "b"])
def test_just_the_engines_files_come_in_its_order(tmp_path, indexed, files):
    write(tmp_path, 1, indexed, files="abc")
    assert [name for name, _ in read(tmp_path, files)] == [f"{file}{at}" for file in files for at in (0, 1)]


@pytest.mark.parametrize(("budget", "reads_ahead"), [(1 << 30, True), (1 << 20, False)])
def test_the_shards_of_a_checkpoint_are_read_as_one_within_the_budget(tmp_path, budget, reads_ahead):
    write(tmp_path / "blobs", 1, indexed=True)
    for file in (tmp_path / "blobs").iterdir():  # as in the hub's cache
        (tmp_path / file.name).symlink_to(file.rename(file.with_name(file.name[0])))
    with mock.patch.object(weights, "LazyCheckpoint", wraps=weights.LazyCheckpoint) as opened:
        list(read(tmp_path, budget=budget))
    opened.assert_called_once_with(mock.ANY, ["a0", "a1", "b0", "b1"], reads_ahead=reads_ahead)


@either_way
def test_a_save_during_the_load_gives_the_first_version_even_to_a_model_that_keeps_the_tensors(tmp_path, indexed):
    write(tmp_path, 1, indexed)
    pairs = read(tmp_path)
    first = next(pairs)
    write(tmp_path, 2, indexed)
    assert values([first, *pairs]) == [1] * 4


@either_way
def test_a_link_that_is_flipped_during_the_load_gives_the_first_version(tmp_path, indexed):
    for version in (1, 2):
        write(tmp_path / str(version), version, indexed)
    (latest := tmp_path / "latest").symlink_to("1")
    pairs = read(latest)
    first = next(pairs)
    latest.unlink()
    latest.symlink_to("2")
    assert values([first, *pairs]) == [1] * 4


@either_way
@pytest.mark.parametrize("keeps", [False, True], ids=["streamed", "kept"])
def test_a_file_that_is_written_over_fails_the_load(tmp_path, indexed, keeps):
    write(tmp_path, 1, indexed)
    write(tmp_path / "new", 2, indexed)
    pairs = iter(list(read(tmp_path))) if keeps else read(tmp_path)
    assert values([next(pairs)]) == [1]
    (tmp_path / "b.safetensors").write_bytes((tmp_path / "new" / "b.safetensors").read_bytes())
    os.utime(tmp_path / "b.safetensors", (1, 1))  # the clock may not have ticked
    with pytest.raises(headrace.HeadraceError, match="written to"):
        values(pairs)


@pytest.fixture
def on_rank(monkeypatch):
    """Reads as one of several ranks would. They never wait for each other, so one thread can play all."""
    store = torch.distributed.HashStore()

    def read_on(rank, folder, model="target", machine="one", **options):
        dist = mock.Mock(get_rank=lambda: rank, get_world_size=lambda: 4)
        dist.distributed_c10d._get_default_store = lambda: store
        monkeypatch.setattr(versions, "dist", dist)
        monkeypatch.setattr(versions, "_file_system", lambda: machine)
        return set(values(read(folder, opening=Opening(model), **options)))

    return read_on


def mixed():
    return pytest.raises(headrace.HeadraceError, match=r"ranks \d and \d opened different versions")


@either_way
@pytest.mark.parametrize("machine", ["one", "another"])
@pytest.mark.parametrize("files", ["ab", "cd"], ids=["same names", "new names"])
def test_a_rank_that_opens_a_later_save_fails_and_the_next_load_works(tmp_path, on_rank, indexed, machine, files):
    write(tmp_path, 1, indexed)
    assert on_rank(0, tmp_path) == on_rank(1, tmp_path, machine=machine) == {1}
    write(tmp_path, 2, indexed, files=files)
    with mixed():
        on_rank(2, tmp_path, machine=machine, files=files)
    assert [on_rank(rank, tmp_path, files=files) for rank in (1, 0, 2)] == [{2}] * 3


@pytest.mark.parametrize("refused", ["", "ab"], ids=["ours", "the stock reader's"])
def test_on_one_machine_a_save_shows_even_if_no_sample_changes(tmp_path, on_rank, refused):
    warnings.simplefilter("ignore", headrace.CheckpointWarning)
    write(tmp_path, 1, indexed=False, refused=refused)
    on_rank(0, tmp_path)
    write(tmp_path, 1, indexed=False, refused=refused)
    with mixed():
        on_rank(1, tmp_path)


def test_other_machines_may_have_copies_and_ranks_may_skip_files_models_and_loads(tmp_path, on_rank):
    write(tmp_path / "here", 1, indexed=True)
    shutil.copytree(tmp_path / "here", tmp_path / "there")
    assert on_rank(0, tmp_path / "here") == on_rank(1, tmp_path / "there", machine="another", files="b") == {1}
    assert on_rank(0, tmp_path / "here", model="draft") == {1}
    for version in (2, 3):
        write(tmp_path / "here", version, indexed=True)
        assert on_rank(0, tmp_path / "here") == {version}
    assert on_rank(1, tmp_path / "here") == {3}


def test_the_stock_reader_does_not_get_a_file_that_was_replaced(tmp_path):
    write(tmp_path, 1, indexed=False, refused="b")
    pairs = read(tmp_path)
    next(pairs)
    write(tmp_path, 2, indexed=False, refused="b")
    with pytest.raises(headrace.HeadraceError, match="changed during the load"):
        list(pairs)


def test_a_pickled_shard_with_a_tensor_that_only_pytorch_can_build_goes_to_the_stock_reader(tmp_path):
    torch.save({"a": torch.eye(2)}, tmp_path / "a.bin")
    torch.save({"b": torch.eye(2).to_sparse()}, tmp_path / "b.bin")
    (tmp_path / "pytorch_model.bin.index.json").write_text(json.dumps({"weight_map": {"a": "a.bin", "b": "b.bin"}}))
    files = [str(tmp_path / f"{name}.bin") for name in "ab"]
    with pytest.warns(headrace.CheckpointWarning, match=r"reads .*b\.bin.*sparse"):
        tensors = dict(
            weights.read_files(files, Options(), Opening(), bool, lambda file: iter(torch.load(file).items()))
        )
    assert tensors["b"].is_sparse and tensors["a"].tolist() == tensors["b"].to_dense().tolist()


@either_way
@pytest.mark.parametrize("keeps", [False, True], ids=["dropped", "kept"])
def test_a_failure_at_the_end_is_raised_when_the_model_stops_early(tmp_path, indexed, keeps):
    write(tmp_path, 1, indexed)
    late = mock.patch.object(Link, "finish", side_effect=headrace.HeadraceError("another hash"))
    with late, pytest.raises(headrace.HeadraceError, match="another hash"), weights.one_load():
        pairs = read(tmp_path)
        assert values([next(pairs)]) == [1]
        if not keeps:
            del pairs


@either_way
def test_a_copy_that_the_models_loop_still_holds_at_the_end_is_not_read(tmp_path, indexed):
    """BLOOM's loader leaves its last reordered matrix in a variable while it asks for one more tensor."""
    write(tmp_path, 1, indexed)

    def load_weights(pairs):
        for _, tensor in pairs:
            tensor = tensor.to(torch.float16)

    save_file({"b0": torch.ones(8), "b1": torch.ones(8)}, tmp_path / "b.safetensors")
    with counting() as moved, weights.one_load():
        load_weights(pair for pair in read(tmp_path) if pair[0] > "b")
    assert moved() == 0


def test_loads_whole_or_abandoned_leave_nothing_behind(tmp_path):
    write(tmp_path, 1, indexed=True)
    values(read(tmp_path))
    gc.collect()
    before = len(os.listdir("/proc/self/fd")), threading.active_count()
    for swap in range(20):
        values([next(read(tmp_path))] if swap % 2 else read(tmp_path))
    assert (len(os.listdir("/proc/self/fd")), threading.active_count()) == before


@pytest.mark.parametrize(("engine", "group"), [("vllm", "vllm.general_plugins"), ("sglang", "sglang.srt.plugins")])
def test_an_entry_point_only_warns_where_its_engine_has_changed(monkeypatch, engine, group):
    (entry,) = importlib.metadata.entry_points(group=group, name="headrace")
    monkeypatch.setitem(sys.modules, f"headrace._engines.{engine}", None)
    monkeypatch.setattr(entry_points, "_register", entry_points._register.__wrapped__)
    with pytest.warns(UserWarning, match="--load-format headrace is not available"):
        entry.load()()
