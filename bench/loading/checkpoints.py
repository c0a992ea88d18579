"""bf16 Llama checkpoints with random weights, written by transformers."""

import json
import os
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from .checksums import Fingerprinter

_FIELDS = (
    "hidden_size",
    "intermediate_size",
    "num_hidden_layers",
    "num_attention_heads",
    "num_key_value_heads",
    "vocab_size",
)
# Each name has the values of _FIELDS and the largest shard.
SIZES = {
    "tiny": ((128, 256, 2, 4, 2, 512), "500KB"),
    "1": ((2048, 5632, 9, 32, 4, 32000), "5GB"),
    "7": ((3072, 8192, 28, 24, 8, 128256), "5GB"),  # Llama-3.2-3B with an untied head
    "30": ((5120, 13824, 48, 40, 40, 32000), "5GB"),  # Llama-2-13B with 8 more layers
}
MANIFEST = "checksums.json"


@dataclass(frozen=True)
class Checkpoint:
    folder: Path
    files: list[str]
    tensor_bytes: int
    checksums: dict[str, Any]


def is_made(folder: Path) -> bool:
    return (folder / MANIFEST).exists()


def read(folder: Path) -> Checkpoint:
    manifest = json.loads((folder / MANIFEST).read_text())
    files = sorted(str(path) for path in folder.glob("*.safetensors"))
    return Checkpoint(folder, files, manifest["bytes"], manifest["tensors"])


def import_model_class() -> Any:
    # Otherwise a look for a GPU during these imports would start the driver, which no forked child could then use.
    os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"
    import transformers

    model_class = transformers.LlamaForCausalLM
    del os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"]
    transformers.logging.disable_progress_bar()
    return model_class


def _random_weights(blanks: dict[str, torch.Tensor], device: str) -> tuple[dict[str, torch.Tensor], dict[str, Any]]:
    torch.manual_seed(0)
    fingerprint = Fingerprinter(device)
    weights, checksums = {}, {}
    for name, blank in blanks.items():
        tensor = torch.empty_like(blank, device=device).normal_(1.0 if "norm" in name else 0.0, 0.02)
        checksums[name] = fingerprint(tensor)
        # zeros_like() faults the pages in on all cores, where a plain .cpu() would do it on one.
        weights[name] = torch.zeros_like(blank, device="cpu").copy_(tensor)
    return weights, checksums


def make(folder: Path, size: str, device: str) -> None:
    """Writes the checkpoint, and then the manifest that marks it as whole."""
    from transformers import LlamaConfig, LlamaForCausalLM

    shape, shard_size = SIZES[size]
    with torch.device("meta"):
        config = LlamaConfig(**dict(zip(_FIELDS, shape, strict=True)), tie_word_embeddings=False)
        model = LlamaForCausalLM(config).to(torch.bfloat16)
    blanks = model.state_dict()
    total = sum(blank.nbytes for blank in blanks.values())
    folder.mkdir(parents=True, exist_ok=True)
    free = shutil.disk_usage(folder).free + sum(path.stat().st_size for path in folder.glob("*.safetensors"))
    if free < total:
        raise OSError(f"{folder} has {free / 1e9:.1f} GB free and the checkpoint needs {total / 1e9:.1f} GB")
    weights, checksums = _random_weights(blanks, device)
    model.save_pretrained(folder, state_dict=weights, max_shard_size=shard_size)
    write_json(folder / MANIFEST, {"bytes": total, "tensors": checksums})


def write_json(path: Path, value: Any) -> None:
    """Replaces the file in one step, so a run that is killed leaves the last whole version."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(path.name + ".part")
    draft.write_text(json.dumps(value, indent=1) + "\n")
    draft.replace(path)
