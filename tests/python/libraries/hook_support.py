"""Small models, and ways to compare a load through headrace with transformers' own."""

import contextlib
import gc
import os
import time
from pathlib import Path
from unittest import mock

import torch
import transformers

import headrace.transformers
from headrace._lazy.link import Link
from headrace._libraries import files

SHAPE = {"hidden_size": 64, "intermediate_size": 128, "num_attention_heads": 4, "num_key_value_heads": 2}


def save(folder, kind="Llama", dtype=torch.bfloat16, shard="5GB", **shape):
    torch.manual_seed(0)
    config = getattr(transformers, f"{kind}Config")(**{**SHAPE, "num_hidden_layers": 2, "vocab_size": 256, **shape})
    transformers.AutoModelForCausalLM.from_config(config).to(dtype).save_pretrained(folder, max_shard_size=shard)
    return folder


def stock(folder, **options):
    return transformers.AutoModelForCausalLM.from_pretrained(folder, **options)


@contextlib.contextmanager
def enabled(library=headrace.transformers):
    """Yields a list that gains the names of each batch of moves. Even small files go through headrace."""
    calls, start, send = [], Link.__init__, Link.send

    def starting(link, catalogue, *args):
        link.names = {entry.number: name for name, entry in catalogue.tensors.items()}
        start(link, catalogue, *args)

    def sending(link, moves, stream):
        send(link, moves, stream)
        calls.append([link.names[move[0]] for move in moves])

    assert library.enable()
    try:
        with (
            mock.patch.multiple(Link, __init__=starting, send=sending),
            mock.patch.multiple(files, SMALLEST_FILE=0, SMALLEST_TENSOR=0, TOLL=0),
        ):
            yield calls
    finally:
        library.disable()


def hooked(folder, **options):
    """The model, and the names of the tensors that headrace moved."""
    with enabled() as calls:
        return stock(folder, **options), [name for call in calls for name in call]


def assert_same(model, expected):
    ours, theirs = model.state_dict(keep_vars=True), expected.state_dict(keep_vars=True)
    assert list(ours) == list(theirs)
    for name, tensor in ours.items():
        other = theirs[name]
        for fact in ("dtype", "shape", "device", "requires_grad"):
            assert getattr(tensor, fact) == getattr(other, fact), (name, fact)
        if not tensor.is_meta:
            assert torch.equal(tensor.reshape(-1).view(torch.uint8), other.reshape(-1).view(torch.uint8)), name


def logits(model, device="cpu"):
    with torch.no_grad():
        return model(torch.arange(8, device=device)[None]).logits


def assert_swaps_are_flat(folder, device, model_bytes):
    def after(swaps):
        for _ in range(swaps):
            stock(folder, device_map=device)
        gc.collect()
        time.sleep(0.05)  # a joined thread stays listed for a moment
        return {
            "descriptors": len(os.listdir("/proc/self/fd")),
            "threads": len(os.listdir("/proc/self/task")),
            "mappings": Path("/proc/self/maps").read_text().count(str(folder)),
            "device": torch.cuda.memory_allocated() if device != "cpu" else 0,
            "resident": int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE"),
        }

    with enabled() as calls:
        before = after(10)
        calls.clear()
        later = after(100)
    assert len(calls) >= 100
    assert later.pop("resident") - before.pop("resident") < 20 * model_bytes  # a leak would be 100 of them
    assert {name: (before[name], value) for name, value in later.items() if value > before[name]} == {}
