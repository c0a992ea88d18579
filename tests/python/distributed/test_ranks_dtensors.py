"""load_into gives each rank its share of a DTensor."""

import pytest
import torch
from safetensors.torch import save_file
from torch import nn
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

import headrace
from ranks_support import on_ranks


def store(folder, state):
    save_file(state, folder / "model.safetensors")
    return folder / "model.safetensors"


def test_every_placement_and_uneven_shape_gets_what_pytorch_would_distribute(tmp_path):
    shapes = {"even": (8, 4), "odd": (7, 5), "thin": (1, 3)}
    path = store(tmp_path, state := {name: torch.randn(shape) for name, shape in shapes.items()})
    kinds = (Replicate(), Shard(0), Shard(1))

    def body(rank):
        square, pair = init_device_mesh("cpu", (2, 2)), DeviceMesh("cpu", [1, 3])
        for mesh, placements in [(pair, [Shard(-1)]), *((square, [a, b]) for a in kinds for b in kinds)]:
            expected = {name: distribute_tensor(tensor.half(), mesh, placements) for name, tensor in state.items()}
            model = {
                name: distribute_tensor(torch.zeros(shape).half(), mesh, placements) for name, shape in shapes.items()
            }
            assert headrace.load_into(model, path) == ([], [])
            for name, tensor in model.items():
                assert torch.equal(tensor.to_local(), expected[name].to_local()), (name, placements)

        for tensor, options, words in [
            (DTensor.from_local(torch.zeros(8, 4), square, [Partial(), Replicate()]), {}, "neither a shard"),
            (distribute_tensor(torch.zeros(6, 4), square, kinds[:2]), {}, r"\[8, 4\], and the model has \[6, 4\]"),
            (distribute_tensor(torch.zeros(8, 4), square, kinds[:2]), {"slices": {"even": ...}}, "no slice"),
        ]:
            with pytest.raises(headrace.HeadraceError, match=words):
                headrace.load_into({"even": tensor}, path, strict=False, **options)

    on_ranks(4, body)


def test_a_model_under_fsdp_and_tensor_parallelism_holds_the_checkpoint(tmp_path):
    def network():
        return nn.Sequential(nn.Linear(4, 12), nn.Linear(12, 5), nn.Linear(5, 3))

    path = store(tmp_path, state := network().state_dict())

    def body(rank):
        mesh, seen = init_device_mesh("cpu", (2, 2), mesh_dim_names=("dp", "tp")), []
        model = parallelize_module(network(), mesh["tp"], {"0": ColwiseParallel(), "1": RowwiseParallel()})
        fully_shard(model, mesh=mesh["dp"])
        model[2].register_load_state_dict_pre_hook(lambda _, values, *rest: seen.append(values["2.weight"].shape))
        assert headrace.load_into(model, path) == ([], [])
        assert seen == [(3, 5)]
        for name, tensor in model.state_dict().items():
            assert torch.equal(tensor.full_tensor(), state[name]), name

    on_ranks(4, body)
