"""The engine on seeded models. `-k gpu` selects what needs a real GPU, and `-k hazard_5` the race's checks."""

import json
import shutil
from functools import cache

import llm_support as llm
import numpy as np
import pytest
import torch

GPU = pytest.param("gpu", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a real GPU"))
REQUESTS = 1000
NEW_TOKENS = 6

# Each place runs all of its feeds in one process. On a real GPU the integrated traits are an override.
FEEDS = {
    "cpu": ["synchronized", "ring"],
    "h100": ["synchronized", "ring"],
    "strix-halo": ["synchronized", "ring", "reused"],
    "gpu": ["synchronized", "ring", "synchronized+integrated", "ring+integrated", "reused+integrated"],
}
RINGS = [
    ("cpu", ""),
    ("h100", ""),
    ("strix-halo", ""),
    pytest.param("gpu", "", marks=GPU.marks),
    pytest.param("gpu", "+integrated", marks=GPU.marks),
]
BROKEN = [("strix-halo", ""), pytest.param("gpu", "+integrated", marks=GPU.marks)]


@pytest.fixture(scope="module")
def model_for(tmp_path_factory):
    @cache
    def make(large):
        return llm.write_model(tmp_path_factory.mktemp("model"), **(llm.LARGE if large else {}))

    return lambda on: make(on == "gpu")


def long_text(model):
    return model.random_tokens((3, 2048))


@pytest.fixture(scope="module")
def perplexities(model_for):
    @cache
    def measure(on):
        model = model_for(on)
        text = [[token for batch in long_text(model) for token in batch]]
        options = "--context", 2048, "--micro-batch", 512
        outputs = llm.run_variants(on, FEEDS[on], "perplexity", model.folder, text, *options)
        found = dict(zip(FEEDS[on], map(float, outputs), strict=True))
        print(f"perplexity on {on}: {found}")
        return found

    return measure


def prompts_with_nonces(model, count):
    """A shared opening of varying length, and then the request's own nonce. Some take two micro-batches of 8."""
    opening = model.random_tokens(6, seed=1)
    nonces = model.random_tokens((count, 5), seed=2)
    assert len(set(map(tuple, nonces))) == count
    return [opening[: i % 7] + nonce for i, nonce in enumerate(nonces)]


def serve(on, feeds, model, count):
    options = "--slots", 4, "--context", 32, "--micro-batch", 8, "--new", NEW_TOKENS
    outputs = llm.run_variants(on, feeds, "generate", model.folder, prompts_with_nonces(model, count), *options)
    runs = [llm.parse_answers(output) for output in outputs]
    assert all([len(answer) for answer in answers] == [NEW_TOKENS] * count for answers in runs)
    assert len(set(runs[0])) == count, "equal answers would hide a mix-up"
    return runs


@pytest.fixture(scope="module")
def served(model_for):
    @cache
    def answer(on):
        feeds = [feed for feed in FEEDS[on] if feed != "synchronized+integrated"]
        return dict(zip(feeds, serve(on, feeds, model_for(on), REQUESTS), strict=True))

    return answer


def count_faults(answers, right):
    """How many answers are wrong, and how many of those are the right answer to another request."""
    wrong = [answer for answer, expected in zip(answers, right, strict=True) if answer != expected]
    return len(wrong), sum(map(set(right).__contains__, wrong))


def check_logits(on, model, length, micro_batch):
    tokens = model.random_tokens((2, length))
    expected = model.logits(tokens)
    found = llm.logits(on, model.folder, tokens, "--micro-batch", micro_batch)
    print(f"logits on {on}: largest error {np.abs(found - expected).max():.1e}, deviation {expected.std():.2f}")
    assert expected.std() > 1
    np.testing.assert_allclose(found, expected, rtol=0, atol=2e-3)


@pytest.mark.parametrize("on", ["cpu", "h100", "gb10", "mi300", "strix-halo", GPU])
def test_logits_agree_with_transformers(model_for, on):
    check_logits(on, model_for(on), 150, 64)


@pytest.mark.parametrize(
    "settings",
    [
        {"tie_word_embeddings": True, "dtype": torch.float16},
        {"num_key_value_heads": 4, "dtype": torch.float32, "shard_size": "40KB"},
        {"num_key_value_heads": 1, "head_dim": 6},
    ],
    ids=["tied-f16", "ungrouped-f32-sharded", "own-head-size"],
)
def test_other_forms_of_the_architecture_agree_with_transformers(tmp_path, settings):
    check_logits("cpu", llm.write_model(tmp_path, **settings), 20, 7)


def test_rope_theta_is_read_in_both_spellings(model_for, tmp_path):
    model = model_for("cpu")
    folder = shutil.copytree(model.folder, tmp_path / "model")
    config = json.loads((folder / "config.json").read_text())
    config |= {"rope_theta": config.pop("rope_parameters")["rope_theta"], "rope_scaling": None}
    (folder / "config.json").write_text(json.dumps(config))
    check_logits("cpu", llm.Model(folder, model.reference), 50, 64)


@pytest.mark.parametrize("on", ["cpu", "mi300", GPU])
def test_every_generated_token_is_the_likeliest_by_transformers(model_for, served, on):
    model = model_for(on)
    prompts = prompts_with_nonces(model, 14)
    answers = served(on)["ring"][:14] if on in FEEDS else serve(on, ["ring"], model, 14)[0]
    for prompt, answer in zip(prompts, answers, strict=True):
        logits = model.logits([[*prompt, *answer[:-1]]])[0, -NEW_TOKENS:]
        np.testing.assert_allclose(logits[range(NEW_TOKENS), answer], logits.max(axis=1), rtol=0, atol=1e-3)


@pytest.mark.parametrize("on", ["cpu", GPU])
def test_perplexity_agrees_with_transformers(model_for, perplexities, on):
    model = model_for(on)
    assert perplexities(on)["ring"] == pytest.approx(model.perplexity(long_text(model)), rel=1e-4)


@pytest.mark.parametrize(("on", "traits"), RINGS)
def test_hazard_5_the_ring_gives_the_synchronized_perplexity(perplexities, on, traits):
    assert perplexities(on)["ring" + traits] == perplexities(on)["synchronized" + traits]


@pytest.mark.parametrize(("on", "traits"), BROKEN)
def test_hazard_5_one_reused_buffer_does_not_give_the_synchronized_perplexity(perplexities, on, traits):
    right = perplexities(on)["synchronized" + traits]
    assert np.isfinite(right)
    assert perplexities(on)["reused" + traits] != right


@pytest.mark.parametrize(("on", "traits"), RINGS)
def test_hazard_5_the_ring_gives_each_request_its_own_answer(served, on, traits):
    assert count_faults(served(on)["ring" + traits], served(on)["synchronized"]) == (0, 0)


@pytest.mark.parametrize(("on", "traits"), BROKEN)
def test_hazard_5_one_reused_buffer_does_not_give_each_request_its_own_answer(served, on, traits):
    wrong, stolen = count_faults(served(on)["reused" + traits], served(on)["synchronized"])
    print(f"one reused buffer on {on}: {wrong} of {REQUESTS} answers are wrong, and {stolen} are another request's")
    assert wrong > 0


@pytest.mark.parametrize(("on", "traits"), BROKEN)
def test_hazard_5_one_reused_buffer_hands_a_request_the_answer_to_another(model_for, on, traits):
    """Each request is one long step. The last prompt stays in the buffer, so the step before it reads that whole."""
    model = model_for(on)
    prompts = model.random_tokens((8, 512))
    outputs = llm.run_variants(on, ["synchronized", "reused" + traits], "generate", model.folder, prompts, "--new", 1)
    right, broken = map(llm.parse_answers, outputs)
    assert broken[-2] == right[-1] != right[-2]


@pytest.mark.parametrize(
    ("on", "base", "new"),
    [
        ("h100", "direct", ["windowed", "bounce", "staged", "ring"]),
        ("mi300", "direct", ["windowed", "bounce", "staged", "ring"]),
        ("gb10", "bounce", ["staged", "ring"]),
        pytest.param("gpu", "direct", ["windowed", "bounce", "staged", "ring", "ring+integrated"], marks=GPU.marks),
    ],
)
def test_tokens_are_equal_across_download_routes(model_for, on, base, new):
    """The runs nest, so that each new route has the order base, new, new, base."""
    feeds = [base, *new, *reversed(new), base]
    runs = serve(on, feeds, model_for(on), 20)
    assert [feed for feed, answers in zip(feeds, runs, strict=True) if answers != runs[0]] == []


@pytest.mark.parametrize(
    ("on", "settings"), [("strix-halo", {"RING_COPY": 1}), ("h100", {"NO_PINNED": 1}), ("h100", {"MAX_GRID_X": 1})]
)
def test_settings_do_not_change_the_answers(model_for, on, settings):
    model = model_for(on)
    prompts = model.random_tokens((9, 40))
    expected = llm.generate(on, model.folder, prompts, "--new", 5)
    assert llm.generate(on, model.folder, prompts, "--new", 5, **settings) == expected


@pytest.mark.parametrize("slots", [1, 3])
def test_an_answer_ends_at_the_stop_token_and_its_slot_serves_the_next(model_for, slots):
    model = model_for("h100")
    prompts = prompts_with_nonces(model, 40)
    options = "--slots", slots, "--new", 20, "--context", 31, "--micro-batch", 4
    whole = llm.generate("h100", model.folder, prompts, *options)
    stop = np.bincount(np.ravel(whole)).argmax()
    expected = [answer[: answer.index(stop) + 1] if stop in answer else answer for answer in whole]
    assert len({len(answer) for answer in expected}) > 4
    assert llm.generate("h100", model.folder, prompts, *options, "--stop", stop) == expected
