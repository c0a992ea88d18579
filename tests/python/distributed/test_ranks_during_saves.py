"""Ranks that open a folder on either side of a save do not join two versions."""

import json

import pytest
import torch
import torch.distributed as dist
from safetensors.torch import save_file

from headrace import distributed
from headrace._distributed import shared_load
from ranks_support import on_ranks


def put_version(folder, version):
    """Stops where a save has replaced the index and not yet removed the old shards. Only the ends of the tensor
    change, so that the ranks' samples agree."""
    tensor = torch.zeros(4096, dtype=torch.uint8)
    tensor[0] = tensor[-1] = version
    save_file({"t": tensor}, folder / f"{version}.safetensors")
    (folder / "next").write_text(json.dumps({"weight_map": {"t": f"{version}.safetensors"}}))
    (folder / "next").replace(folder / "model.safetensors.index.json")


@pytest.mark.filterwarnings("ignore:.*other files in the folder")
def test_a_save_between_two_ranks_openings_gives_all_the_first_ranks_version_and_the_next_load_the_new_one(tmp_path):
    put_version(tmp_path, 1)

    def body(rank):
        choose = shared_load.choose

        def save_after_opening(*arguments):
            put_version(tmp_path, 2)
            dist.barrier()
            return choose(*arguments)

        if rank == 0:
            shared_load.choose = save_after_opening
        else:
            dist.barrier()
        first = distributed.load(tmp_path, "cpu")["t"][[0, -1]].tolist()
        shared_load.choose = choose
        return first, distributed.load(tmp_path, "cpu")["t"][[0, -1]].tolist()

    assert on_ranks(2, body) == [([1, 1], [2, 2])] * 2
