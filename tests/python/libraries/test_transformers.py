"""from_pretrained through headrace, against transformers' own loader, on the CPU."""

import json
import os
import pickle
import re
import shutil
import weakref
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest
import torch
import transformers
from hook_support import assert_same, assert_swaps_are_flat, enabled, hooked, logits, save, stock
from safetensors.torch import load_file, save_file
from transformers import core_model_loading, modeling_utils

import headrace
import headrace.transformers
from headrace._lazy.link import Link
from headrace._libraries import files
from headrace._models import carrying, moving

pytestmark = pytest.mark.filterwarnings("error:headrace")
INDEX = "model.safetensors.index.json"


@pytest.fixture(autouse=True)
def cpu_as_gpu(monkeypatch):
    """The hook leaves the CPU to transformers. Here the CPU stands in for a GPU, until `undo()`."""
    monkeypatch.setattr(files, "is_gpu", lambda place: str(place) == "cpu")
    return monkeypatch


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    return save(tmp_path_factory.mktemp("llama"), shard="80KB")


@pytest.fixture(scope="module")
def mixtral(tmp_path_factory):
    return save(tmp_path_factory.mktemp("mixtral"), "Mixtral", num_local_experts=4)


def stored_names(folder):
    return sorted(name for path in folder.glob("*.safetensors") for name in load_file(path))


def edit(path, change):
    tensors = {name: tensor.clone() for name, tensor in load_file(path).items()}
    change(tensors)
    save_file(tensors, path, {"format": "pt"})


def seam():
    load_model = vars(modeling_utils.PreTrainedModel)["_load_pretrained_model"]
    moves = modeling_utils.PreTrainedModel.to, modeling_utils.PreTrainedModel.cuda
    return (
        core_model_loading.re,
        load_model,
        modeling_utils.safe_open,
        core_model_loading.spawn_materialize,
        moves,
    )


@pytest.mark.parametrize("threads", [True, False])
@pytest.mark.parametrize("dtype", ["auto", torch.float32, torch.float16])
@pytest.mark.parametrize("kind", ["llama", "mixtral"])
def test_headrace_moves_every_tensor_once_and_the_logits_are_equal(kind, dtype, threads, request, monkeypatch):
    folder = request.getfixturevalue(kind)
    monkeypatch.setenv("HF_DEACTIVATE_ASYNC_LOAD", str(int(not threads)))
    model, moved = hooked(folder, dtype=dtype)
    expected = stock(folder, dtype=dtype)
    assert sorted(moved) == stored_names(folder)
    assert_same(model, expected)
    assert torch.equal(logits(model), logits(expected))


def test_the_shards_are_one_load(llama):
    with enabled(), mock.patch.object(Link, "finish", autospec=True, side_effect=Link.finish) as finish:
        stock(llama)
    assert finish.call_count == 1 < len(list(llama.glob("*.safetensors")))


def test_a_model_that_takes_part_of_the_checkpoint_moves_no_more(llama):
    with enabled() as calls:
        transformers.AutoModel.from_pretrained(llama, device_map="cpu")
    assert sorted(["lm_head.weight", *(name for call in calls for name in call)]) == stored_names(llama)


def test_tied_weights_stay_tied(tmp_path):
    model, moved = hooked(save(tmp_path, tie_word_embeddings=True))
    assert moved
    assert model.lm_head.weight is model.model.embed_tokens.weight
    assert_same(model, stock(tmp_path))


def test_unindexed_tensors_arrive_and_the_later_duplicate_wins(tmp_path):
    shards = sorted(save(tmp_path, shard="80KB").glob("*.safetensors"))
    index = json.loads((tmp_path / INDEX).read_text())
    twice = next(iter(load_file(shards[0])))
    later = torch.full_like(load_file(shards[0])[twice], 3)
    edit(shards[-1], lambda tensors: tensors.update({twice: later, "unused": torch.ones(2)}))
    del index["weight_map"]["model.layers.0.mlp.up_proj.weight"]
    (tmp_path / INDEX).write_text(json.dumps(index))

    (model, report), moved = hooked(tmp_path, output_loading_info=True)
    expected, expected_report = stock(tmp_path, output_loading_info=True)
    assert_same(model, expected)
    assert report == expected_report
    assert torch.equal(model.state_dict()[twice], later)
    assert moved.count(twice) == 1
    assert "model.layers.0.mlp.up_proj.weight" in moved
    assert "unused" not in moved


def test_a_variant_is_chosen_as_transformers_chooses(tmp_path):
    other = stock(save(tmp_path), dtype=torch.float16)
    other.lm_head.weight.data.fill_(2)
    other.save_pretrained(tmp_path, variant="fp16")
    model, moved = hooked(tmp_path, variant="fp16")
    assert moved
    assert_same(model, other)


def test_a_cast_that_headrace_lacks_is_left_to_transformers_even_among_experts(tmp_path):
    path = save(tmp_path, "Mixtral", num_local_experts=4) / "model.safetensors"
    odd = next(name for name in load_file(path) if ".experts.0." in name)
    edit(path, lambda tensors: tensors.update({odd: (tensors[odd] * 100).to(torch.int8)}))
    model, moved = hooked(tmp_path)
    assert sorted([*moved, odd]) == stored_names(tmp_path)
    assert_same(model, stock(tmp_path))


def test_a_checkpoint_quantized_to_fp8_gives_the_same_model(tmp_path):
    def quantize(tensors):
        for name in [name for name in tensors if name.endswith("_proj.weight")]:
            tensors[f"{name}_scale_inv"] = torch.rand([size // 32 for size in tensors[name].shape])
            tensors[name] = (tensors[name] * 100).to(torch.float8_e4m3fn)

    edit(save(tmp_path) / "model.safetensors", quantize)
    config = json.loads((tmp_path / "config.json").read_text())
    config["quantization_config"] = {"quant_method": "fp8", "weight_block_size": [32, 32], "dequantize": True}
    (tmp_path / "config.json").write_text(json.dumps(config))
    model, moved = hooked(tmp_path)
    assert sorted(moved) == stored_names(tmp_path)
    assert_same(model, stock(tmp_path))


def test_a_file_that_headrace_refuses_goes_to_transformers_with_a_warning(llama, monkeypatch):
    catalogue, refused = files.Catalogue, sorted(llama.glob("*.safetensors"))[1]

    def refusing(path, **options):
        if path == str(refused):
            raise headrace.HeadraceError("a feature of the future")
        return catalogue(path, **options)

    monkeypatch.setattr(files, "Catalogue", refusing)
    monkeypatch.setattr(files, "open_together", lambda _: None)
    with pytest.warns(headrace.CheckpointWarning, match=f"{refused.name}.*a feature of the future"):
        model, moved = hooked(llama)
    assert sorted([*moved, *load_file(refused)]) == stored_names(llama)
    assert_same(model, stock(llama))


def test_a_device_that_headrace_cannot_open_goes_to_transformers_with_a_warning(llama, monkeypatch):
    def failing(*_):
        raise RuntimeError("no driver")

    monkeypatch.setattr(files.Torch, "__init__", failing)
    with pytest.warns(headrace.CheckpointWarning, match="device cpu.*no driver"):
        model, moved = hooked(llama)
    assert not moved
    assert_same(model, stock(llama))


def test_a_damaged_file_raises_what_it_raises_without_headrace(tmp_path):
    os.truncate(save(tmp_path) / "model.safetensors", 50_000)
    with pytest.raises(Exception, match="header") as expected:
        stock(tmp_path)
    with pytest.raises(expected.type, match="header"):
        hooked(tmp_path)


def test_a_failure_while_bytes_move_is_raised(tmp_path, monkeypatch):
    path, order = save(tmp_path) / "model.safetensors", files.Files.order

    def truncating(*args):
        os.truncate(path, 50_000)
        order(*args)

    monkeypatch.setattr(files.Files, "order", truncating)
    with pytest.raises((headrace.HeadraceError, OSError), match=r"model\.safetensors"):
        hooked(tmp_path)


def test_a_small_file_is_left_to_transformers(llama):
    with enabled() as calls, mock.patch.object(files, "SMALLEST_FILE", 1 << 20):
        assert_same(stock(llama), stock(llama, disable_mmap=True))
    assert not calls


def test_a_pytorch_file_goes_through_headrace(llama, tmp_path):
    original = stock(llama)
    original.config.save_pretrained(tmp_path)
    tensors = original.state_dict()
    tensors["lm_head.weight"] = tensors["lm_head.weight"].t().contiguous().t()
    torch.save(tensors, tmp_path / "pytorch_model.bin")
    model, moved = hooked(tmp_path)
    assert len(moved) == len(tensors) - 1
    assert_same(model, original)
    assert model.lm_head.weight.stride() == stock(tmp_path).lm_head.weight.stride()


def test_unmapped_loads_stay_with_transformers(llama):
    model, moved = hooked(llama, disable_mmap=True)
    assert not moved
    assert_same(model, stock(llama))


@pytest.mark.parametrize("device_map", [None, "cpu", {"model": "cpu", "lm_head": "disk"}])
def test_a_load_with_no_gpu_is_left_to_transformers(llama, tmp_path, cpu_as_gpu, device_map):
    cpu_as_gpu.undo()
    cpu_as_gpu.setattr(files, "Catalogue", None)
    options = {"device_map": device_map, "offload_folder": tmp_path}
    model, moved = hooked(llama, **options)
    assert not moved
    assert torch.equal(logits(model), logits(stock(llama, **options)))


@pytest.mark.parametrize("dtype", ["auto", torch.float32])
def test_on_the_cpu_threads_are_used_only_for_casts(mixtral, cpu_as_gpu, dtype):
    cpu_as_gpu.undo()
    with (
        torch.inference_mode(),
        mock.patch.object(ThreadPoolExecutor, "submit", autospec=True, side_effect=ThreadPoolExecutor.submit) as submit,
    ):
        model, _ = hooked(mixtral, dtype=dtype)
        assert submit.call_count == (0 if dtype == "auto" else len(stored_names(mixtral)))
        expected = stock(mixtral, dtype=dtype)
    assert_same(model, expected)
    assert [each.is_inference() for each in model.parameters()] == [
        each.is_inference() for each in expected.parameters()
    ]


def test_a_rule_is_compiled_only_when_it_is_used_and_is_saved_as_without_the_hook():
    with enabled(), mock.patch.object(re, "compile", side_effect=re.compile) as compiled:
        rule = core_model_loading.WeightRenaming(r"old\.(\d+)", r"new.\1")
        assert type(rule.compiled_sources) is not re.Pattern and not compiled.called
    assert rule.rename_source_key("a.old.7.b")[0] == "a.new.7.b"
    assert re.sub(rule.compiled_sources, "", "a.old.7.b") == "a..b"
    assert b"headrace" not in pickle.dumps(rule)
    assert type(pickle.loads(pickle.dumps(rule)).compiled_sources) is re.Pattern


@pytest.mark.parametrize("options", [{}, {"dtype": torch.float16}])
def test_a_later_move_goes_through_headrace_while_the_hook_is_on(tmp_path, monkeypatch, options):
    carried, start = [], carrying.start
    monkeypatch.setattr(moving, "_crosses", lambda *_: True)
    monkeypatch.setattr(files, "_is_worth_moving", lambda *_: True)
    monkeypatch.setattr(carrying, "start", lambda sources, *rest: (carried.extend(sources), start(sources, *rest))[1])
    model = stock(save(tmp_path, tie_word_embeddings=True))
    with enabled():
        assert model.to("cpu", **options) is model
    assert len(carried) == len(model.state_dict()) + 2  # the rotary frequencies
    carried.clear()
    assert_same(model, stock(tmp_path).to("cpu", **options))
    assert model.lm_head.weight is model.model.embed_tokens.weight and not carried


def test_a_move_to_a_gpu_that_headrace_cannot_open_is_left_to_pytorch(llama, monkeypatch):
    model = stock(llama)
    monkeypatch.setattr(moving, "_crosses", lambda *_: True)
    monkeypatch.setattr(files, "_is_worth_moving", lambda *_: True)
    monkeypatch.setattr(moving, "Torch", lambda _: int("no driver"))
    with enabled(), pytest.warns(headrace.CheckpointWarning, match="leaves this move to PyTorch.*no driver"):
        assert_same(model.to("cpu"), stock(llama))


def test_only_a_large_move_between_the_host_and_a_gpu_is_taken(cpu_as_gpu):
    cpu_as_gpu.undo()
    large, small = (torch.nn.Embedding(rows, 1024, _weight=torch.empty(rows, 1024)) for rows in (16513, 16512))
    many = torch.nn.ParameterList([torch.empty(1 << 17) for _ in range(256)])
    assert not files._is_worth_moving(many, ["cuda"])
    assert files._is_worth_moving(large, [torch.float16, 0]) and not files._is_worth_moving(small, ["cuda"])
    assert not files._is_worth_moving(large, ["cpu"]) and not files._is_worth_moving(large, [torch.float16, True])


def test_every_spelling_of_a_gpu_is_served(cpu_as_gpu):
    cpu_as_gpu.undo()
    for place in (0, "cuda", "cuda:1", torch.device("cuda", 1)):
        assert files.is_gpu(place)


@pytest.mark.parametrize("flipped", ["folder", "files"])
def test_a_link_that_is_flipped_during_the_load_gives_the_version_that_was_opened(tmp_path, monkeypatch, flipped):
    old = save(tmp_path / "old", shard="80KB" if flipped == "folder" else "5GB")
    new = shutil.copytree(old, tmp_path / "new")
    for path in new.glob("*.safetensors"):
        edit(path, lambda tensors: [tensor.add_(1) for tensor in tensors.values()])
    expected, latest, opener = stock(old), tmp_path / "latest", modeling_utils.safe_open
    if flipped == "folder":
        link, before, after = latest, old, new
    else:
        shutil.copytree(old, latest, ignore=shutil.ignore_patterns("*.safetensors"))
        link, before, after = (folder / "model.safetensors" for folder in (latest, old, new))
    link.symlink_to(before)

    def open_and_flip(*args, **kwargs):
        file = opener(*args, **kwargs)
        link.unlink()
        link.symlink_to(after)
        return file

    monkeypatch.setattr(modeling_utils, "safe_open", open_and_flip)
    model, moved = hooked(latest)
    assert_same(model, expected)
    assert sorted(moved) == (stored_names(old) if flipped == "folder" else [])


def test_without_transformers_threads_each_tensor_is_loaded_only_when_it_is_needed(llama, monkeypatch):
    """This is how transformers quantizes on load, so that one tensor at a time has its full size."""
    monkeypatch.setenv("HF_DEACTIVATE_ASYNC_LOAD", "1")
    set_parameter, loaded = core_model_loading.set_param_for_module, []
    with enabled() as calls:

        def counting(*args, **kwargs):
            loaded.append(sum(map(len, calls)))
            set_parameter(*args, **kwargs)

        monkeypatch.setattr(core_model_loading, "set_param_for_module", counting)
        stock(llama)
    assert loaded == list(range(1, len(stored_names(llama)) + 1))


def test_experts_travel_together_and_are_freed_before_the_next_layers_arrive(mixtral, monkeypatch):
    hold, experts, alive = Link.hold, [], []

    def watching(link, moves):
        hold(link, moves)
        experts.extend(weakref.ref(tensor) for box, tensor in moves if ".experts." in link.names[box.number])
        alive.append(sum(expert() is not None for expert in experts))

    monkeypatch.setattr(Link, "hold", watching)
    with enabled() as calls:
        stock(mixtral)
    assert [len(call) for call in calls if ".experts." in call[0]] == [4] * 6
    assert max(alive) == 8  # one layer's gate and up projections


def test_a_model_loaded_in_inference_mode_can_be_trained(llama):
    with torch.inference_mode():
        model, moved = hooked(llama)
    assert moved
    assert not any(parameter.is_inference() for parameter in model.parameters())


def test_disable_restores_transformers_however_often_enable_was_called(llama):
    before = seam()
    with enabled() as calls:
        assert headrace.transformers.enable()
        assert seam() != before
        headrace.transformers.disable()
        assert seam() == before
        stock(llama)
    assert not calls


def test_a_load_that_is_under_way_is_not_disturbed_by_disable(mixtral, monkeypatch):
    before, request = seam(), files.Files.device

    def disabling(*args, **kwargs):
        headrace.transformers.disable()
        return request(*args, **kwargs)

    monkeypatch.setattr(files.Files, "device", disabling)
    model, moved = hooked(mixtral)
    assert sorted(moved) == stored_names(mixtral) and seam() == before
    assert_same(model, stock(mixtral))


def test_disable_keeps_a_wrapper_that_came_later(llama, monkeypatch):
    monkeypatch.setattr(modeling_utils, "safe_open", modeling_utils.safe_open)
    with enabled():
        ours = modeling_utils.safe_open
        theirs = modeling_utils.safe_open = lambda *args, **kwargs: ours(*args, **kwargs)
    assert modeling_utils.safe_open is theirs
    assert sorted(hooked(llama)[1]) == stored_names(llama)


@pytest.mark.parametrize(
    ("owner", "name", "moved"),
    [
        (modeling_utils, "safe_open", None),
        (core_model_loading, "spawn_materialize", None),
        (core_model_loading, "spawn_materialize", lambda thread_pool, tensor, device, dtype, scale: None),
        (modeling_utils.PreTrainedModel, "_load_pretrained_model", staticmethod(lambda model, files: None)),
    ],
)
def test_a_seam_that_has_moved_gives_a_warning_and_changes_nothing(owner, name, moved):
    before = seam()
    with pytest.MonkeyPatch.context() as patch:
        patch.delattr(owner, name) if moved is None else patch.setattr(owner, name, moved)
        with pytest.warns(RuntimeWarning, match=f"keeps its own loader.*{name}"):
            assert not headrace.transformers.enable()
    assert seam() == before


def test_a_seam_that_is_no_longer_called_gives_a_warning_and_the_right_model(llama):
    spawn = core_model_loading.spawn_materialize
    with enabled() as calls, pytest.warns(RuntimeWarning, match="without spawn_materialize"):
        core_model_loading.spawn_materialize = spawn
        model = stock(llama)
    assert not calls
    assert_same(model, stock(llama))


def test_a_checkpoint_of_other_names_does_not_blame_the_version(tmp_path):
    folder = save(tmp_path)
    edit(folder / "model.safetensors", lambda tensors: [tensors.update({f"{n}_": tensors.pop(n)}) for n in [*tensors]])
    _, moved = hooked(folder)
    assert not moved


def test_a_thread_other_than_the_one_that_enabled_it_loads_through_headrace(llama):
    with enabled() as calls, ThreadPoolExecutor(1) as pool:
        model = pool.submit(stock, llama).result()
    assert calls
    assert_same(model, stock(llama))


def test_a_hundred_swaps_leave_memory_descriptors_and_threads_flat(tmp_path):
    save(tmp_path, num_hidden_layers=1, vocab_size=16384)
    assert_swaps_are_flat(tmp_path, "cpu", 4 << 20)
