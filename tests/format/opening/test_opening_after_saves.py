"""A sharded save replaces an index that could never be read."""

import os
import subprocess
import sys

import pytest
import torch
from opening_support import CLEAN, INDEX, load_in_c, weights, write_shards

import headrace.torch

# Root reads any file, so the child gives that up once it has imported all that it needs.
SAVE_AS_ANOTHER_USER = """
import os, sys, torch, headrace.torch
tensors = {"new": torch.zeros(3)}
headrace.torch.save(tensors)
os.chdir(sys.argv[1])
if os.geteuid() == 0:
    os.seteuid(65534)
headrace.torch.save_sharded(tensors, ".")
"""


@pytest.mark.parametrize("target", [INDEX, ".", os.devnull], ids=["loop", "folder", "device"])
def test_a_link_to_no_file_is_replaced(tmp_path, target):
    (tmp_path / INDEX).symlink_to(target)
    tensors = {name: torch.from_numpy(array) for name, array in weights().items()}
    headrace.torch.save_sharded(tensors, tmp_path, max_shard_size=200)
    assert load_in_c(tmp_path) == (CLEAN, [])


def test_a_forbidden_index_is_replaced(tmp_path):
    write_shards(tmp_path).chmod(0)
    tmp_path.chmod(0o777)
    subprocess.run([sys.executable, "-c", SAVE_AS_ANOTHER_USER, tmp_path], check=True, timeout=300)
    assert load_in_c(tmp_path)[0] == {"new": bytes(12)}
    assert not (tmp_path / INDEX).exists()
