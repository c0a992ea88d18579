"""Loads from a folder that another process keeps saving into."""

import subprocess
import sys
import time
from collections import Counter

import numpy as np
import pytest

import headrace

SAVER = """
import itertools, sys, torch, headrace.torch
for version, size in enumerate(itertools.cycle([1, 1, 1, 2, 2, 8, 1, 8, 8, 4])):
    tensors = {name: torch.full([1024], version, dtype=torch.int32) for name in "abcdefgh"}
    headrace.torch.save_sharded(tensors, sys.argv[1], max_shard_size=4096 * size)
    if version == 0:
        print(flush=True)
"""


@pytest.mark.filterwarnings("ignore:.*other files in the folder")
def test_every_load_has_one_version_or_fails(tmp_path):
    seen, failures, deadline = Counter(), 0, time.monotonic() + 120
    with subprocess.Popen([sys.executable, "-c", SAVER, tmp_path], stdout=subprocess.PIPE) as saver:
        try:
            assert saver.stdout.readline()
            while len(seen) < 100:
                assert saver.poll() is None
                assert time.monotonic() < deadline
                try:
                    tensors = headrace.load(tmp_path, framework="numpy")
                except (FileNotFoundError, headrace.HeadraceError) as error:
                    assert str(tmp_path) in str(error)
                    failures += 1
                    continue
                assert sorted(tensors) == list("abcdefgh")
                (version,) = np.unique(list(tensors.values()))
                seen[version] += 1
        finally:
            saver.kill()
    print(f"{seen.total()} loads gave one version, and {failures} failed")
