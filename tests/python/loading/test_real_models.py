"""Published models, and folders that transformers writes. The first run downloads about 900 MB."""

from pathlib import Path

import pytest
import safetensors.numpy
import safetensors.torch
import torch
import transformers
from huggingface_hub import snapshot_download

import headrace
from python_support import assert_same

MODELS = {
    "openai-community/gpt2": transformers.GPT2LMHeadModel,
    "google-t5/t5-small": transformers.T5ForConditionalGeneration,
    "sentence-transformers/all-MiniLM-L6-v2": transformers.BertModel,
}
TOKENS = torch.tensor([[101, 2023, 318, 257, 1332, 102]])


@pytest.fixture(scope="module", params=MODELS)
def model(request):
    folder = snapshot_download(request.param, allow_patterns=["config.json", "model.safetensors"])
    return Path(folder), MODELS[request.param]


def outputs(model):
    """The logits, or an encoder's hidden states."""
    extra = {"decoder_input_ids": TOKENS} if model.config.is_encoder_decoder else {}
    with torch.no_grad():
        return model.eval()(input_ids=TOKENS, **extra)[0]


@pytest.mark.parametrize(("framework", "reference"), [("torch", safetensors.torch), ("numpy", safetensors.numpy)])
def test_a_real_model_loads_bit_for_bit_by_file_and_by_folder(model, framework, reference):
    folder, _ = model
    expected = reference.load_file(folder / "model.safetensors")
    assert_same(getattr(headrace, framework).load_file(folder / "model.safetensors"), expected)
    assert_same(headrace.load(folder, "cpu", framework), expected)


def test_a_model_built_from_the_tensors_gives_transformers_outputs(model):
    folder, kind = model
    config = transformers.AutoConfig.from_pretrained(folder)
    ours = kind.from_pretrained(None, config=config, state_dict=headrace.load(folder, "cpu"))
    # transformers computes on its mapping of the file, and BLAS rounds differently at another alignment.
    reference = kind.from_pretrained(folder)
    for parameter in reference.parameters():
        parameter.data = parameter.data.clone()
    assert torch.equal(outputs(ours), outputs(reference))


@pytest.mark.filterwarnings("error::headrace.CheckpointWarning")
@pytest.mark.parametrize("entry", ["", "model.safetensors.index.json"], ids=["folder", "index"])
def test_shards_written_by_transformers_load_whole(tmp_path, entry):
    torch.manual_seed(0)
    config = transformers.LlamaConfig(
        vocab_size=2048, hidden_size=64, intermediate_size=128, num_hidden_layers=3, num_attention_heads=4
    )
    saved = transformers.LlamaForCausalLM(config).to(torch.bfloat16)
    saved.save_pretrained(tmp_path, max_shard_size="100KB")
    shards = sorted(tmp_path.glob("*.safetensors"))
    assert len(shards) > 3

    tensors = headrace.load(tmp_path / entry, "cpu")
    assert tensors.keys() == saved.state_dict().keys()
    assert_same(tensors, {name: t for shard in shards for name, t in safetensors.torch.load_file(shard).items()})
