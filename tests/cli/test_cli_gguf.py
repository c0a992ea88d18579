"""inspect and load on GGUF."""

import math

import gguf
import numpy as np
import pytest
from cli_support import DEVICES, random_bytes, run, run_json

WEIGHT = random_bytes(20_001 * 288).reshape(20_001, 288)
NORM = np.arange(5, dtype=np.float32)


def write_gguf(folder, **options):
    writer = gguf.GGUFWriter(folder / "model.gguf", "llama", **options)
    writer.add_uint64("largest", 2**64 - 1)
    writer.add_int8("negative", -128)
    writer.add_float32("epsilon", 1e-5)
    writer.add_float64("third", 1 / 3)
    writer.add_array("odd", [math.inf, -math.inf, math.nan, -0.0])
    writer.add_array("tokens", ["\x1b[2J", "ü", b"\xff"])
    writer.add_array("nested", [[1], [True]])
    writer.add_tensor("norm", NORM)
    writer.add_tensor("weight", WEIGHT, raw_dtype=gguf.GGMLQuantizationType.Q4_K)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return sorted(folder.iterdir())


def test_the_json_has_the_fields_of_safetensors_with_the_same_meaning(tmp_path):
    (path,) = write_gguf(tmp_path)
    content = path.read_bytes()
    report = run_json("inspect", tmp_path)
    assert [(t["name"], t["dtype"], t["shape"], content[t["offset"] :][: t["bytes"]]) for t in report["tensors"]] == [
        ("norm", "F32", [5], NORM.tobytes()),
        ("weight", "Q4_K", [20_001, 512], WEIGHT.tobytes()),
    ]
    assert report["dtypes"] == {"F32": {"tensors": 1, "bytes": 20}, "Q4_K": {"tensors": 1, "bytes": WEIGHT.nbytes}}
    assert report["files"][0]["metadata"] == {
        "general.architecture": "llama",
        "largest": "18446744073709551615",
        "negative": "-128",
        "epsilon": "1e-05",
        "third": "0.3333333333333333",
        "odd": "F32[4]",
        "tokens": "STRING[3]",
        "nested": "ARRAY[2]",
    }


def test_the_json_has_every_value_in_full_with_its_type(tmp_path):
    (file,) = run_json("inspect", *write_gguf(tmp_path))["files"]
    typed = file["typed_metadata"]
    assert (file["format"], file["version"], file["alignment"]) == ("gguf", 3, 32)
    assert np.float32(typed.pop("epsilon")["value"]) == np.float32(1e-5)
    assert repr(typed.pop("odd")["items"]) == "['Infinity', '-Infinity', 'NaN', -0.0]"
    assert typed == {
        "general.architecture": {"type": "STRING", "value": "llama"},
        "largest": {"type": "U64", "value": 2**64 - 1},
        "negative": {"type": "I8", "value": -128},
        "third": {"type": "F64", "value": 1 / 3},
        "tokens": {"type": "STRING", "items": ["\x1b[2J", "ü", r"\xff"]},
        "nested": {"type": "ARRAY", "items": [{"type": "I32", "items": [1]}, {"type": "BOOL", "items": [True]}]},
    }


def test_the_text_sums_arrays_up(tmp_path):
    lines = {" ".join(line.split()) for line in run("inspect", *write_gguf(tmp_path)).stdout.splitlines()}
    assert lines >= {"tokens = STRING[3]", "0 Q4_K 5.76 MB [20001, 512] weight", "Q4_K 5.76 MB 1 tensor"}


@pytest.mark.parametrize("on", DEVICES)
def test_a_split_model_loads_and_verifies_by_its_last_part(tmp_path, on):
    report = run_json("load", write_gguf(tmp_path, split_max_tensors=1)[-1], "--verify", on=on)
    assert (report["tensors"], report["bytes"], report["verified"]) == (2, WEIGHT.nbytes + NORM.nbytes, True)
    assert (report["device"]["name"], report["warnings"]) == (DEVICES[on], [])
