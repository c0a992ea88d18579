"""Whatever a file or an argument holds, the command prints only text, and `--json` only JSON."""

import json
import math
import os
import subprocess

import gguf
import pytest
from opening_support import BUILD, HOSTILE, run_command, weights, write_single

NOT_UTF8 = os.fsdecode(b"\xff\x9b\xed\xa0\x80\xe2\x82")


def test_metadata_that_json_has_no_form_for_still_gives_json(tmp_path):
    writer = gguf.GGUFWriter(tmp_path / "model.gguf", HOSTILE)
    for real in (math.nan, math.inf, -math.inf):
        writer.add_float32(f"{real}", real)
        writer.add_array(f"{real}s", [[real]])
    writer.add_string("bytes", os.fsencode(NOT_UTF8 + '"\\\0'))
    writer.add_array(HOSTILE, [HOSTILE.encode(), os.fsencode(NOT_UTF8)])
    writer.add_tensor("a", weights()["a"])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    (file,) = run_command("inspect", tmp_path)["files"]
    assert file["metadata"]["general.architecture"] == HOSTILE
    assert {"nan", "inf", "-inf", "bytes", HOSTILE} < file["metadata"].keys()


@pytest.mark.parametrize("name", [HOSTILE, NOT_UTF8, "\x1b" * 200, '"\\'], ids=ascii)
def test_any_path_gives_json(tmp_path, name):
    assert not run_command("inspect", tmp_path / name / (name * 40))["ok"]
    path = write_single(tmp_path / "plain").rename(tmp_path / name)
    assert run_command("inspect", path)["ok"]
    assert run_command("load", path, "--device", "cpu")["ok"]


@pytest.mark.parametrize("text", [HOSTILE, NOT_UTF8], ids=ascii)
def test_wrong_arguments_and_settings_and_the_log_are_text(tmp_path, text):
    path = write_single(tmp_path / "plain").rename(tmp_path / text)
    for arguments, settings, ok in [
        ([text], {}, False),
        (["inspect", f"--{text}"], {}, False),
        (["load", path, "--device", text], {}, False),
        (["load", path, "--device", "cpu"], {"HEADRACE_THREADS": text}, False),
        (["load", path, "--device", "cpu"], {"HEADRACE_LOG": "1"}, True),
        (["doctor", "--device", "cpu"], {"HEADRACE_CACHE_DIR": str(tmp_path / text / text), "HEADRACE_LOG": "1"}, True),
    ]:
        for extra in ([], ["--json"]):
            command = [BUILD / "headrace", *extra, *arguments]
            done = subprocess.run(command, env=os.environ | settings, capture_output=True, timeout=120, check=False)
            assert (done.stdout + done.stderr).decode().replace("\n", "").isprintable(), arguments
            assert (done.returncode == 0) == ok, arguments
        assert json.loads(done.stdout)["ok"] == ok
