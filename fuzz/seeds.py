"""Writes a folder of first inputs for each fuzzer, with the formats' own writers: seeds.py FOLDER."""

import argparse
import json
import re
import sys
import zipfile
from pathlib import Path

import gguf
import numpy as np
import safetensors.numpy
import torch
from gguf import GGMLQuantizationType as Quant
from gguf import GGUFValueType as Value


def write_json(folder: Path) -> None:
    values = [
        {"a": [1, -2.5e300, 0, None, 2**64 - 1], "b": {"": True, "c": [[], {}, False]}},
        ["plain and longer than a word", 'é€😀"\\/\b\f\n\r\t\0', 1.7976931348623157e308, 1e-7],
        [float("nan"), float("inf"), -float("inf"), 2**64],
    ]
    for number, value in enumerate(values):
        (folder / f"{number}-escaped").write_text(json.dumps(value))
        (folder / f"{number}-indented").write_text(json.dumps(value, ensure_ascii=False, indent=1), "utf-8")


def write_safetensors(folder: Path) -> None:
    kinds = ["bool", "uint8", "int16", "float16", "float32", "int64", "complex64"]
    files = {
        "empty": safetensors.numpy.save({}),
        "one": safetensors.numpy.save({"a": np.ones((2, 3), np.uint8)}, {"format": "np"}),
        "kinds": safetensors.numpy.save({kind: np.ones(1, kind) for kind in kinds}),
        "odd": safetensors.numpy.save({"é\n": np.ones((0, 2)), "": np.ones(())}, {"\0": "😀"}),
    }
    for name, content in files.items():
        (folder / name).write_bytes(content)
        (folder / f"{name}-header").write_bytes(content[8 : 8 + int.from_bytes(content[:8], "little")])
    (folder / "arrays-header").write_text(json.dumps({"b": ["F4", [2], [1, 2]], "a": [{"U8": None}, [], [0, 1]]}))


def write_index(folder: Path) -> None:
    """For the shards that fuzz_index.c writes."""
    index = {"metadata": {"total_size": 3}, "weight_map": {"a": "1", "b": "2", "c": "./d/3"}}
    (folder / "plain").write_text(json.dumps(index, indent=2, sort_keys=True))
    (folder / "windows").write_text(json.dumps(index, indent="\t"), "utf-8-sig", newline="\r\n")
    (folder / "config").write_text(json.dumps({"transformers_weights": "d/3", "eps": 1e-5, "limit": float("inf")}))


def finish(writer: gguf.GGUFWriter, *kinds: Quant) -> None:
    for kind in kinds:
        block, size = gguf.GGML_QUANT_SIZES[kind]
        writer.add_tensor(kind.name, np.ones(size, np.int8), raw_shape=(1, block), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def write_gguf(folder: Path) -> None:
    finish(gguf.GGUFWriter(folder / "tensors", "a"), Quant.F32, Quant.BF16, Quant.Q4_0, Quant.Q4_K)
    finish(gguf.GGUFWriter(folder / "split", "a", split_max_tensors=1, small_first_shard=True), Quant.F16)

    writer = gguf.GGUFWriter(folder / "scalars", "a")
    for kind in set(Value) - {Value.STRING, Value.ARRAY}:
        writer.add_key_value(str(kind.value), 1, kind)
    finish(writer)

    writer = gguf.GGUFWriter(folder / "arrays", "a")
    writer.add_custom_alignment(64)
    writer.add_array("tokens", ["a", "", "é" * 20, "b"])
    writer.add_array("nested", [[1, 2], [[0.5], [True]]])
    finish(writer, Quant.Q8_0, Quant.I8)


def write_torch(folder: Path) -> None:
    """The pickles alone are for the storages that fuzz_torch.c writes."""
    floats, pairs = torch.zeros(3, 4), torch.zeros(2, 3, dtype=torch.uint8).view(torch.float4_e2m1fn_x2)
    noted = floats[1:, ::2]
    noted.note = 1.5
    nest = {"a": torch.nn.Parameter(floats.t()), 1: [pairs[:, 1:], torch.zeros(0)], "b": argparse.Namespace(c=noted)}
    for protocol in (1, 2, 5):
        torch.save(nest, folder / f"zip-{protocol}", pickle_protocol=protocol)
        torch.save(nest, folder / f"old-{protocol}", pickle_protocol=protocol, _use_new_zipfile_serialization=False)
        with zipfile.ZipFile(folder / f"zip-{protocol}") as archive:
            (folder / f"pickle-{protocol}").write_bytes(archive.read(archive.namelist()[0]))


def write_settings(folder: Path) -> None:
    table = (Path(__file__).parents[1] / "src/base/settings.c").read_text()
    values = {"": "on", "COUNT": "32", "SIZE": "1MiB", "TEXT": "/" + "cache" * 613}
    for name, kind in re.findall(r"^    (?:FLAG|NUMBER)\((\w+), \w+(?:, (\w+))?", table, re.MULTILINE):
        (folder / name).write_text(f"HEADRACE_{name}={values[kind]}\n")
    (folder / "several").write_text("HEADRACE_PINNED_LIMIT=64M\nHEADRACE_CHUNK_SIZE=65536\nHEADRACE_LOG=0\nHOME=/h")


if __name__ == "__main__":
    for write in (write_json, write_safetensors, write_index, write_gguf, write_torch, write_settings):
        target = Path(sys.argv[1], write.__name__.removeprefix("write_"))
        target.mkdir(parents=True, exist_ok=True)
        write(target)
