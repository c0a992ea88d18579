"""diffusers, accelerate, PEFT and timm through headrace, against their own loaders. The CPU may stand for a GPU."""

import argparse
import contextlib
import os
import subprocess
import sys
from unittest import mock

import accelerate
import diffusers
import peft
import pytest
import timm
import torch
import transformers
from hook_support import assert_same, enabled, save, stock
from safetensors.torch import load_file, save_file

import headrace
from headrace._lazy.tensor import LazyTensor
from headrace._libraries import files

pytestmark = pytest.mark.filterwarnings("error:headrace")
GPU = "cuda:0" if torch.cuda.is_available() else "cpu"
TEXT = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2, "num_hidden_layers": 1, "vocab_size": 64}


@pytest.fixture(autouse=True)
def cpu_as_gpu(monkeypatch):
    if GPU == "cpu":
        monkeypatch.setattr(files, "is_gpu", lambda place: str(place) == "cpu")
    return monkeypatch


def moved(calls):
    return sorted(name for call in calls for name in call)


def stored_names(folder, pattern="*.safetensors"):
    return sorted(name for path in folder.rglob(pattern) for name in load_file(path))


@contextlib.contextmanager
def whole_loads():
    with mock.patch.object(files.Catalogue, "load", autospec=True, side_effect=files.Catalogue.load) as load:
        yield load


def unet(seed=0):
    torch.manual_seed(seed)
    return diffusers.UNet2DConditionModel(
        block_out_channels=(8, 16),
        down_block_types=("DownBlock2D", "CrossAttnDownBlock2D"),
        up_block_types=("CrossAttnUpBlock2D", "UpBlock2D"),
        layers_per_block=1,
        norm_num_groups=4,
        cross_attention_dim=16,
    )


@pytest.mark.parametrize("shard", ["10GB", "100KB"])
@pytest.mark.parametrize("dtype", [torch.float16, torch.float64] + [None] * (GPU != "cpu"))
def test_a_diffusers_model_is_the_same_and_each_tensor_moves_once(tmp_path, shard, dtype, monkeypatch):
    unet().save_pretrained(tmp_path, max_shard_size=shard)
    options = {"device_map": {"": GPU}, "dtype": dtype}
    with enabled(headrace.diffusers) as calls:
        model = diffusers.UNet2DConditionModel.from_pretrained(tmp_path, **options)
    assert moved(calls) == stored_names(tmp_path)
    assert len(calls) == len(list(tmp_path.glob("*.safetensors")))
    assert not any(isinstance(tensor, LazyTensor) for tensor in model.parameters())
    assert_same(model, diffusers.UNet2DConditionModel.from_pretrained(tmp_path, **options))


def test_a_diffusers_model_in_a_pytorch_file_is_the_same(tmp_path):
    unet().save_config(tmp_path)
    torch.save(unet().state_dict(), tmp_path / "diffusion_pytorch_model.bin")
    with enabled(headrace.diffusers) as calls:
        model = diffusers.UNet2DConditionModel.from_pretrained(tmp_path, device_map={"": GPU}, dtype=torch.float16)
    assert moved(calls) == sorted(model.state_dict())
    assert_same(model, unet().half().to(GPU))


def test_a_pipelines_variant_comes_through_headrace_with_its_text_encoder(tmp_path):
    def pipeline(seed):
        model = unet(seed)
        return diffusers.StableDiffusionPipeline(
            diffusers.AutoencoderKL(block_out_channels=(8,), norm_num_groups=4),
            transformers.CLIPTextModel(transformers.CLIPTextConfig(**TEXT)),
            None, model, diffusers.DDIMScheduler(steps_offset=1, clip_sample=False), None, None,
            requires_safety_checker=False,
        )  # fmt: skip

    pipeline(0).save_pretrained(tmp_path)
    pipeline(1).to(torch.bfloat16).save_pretrained(tmp_path, variant="bf16")
    options = {"variant": "bf16", "device_map": torch.device(GPU).type, "dtype": torch.float32, "tokenizer": None}
    with enabled(headrace.diffusers) as calls:
        ours = diffusers.DiffusionPipeline.from_pretrained(tmp_path, **options)
    assert moved(calls) == stored_names(tmp_path, "*.bf16.safetensors")
    theirs = diffusers.DiffusionPipeline.from_pretrained(tmp_path, **options)
    for part in ("unet", "vae", "text_encoder"):
        assert_same(getattr(ours, part), getattr(theirs, part))
    assert not hasattr(transformers.modeling_utils.safe_open, "__wrapped__")


def test_diffusers_gives_the_version_that_it_opened(tmp_path, monkeypatch):
    unet().save_pretrained(tmp_path / "latest")
    unet(1).save_pretrained(tmp_path / "new")
    name, read = "diffusion_pytorch_model.safetensors", diffusers.models.modeling_utils.load_state_dict

    def read_and_replace(checkpoint_file, **kwargs):
        tensors = read(checkpoint_file, **kwargs)
        os.replace(tmp_path / "new" / name, tmp_path / "latest" / name)
        return tensors

    monkeypatch.setattr(diffusers.models.modeling_utils, "load_state_dict", read_and_replace)
    with enabled(headrace.diffusers):
        model = diffusers.UNet2DConditionModel.from_pretrained(tmp_path / "latest", device_map={"": GPU})
    assert_same(model, unet().to(GPU))


def test_on_the_cpu_every_hook_steps_aside(tmp_path, cpu_as_gpu):
    cpu_as_gpu.undo()
    cpu_as_gpu.setattr(files, "Catalogue", None)
    unet().save_pretrained(tmp_path / "unet")
    with enabled(headrace.diffusers):
        assert_same(diffusers.UNet2DConditionModel.from_pretrained(tmp_path / "unet"), unet())
    path = str(tmp_path / "unet" / "diffusion_pytorch_model.safetensors")
    with enabled(headrace.accelerate):
        assert_same(accelerate.load_checkpoint_and_dispatch(unet(1), path, {"": "cpu"}), unet())
    with enabled(headrace.timm):
        timm.models.load_checkpoint(model := unet(1), path)
    assert_same(model, unet())


@pytest.mark.parametrize("head", [GPU, "disk"] + ["cpu"] * (GPU != "cpu"))
def test_accelerate_dispatches_the_same_model(tmp_path, head):
    def load():
        with accelerate.init_empty_weights():
            model = transformers.AutoModelForCausalLM.from_config(transformers.AutoConfig.from_pretrained(tmp_path))
        places = {"model": GPU, "lm_head": head}
        return accelerate.load_checkpoint_and_dispatch(model, str(tmp_path), places, offload_folder=tmp_path / "off")

    save(tmp_path, shard="80KB")
    with enabled(headrace.accelerate) as calls, whole_loads() as whole:
        model = load()
    if head == GPU:
        assert whole.call_count == len(list(tmp_path.glob("*.safetensors")))
    else:
        assert moved(calls) == [name for name in stored_names(tmp_path) if name.startswith("model.")]
        assert len(calls) <= len(list(tmp_path.glob("*.safetensors")))
    assert_same(model, load())


def test_peft_loads_the_same_adapter(tmp_path):
    base = save(tmp_path / "base")
    config = peft.LoraConfig(target_modules=["q_proj"], init_lora_weights=False)
    peft.get_peft_model(stock(base), config).save_pretrained(tmp_path / "adapter")

    def load():
        return peft.PeftModel.from_pretrained(stock(base).to(GPU), tmp_path / "adapter", torch_device=GPU)

    with enabled(headrace.peft), whole_loads() as whole:
        model = load()
    assert whole.call_count == 1
    assert_same(model, load())


def test_peft_loads_the_same_adapter_from_a_pytorch_file(tmp_path):
    base = save(tmp_path / "base")
    config = peft.LoraConfig(target_modules=["q_proj"], init_lora_weights=False)
    peft.get_peft_model(stock(base), config).save_pretrained(tmp_path / "adapter", safe_serialization=False)

    def load():
        return peft.PeftModel.from_pretrained(stock(base).to(GPU), tmp_path / "adapter", torch_device=GPU)

    with enabled(headrace.peft), mock.patch.object(torch, "load", side_effect=AssertionError):
        model = load()
    assert_same(model, load())


@pytest.mark.parametrize("form", ["flat", "nested", "legacy"])
def test_timm_fills_the_same_model_from_a_pytorch_file(tmp_path, form):
    expected, path = timm.create_model("test_vit").to(GPU), str(tmp_path / "pytorch_model.bin")
    tensors = expected.state_dict()
    nest = {"state_dict": tensors, "args": argparse.Namespace()} if form == "nested" else tensors
    torch.save(nest, path, _use_new_zipfile_serialization=form != "legacy")
    with enabled(headrace.timm) as calls:
        timm.models.load_checkpoint(model := timm.create_model("test_vit").to(GPU), path, weights_only=form != "legacy")
    assert moved(calls) == (sorted(tensors) if form == "flat" else [])
    assert_same(model, expected)


def test_timm_fills_the_same_model(tmp_path):
    expected, path = timm.create_model("test_vit").to(GPU), str(tmp_path / "model.safetensors")
    save_file(expected.state_dict(), path)
    with enabled(headrace.timm) as calls:
        timm.models.load_checkpoint(model := timm.create_model("test_vit").to(GPU), path)
        assert moved(calls) == stored_names(tmp_path)
        assert_same(model, expected)
        with torch.device(GPU):
            model = timm.create_model("test_vit", pretrained=True, pretrained_cfg_overlay={"file": path})
    assert len(calls) == 2 * len(stored_names(tmp_path))
    assert_same(model, expected)


@pytest.mark.parametrize(
    ("library", "module", "name"),
    [
        ("diffusers", "diffusers.models.model_loading_utils", "load_model_dict_into_meta"),
        ("accelerate", "accelerate.utils.modeling", "safe_load_file"),
        ("peft", "peft.utils.save_and_load", "safe_load_file"),
        ("timm", "timm.models._builder", "load_pretrained"),
    ],
)
def test_an_unknown_version_gives_a_warning_and_is_left_as_it_is(library, module, name, monkeypatch):
    monkeypatch.setattr(sys.modules[module], name, lambda other: None)
    before = dict(vars(sys.modules[module]))
    try:
        with pytest.warns(RuntimeWarning, match=f"does not fit {library} .*{name}"):
            assert not getattr(headrace, library).enable()
        assert vars(sys.modules[module]) == before
    finally:
        headrace.disable()


def test_enable_imports_no_library_and_hooks_each_when_the_program_imports_it():
    program = """
import sys, headrace
headrace.enable()
assert not {"torch", "transformers", "diffusers", "accelerate", "peft", "timm"} & sys.modules.keys()
from accelerate.utils import modeling
assert hasattr(modeling.safe_load_file, "__wrapped__") and type(modeling.__loader__).__name__ == "SourceFileLoader"
assert not {"transformers", "diffusers", "peft", "timm"} & sys.modules.keys()
from peft.utils import save_and_load
from transformers import modeling_utils
assert hasattr(save_and_load.safe_load_file, "__wrapped__") and hasattr(modeling_utils.safe_open, "__wrapped__")
from diffusers.models import modeling_utils
import timm
assert hasattr(modeling_utils.load_state_dict, "__wrapped__") and hasattr(timm.models.load_checkpoint, "__wrapped__")
headrace.disable()
assert not hasattr(modeling.safe_load_file, "__wrapped__") and "headrace" not in str(sys.meta_path)
"""
    subprocess.run([sys.executable, "-W", "error:headrace", "-c", program], check=True)


@pytest.mark.parametrize("enables_first", [False, True])
def test_enable_warns_of_a_version_whose_loader_module_has_another_name(tmp_path, enables_first):
    (tmp_path / "peft" / "utils").mkdir(parents=True)
    (tmp_path / "peft" / "__init__.py").write_text("__version__ = '99'")
    (tmp_path / "peft" / "utils" / "__init__.py").touch()
    steps = ["import peft", "headrace.enable()"][:: -1 if enables_first else 1]
    program = "; ".join(["import headrace", *steps])
    result = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True, capture_output=True, text=True)
    assert (
        "does not fit peft 99, which keeps its own loader: it has no module peft.utils.save_and_load" in result.stderr
    )


def test_small_models_do_not_make_headrace_open_a_device(tmp_path):
    save_file((model := timm.create_model("test_vit")).state_dict(), tmp_path / "timm.safetensors")
    folder = save(tmp_path / "llama")
    with mock.patch.object(files, "is_gpu", return_value=True), mock.patch.object(files, "Torch") as opened:
        headrace.enable()
        try:
            timm.models.load_checkpoint(model, str(tmp_path / "timm.safetensors"))
            stock(folder, device_map="cpu")
        finally:
            headrace.disable()
    opened.assert_not_called()


def test_a_file_of_many_small_tensors_is_not_opened_for_accelerate_or_diffusers(tmp_path):
    unet().save_pretrained(tmp_path)
    path = str(tmp_path / "diffusion_pytorch_model.safetensors")
    with (
        enabled(headrace.accelerate),
        enabled(headrace.diffusers),
        mock.patch.multiple(files, TOLL=512 << 10, Catalogue=None),
    ):
        accelerate.utils.modeling.load_state_dict(path, {"down_blocks": GPU, "up_blocks": "disk"})
        model = diffusers.UNet2DConditionModel.from_pretrained(tmp_path, device_map={"": GPU})
    assert_same(model, unet().to(GPU))


def test_accelerate_is_spared_the_slow_import_that_a_tensor_subclass_sets_off(tmp_path):
    save_file(stored := {"a": torch.randn(3, 4), "b": torch.randn(2).half()}, path := tmp_path / "model.safetensors")
    with (
        enabled(headrace.accelerate) as calls,
        mock.patch.object(LazyTensor, "__torch_dispatch__", side_effect=OSError),
    ):
        loaded = accelerate.utils.modeling.load_state_dict(str(path), {"a": GPU, "b": "disk"})
    assert "a" in moved(calls)
    assert {name: tensor.tolist() for name, tensor in loaded.items()} == {name: stored[name].tolist() for name in "ab"}
