"""headrace inspect, and what becomes of hostile names."""

import os
import re

import pytest
from cli_support import random_bytes, run, run_json, write, write_model, write_shards

# Each name, and how it must be shown.
HOSTILE = {
    "\x1b[2J\x1b]0;title\x07": r"\x1b[2J\x1b]0;title\x07",
    "two\nlines\r": r"two\x0alines\x0d",
    "nul\0after": r"nul\x00after",
    "\u202egnp.exe\x9b\x7f": r"\xe2\x80\xaegnp.exe\xc2\x9b\x7f",
    '%s%n"\\u0041': '%s%n"\\u0041',
    "gewicht-ü-重み-🙂": "gewicht-ü-重み-🙂",
    "x" + "🙂" * 3000: "x" + "🙂" * 3000,
}


def test_the_json_says_where_every_tensor_lies(tmp_path):
    path, tensors = write_model(tmp_path)
    content = path.read_bytes()
    report = run_json("inspect", tmp_path)
    assert report["files"] == [
        {"path": str(path), "bytes": len(content), "format": "safetensors", "metadata": {"format": "np"}}
    ]
    assert {
        entry["name"]: (tuple(entry["shape"]), content[entry["offset"] :][: entry["bytes"]])
        for entry in report["tensors"]
    } == {name: (tensor.shape, tensor.tobytes()) for name, tensor in tensors.items()}
    assert report["dtypes"] == {
        "U8": {"tensors": 1, "bytes": 100_003},
        "F32": {"tensors": 2, "bytes": 9 << 20},
        "I64": {"tensors": 1, "bytes": 8},
    }
    assert report["total"] == {"tensors": 4, "bytes": (9 << 20) + 100_011}


def test_the_text_has_files_metadata_tensors_and_totals(tmp_path):
    path, _ = write_model(tmp_path)
    lines = {" ".join(line.split()) for line in run("inspect", path).stdout.splitlines()}
    assert lines >= {
        f"0 9.54 MB {path}",
        "format = np",
        "0 F32 9.44 MB [3072, 768] embedding",
        "0 I64 8 B [] step",
        "0 U8 100 kB [100003] odd",
        "F32 9.44 MB 2 tensors",
        "all 9.54 MB 4 tensors",
    }


def test_unlisted_tensors_are_marked_and_counted_apart(tmp_path):
    report = run_json("inspect", write_shards(tmp_path))
    assert [(entry["name"], entry["file"], entry["unlisted"]) for entry in report["tensors"]] == [
        ("a", 0, False),
        ("extra", 0, True),
        ("b", 1, False),
    ]
    assert (report["total"], report["unlisted"]) == ({"tensors": 2, "bytes": 2100}, {"tensors": 1, "bytes": 30})
    assert report["files"][0]["metadata"] is None
    done = run("inspect", tmp_path)
    assert re.findall(r"\d +unlisted .* (\S+)\n", done.stdout) == ["extra"]
    assert len(done.stderr.splitlines()) == len(report["warnings"]) == 2


def test_no_device_or_setting_is_involved(tmp_path):
    write_model(tmp_path)
    assert run_json("inspect", tmp_path, THREADS="many")["total"]["tensors"] == 4


@pytest.mark.parametrize("name", HOSTILE, ids=range(len(HOSTILE)))
def test_a_hostile_name_is_text_on_the_screen_and_exact_in_json(tmp_path, name):
    path = write(tmp_path / "model.safetensors", {name: random_bytes(4)}, {name: name})
    text = run("inspect", path).stdout
    assert text.count(HOSTILE[name]) == 3
    assert text.replace("\n", "").isprintable()
    report = run_json("inspect", path)
    assert (report["tensors"][0]["name"], report["files"][0]["metadata"]) == (name, {name: name})


def test_a_path_that_is_not_utf8_stays_text(tmp_path):
    name = b"\x1b\xff\xc0\x80\xed\xa0\x80\xf4\x90\x80\x80\xe2\x82"
    invalid = "".join(f"\\x{byte:02x}" for byte in name[1:])
    path = tmp_path / os.fsdecode(name)
    assert rf"/\x1b{invalid}" in run_json("inspect", path, code=1)["error"]["message"]
    write_model(tmp_path)[0].rename(path)
    assert f"/\\x1b{invalid}\n" in run("inspect", path).stdout
    assert run_json("inspect", path)["files"][0]["path"] == f"{tmp_path}/\x1b{invalid}"
    assert run_json("load", path)["path"] == f"{tmp_path}/\x1b{invalid}"


def test_a_long_hostile_name_cannot_push_the_cause_out_of_a_mismatch(tmp_path):
    name = "\x1b" * 5000
    path = write(tmp_path / "model.safetensors", {name: random_bytes(4 << 20)})
    report = run_json("load", path, "--verify", on="gb10", INTEGRATED=0, STAGING_THRESHOLD="1G", code=1)
    assert report["mismatch"]["tensor"] == name
    assert re.match(r"tensor '(\\x1b)+\.\.\.' differs at its byte \d+", report["error"]["message"])
