"""vLLM's real model classes on gloo ranks: the plug-in against the stock loader. `make test-vllm` runs these."""

import gc
from unittest import mock

import pytest
import torch
import vllm_support  # noqa: F401
from engine_support import (
    assert_moved_its_share,
    assert_same_parameters,
    assert_the_later_rank_fails,
    counting,
    on_ranks,
    size_of,
    stopping_early,
    write_model,
)
from vllm.config import VllmConfig, set_current_vllm_config
from vllm.distributed import ensure_model_parallel_initialized, init_distributed_environment
from vllm.engine.arg_utils import EngineArgs
from vllm.model_executor.model_loader import base_loader, get_model
from vllm.model_executor.model_loader.reload.inplace import reload_weights

import headrace

TP, PP, EP = "tensor_parallel_size", "pipeline_parallel_size", "enable_expert_parallel"
MTP = {"speculative_config": {"method": "mtp", "num_speculative_tokens": 1}}
CASES = [
    *((kind, {TP: ranks}) for kind in ("dense", "experts", "awq", "drafting") for ranks in (1, 2, 4)),
    ("bloom", {TP: 4}),
    ("dense", {PP: 2}),
    ("dense", {TP: 2, PP: 2}),
    ("experts", {TP: 2, EP: True}),
    ("experts", {TP: 4, EP: True, "enable_ep_weight_filter": True}),
    ("experts", {TP: 2, PP: 2, EP: True}),
]


def name_of(value):
    return (
        value
        if isinstance(value, str)
        else "-".join(f"{key}={value[key]}" for key in value).replace("_parallel_size=", "")
    )


def configure(path, load_format, **options):
    arguments = EngineArgs(
        model=path,
        load_format=load_format,
        skip_tokenizer_init=True,
        enforce_eager=True,
        use_tqdm_on_load=False,
        distributed_executor_backend="mp",
        **options,
    )
    with mock.patch.object(VllmConfig, "_validate_model_runner"):  # the CPU's runner cannot draft, and none runs here
        return arguments.create_engine_config()


def join(config, rank, folder):
    gc.freeze()  # vLLM collects garbage twice in each load
    parallel = config.parallel_config
    with set_current_vllm_config(config):
        init_distributed_environment(parallel.world_size, rank, f"file://{folder}/store", rank, "gloo")
        ensure_model_parallel_initialized(parallel.tensor_parallel_size, parallel.pipeline_parallel_size)


def model_configs(config):
    return [config.model_config, *([config.speculative_config.draft_model_config] if config.speculative_config else [])]


def load(config, model_config):
    """The model, and the size of its parameters before vLLM repacks them."""
    sizes, process = [], base_loader.process_weights_after_loading

    def measure(model, *arguments):
        sizes.append(size_of(model))
        process(model, *arguments)

    with set_current_vllm_config(config), mock.patch.object(base_loader, "process_weights_after_loading", measure):
        prefix = "" if model_config is config.model_config else "draft"
        return get_model(vllm_config=config, model_config=model_config, prefix=prefix), sizes[0]


def reload(config, model_config, model, path):
    with set_current_vllm_config(config):
        reload_weights(config, model, None, path, True, model_config=model_config)


@pytest.mark.parametrize(("kind", "options"), CASES, ids=name_of)
def test_a_load_and_a_reload_give_the_stock_parameters_and_move_only_the_ranks_share(tmp_path, kind, options):
    first, second = (write_model(tmp_path / str(seed), kind, seed) for seed in (1, 2))
    options = options | (MTP if kind == "drafting" else {})
    ours = configure(first, "headrace", **options)
    stock, fresh = (configure(path, "auto", **options) for path in (first, second))

    def check(rank):
        join(ours, rank, tmp_path)
        for our_model, stock_model, fresh_model in zip(*map(model_configs, (ours, stock, fresh)), strict=True):
            with counting() as moved:
                model, kept = load(ours, our_model)
            assert_same_parameters(model, load(stock, stock_model)[0])
            assert_moved_its_share(moved(), kept)
            with counting() as moved:
                reload(ours, our_model, model, second)
            assert_same_parameters(model, load(fresh, fresh_model)[0])
            assert_moved_its_share(moved(), kept)

    on_ranks(ours.parallel_config.world_size, check)


@pytest.mark.parametrize("parallelism", [TP, PP])
def test_a_save_between_two_ranks_openings_fails_a_load_and_a_reload(tmp_path, parallelism):
    path = write_model(tmp_path / "model", "dense")
    ours, config, stock = (configure(path, name, **{parallelism: 2}) for name in ("headrace", "headrace", "auto"))

    def check(rank):
        join(ours, rank, tmp_path)
        assert_the_later_rank_fails(rank, tmp_path / "model", 1, lambda: load(ours, ours.model_config))
        model = load(config, config.model_config)[0]
        torch.distributed.barrier()
        assert_the_later_rank_fails(
            rank, tmp_path / "model", 2, lambda: reload(config, config.model_config, model, path)
        )
        reload(config, config.model_config, model, path)
        assert_same_parameters(model, load(stock, stock.model_config)[0])

    on_ranks(2, check)


def test_weights_from_an_address_serve_their_model_and_neither_its_draft_nor_another_path(tmp_path, server):
    bare = write_model(tmp_path / "bare", "dense", with_weights=False)
    stored, draft, other = (write_model(tmp_path / str(seed), "dense", seed) for seed in (1, 2, 3))
    speculation = {"method": "draft_model", "model": draft, "num_speculative_tokens": 1}
    ours = configure(
        bare, "headrace", model_loader_extra_config={"weights": f"{server}/1"}, speculative_config=speculation
    )
    stock = {path: configure(path, "auto") for path in (stored, draft, other)}

    def check(rank):
        join(ours, rank, tmp_path)
        expected = {path: load(config, config.model_config)[0] for path, config in stock.items()}
        model, drafter = (load(ours, model_config)[0] for model_config in model_configs(ours))
        assert_same_parameters(drafter, expected[draft])
        assert_same_parameters(model, expected[stored])
        for path, source in ((other, other), (bare, stored), (f"{server}/3", other)):
            reload(ours, ours.model_config, model, path)
            assert_same_parameters(model, expected[source])

    on_ranks(1, check)


def test_a_failure_at_the_end_is_raised_when_the_model_stops_early(tmp_path):
    path = write_model(tmp_path / "model", "dense")
    ours, other = (configure(path, "headrace") for _ in range(2))

    def check(rank):
        join(ours, rank, tmp_path)
        model = load(ours, ours.model_config)[0]
        with stopping_early(model):
            with pytest.raises(headrace.HeadraceError, match="another hash"):
                load(other, other.model_config)
            with pytest.raises(headrace.HeadraceError, match="another hash"):
                reload(ours, ours.model_config, model, path)

    on_ranks(1, check)
