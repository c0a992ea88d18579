"""transformers' tensor-parallel loads through headrace, on two ranks over gloo. The CPU stands in for their GPUs."""

from unittest import mock

import pytest
import torch
import transformers
from hook_support import enabled, save, stock

from headrace._lazy.supply import Supply
from headrace._libraries import files
from ranks_support import on_ranks


def shares(model):
    return {name: getattr(tensor, "_local_tensor", tensor) for name, tensor in model.state_dict().items()}


@pytest.mark.parametrize(
    ("kind", "shape"), [("Llama", {}), ("Mixtral", {"num_local_experts": 4}), ("Phi3", {"pad_token_id": 0})]
)
def test_a_rank_reads_only_its_shares_and_they_are_those_of_transformers(tmp_path, kind, shape):
    save(tmp_path, kind, shard="80KB", **shape)

    def load():
        config = transformers.distributed.DistributedConfig(tp_size=2)
        return shares(stock(tmp_path, distributed_config=config))

    def body(rank):
        counted = []
        with (
            mock.patch.object(torch._C, "_get_accelerator", lambda: torch.device("cpu")),
            mock.patch.object(files, "is_gpu", lambda place: str(place) == "cpu"),
            mock.patch.object(Supply, "_count", lambda _, box: counted.append(box.stored_size)),
        ):
            expected = load()
            with enabled():
                ours = load()
        assert ours.keys() == expected.keys()
        assert all(type(ours[name]) is torch.Tensor and torch.equal(ours[name], expected[name]) for name in ours)
        return sum(counted), sum(tensor.numel() * 2 for tensor in ours.values())

    whole = sum(tensor.nbytes for tensor in stock(tmp_path).state_dict().values())
    for read, kept in on_ranks(2, body):
        assert read == kept < 0.9 * whole
