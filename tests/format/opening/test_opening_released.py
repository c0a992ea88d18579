"""What version 0.1 left in a folder when it was killed during a sharded save still opens, and can be saved over."""

import json

import pytest
import torch
from opening_support import CLEAN, load_by_command, load_in_python, weights, write_shards

import headrace.torch

TOKEN = "headrace-f9f67a8c98fce34f"


@pytest.mark.parametrize("stem", ["model", "ema"])
@pytest.mark.parametrize("listed", ["usual", "interim"])
@pytest.mark.parametrize("strays", [0, 1, 2])
def test_a_folder_with_interim_names_opens(tmp_path, stem, listed, strays):
    stems = [stem, f"{stem}.{TOKEN}"]
    kept, other = stems if listed == "usual" else reversed(stems)
    index = f"{stem}.safetensors.index.json"
    unlisted = json.loads(write_shards(tmp_path, other, index, seed=1).read_text())["weight_map"].values()
    for name in sorted(set(unlisted))[strays:]:
        (tmp_path / name).unlink()
    write_shards(tmp_path, kept, index)
    (tmp_path / ".headrace.lock").touch()
    assert load_in_python(tmp_path)[0] == load_by_command(tmp_path)[0] == CLEAN

    tensors = {name: torch.from_numpy(array) for name, array in weights(2).items()}
    headrace.torch.save_sharded(tensors, tmp_path, name=stem, max_shard_size=200)
    assert load_in_python(tmp_path) == ({name: array.tobytes() for name, array in weights(2).items()}, [])
    assert sorted(path.name for path in tmp_path.iterdir()) == [
        f"{stem}-00001-of-00002.safetensors",
        f"{stem}-00002-of-00002.safetensors",
        index,
    ]
