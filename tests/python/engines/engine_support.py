"""Tiny checkpoints, forked ranks and byte counts for the tests inside real engines."""

import contextlib
import json
import multiprocessing
import multiprocessing.connection
import os
import warnings
from unittest import mock

import pytest
import torch
from safetensors.torch import save_file

import headrace
from headrace._engines import weights
from headrace._lazy.link import Link
from headrace._lazy.tensor import LazyTensor

# No engine may report its use, ask the hub, or listen beyond this machine. Both read these as they are imported.
OFFLINE = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "DO_NOT_TRACK": "1",
    "GLOO_SOCKET_IFNAME": "lo",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_OFFLINE": "1",
    "no_proxy": "127.0.0.1",
    "SGLANG_HOST_IP": "127.0.0.1",
    "VLLM_HOST_IP": "127.0.0.1",
    "VLLM_NO_USAGE_STATS": "1",
}
WIDTH, HEADS, INNER, WORDS, LAYERS, EXPERTS, GROUP = 256, 8, 512, 512, 2, 4, 32
HEAD = WIDTH // HEADS
MODELS = {
    "dense": {"architectures": ["LlamaForCausalLM"], "model_type": "llama"},
    "experts": {
        "architectures": ["Qwen3MoeForCausalLM"],
        "model_type": "qwen3_moe",
        "num_experts": EXPERTS,
        "num_experts_per_tok": 2,
        "moe_intermediate_size": INNER,
    },
    "awq": {
        "architectures": ["LlamaForCausalLM"],
        "model_type": "llama",
        "quantization_config": {"quant_method": "awq", "bits": 4, "group_size": GROUP, "zero_point": True},
    },
    "fp8": {
        "architectures": ["LlamaForCausalLM"],
        "model_type": "llama",
        "quantization_config": {
            "quant_method": "fp8",
            "activation_scheme": "dynamic",
            "weight_block_size": [GROUP] * 2,
        },
    },
    "bloom": {"architectures": ["BloomForCausalLM"], "model_type": "bloom"},
    "drafting": {"architectures": ["MiMoForCausalLM"], "model_type": "qwen2", "num_nextn_predict_layers": 1},
}


def _layer(kind, prefix, normal):
    def linear(name, rows, columns):
        if kind == "fp8":
            scales = normal(rows // GROUP, columns // GROUP).float()
            return {f"{name}.weight": normal(rows, columns).to(torch.float8_e4m3fn), f"{name}.weight_scale_inv": scales}
        if kind != "awq":
            return {f"{name}.weight": normal(rows, columns)}
        return {
            f"{name}.qweight": normal(columns, rows // 4).view(torch.int32),
            f"{name}.qzeros": normal(columns // GROUP, rows // 4).view(torch.int32),
            f"{name}.scales": normal(columns // GROUP, rows).half(),
        }

    tensors = {f"{name}_layernorm.weight": 1 + normal(WIDTH) for name in ("input", "post_attention")}
    for name, rows in (("q", WIDTH), ("k", WIDTH // 2), ("v", WIDTH // 2), ("o", WIDTH)):
        tensors |= linear(f"self_attn.{name}_proj", rows, WIDTH)
        if kind == "drafting" and name != "o":
            tensors[f"self_attn.{name}_proj.bias"] = normal(rows)
    if kind == "experts":
        tensors |= {f"self_attn.{name}_norm.weight": 1 + normal(HEAD) for name in "qk"}
        tensors |= linear("mlp.gate", EXPERTS, WIDTH)
    for mlp in [f"mlp.experts.{expert}" for expert in range(EXPERTS)] if kind == "experts" else ["mlp"]:
        tensors |= linear(f"{mlp}.gate_proj", INNER, WIDTH) | linear(f"{mlp}.up_proj", INNER, WIDTH)
        tensors |= linear(f"{mlp}.down_proj", WIDTH, INNER)
    return {prefix + name: tensor for name, tensor in tensors.items()}


def _bloom(normal):
    """Its loader reorders the rows of `query_key_value` with a copy, before it takes the rank's part."""
    shapes = {"word_embeddings_layernorm": (WIDTH,), "ln_f": (WIDTH,)}
    for layer in range(LAYERS):
        shapes |= {
            f"h.{layer}.input_layernorm": (WIDTH,),
            f"h.{layer}.post_attention_layernorm": (WIDTH,),
            f"h.{layer}.self_attention.query_key_value": (3 * WIDTH, WIDTH),
            f"h.{layer}.self_attention.dense": (WIDTH, WIDTH),
            f"h.{layer}.mlp.dense_h_to_4h": (4 * WIDTH, WIDTH),
            f"h.{layer}.mlp.dense_4h_to_h": (WIDTH, 4 * WIDTH),
        }
    tensors = {"word_embeddings.weight": normal(WORDS, WIDTH)}
    for name, shape in shapes.items():
        tensors |= {f"{name}.weight": normal(*shape), f"{name}.bias": normal(shape[0])}
    return tensors


def _llama(kind, normal):
    tensors = {name: normal(WORDS, WIDTH) for name in ("model.embed_tokens.weight", "lm_head.weight")}
    tensors["model.norm.weight"] = 1 + normal(WIDTH)
    for layer in range(LAYERS):
        tensors |= _layer(kind, f"model.layers.{layer}.", normal)
    if kind == "drafting":
        draft = "model.mtp_layers.0."
        tensors |= _layer(kind, draft, normal) | {f"{draft}input_proj.weight": normal(WIDTH, 2 * WIDTH)}
        tensors |= {f"{draft}{name}_layernorm.weight": 1 + normal(WIDTH) for name in ("token", "hidden", "final")}
    return tensors


def write_model(folder, kind, seed=0, with_weights=True):
    """Random weights in three shards, which cut through layers. Returns the folder as a str."""
    folder.mkdir(exist_ok=True)
    config = MODELS[kind] | {
        "hidden_size": WIDTH,
        "num_attention_heads": HEADS,
        "num_key_value_heads": HEADS // 2,
        "head_dim": HEAD,
        "intermediate_size": INNER,
        "vocab_size": WORDS,
        "num_hidden_layers": LAYERS,
        "max_position_embeddings": 128,
        "tie_word_embeddings": False,
        "dtype": "float16" if kind == "awq" else "bfloat16",
    }
    if kind == "bloom":
        config |= {"num_key_value_heads": HEADS, "tie_word_embeddings": True}
    (folder / "config.json").write_text(json.dumps(config))
    if not with_weights:
        return str(folder)
    generator = torch.Generator().manual_seed(seed)

    def normal(*shape):
        return (torch.randn(shape, generator=generator) / 8).bfloat16()

    tensors = _bloom(normal) if kind == "bloom" else _llama(kind, normal)
    shards = {name: f"model-{1 + 3 * at // len(tensors):05}-of-00003.safetensors" for at, name in enumerate(tensors)}
    for shard in set(shards.values()):
        save_file({name: tensors[name] for name in tensors if shards[name] == shard}, folder / shard)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"metadata": {}, "weight_map": shards}))
    return str(folder)


def on_ranks(count, function):
    """Runs `function(rank)` in forks, which spares each rank the engine's import."""

    def run(rank):
        warnings.simplefilter("error", headrace.CheckpointWarning)  # or the engine's own reader could pass for ours
        torch.use_deterministic_algorithms(True)  # new tensors are filled, so none inherits a freed one's values
        function(rank)

    ranks = [multiprocessing.get_context("fork").Process(target=run, args=[rank]) for rank in range(count)]
    for rank in ranks:
        rank.start()
    try:
        while (running := [rank.sentinel for rank in ranks if rank.is_alive()]) and not any(r.exitcode for r in ranks):
            assert multiprocessing.connection.wait(running, timeout=600), "the ranks hang"
        assert [rank.exitcode for rank in ranks] == [0] * count, "a rank failed; its traceback is in stderr"
    finally:
        for rank in ranks:
            rank.kill()
            rank.join()


def assert_the_later_rank_fails(rank, folder, seed, load):
    """Of two ranks, the second gets to `load` only when the first has loaded and the model has been saved again."""
    if rank == 0:
        load()
        write_model(folder, "dense", seed)
    torch.distributed.barrier()
    if rank == 1:
        with pytest.raises(headrace.HeadraceError, match="ranks 0 and 1 opened different versions"):
            load()
    torch.distributed.barrier()


@contextlib.contextmanager
def counting():
    """Gives a function that tells how many stored bytes the plug-in has delivered."""
    supplies = []

    class Counted(weights.LazyCheckpoint):
        def __enter__(self):
            supplies.append(self.supply)
            return self

    with mock.patch.object(weights, "LazyCheckpoint", Counted):
        yield lambda: sum(supply.bytes_read for supply in supplies)


@contextlib.contextmanager
def stopping_early(model):
    """The model's class takes one tensor and no more, and the end of the load then fails, as a wrong hash makes it."""

    def take_one(self, weights):
        next(iter(weights))[1].clone()

    with (
        mock.patch.object(type(model), "load_weights", take_one),
        mock.patch.object(Link, "finish", side_effect=headrace.HeadraceError("another hash")),
    ):
        yield


def size_of(model):
    return sum(parameter.nbytes for parameter in model.parameters())


def assert_moved_its_share(moved, kept):
    print(f"process {os.getpid()} moved {moved / kept:.4f} times what it keeps")
    assert 0.9 * kept <= moved <= 1.1 * kept


def bits_of(model):
    return {
        name: (tensor.dtype, tensor.shape, tensor.detach().reshape(-1).view(torch.uint8).numpy().tobytes())
        for name, tensor in model.named_parameters()
    }


def assert_same_parameters(model, expected):
    ours, theirs = bits_of(model), bits_of(expected)
    assert theirs and ours.keys() == theirs.keys()
    assert [name for name in ours if ours[name] != theirs[name]] == []
    assert not any(isinstance(tensor.data, LazyTensor) for tensor in model.parameters())
