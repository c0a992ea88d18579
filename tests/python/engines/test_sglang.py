"""The plug-in inside the real SGLang, against its stock loader. `make test-sglang` runs these."""

import argparse
import json
from pathlib import Path
from unittest import mock

import pytest
import sglang_support  # noqa: F401
import torch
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
from safetensors.torch import load_file
from sglang.srt import runtime_context
from sglang.srt.configs.device_config import DeviceConfig
from sglang.srt.configs.load_config import LoadConfig
from sglang.srt.configs.model_config import ModelConfig
from sglang.srt.distributed import init_distributed_environment, initialize_model_parallel, set_custom_all_reduce
from sglang.srt.model_executor.model_runner_components.weight_updater import WeightUpdater
from sglang.srt.model_loader import get_model
from sglang.srt.model_loader.loader import DefaultModelLoader
from sglang.srt.server_args import ServerArgs

import headrace

CASES = [
    *((kind, ranks, 1, 1) for kind in ("dense", "experts", "fp8", "drafting") for ranks in (1, 2, 4)),
    ("dense", 2, 2, 1),
    ("experts", 2, 1, 2),
    ("experts", 4, 1, 2),
]


def start(path, folder, rank=0, tp=1, pp=1, ep=1, extra=None):
    """What SGLang's scheduler does before it loads a model."""
    parser = argparse.ArgumentParser()
    ServerArgs.add_cli_args(parser)
    flags = f"--load-format headrace --device cpu --skip-tokenizer-init --tp-size {tp} --pp-size {pp} --ep-size {ep}"
    more = ["--model-path", path, "--model-loader-extra-config", json.dumps(extra or {})]
    arguments = ServerArgs.from_cli_args(parser.parse_args(flags.split() + more))
    ranks = runtime_context.SpawnRanks(world_rank=rank, dp_rank=None, gpu_id=rank)
    runtime_context.publish(arguments, role="scheduler", ranks=ranks)
    set_custom_all_reduce(False)
    with mock.patch("sglang.srt.distributed.device_communicators.pynccl.PyNcclCommunicator", return_value=None):
        init_distributed_environment(tp * pp, rank, f"file://{folder}/store", rank, "gloo")
        initialize_model_parallel()
    return arguments


def load(arguments, path, load_format=None, draft=False):
    """The model, and the size of its parameters."""
    extra = {} if load_format else arguments.model_loader_extra_config
    config = LoadConfig(load_format=load_format or arguments.load_format, model_loader_extra_config=extra)
    model_config = ModelConfig.from_server_args(arguments, model_path=path, is_draft_model=draft)
    model = get_model(model_config=model_config, load_config=config, device_config=DeviceConfig("cpu"))
    return model, model_config


def update(arguments, model, model_config, path, **options):
    updater = WeightUpdater(
        tp_rank=0,
        device="cpu",
        gpu_id=0,
        model_config=model_config,
        custom_weight_loaders={},
        get_model=lambda: model,
        update_model_fields=mock.Mock(),
        recapture_cuda_graph=None,
        get_model_runner=lambda: mock.Mock(load_config=LoadConfig(load_format=arguments.load_format)),
    )
    succeeded, message = updater.update_weights_from_disk(path, arguments.load_format, **options)
    assert succeeded, message


@pytest.mark.parametrize(("kind", "tp", "pp", "ep"), CASES)
def test_a_load_and_an_update_give_the_stock_parameters_and_move_only_the_ranks_share(tmp_path, kind, tp, pp, ep):
    first, second = (write_model(tmp_path / str(seed), kind, seed) for seed in (1, 2))

    def check(rank):
        arguments = start(first, tmp_path, rank, tp, pp, ep)
        for draft in (False, True) if kind == "drafting" else (False,):
            with counting() as moved:
                model, model_config = load(arguments, first, draft=draft)
            assert_same_parameters(model, load(arguments, first, "auto", draft)[0])
            assert_moved_its_share(moved(), size_of(model))
            with counting() as moved:
                update(arguments, model, model_config, second)
            assert_same_parameters(model, load(arguments, second, "auto", draft)[0])
            assert_moved_its_share(moved(), size_of(model))

    on_ranks(tp * pp, check)


def test_a_save_between_two_ranks_openings_fails_a_load_and_an_update(tmp_path):
    path = write_model(tmp_path / "model", "dense")

    def check(rank):
        arguments = start(path, tmp_path, rank, tp=2)
        assert_the_later_rank_fails(rank, tmp_path / "model", 1, lambda: load(arguments, path))
        model, model_config = load(arguments, path)
        torch.distributed.barrier()
        assert_the_later_rank_fails(rank, tmp_path / "model", 2, lambda: update(arguments, model, model_config, path))
        update(arguments, model, model_config, path)
        assert_same_parameters(model, load(arguments, path, "auto")[0])

    on_ranks(2, check)


def test_weights_from_an_address_serve_their_model_and_no_other(tmp_path, server):
    bare = write_model(tmp_path / "bare", "dense", with_weights=False)
    stored, other = (write_model(tmp_path / str(seed), "dense", seed) for seed in (1, 2))

    def check(rank):
        arguments = start(bare, tmp_path, extra={"weights": f"{server}/1", "num_threads": 2})
        expected = {path: load(arguments, path, "auto")[0] for path in (stored, other)}
        model, model_config = load(arguments, bare)
        assert_same_parameters(model, expected[stored])
        assert_same_parameters(
            load(arguments, other)[0], expected[other]
        )  # as a draft model, which has the same options
        for path, source in ((other, other), (f"{server}/1", stored), (f"{server}/2", other), (bare, stored)):
            update(arguments, model, model_config, path)
            assert_same_parameters(model, expected[source])
        with pytest.raises(ValueError, match="opens the weights' files in its own way"):
            DefaultModelLoader(LoadConfig(load_format="headrace")).resolve_model_weights(model_config, model)

    on_ranks(1, check)


def test_pickled_weights_give_the_stock_parameters_and_only_the_ranks_share_is_moved(tmp_path):
    path = write_model(tmp_path / "model", "dense", with_weights=False)
    stored = write_model(tmp_path / "stored", "dense")
    for shard in Path(stored).glob("*.safetensors"):
        torch.save(load_file(shard), Path(path, f"{shard.stem}.bin"))

    def check(rank):
        arguments = start(path, tmp_path, rank, tp=2)
        with counting() as moved:
            model = load(arguments, path)[0]
        assert_same_parameters(model, load(arguments, path, "auto")[0])
        assert_moved_its_share(moved(), size_of(model))

    on_ranks(2, check)


def test_other_formats_and_adapters_are_left_to_the_stock_loader(tmp_path):
    path = write_model(tmp_path / "model", "dense")

    def check(rank):
        arguments = start(path, tmp_path)
        with counting() as moved:
            load(arguments, path, "auto")
            loader = DefaultModelLoader(LoadConfig(load_format="headrace"))
            tensors = dict(loader._get_weights_iterator(DefaultModelLoader.Source(path, None)))  # as for LoRA
        assert moved() == 0 and {type(tensor) for tensor in tensors.values()} == {torch.Tensor}

    on_ranks(1, check)


@pytest.mark.parametrize("extra", [{"budget": -1}, {"weights": 3}, {"bugdet": 1}], ids=str)
def test_a_bad_option_is_refused_by_name(extra):
    with pytest.raises(ValueError, match=next(iter(extra))):
        DefaultModelLoader(LoadConfig(load_format="headrace", model_loader_extra_config=json.dumps(extra)))


def test_a_failure_at_the_end_is_raised_when_the_model_stops_early(tmp_path):
    path = write_model(tmp_path / "model", "dense")

    def check(rank):
        arguments = start(path, tmp_path)
        model, model_config = load(arguments, path)
        with stopping_early(model):
            with pytest.raises(headrace.HeadraceError, match="another hash"):
                load(arguments, path)
            with pytest.raises(AssertionError, match="Failed to update weights: another hash"):
                update(arguments, model, model_config, path, weight_name_filter=bool)

    on_ranks(1, check)
