"""headrace bench: what it measures and how it says so. No test here depends on a speed."""

import json
import re
import signal

import pytest
from cli_support import MIB, on_terminal, run, run_json

RATES = ["min_bytes_per_second", "bytes_per_second", "max_bytes_per_second"]


@pytest.mark.parametrize(
    ("cap", "sizes"), [("1", [1]), ("64k", [4096, 65536]), ("1MiB", [4096, 65536, MIB]), ("5001", [4096, 5001])]
)
def test_sizes_rise_to_the_cap_in_both_directions(cap, sizes):
    copies = run_json("bench", "--max-size", cap, on="h100")["copies"]
    for direction in "upload", "download":
        assert [
            copy["bytes"] for copy in copies if (copy["direction"], copy["route"]) == (direction, "staged")
        ] == sizes
    assert {copy["route"] for copy in copies} == {"auto", "direct", "windowed", "bounce", "staged"}
    assert {copy["result"] for copy in copies} == {"passed"}


def test_a_real_device_gets_medians_within_their_spread():
    report = run_json("bench", "--max-size=64K")
    passed = [copy for copy in report["copies"] if copy["result"] == "passed"]
    assert len(passed) >= 8
    for copy in passed:
        least, median, most = (copy[name] for name in RATES)
        assert 0 < least <= median <= most
        assert copy["seconds"] == pytest.approx(copy["bytes"] / median, rel=1e-4)
    link = {
        f"{copy['direction']}_bytes_per_second": copy["bytes_per_second"]
        for copy in report["copies"]
        if (copy["host_memory"], copy["bytes"]) == ("pinned", 65536)
    }
    assert report["link"] == {"bytes": 65536, **link}
    assert re.search(r"\n +64 KiB .* \d+\.\d\d +\d+%.* direct\n", run("bench", "--max-size=64K").stdout)


@pytest.mark.parametrize("on", ["cpu", "h100"])
def test_past_one_window_only_the_direct_pageable_upload_is_refused(on):
    copies = run_json("bench", "--max-size=65M", on=on)["copies"]
    others = [copy for copy in copies if copy["result"] != "passed"]
    assert [
        (copy["result"], copy["direction"], copy["host_memory"], copy["route"], copy["bytes"]) for copy in others
    ] == [("refused", "upload", "pageable", "direct", 65 * MIB)]


def test_a_simulated_device_says_so_and_gets_no_speed():
    report = run_json("bench", "--max-size=64K", on="gb10")
    assert report["device"]["simulated"]
    assert {copy[name] for copy in report["copies"] for name in [*RATES, "seconds"]} == {None}
    assert report["link"]["upload_bytes_per_second"] is None
    text = run("bench", "--max-size=64K", on="gb10").stdout
    assert ["the device is simulated" in text, "refused" in text, "B/s" in text, "%" in text] == [
        True,
        True,
        False,
        False,
    ]


def test_without_pinned_memory_there_is_no_link_to_measure():
    assert run_json("bench", "--max-size=4K", NO_PINNED=1)["link"]["upload_bytes_per_second"] is None
    assert "link      not measured" in run("bench", "--max-size=4K", NO_PINNED=1).stdout


def test_wrong_bytes_are_a_failure_and_get_no_table():
    done = run("bench", "--max-size=4M", on="gb10", INTEGRATED=0, code=1)
    assert done.stdout == ""
    assert re.search(r"download of .* failed: byte \d+ of \d+ is wrong", done.stderr)


def test_a_size_beyond_the_device_says_what_to_try():
    error = run_json("bench", on="h100", SIM_MEMORY="64M", code=1)["error"]
    assert (error["code"], "--max-size" in error["message"]) == ("HR_OUT_OF_MEMORY", True)


def test_ctrl_c_cancels_the_benchmark():
    with on_terminal("bench", "--json") as (process, terminal):
        terminal.wait_for(b"measuring")
        process.send_signal(signal.SIGINT)
        terminal.read_all()
        assert json.loads(process.stdout.read())["error"]["code"] == "HR_CANCELLED"
        assert process.wait() == -signal.SIGINT
