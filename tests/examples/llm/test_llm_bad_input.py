"""What the engine refuses. It runs on the simulator, which also reports anything that a failure leaves allocated."""

import json
import shutil

import llm_support as llm
import pytest
import torch
from safetensors.torch import load_file, save_file

UP = "model.layers.1.mlp.up_proj.weight"


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return llm.write_model(tmp_path_factory.mktemp("model")).folder


@pytest.fixture
def folder(original, tmp_path):
    return shutil.copytree(original, tmp_path / "model")


def refusal(folder, text="1 2 3", *options, command="generate", on="h100", code=1, **settings):
    done = llm.run(on, command, folder, text, *options, code=code, **settings)
    assert done.stdout == b""
    assert done.stderr.startswith(b"llm: ")
    return done.stderr.decode().splitlines()[0]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("1 2\n299 300", "line 2: '300' is no token of this model, whose ids go from 0 to 299"),
        ("-1", "'-1' is no token"),
        ("18446744073709551617", "'18446744073709551617' is no token"),
        ("1,2", "'1,2' is no token"),
        ("\x1b[2J", r"'\x1b[2J' is no token"),
        ("1\0 2", "the input is not text"),
        ("", "line 1 has no tokens"),
        ("1\n\n2\n", "line 2 has no tokens"),
        ("1\n" + "1 " * 1985, "line 2: a prompt of 1985 tokens and 64 new ones do not fit in a context of 2048"),
    ],
    ids=range(9),
)
def test_bad_tokens_are_refused(original, text, words):
    assert words in refusal(original, text)


def test_perplexity_of_one_token_is_refused(original):
    assert "at least 2 tokens" in refusal(original, "7", command="perplexity")


@pytest.mark.parametrize(
    ("options", "code", "words"),
    [
        (["--context", 2049], 1, "passes the model's 2048 positions"),
        (["--slots", 0], 1, "1 to 64 slots"),
        (["--slots", 65], 1, "1 to 64 slots"),
        (["--micro-batch", 3], 1, "no row for each of 4 slots"),
        (["--new", 0], 1, "at least 1 new token"),
        (["--stop", 300], 1, "stop token 300"),
        (["--device", "cuda:7"], 1, "cuda:7"),
        (["--new", "-1"], 2, "--new takes a whole number"),
        (["--stop", 2**31], 2, "--stop takes a whole number"),
        (["--new"], 2, "--new has no value"),
        (["--old", 1], 2, "no option --old"),
    ],
)
def test_bad_options_are_refused(original, options, code, words):
    assert words in refusal(original, "1 2", *options, code=code)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"model_type": "gemma"}, 'model_type is "gemma", but this engine needs "llama"'),
        ({"model_type": None}, "has no model_type"),
        ({"hidden_act": "gelu"}, "hidden_act"),
        ({"attention_bias": True}, "attention_bias"),
        ({"mlp_bias": True}, "mlp_bias"),
        ({"quantization_config": {"bits": 4}}, "quantization_config"),
        ({"rope_parameters": {"rope_type": "llama3", "rope_theta": 5e5}}, 'rope_type is "llama3"'),
        ({"rope_scaling": {"type": "linear", "factor": 2}}, 'type is "linear"'),
        ({"rope_scaling": "linear"}, "needs an object"),
        ({"partial_rotary_factor": 0.5}, "partial_rotary_factor"),
        ({"rope_interleaved": True}, "rope_interleaved"),
        ({"rope_parameters": {"rope_theta": 0}}, "rope_theta is 0"),
        ({"rms_norm_eps": "small"}, "rms_norm_eps"),
        ({"tie_word_embeddings": 1}, "tie_word_embeddings"),
        ({"hidden_size": None}, "has no hidden_size"),
        ({"vocab_size": 1e30}, "vocab_size must be a whole number"),
        ({"num_hidden_layers": 1.5}, "num_hidden_layers must be a whole number"),
        ({"num_attention_heads": 0}, "num_attention_heads must be a whole number"),
        ({"num_key_value_heads": 3}, "a multiple of num_key_value_heads"),
        ({"head_dim": 7}, "head_dim must be even"),
        ({"num_hidden_layers": 3}, "model.layers.2.input_layernorm.weight"),
        ({"vocab_size": 301}, "embed_tokens.weight has shape [300, 32], but config.json implies [301, 32]"),
    ],
)
def test_a_config_that_cannot_be_honoured_is_refused(folder, change, words):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    assert words in refusal(folder)


@pytest.mark.parametrize(
    ("name", "tensor", "words"),
    [
        (UP, None, UP),
        ("lm_head.weight", None, "lm_head.weight"),
        (UP, torch.zeros(32, 48), f"{UP} has shape [32, 48], but config.json implies [48, 32]"),
        (UP, torch.zeros(()), f"{UP} has shape []"),
        ("model.norm.weight", torch.zeros(1, 32), "has shape [1, 32], but config.json implies [32]"),
        (UP, torch.zeros(48, 32, dtype=torch.int8), f"{UP} is I8"),
    ],
)
def test_a_missing_or_misshapen_tensor_is_named(folder, name, tensor, words):
    tensors = {key: value.clone() for key, value in load_file(folder / "model.safetensors").items()} | {name: tensor}
    save_file({key: value for key, value in tensors.items() if value is not None}, folder / "model.safetensors")
    assert words in refusal(folder)


@pytest.mark.parametrize("name", ["config.json", "model.safetensors"])
def test_a_missing_file_is_named(folder, name):
    (folder / name).unlink()
    assert name.removeprefix("model.") in refusal(folder)


@pytest.mark.parametrize("memory", ["64K", "128K", "512K", "2M"])
def test_too_small_a_device_is_an_error_at_any_stage(original, memory):
    assert "memory" in refusal(original, SIM_MEMORY=memory).lower()


def test_an_integrated_device_without_pinned_memory_names_the_setting(original):
    assert "HEADRACE_NO_PINNED" in refusal(original, on="gb10", NO_PINNED=1)
