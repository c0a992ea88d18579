"""A failure on one rank raises on all, and leaves the group usable."""

import contextlib
import os
import re
import shutil
import signal
import sys
import time
import weakref

import pytest
import safetensors.torch
import torch
import torch.distributed as dist

from headrace import HeadraceError, distributed
from headrace._distributed import voting
from headrace.distributed import RankError
from ranks_support import Allocations, assert_same, on_ranks, write, write_many

BUDGET = 8192  # several rounds


@pytest.fixture
def path(tmp_path):
    return write_many(tmp_path / "model.safetensors", 4, 5000)


def failure(path, **options):
    with pytest.raises(BaseException) as caught:
        distributed.load(path, **{"device": "cpu", "budget": BUDGET} | options)
    return caught.value


def assert_usable(path):
    assert_same(distributed.load(path, "cpu"), safetensors.torch.load_file(path))


def assert_blames(error, rank, culprit, kind, cause):
    assert re.search(cause, str(error)), repr(error)
    if rank == culprit:
        assert type(error) is kind and f"on rank {culprit}." in error.__notes__[-1]
    else:
        assert type(error) is RankError and re.match(rf"rank {culprit} failed: \S*{kind.__name__}", str(error))


def raiser(error, when=lambda done, total: True):
    def progress(done, total):
        if when(done, total):
            raise error

    return progress


def out_of_memory(count, allocate):
    if count == 3:
        return torch.empty(1 << 60, dtype=torch.uint8)
    return allocate()


class Unprintable(Exception):
    def __str__(self):
        raise RuntimeError


@pytest.mark.parametrize(("count", "culprit"), [(2, 0), (4, 2)])
def test_a_failure_at_any_stage_raises_everywhere_and_names_rank_and_cause(tmp_path, path, count, culprit):
    (tmp_path / "cut.safetensors").write_bytes(path.read_bytes()[:-1])
    cases = [
        ({"path": tmp_path / "absent.safetensors"}, FileNotFoundError, "absent.safetensors"),
        ({"path": tmp_path / "cut.safetensors"}, HeadraceError, "cut.safetensors"),
        ({"path": 7}, TypeError, "int"),
        ({"device": "tpu"}, HeadraceError, "'tpu' is invalid"),
        ({"names": ["t9"]}, HeadraceError, "no tensor 't9'"),
        ({"dtype": torch.int8}, HeadraceError, "int8 is invalid"),
        ({"budget": 0}, ValueError, "budget must be"),
        ({"progress": 1}, TypeError, "progress must be"),
        ({"progress": raiser(KeyError("early"))}, KeyError, "early"),
        ({"progress": raiser(SystemExit("last"), lambda done, total: done == total)}, SystemExit, "last"),
        ({"progress": raiser(OSError("head" + "é\udc80" * 3000 + "tail"))}, OSError, "head.*tail"),
        ({"progress": lambda *_: signal.raise_signal(signal.SIGINT)}, KeyboardInterrupt, ""),
    ]

    def body(rank):
        for options, kind, cause in cases:
            assert_blames(failure(**{"path": path} | (options if rank == culprit else {})), rank, culprit, kind, cause)
            assert_usable(path)

        with Allocations(out_of_memory) if rank == culprit else contextlib.nullcontext():
            assert_blames(failure(path, names=["t3", "t0", "t1"]), rank, culprit, MemoryError, "tensor 't.'")
        error = failure(path, progress=raiser(Unprintable()) if rank == culprit else None)
        assert type(error) is (Unprintable if rank == culprit else RankError)
        assert_usable(path)

    on_ranks(count, body)


def test_a_file_that_shrinks_under_its_reader_raises_everywhere(tmp_path, path):
    shrinking = shutil.copy(path, tmp_path / "shrinking.safetensors")

    def body(rank):
        error = failure(path) if rank else failure(shrinking, progress=lambda *_: os.truncate(shrinking, 900))
        assert_blames(error, rank, 0, HeadraceError, "shrinking")
        assert_usable(path)

    on_ranks(2, body)


def test_ranks_that_fail_together_each_raise_their_own_cause(tmp_path, path):
    def body(rank):
        error = failure(path if rank < 2 else tmp_path / f"absent{rank}")
        return type(error), str(error)

    results = on_ranks(4, body)
    assert [kind for kind, _ in results] == [RankError, RankError, FileNotFoundError, FileNotFoundError]
    assert re.fullmatch(r"rank 2 failed: .*absent2.* \(2 ranks failed in all\)", results[0][1])
    assert "absent3" in results[3][1]


def test_tensors_that_cannot_be_held_are_refused_before_any_is_shared(tmp_path):
    too_large = {f"t{i}": ("U8", [1 << 30]) for i in range(4096)}
    cases = [
        ({"a": ("U8", [9]), "b": ("F6_E2M3", [4])}, HeadraceError, "'b'.*no type for F6_E2M3"),
        ({"b": ("F4", [2, 3])}, HeadraceError, "'b'.*odd"),
        (too_large, MemoryError, f"{1 << 42} bytes of host memory"),
    ]
    paths = [write(tmp_path / f"{i}.safetensors", case[0], sparse=True) for i, case in enumerate(cases)]

    def body(rank):
        for path, (_, kind, cause) in zip(paths, cases, strict=True):
            assert_blames(failure(path, progress=raiser(AssertionError("shared"))), rank, rank, kind, cause)

    on_ranks(2, body)


def test_ranks_that_disagree_all_quote_the_first_difference(tmp_path):
    base = {f"t{i}": ("F16", [8, 16]) for i in range(40)}
    path = write(tmp_path / "model.safetensors", base)
    cases = [
        (base | {"t7": ("BF16", [8, 16])}, {}, "tensor 't7' as F16 [8, 16]", "tensor 't7' as BF16 [8, 16]"),
        (base | {"t7": ("F16", [16, 8])}, {}, "tensor 't7' as F16 [8, 16]", "tensor 't7' as F16 [16, 8]"),
        (base | {"u": ("U8", [0])}, {}, "no more tensors", "tensor 'u' as U8 [0]"),
        (dict(reversed(base.items())), {}, "tensor 't0' next in its files", "tensor 't39' next in its files"),
        (base, {"names": ["t0"]}, "tensor 't1' as F16 [8, 16]", "no more tensors"),
        (base, {"dtype": "float32"}, "dtype=None", "dtype=F32"),
        (base, {"budget": 99}, f"budget={BUDGET}", "budget=99"),
    ]
    others = [write(tmp_path / f"{i}.safetensors", case[0]) for i, case in enumerate(cases)]
    retrained = write(tmp_path / "retrained.safetensors", base, seed=1)

    def body(rank):
        for other, (_, options, ours, theirs) in zip(others, cases, strict=True):
            error = failure(other, **options) if rank == 2 else failure(path)
            assert type(error) is HeadraceError
            assert str(error) == f"the ranks disagree on what to load: where rank 0 has {ours}, rank 2 has {theirs}"
        assert "rank 3 has tensor 't0' with values" in str(failure(retrained if rank == 3 else path))
        assert_usable(path)

    on_ranks(4, body)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=["SIGINT", "SIGTERM"])
def test_a_signal_between_any_two_collectives_strands_no_rank(path, number):
    def body(rank):
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
        handler, real, calls, outcomes = signal.getsignal(number), dist.all_gather_into_tensor, [], []

        def gather(*arguments, **options):
            calls.append(None)
            if rank == 1 and len(calls) == len(outcomes) + 1:
                signal.raise_signal(number)
            return real(*arguments, **options)

        dist.all_gather_into_tensor = gather
        while (
            len(outcomes) < 14
        ):  # the agreement, the choice of readers, five rounds of two, the last vote, and one load left in peace
            calls.clear()
            try:
                outcomes.append(type(distributed.load(path, "cpu", budget=BUDGET)))
            except BaseException as error:
                outcomes.append(type(error))
            assert signal.getsignal(number) is handler
        return outcomes

    raised = KeyboardInterrupt if number == signal.SIGINT else SystemExit
    # During the last vote the load is over, and the signal is the caller's as if it had come just after the return.
    assert on_ranks(2, body) == [[RankError] * 12 + [dict, dict], [raised] * 13 + [dict]]


def test_no_memory_stays_allocated_while_the_exception_is_held(path):
    def body(rank):
        storages, real = [], voting.Ranks.buffer

        def watch(tensor):
            if tensor.nbytes >= BUDGET // 2:
                storages.append(weakref.ref(tensor.untyped_storage()))
            return tensor

        voting.Ranks.buffer = staticmethod(lambda *arguments: watch(real(*arguments)))
        with Allocations(lambda count, allocate: watch(allocate())):
            error = failure(path, progress=raiser(KeyError(), lambda done, total: rank == 0 and done > total // 2))
        for _ in range(500):  # gloo's threads let go of a buffer just after they report that they are done
            if any(storage() is not None for storage in storages):
                time.sleep(0.01)
        return type(error), len(storages), sum(storage() is not None for storage in storages)

    assert on_ranks(2, body) == [(KeyError, 5, 0), (RankError, 5, 0)]


def test_a_rank_that_is_killed_makes_the_other_raise(path):
    def body(rank):
        return type(failure(path, progress=lambda *_: rank == 1 and signal.raise_signal(signal.SIGKILL)))

    survivor, victim = on_ranks(2, body)
    assert issubclass(survivor, RuntimeError) and victim == "died"
