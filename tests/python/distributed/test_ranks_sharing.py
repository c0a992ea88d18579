"""What the ranks get, and what it costs them."""

import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
import torch.distributed as dist
from hypothesis import given, settings
from hypothesis import strategies as st

import headrace
from headrace import distributed
from headrace._distributed.schedule import Rounds
from headrace._loading import catalogue as _catalogue
from ranks_support import MIB, TORCH_DTYPES, assert_same, counter, on_ranks, write, write_many


def record_collectives(events):
    """Notes when each all-gather of tensors' bytes starts and is waited for, and each vote."""
    real = dist.all_gather_into_tensor

    class Work:
        def __init__(self, work):
            self.work = work

        def wait(self):
            events.append("wait")
            self.work.wait()

    def gather(output, part, *arguments, **options):
        work = real(output, part, *arguments, **options)
        events.append("vote" if part.numel() == 1024 else "share")
        return work if events[-1] == "vote" else Work(work)

    dist.all_gather_into_tensor = gather


@pytest.mark.parametrize("count", [1, 2, 3, 4])
def test_every_rank_gets_every_dtype_bit_for_bit_at_any_budget(tmp_path, count):
    entries = {f"{dtype} {shape}": (dtype, shape) for dtype in TORCH_DTYPES for shape in ([3, 106], [0, 2], [1, 2])}
    path = write(tmp_path / "model.safetensors", entries | {"scalar": ("F32", []), "odd": ("U8", [7])})
    expected = safetensors.torch.load_file(path)

    def body(rank):
        for budget in (1, 10_000, 1 << 30):
            tensors = distributed.load(path, "cpu", budget=budget)
            assert_same(tensors, expected)
            assert list(tensors) == list(headrace.load(path, "cpu"))
            assert all(tensor.untyped_storage().nbytes() == tensor.nbytes for tensor in tensors.values())
        assert distributed.load(path, "cpu", names=[]) == {}

    on_ranks(count, body)


@pytest.mark.parametrize("count", [2, 4])
@pytest.mark.parametrize("sizes", [[32 * MIB, 5, 1000], [MIB // 4 + 1] * 128], ids=["one dominates", "many"])
def test_the_ranks_read_each_byte_once_and_in_equal_shares(tmp_path, count, sizes):
    path = write(tmp_path / "model.safetensors", {f"t{i}": ("U8", [size]) for i, size in enumerate(sizes)})

    def body(rank):
        distributed.load(path, "cpu", names=[])  # Python reads the modules that it imports
        before = counter("io", "rchar")
        tensors = distributed.load(path, "cpu", budget=20 * MIB)
        read = counter("io", "rchar") - before
        assert_same(tensors, safetensors.torch.load_file(path))
        return read

    reads = on_ranks(count, body)
    assert sum(reads) >= sum(sizes)
    assert reads == pytest.approx([sum(sizes) / count] * count, abs=32 << 10)  # the header and the samples


@pytest.mark.parametrize("copies", ["ab", "abb", "aba", "abac"])
def test_copies_that_differ_where_no_sample_looks_give_the_first_ranks_copy_whole(tmp_path, copies):
    for number, name in enumerate("abc"):
        tensors = {f"t{i}": torch.zeros(MIB // 8, dtype=torch.uint8) for i in range(40)}
        for tensor in tensors.values():
            tensor[:1000] = tensor[-1000:] = number
        safetensors.torch.save_file(tensors, tmp_path / f"{name}.safetensors")
        os.utime(tmp_path / f"{name}.safetensors", (1, 1))
    (tmp_path / "link").symlink_to(tmp_path)

    def body(rank):
        path = tmp_path / ("link" if rank else "") / f"{copies[rank]}.safetensors"
        distributed.load(path, "cpu", names=[])
        before = counter("io", "rchar")
        tensors = distributed.load(path, "cpu", budget=MIB)
        read = counter("io", "rchar") - before
        assert_same(tensors, safetensors.torch.load_file(tmp_path / "a.safetensors"))
        return read

    shares = [5 * MIB / copies.count("a") if name == "a" else 0 for name in copies]
    assert on_ranks(len(copies), body) == pytest.approx(shares, abs=64 << 10)


def test_a_subgroup_with_several_copies_names_its_senders_by_their_global_ranks(tmp_path):
    paths = [write_many(tmp_path / f"{rank}.safetensors", 3, 5000) for rank in range(3)]

    def body(rank):
        group = dist.new_group([1, 2])
        if rank:
            assert_same(distributed.load(paths[rank], "cpu", group=group), safetensors.torch.load_file(paths[1]))

    on_ranks(3, body)


def test_memory_beside_the_tensors_follows_the_budget_and_not_the_largest_tensor(tmp_path):
    path = write_many(tmp_path / "model.safetensors", 1, 128 * MIB, sparse=True)

    def body(rank):
        distributed.load(write_many(tmp_path / f"{rank}.safetensors", 1, MIB), "cpu")
        Path("/proc/self/clear_refs").write_text("5")
        before = counter("status", "VmRSS")
        distributed.load(path, "cpu", budget=8 * MIB)
        return (counter("status", "VmHWM") - before) * 1024

    # malloc keeps up to about 50 MiB of buffers that gloo has freed. A second copy of the tensor would make 256.
    peaks = on_ranks(2, body)
    assert all(112 * MIB < peak < 200 * MIB for peak in peaks), peaks


def test_thousands_of_small_tensors_travel_in_one_collective(tmp_path):
    path = write_many(tmp_path / "model.safetensors", 3000, 33)

    def body(rank):
        record_collectives(events := [])
        assert_same(distributed.load(path, "cpu"), safetensors.torch.load_file(path))
        return events

    assert on_ranks(2, body) == [["vote", "vote", "vote", "share", "wait", "vote"]] * 2


def test_the_next_round_is_read_while_one_is_being_shared(tmp_path):
    path = write_many(tmp_path / "model.safetensors", 3, MIB)

    def body(rank):
        record_collectives(events := [])
        real = _catalogue.Catalogue.load
        _catalogue.Catalogue.load = lambda *arguments, **options: (events.append("read"), real(*arguments, **options))[
            1
        ]
        distributed.load(path, "cpu", budget=2 * MIB)
        return " ".join(event for event in events if event != "vote")

    assert on_ranks(2, body) == ["read read share read wait share read wait share wait"] * 2


def test_ranks_may_have_their_own_copies_cut_into_other_shards(tmp_path):
    tensors = {name: torch.randn(300, 7) for name in "abcd"}
    for folder in ("0", "1"):
        (tmp_path / folder).mkdir()
    safetensors.torch.save_file(tensors, tmp_path / "0" / "model.safetensors")
    for shard in ("ab", "cd"):
        safetensors.torch.save_file({name: tensors[name] for name in shard}, tmp_path / "1" / f"{shard}.safetensors")
    index = {"weight_map": {"a": "ab.safetensors", "b": "ab.safetensors", "c": "cd.safetensors"}}
    (tmp_path / "1" / "model.safetensors.index.json").write_text(json.dumps(index))

    def body(rank):
        with pytest.warns(headrace.CheckpointWarning) as caught:
            assert list(distributed.load(tmp_path / "1", "cpu")) == ["a", "b", "c"]
            assert_same(distributed.load(tmp_path / str(rank), "cpu", include_unlisted=True), tensors)
            chosen = distributed.load(tmp_path / str(rank), "cpu", names=iter(["dad", "ad"][rank]))
        assert_same(chosen, {"a": tensors["a"], "d": tensors["d"]})
        assert caught[0].filename == __file__

    on_ranks(2, body)


def test_floats_are_cast_as_a_plain_load_casts_them(tmp_path):
    kinds = (torch.float64, torch.float32, torch.float16, torch.bfloat16, torch.float8_e4m3fn, torch.int16)
    values = torch.randn(37, 21, generator=torch.Generator().manual_seed(0)) * 9
    tensors = {str(kind): values.to(kind) for kind in kinds} | {"empty": torch.ones(0), "scalar": torch.tensor(1.5)}
    safetensors.torch.save_file(tensors, path := tmp_path / "model.safetensors")

    def body(rank):
        for dtype in (torch.bfloat16, "float32"):
            assert_same(
                distributed.load(path, "cpu", dtype=dtype, budget=2000), headrace.load(path, "cpu", dtype=dtype)
            )

    on_ranks(2, body)


def test_quantized_gguf_tensors_arrive_as_their_blocks(tmp_path):
    gguf = pytest.importorskip("gguf")
    blocks = np.random.default_rng(0).integers(0, 256, (50, 68), dtype=np.uint8)
    writer = gguf.GGUFWriter(path := tmp_path / "model.gguf", "test")
    writer.add_tensor("norm", np.ones(3, np.float32))
    writer.add_tensor("blocks", blocks, raw_dtype=gguf.GGMLQuantizationType.Q8_0)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    expected = {"norm": torch.ones(3, dtype=torch.float16), "blocks": torch.from_numpy(blocks)}
    on_ranks(2, lambda rank: assert_same(distributed.load(path, "cpu", dtype="float16", budget=2000), expected))


def test_subgroups_load_different_checkpoints_at_once_and_name_global_ranks(tmp_path):
    paths = [write_many(tmp_path / f"{i}.safetensors", 3 + i, 5000, seed=i) for i in range(2)]

    def body(rank):
        groups = [dist.new_group([0, 2]), dist.new_group([1, 3])]
        path, group = paths[rank % 2], groups[rank % 2]
        assert_same(distributed.load(path, "cpu", group=group, budget=4000), safetensors.torch.load_file(path))
        with pytest.raises(ValueError, match=f"rank {rank} is not in the group"):
            distributed.load(path, "cpu", group=groups[1 - rank % 2])
        with pytest.raises((FileNotFoundError, distributed.RankError), match=f"rank {rank % 2 + 2}"):
            distributed.load(path if rank < 2 else tmp_path / "absent", "cpu", group=group)

    on_ranks(4, body)


def test_a_load_works_on_any_thread_and_in_any_of_pytorchs_modes(tmp_path):
    path = write_many(tmp_path / "model.safetensors", 3, 5000)
    expected = safetensors.torch.load_file(path)

    def body(rank):
        with ThreadPoolExecutor(1) as pool:
            assert_same(pool.submit(distributed.load, path, "cpu").result(), expected)
        for mode in (torch.inference_mode(), torch.device("meta")):
            with mode:
                tensors = distributed.load(path, "cpu", budget=4000)
            assert_same(tensors, expected)

    on_ranks(2, body)


def test_progress_counts_up_to_the_total_once(tmp_path):
    shutil.copy(write_many(tmp_path / "a.safetensors", 3, 1024), tmp_path / "b.safetensors")

    def body(rank):
        calls = []
        distributed.load(
            tmp_path / f"{'ab'[rank]}.safetensors", "cpu", budget=2048, progress=lambda *c: calls.append(c)
        )
        return calls

    assert on_ranks(2, body) == [[(1024, 3072), (2048, 3072), (3072, 3072)]] * 2


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(st.lists(st.integers(0, 3000), max_size=12), st.integers(1, 9), st.integers(0, 20_000))
def test_the_shares_cover_each_byte_once_within_the_limit(sizes, ranks, limit):
    rounds = Rounds(sizes, ranks, limit)
    assert rounds.size <= max(limit, 256 * ranks)
    covered = [0] * len(sizes)
    for number in range(rounds.count):
        share = rounds.size // ranks
        for rank in range(ranks):
            for tensor, within_tensor, within_round in rounds.pieces(number, rank):
                assert within_tensor.start == covered[tensor]
                assert within_tensor.start % 8 == within_round.start % 8 == 0
                assert rank * share <= within_round.start < within_round.stop <= (rank + 1) * share
                covered[tensor] += within_round.stop - within_round.start
                assert within_tensor.stop == covered[tensor]
    assert covered == sizes
