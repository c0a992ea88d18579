"""The plug-in inside the real vLLM, against its stock loader. `make test-vllm` runs these."""

import json
from types import SimpleNamespace

import pytest
import torch
import vllm_support  # noqa: F401
from safetensors.torch import save_file
from vllm.config.load import LoadConfig
from vllm.model_executor.model_loader import default_loader, get_model_loader

import headrace

pytestmark = pytest.mark.filterwarnings("error::headrace.CheckpointWarning")  # or the stock loader could pass for us


def loader(load_format, **options):
    return get_model_loader(LoadConfig(load_format=load_format, use_tqdm_on_load=False, **options))


def weights(loader, path, **model):
    return loader.get_all_weights(SimpleNamespace(model=str(path), revision=None), SimpleNamespace(**model))


def assert_as_stock(path, prepare=lambda loader: None, options=None, **model):
    """The same names in the same order, with the same types, shapes and bits. Returns the names."""
    loaders = [loader(name, **options or {}) for name in ("headrace", "auto")]
    for one in loaders:
        prepare(one)
    ours, theirs = (list(weights(one, path, **model)) for one in loaders)  # all held, as some models do
    assert [(n, t.dtype, t.shape) for n, t in ours] == [(n, t.dtype, t.shape) for n, t in theirs]
    for (name, tensor), (_, expected) in zip(ours, theirs, strict=True):
        assert torch.equal(
            tensor.contiguous().reshape(-1).view(torch.uint8), expected.contiguous().reshape(-1).view(torch.uint8)
        ), name
    return [name for name, _ in ours]


def shard(path, *names):
    path.parent.mkdir(exist_ok=True)
    save_file(
        {name: torch.randn(5, 3).to([torch.bfloat16, torch.float32][i % 2]) for i, name in enumerate(names)}, path
    )


def index(path, **weight_map):
    path.write_text(json.dumps({"metadata": {}, "weight_map": weight_map}))


def test_the_flag_finds_the_plugin_through_its_entry_point(tmp_path):
    from vllm.engine.arg_utils import EngineArgs

    arguments = EngineArgs(model=str(tmp_path), load_format="headrace")  # this loads the plug-ins
    config = arguments.create_load_config()
    assert type(get_model_loader(config)).__module__ == "headrace._engines.vllm"
    assert config.load_format == "headrace"


def test_shards_come_in_natural_order_with_unindexed_and_repeated_tensors(tmp_path):
    shard(tmp_path / "m-10.safetensors", "a", "z")
    shard(tmp_path / "m-2.safetensors", "b", "c", "unindexed", "z")
    shard(tmp_path / "stray.safetensors", "stray")
    index(tmp_path / "model.safetensors.index.json", a="m-10.safetensors", b="m-2.safetensors")
    assert assert_as_stock(tmp_path) == ["b", "c", "unindexed", "z", "a", "z"]


def test_consolidated_files_are_preferred(tmp_path):
    shard(tmp_path / "model.safetensors", "hf")
    shard(tmp_path / "consolidated.safetensors", "mistral")
    assert assert_as_stock(tmp_path) == ["mistral"]


def test_secondary_weights_get_their_prefix_and_unused_shards_are_left_out(tmp_path):
    shard(tmp_path / "1.safetensors", "a")
    shard(tmp_path / "2.safetensors", "unused")
    shard(tmp_path / "vision" / "model.safetensors", "b")
    source = default_loader.DefaultModelLoader.Source(str(tmp_path / "vision"), None, prefix="vision.")
    names = assert_as_stock(tmp_path, secondary_weights=[source], is_unused_checkpoint_weight="unused".__eq__)
    assert names == ["a", "vision.b"]


def test_a_model_that_picks_its_own_files_does_not_take_them_from_elsewhere(tmp_path):
    shard(tmp_path / "model.safetensors", "a")
    ours = loader("headrace", model_loader_extra_config={"weights": str(tmp_path)})
    with pytest.raises(ValueError, match="in its own way"):
        next(weights(ours, "bare", allow_patterns_overrides=["speech/*.safetensors"]))


def test_other_ranks_experts_are_skipped(tmp_path):
    shard(tmp_path / "model.safetensors", *(f"l.experts.{i}.w.{kind}" for i in (0, 1) for kind in ("weight", "scale")))
    names = assert_as_stock(tmp_path, lambda loader: setattr(loader, "local_expert_ids", {1}))
    assert names == ["l.experts.0.w.scale", "l.experts.1.w.scale", "l.experts.1.w.weight"]


@pytest.mark.parametrize("threads", [False, True])
def test_pickled_tensors_arrive_with_their_ties_and_strides(tmp_path, threads):
    tied = torch.randn(4, 6).bfloat16()
    torch.save({"a": tied, "b": tied, "c": tied.t()[1::2]}, tmp_path / "pytorch_model.bin")
    options = {"model_loader_extra_config": {"enable_multithread_load": threads}}
    assert assert_as_stock(tmp_path, options=options) == ["a", "b", "c"]


def test_torchao_checkpoints_go_to_the_stock_loader_with_a_warning(tmp_path):
    shard(tmp_path / "model.safetensors", "a")
    with pytest.warns(headrace.CheckpointWarning), pytest.raises(ValueError, match="torchao"):  # it is not installed
        next(weights(loader("headrace", safetensors_load_strategy="torchao"), tmp_path))


def test_a_file_that_only_the_stock_loader_accepts_goes_to_it_with_a_warning(tmp_path):
    save_file({"a": torch.ones(1).view([1] * 4097)}, tmp_path / "1.safetensors")  # more dimensions than we allow
    shard(tmp_path / "2.safetensors", "b")
    with pytest.warns(headrace.CheckpointWarning, match=r"1\.safetensors") as caught:
        assert assert_as_stock(tmp_path) == ["a", "b"]
    assert len([warning for warning in caught if warning.category is headrace.CheckpointWarning]) == 1


def test_a_damaged_file_fails_as_it_does_without_headrace(tmp_path):
    (tmp_path / "model.safetensors").write_bytes(b"\xff" * 64)
    with pytest.raises(Exception) as expected:
        list(weights(loader("auto"), tmp_path))
    with pytest.warns(headrace.CheckpointWarning), pytest.raises(expected.type):
        list(weights(loader("headrace"), tmp_path))


def test_our_options_mix_with_the_stock_ones(tmp_path):
    shard(tmp_path / "model.safetensors", "a", "b")
    extra = {"budget": 0, "device": "cpu", "enable_multithread_load": True}
    pairs = weights(loader("headrace", model_loader_extra_config=extra), tmp_path)
    assert type(next(pairs)[1]) is torch.Tensor
    assert len(extra) == 3


@pytest.mark.parametrize(
    "extra", [{"budget": -1}, {"budget": "1G"}, {"device": "tpu"}, {"weights": ""}, {"bugdet": 1}], ids=str
)
def test_a_bad_option_is_refused_by_name(extra):
    with pytest.raises(ValueError, match=next(iter(extra))):
        loader("headrace", model_loader_extra_config=extra)


def test_the_stock_loader_is_left_as_it_was(tmp_path):
    shard(tmp_path / "model.safetensors", "a")
    before = dict(vars(default_loader))
    list(weights(loader("headrace"), tmp_path))
    assert vars(default_loader) == before
