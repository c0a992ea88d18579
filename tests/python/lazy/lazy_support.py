"""Checkpoints, and a loader that slices them as a tensor-parallel engine's does."""

import torch
from safetensors.torch import save_file

import headrace
from headrace._lazy.link import Link


def bits(tensor):
    return (
        tensor.detach().resolve_conj().cpu().clone(memory_format=torch.contiguous_format).reshape(-1).view(torch.uint8)
    )


def assert_same(ours, expected):
    assert (ours.dtype, ours.shape) == (expected.dtype, expected.shape)
    assert torch.equal(bits(ours), bits(expected))


def save_layers(path, layers=8, width=64, experts=0):
    torch.manual_seed(0)
    shapes = {"q": (width, width), "k": (width // 2, width), "o": (width, width), "down": (width, 4 * width)}
    shapes |= {"norm": (width,), "fused": (4 * width, width)} | {
        f"experts.{i}.w": (width, width) for i in range(experts)
    }
    tensors = {f"layers.{i}.{name}": torch.randn(shape) for i in range(layers) for name, shape in shapes.items()}
    save_file(tensors, path)
    return tensors


def count_traffic(monkeypatch):
    """Gives the bytes that were sent for in all, and by how many the copies were ahead of those."""
    sent, deliver = {"all": 0, "late": 0, "wanted": 0}, Link.deliver

    def counting(link, box, target):
        sent["wanted"] += target.nbytes
        sent["late"] += max(sent["wanted"] - sent["all"], 0)
        deliver(link, box, target)
        sent["all"] = link._load.progress()[1]

    monkeypatch.setattr(Link, "deliver", counting)
    return sent


def shares_of(name, tensor, rank, ranks):
    if name.endswith("norm"):
        return [tensor]
    if ".experts." in name:
        return [tensor] if int(name.split(".")[3]) % ranks == rank else []
    dimension = int(name.endswith((".o", ".down")))
    parts = tensor.chunk(2) if name.endswith("fused") else [tensor]
    return [part.narrow(dimension, rank * (size := part.shape[dimension] // ranks), size) for part in parts]


def load_rank(path, stored, rank, ranks, device, dtype=torch.float32, order=list):
    """Checks every share, and returns the bytes that were kept and counted."""
    wanted = {name: shares_of(name, tensor, rank, ranks) for name, tensor in stored.items()}
    filled = {name: [torch.zeros_like(one, device=device, dtype=dtype) for one in wanted[name]] for name in wanted}
    with headrace.lazy(path) as tensors:
        names = order(tensors)
        for name in names:
            for parameter, share in zip(filled[name], shares_of(name, tensors[name], rank, ranks), strict=True):
                parameter.copy_(share)
    for name in names:
        for parameter, share in zip(filled[name], wanted[name], strict=True):
            assert_same(parameter, share.to(dtype))
    return sum(share.nbytes for name in names for share in wanted[name]), tensors.bytes_read
