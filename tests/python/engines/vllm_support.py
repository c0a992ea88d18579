"""vLLM's CPU platform, from a wheel that has kernels for CUDA alone. Plain PyTorch stands in for the missing ones.

None of them takes part in reading weights. They cover greedy decoding of a dense model, and no more.
"""

import importlib.util
import itertools
import os

import pytest
import torch

if importlib.util.find_spec("vllm") is None:
    pytest.skip("needs vLLM: make test-vllm", allow_module_level=True)

from engine_support import OFFLINE

os.environ.update(OFFLINE, VLLM_TARGET_DEVICE="cpu", VLLM_ENABLE_V1_MULTIPROCESSING="0")

import vllm.v1.worker.cpu_worker  # noqa: F401
from vllm import _cpu_ops
from vllm.model_executor.layers.fused_moe.experts import cpu_moe
from vllm.model_executor.models import registry
from vllm.platforms import CpuArchEnum, cpu
from vllm.plugins import load_general_plugins

# On x86 the CPU platform demands Triton's CPU back end. Elsewhere it has a runner that needs none.
cpu.CpuPlatform.get_cpu_architecture = classmethod(lambda cls: CpuArchEnum.OTHER)
torch.cpu._is_amx_tile_supported = lambda: False
registry._run_in_subprocess = lambda function: function()  # it would import vLLM again for each architecture
cpu_moe.cpu_prepack_moe_weight = lambda weight, isa: weight.clone()
torch.ops._C.init_cpu_memory_env = lambda nodes: None
load_general_plugins()


def stands_in(function):
    assert hasattr(_cpu_ops, function.__name__)
    setattr(_cpu_ops, function.__name__, function)


def _requests(states, starts):
    """For each request of a batch: its row in the runner's state, and where its tokens begin and end."""
    return [(state, *span) for state, span in zip(states.tolist(), itertools.pairwise(starts.tolist()), strict=False)]


@stands_in
def prepare_prefill_inputs_cpu(inputs, upcoming, states, starts, tokens, prompt_lengths, computed):
    for state, begin, end in _requests(states, starts):
        if computed[state] < prompt_lengths[state]:
            inputs[begin:end] = tokens[state, computed[state] :][: end - begin]


@stands_in
def prepare_pos_seq_lens_cpu(states, starts, computed, positions, lengths):
    lengths.zero_()
    for row, (state, begin, end) in enumerate(_requests(states, starts)):
        lengths[row] = computed[state] + end - begin
        positions[begin:end] = computed[state] + torch.arange(end - begin)


@stands_in
def combine_sampled_and_draft_tokens_cpu(inputs, states, sampled, starts, lengths, prompt_lengths, *_):
    for row, (state, _, end) in enumerate(_requests(states, starts)):
        if lengths[row] > prompt_lengths[state]:
            inputs[end - 1] = sampled[state].item()
    return starts[1 : len(states) + 1].long() - 1


@stands_in
def post_update_cpu(states, computed, last, _counts, sampled, accepted, _rejected, starts, tokens, totals):
    for row, (state, begin, end) in enumerate(_requests(states, starts)):
        computed[state] += end - begin
        if accepted[row]:
            last[state] = tokens[state, totals[state]] = sampled[row, 0]
            totals[state] += 1


@stands_in
def gather_block_table_cpu(table, output, states, *_):
    output[: len(states)] = table[states]


@stands_in
def compute_slot_mapping_cpu(table, slots, states, starts, positions, block_size, _enabled, padding):
    slots.fill_(padding)
    for state, begin, end in _requests(states, starts):
        at = positions[begin:end]
        slots[begin:end] = table[state, at // block_size] * block_size + at % block_size


@stands_in
def gumbel_sample_cpu(logits, states, temperatures, *_):
    assert not temperatures[states].any()
    return logits.argmax(-1)


@stands_in
def cpu_attn_get_scheduler_metadata(**_):
    return None


@stands_in
def cpu_attn_reshape_and_cache(keys, values, key_cache, value_cache, slots, *_, **__):
    block_size = key_cache.shape[2]
    key_cache[slots // block_size, :, slots % block_size] = keys[: len(slots)]
    value_cache[slots // block_size, :, slots % block_size] = values[: len(slots)]


@stands_in
def cpu_attention_with_kv_cache(query, key_cache, value_cache, output, query_start_loc, seq_lens, **given):
    for row, begin, end in _requests(torch.arange(len(seq_lens)), query_start_loc):
        length, blocks = int(seq_lens[row]), given["block_table"][row]
        keys, values = (cache[blocks].transpose(0, 1).flatten(1, 2)[:, :length] for cache in (key_cache, value_cache))
        visible = torch.ones(end - begin, length, dtype=torch.bool).tril(length - (end - begin))
        output[begin:end] = torch.nn.functional.scaled_dot_product_attention(
            query[begin:end].transpose(0, 1), keys, values, visible, scale=given["scale"], enable_gqa=True
        ).transpose(0, 1)
