"""vLLM's engine on the CPU, from its arguments to its tokens. `make test-vllm` runs this."""

import torch
import vllm_support  # noqa: F401
from engine_support import assert_moved_its_share, counting, on_ranks, size_of, write_model
from transformers import LlamaForCausalLM
from vllm import LLM, SamplingParams

PROMPTS, COUNT = [[5, 17, 300, 42], [99, 3]], 12


def generate(engine):
    prompts = [{"prompt_token_ids": prompt} for prompt in PROMPTS]
    results = engine.generate(prompts, SamplingParams(temperature=0, max_tokens=COUNT, ignore_eos=True), use_tqdm=False)
    return [list(result.outputs[0].token_ids) for result in results]


def expected_tokens(path):
    model = LlamaForCausalLM.from_pretrained(path, dtype=torch.float32)
    runs = (model.generate(torch.tensor([prompt]), max_new_tokens=COUNT, eos_token_id=None) for prompt in PROMPTS)
    return [run[0, -COUNT:].tolist() for run in runs]


def test_both_loaders_give_the_tokens_that_transformers_does_before_and_after_a_reload(tmp_path):
    paths = [write_model(tmp_path / str(seed), "dense", seed) for seed in (1, 2)]
    first, second = map(expected_tokens, paths)
    assert first != second

    def check(load_format):
        with counting() as moved:
            engine = LLM(
                paths[0],
                load_format=load_format,
                dtype="float32",
                skip_tokenizer_init=True,
                enforce_eager=True,
                enable_prefix_caching=False,
                kv_cache_memory_bytes=1 << 24,
                max_num_seqs=2,
                kernel_config={"enable_jit_warmup": False},
                compilation_config={"custom_ops": ["none"]},
            )
        if load_format == "headrace":
            assert_moved_its_share(moved(), engine.apply_model(size_of)[0] // 2)  # stored as bfloat16
        assert generate(engine) == first
        engine.collective_rpc("reload_weights", kwargs={"weights_path": paths[1]})
        assert generate(engine) == second

    on_ranks(1, lambda rank: check("auto"))
    on_ranks(1, lambda rank: check("headrace"))
