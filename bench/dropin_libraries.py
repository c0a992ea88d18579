"""Times accelerate, PEFT, timm, diffusers and transformers with and without their hooks, from the page cache.

Each load has three sizes of model, about where its hook begins to take them. A process first loads without the hook
and off the clock, so that the library has done its imports. Then come headrace, the library twice, and headrace. So the
first load with the hook pays for opening the device and for pinning. All must give the same bits.
"""

import argparse
import gc
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"  # or these imports would start the driver before the forks
import accelerate
import diffusers
import peft
import timm
import torch
import transformers
from diffusers import DiTTransformer2DModel
from loading import checksums, figure, machine, processes
from safetensors.torch import save_file
from transformers import LlamaForCausalLM

import headrace

del os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"]

Load = Callable[[], torch.nn.Module]
# The widths of the Llama, the ViT and the DiT, and the rank of the adapter.
SIZES = {"small": (432, 384, 264, 576), "medium": (768, 768, 456, 1024), "large": (1536, 1152, 768, 1536)}


def filled(model: torch.nn.Module) -> Any:
    """Copies of one random block, which are quicker to make than the model's own first weights."""
    block = torch.randn(1_000_003)
    for shift, tensor in enumerate(model.to_empty(device="cpu").state_dict().values()):
        for part in tensor.view(-1).split(len(block) - shift):
            part.copy_(block[shift : shift + len(part)])
    return model


def vit(size: str) -> torch.nn.Module:
    return timm.models.VisionTransformer(embed_dim=SIZES[size][1], num_heads=6, weight_init="skip")


def make(folder: Path, size: str) -> None:
    width, _, dit_width, rank = SIZES[size]
    shape = {"hidden_size": width, "intermediate_size": 3 * width, "num_hidden_layers": 12, "num_attention_heads": 6}
    with torch.device("meta"):
        llama = LlamaForCausalLM(transformers.LlamaConfig(**shape, vocab_size=8192)).bfloat16()
        dit = DiTTransformer2DModel(6, dit_width // 6, num_layers=12, norm_num_groups=6)
        vision = vit(size)
    filled(llama).save_pretrained(folder / "llama")
    filled(dit).save_pretrained(folder / "dit")
    save_file(filled(vision).state_dict(), folder / "vit.safetensors")
    torch.save(vision.state_dict(), folder / "vit.bin")
    config = peft.LoraConfig(r=rank, target_modules=["q_proj", "k_proj", "v_proj"])
    adapted = filled(peft.get_peft_model(llama, config, low_cpu_mem_usage=True))
    adapted.save_pretrained(folder / "adapter")
    adapted.save_pretrained(folder / "adapter.bin", safe_serialization=False)


def dispatch(head: str | None, folder: Path, device: str) -> Load:
    with accelerate.init_empty_weights():
        model = LlamaForCausalLM(transformers.LlamaConfig.from_pretrained(folder / "llama")).bfloat16()
    places = {"model": device, "lm_head": head or device}
    return lambda: accelerate.load_checkpoint_in_model(model, str(folder / "llama"), places) or model


def adapt(name: str, folder: Path, device: str) -> Load:
    base = LlamaForCausalLM.from_pretrained(folder / "llama", device_map=device)
    return partial(peft.PeftModel.from_pretrained, base, folder / name, torch_device=device, low_cpu_mem_usage=True)


def refill(name: str, folder: Path, device: str) -> Load:
    with torch.device("meta"):
        model = vit(folder.name)
    model.to_empty(device=device)
    return lambda: (timm.models.load_checkpoint(model, str(folder / name)), model)[1]


def pretrained(model_class: Any, name: str, way: str, folder: Path, device: str) -> Load:
    if way == "to":
        return lambda: model_class.from_pretrained(folder / name).to(device)
    return partial(model_class.from_pretrained, folder / name, device_map={"": device})


# Each has its file, and what prepares it off the clock.
LOADS: dict[str, tuple[str, Callable[[Path, str], Load]]] = {
    "accelerate, one device": ("llama", partial(dispatch, None)),
    "accelerate, GPU and CPU": ("llama", partial(dispatch, "cpu")),
    "PEFT": ("adapter", partial(adapt, "adapter")),
    "PEFT, .bin": ("adapter.bin", partial(adapt, "adapter.bin")),
    "timm": ("vit.safetensors", partial(refill, "vit.safetensors")),
    "timm, .bin": ("vit.bin", partial(refill, "vit.bin")),
    "diffusers, device_map": ("dit", partial(pretrained, DiTTransformer2DModel, "dit", "device_map")),
    "diffusers, to": ("dit", partial(pretrained, DiTTransformer2DModel, "dit", "to")),
    "transformers, device_map": ("llama", partial(pretrained, LlamaForCausalLM, "llama", "device_map")),
    "transformers, to": ("llama", partial(pretrained, LlamaForCausalLM, "llama", "to")),
}


def load_once(name: str, folder: Path, device: str, hooked: bool) -> tuple[float, dict[str, Any]]:
    load = LOADS[name][1](folder, device)
    gc.collect()
    if device != "cpu":
        torch.cuda.empty_cache()
        torch.cuda.synchronize(device)
    if hooked:
        headrace.enable()
    start = time.perf_counter()
    tensors = load().state_dict()
    figure._finish(tensors, device)
    seconds = time.perf_counter() - start
    headrace.disable()
    fingerprint = checksums.Fingerprinter(device)
    return seconds, {key: (tensor.device, fingerprint(tensor.to(device))) for key, tensor in tensors.items()}


def measure(name: str, scratch: Path, device: str, rounds: int) -> dict[str, Any]:
    if device != "cpu":
        figure._make_context(device)
    times: dict[str, dict[bool, list[float]]] = {size: {True: [], False: []} for size in SIZES}
    for size in SIZES:
        _, expected = load_once(name, scratch / size, device, False)
        for hooked in (True, False, False, True) * rounds:
            seconds, found = load_once(name, scratch / size, device, hooked)
            times[size][hooked].append(seconds * 1e3)
            if found != expected:
                raise RuntimeError(f"{name} gave another model")
    return {"times": times, "was_served": any(usage["pinned_peak"] for usage in headrace.memory_usage().values())}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda:0", help="cuda:N or cpu (default: %(default)s)")
    parser.add_argument("--rounds", type=int, default=1, help="A B B A is one (default: %(default)s)")
    options = parser.parse_args()
    transformers.logging.disable_progress_bar()
    gc.freeze()

    print("| load | MB | headrace, median ms | range | the library, median ms | range | speed-up |")
    print("|---|--:|--:|--:|--:|--:|--:|", flush=True)
    with tempfile.TemporaryDirectory() as scratch, processes.helper(partial(machine.hold_open, options.device)):
        for size in SIZES:
            processes.must(partial(make, Path(scratch, size), size))
        for name, (file, _) in LOADS.items():
            measured = processes.must(partial(measure, name, Path(scratch), options.device, options.rounds))
            for size, times in measured["times"].items():
                path = Path(scratch, size, file)
                stored = max(each.stat().st_size for each in (path, *path.glob("*")))
                ours, theirs = (statistics.median(times[hooked]) for hooked in (True, False))
                ranges = [f"{min(times[hooked]):.0f} to {max(times[hooked]):.0f}" for hooked in (True, False)]
                row = (
                    f"{stored / 1e6:.0f} | {ours:.0f} | {ranges[0]} | {theirs:.0f} | {ranges[1]} | {theirs / ours:.2f}"
                )
                print(f"| {name}{'' if measured['was_served'] else ' (left to the library)'} | {row} |", flush=True)
        where = "the CPU" if options.device == "cpu" else torch.cuda.get_device_name(options.device)
    host = machine.describe()
    versions = (
        f"{each.__name__} {each.__version__}" for each in (accelerate, peft, timm, diffusers, transformers, torch)
    )
    print(f"\nTo {where}; {host['cores']} of {host['cpu']}; {2 * options.rounds} runs each\n{', '.join(versions)}")


if __name__ == "__main__":
    main()
