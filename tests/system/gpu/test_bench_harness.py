"""The load benchmark's harness, on the CPU, with stand-ins for peers that go wrong."""

import json
import os
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

BENCH = Path(__file__).resolve().parents[3] / "bench"

STAND_INS = {
    "instanttensor": """
import contextlib, types, torch, safetensors.torch

def safe_open(files, framework, device, **settings):
    tensors = {name: t.clone() for path in files for name, t in safetensors.torch.load_file(path).items()}
    tensors["lm_head.weight"].view(-1).view(torch.uint8)[1001] ^= 1
    return contextlib.nullcontext(types.SimpleNamespace(tensors=tensors.items, chunk_size=1, io_depth=1))
""",
    "fastsafetensors": "import os; print('out of luck', flush=True); os._exit(3)",
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bench")
    for name, source in STAND_INS.items():
        (folder / f"{name}.py").write_text(source)
    command = [sys.executable, BENCH / "load.py", "--device", "cpu", "--sizes", "tiny", "--storages", "cache"]
    command += ["--rounds", "1", "--folder", folder]
    command += ["--loaders", "safetensors,instanttensor,fastsafetensors,safetensors-numpy"]
    path = os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))
    done = subprocess.run(command, env={**os.environ, "PYTHONPATH": path}, capture_output=True, text=True)
    assert (folder / "results.json").exists(), done.stdout + done.stderr
    return done, folder, json.loads((folder / "results.json").read_text())["figures"]


@pytest.fixture
def bench_path(monkeypatch):
    monkeypatch.syspath_prepend(BENCH)


def test_sound_loaders_are_timed_in_the_order_a_b_b_a(run):
    _, _, figures = run
    timed = [figure["loader"] for figure in figures if figure["kind"] == "timed" and "seconds" in figure]
    assert timed == ["safetensors", "safetensors-numpy", "safetensors-numpy", "safetensors"]


def test_a_loader_that_returns_one_wrong_bit_gets_no_time_and_fails_the_run(run):
    done, _, figures = run
    theirs = [figure for figure in figures if figure["loader"] == "instanttensor"]
    assert {figure.get("error") for figure in theirs} == {
        "ValueError: wrong tensors: lm_head.weight differs from what was saved"
    }
    assert not any("seconds" in figure for figure in theirs)
    assert done.returncode == 1


def test_a_loader_that_dies_is_recorded_with_its_last_words(run):
    _, _, figures = run
    errors = {figure.get("error") for figure in figures if figure["loader"] == "fastsafetensors"}
    assert errors == {"the process died: out of luck"}


def test_the_picks_hold_only_settings_that_worked(run):
    _, folder, _ = run
    picks = json.loads((folder / "picks-cpu.json").read_text())
    assert sorted(settings["backend"] for settings in picks["tiny/cache/safetensors-numpy"]) == ["mmap", "pread"]
    assert picks["tiny/cache/instanttensor"] == []


def test_the_report_and_the_chart_show_failures_as_failures(run):
    _, folder, _ = run
    command = [sys.executable, BENCH / "report.py", folder / "results.json", "--svg", folder / "chart.svg"]
    tables = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "| InstantTensor | failed: ValueError: wrong tensors" in tables
    labels = [element.text for element in ElementTree.parse(folder / "chart.svg").iter()]
    assert labels[labels.index("InstantTensor") + 1] == "failed"


def test_a_job_that_hangs_is_stopped_at_its_limit():
    script = "import time; from loading.processes import isolated; print(isolated(lambda: time.sleep(60), 1)['error'])"
    done = subprocess.run([sys.executable, "-c", script], cwd=BENCH, capture_output=True, text=True, timeout=30)
    assert done.stdout == "no result within 1 s\n"


@pytest.mark.parametrize("shift", ["word", "block"])
def test_checksums_notice_the_right_bytes_in_the_wrong_place(bench_path, monkeypatch, shift):
    import torch
    from loading import checksums

    monkeypatch.setattr(checksums, "BLOCK_WORDS", 16)
    tensor = torch.arange(32)
    expected = {"t": checksums.Fingerprinter("cpu")(tensor)}
    checksums.check({"t": tensor}, expected, "cpu")
    moved = tensor.view(2, 16).roll(1, dims=1 if shift == "word" else 0).view(-1)
    with pytest.raises(ValueError, match="t differs"):
        checksums.check({"t": moved}, expected, "cpu")
