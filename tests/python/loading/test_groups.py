"""A framework is told of tensors before it allocates them, and PyTorch's cache is stocked for them."""

import numpy as np
import pytest
import torch

from headrace._frameworks import torch_cache as _torch_cache
from headrace._frameworks.numpy import NumPy
from headrace._loading import catalogue as _catalogue
from headrace._loading.iterate import iterate_catalogue
from headrace._loading.parts import Part
from python_support import MIB, write


class Listening(NumPy):
    group_size = 100

    def __init__(self):
        super().__init__()
        self.events = []

    def expect(self, sizes):
        self.events.append(list(sizes))

    def allocator(self, dtype):
        allocate = super().allocator(dtype)
        return lambda shape: (self.events.append(shape[0]), allocate(shape))[1]


def catalogue(tmp_path, sizes):
    entries = {f"t{number}": ("U8", [size]) for number, size in enumerate(sizes)}
    return _catalogue.Catalogue(write(tmp_path / "model.safetensors", entries))


def test_each_group_is_announced_just_before_its_tensors(tmp_path):
    framework = Listening()
    catalogue(tmp_path, [60, 40, 1, 500, 30, 30]).load(framework)
    assert framework.events == [[60, 40], 60, 40, [1], 1, [], 500, [30, 30], 30, 30]


def test_a_tensor_with_a_destination_is_not_announced(tmp_path):
    framework = Listening()
    catalogue(tmp_path, [60, 90, 40]).load(framework, parts={"t1": Part(into=np.empty(90, np.uint8))})
    assert framework.events == [[60, 40], 60, 40]


def test_a_framework_with_no_group_size_is_told_nothing(tmp_path):
    framework = Listening()
    framework.group_size = 0
    catalogue(tmp_path, [60, 40]).load(framework)
    assert framework.events == [60, 40]


def test_reading_ahead_announces_each_batch(tmp_path):
    framework = Listening()
    source = catalogue(tmp_path, [40] * 4)
    assert len(list(iterate_catalogue(source, framework, source.tensors, 160))) == 4
    assert framework.events == [[40, 40], 40, 40] * 2


def test_a_failure_to_expect_fails_the_load(tmp_path):
    framework = Listening()
    framework.expect = lambda sizes: 1 / 0
    with pytest.raises(ZeroDivisionError):
        catalogue(tmp_path, [1]).load(framework)


@pytest.mark.parametrize(
    ("sizes", "free", "max_split_size", "backend", "expected"),
    [
        ([2 * MIB + 1, MIB, 3 * MIB], 0, -1, "native", [5 * MIB + 512]),
        ([2 * MIB, MIB], 0, -1, "native", []),
        ([2 * MIB] * 2, 52 * MIB, -1, "native", [4 * MIB]),
        ([2 * MIB] * 2, 53 * MIB, -1, "native", []),
        ([2 * MIB] * 2, 0, 32 * MIB, "native", []),
        ([2 * MIB] * 2, 0, -1, "cudaMallocAsync", []),
    ],
)
def test_the_cache_is_stocked_only_where_all_of_it_is_used(monkeypatch, sizes, free, max_split_size, backend, expected):
    asked = []

    def empty(size, **_):
        asked.append(size)
        raise torch.cuda.OutOfMemoryError

    stats = {
        "reserved_bytes": {"large_pool": {"current": 64 * MIB}},
        "allocated_bytes": {"large_pool": {"current": 64 * MIB - free}},
        "segment": {"large_pool": {"current": 10}},
        "max_split_size": max_split_size,
    }
    monkeypatch.setattr(torch.cuda, "memory_stats_as_nested_dict", lambda _: stats)
    monkeypatch.setattr(torch.cuda, "get_allocator_backend", lambda: backend)
    monkeypatch.setattr(torch, "empty", empty)
    _torch_cache.stock(torch.device("cuda", 0), sizes)
    assert asked == expected


def test_an_allocator_without_statistics_is_not_stocked(monkeypatch):
    monkeypatch.setattr(torch.cuda, "memory_stats_as_nested_dict", lambda _: {})
    monkeypatch.setattr(torch.cuda, "get_allocator_backend", lambda: "native")
    monkeypatch.setattr(torch, "empty", lambda *_, **__: pytest.fail("it allocated"))
    _torch_cache.stock(torch.device("cuda", 0), [2 * MIB] * 2)
