"""SmolLM2-135M-Instruct on the CPU device, against transformers in f32. The model is downloaded once."""

import subprocess
import sys

import llm_support as llm
import pytest
import torch
from huggingface_hub import snapshot_download
from transformers import AutoTokenizer

QUESTIONS = ["What is the capital of France?", "Write two sentences about a water mill.", "What is 2 + 2?"]
NEW_TOKENS = 24
TEXT = """A water mill takes its power from a river. A weir holds the river back, and a narrow channel carries some of
the water along the side of the valley until it stands well above the stream. There it pours onto a wooden wheel, whose
buckets fill on one side and empty on the other, so that the wheel turns slowly and without rest. Gears inside the
building carry that motion to a pair of heavy stones. The miller feeds grain through a hole in the upper stone, and
flour runs out at the rim. In a dry summer he lets the pond fill overnight, and works for only a few hours each day."""


@pytest.fixture(scope="module")
def model():
    return llm.read_model(
        snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=["*.json", "model.*"])
    )


@pytest.fixture(scope="module")
def tokenizer(model):
    return AutoTokenizer.from_pretrained(model.folder)


@pytest.fixture(scope="module")
def prompts(tokenizer):
    chats = [[{"role": "user", "content": question}] for question in QUESTIONS]
    return [tokenizer.apply_chat_template(chat, add_generation_prompt=True)["input_ids"] for chat in chats]


@pytest.fixture(scope="module")
def expected(model, prompts):
    def answer(prompt):
        tokens = torch.tensor([prompt])
        mask = torch.ones_like(tokens)
        whole = model.reference.generate(tokens, attention_mask=mask, do_sample=False, max_new_tokens=NEW_TOKENS)
        return tuple(whole[0, len(prompt) :].tolist())

    return [answer(prompt) for prompt in prompts]


def ask(*arguments):
    command = [sys.executable, llm.REPO / "examples/llm/ask.py", "--engine", llm.ENGINE, "--device", "cpu", *arguments]
    return subprocess.run(command, env=llm.environment("cpu"), capture_output=True, text=True, timeout=llm.TIMEOUT)


def test_greedy_tokens_equal_transformers(model, tokenizer, prompts, expected):
    options = "--slots", 2, "--micro-batch", 32, "--new", NEW_TOKENS, "--stop", tokenizer.eos_token_id
    assert llm.generate("cpu", model.folder, prompts, *options) == expected


def test_perplexity_is_within_a_thousandth_of_transformers(model, tokenizer):
    tokens = tokenizer(TEXT)["input_ids"]
    found = float(llm.run("cpu", "perplexity", model.folder, [tokens], "--context", 100, "--micro-batch", 64).stdout)
    wanted = model.perplexity([tokens[:100], tokens[100:]])
    print(f"perplexity: {found}, and transformers' {wanted}")
    assert found == pytest.approx(wanted, rel=1e-3)


def test_the_script_answers_a_prompt_as_transformers_does(tokenizer, expected):
    done = ask("--new", str(NEW_TOKENS), QUESTIONS[0])
    assert done.returncode == 0, done.stderr
    assert done.stdout == tokenizer.decode(expected[0], skip_special_tokens=True) + "\n"
    assert "Paris" in done.stdout


def test_the_script_names_what_is_wrong(model, tmp_path):
    for arguments, words in [
        (["--model", tmp_path, "Hello"], "tokenizer_config.json"),
        (["--model", model.folder, "mill " * 3000], "do not fit in a context of 2048"),
        ([" "], "the prompt is empty"),
    ]:
        done = ask(*arguments)
        assert (done.returncode > 0, done.stdout) == (True, "")
        assert words in done.stderr
        assert "Traceback" not in done.stderr
