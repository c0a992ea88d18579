"""headrace doctor."""

import re

import pytest
from cli_support import DEVICES, MIB, REPO, run, run_json

WINDOW = 64 * MIB


def examine(on, **settings):
    return run_json("doctor", "--device", DEVICES[on], on=on, **settings)["devices"][0]


def results(device):
    return {(test["direction"], test["host_memory"], test["route"]): test["result"] for test in device["self_tests"]}


def rules(device, direction):
    chosen = [rule for rule in device["policy"] if (rule["direction"], rule["host_memory"]) == (direction, "pageable")]
    return {rule["from_bytes"]: rule["route"] for rule in chosen}


def test_no_gpu_is_no_failure_and_the_reason_is_given():
    report = run_json("doctor")
    assert [device["name"] for device in report["devices"]] == ["cpu"]
    text = run("doctor").stdout
    for name in "cuda", "hip":
        assert not report["drivers"][name]["available"]
        assert name in report["drivers"][name]["reason"].lower()
        assert report["drivers"][name]["reason"] in text
    assert text.endswith("No problem found.\n")


def test_every_device_is_examined():
    report = run_json("doctor", on="h100", SIM_DEVICES=2)
    assert [device["name"] for device in report["devices"]] == ["cuda:0", "cuda:1", "cpu"]
    assert report["drivers"]["cuda"]["devices"] == 2
    assert "libcuda" in report["drivers"]["cuda"]["library"]


@pytest.mark.parametrize("on", ["h100", "mi300"])
def test_every_route_passes_on_a_discrete_device(on):
    device = examine(on)
    assert (device["simulated"], device["traits"]["integrated"]) == (True, False)
    assert {test["route"] for test in device["self_tests"]} == {"direct", "windowed", "bounce", "staged"}
    assert {(test["result"], test["route_taken"] == test["route"]) for test in device["self_tests"]} == {
        ("passed", True)
    }


def test_unsafe_routes_are_refused_on_a_device_that_misses_pages_and_that_is_no_failure():
    device = examine("gb10")
    assert (device["traits"]["integrated"], device["traits"]["misses_pages"]) == (True, True)
    assert {key: result for key, result in results(device).items() if result != "passed"} == {
        ("download", "pageable", "direct"): "refused",
        ("download", "pageable", "windowed"): "refused",
    }
    assert set(rules(device, "download").values()) == {"bounce", "staged"}
    assert re.search(r"download pageable direct +refused: .*integrated", run("doctor", on="gb10").stdout)


def test_strix_halo_bounces_by_default_and_downloads_without_pinned_memory():
    device = examine("strix-halo")
    assert (device["traits"]["integrated"], device["traits"]["misses_pages"]) == (True, False)
    assert set(results(device).values()) == {"passed"}
    assert set(rules(device, "download").values()) == {"bounce", "staged"}
    unpinned = examine("strix-halo", NO_PINNED=1)
    assert rules(unpinned, "download") == {1: "direct", WINDOW + 1: "windowed"}
    assert results(unpinned)["download", "pageable", "direct"] == "passed"


def test_the_policy_changes_exactly_at_the_threshold_and_the_window():
    device = examine("h100", STAGING_THRESHOLD=1_234_567, THREADS=2)
    assert rules(device, "upload") == {1: "direct", 1_234_567: "staged"}
    assert all(rule["reason"] for rule in device["policy"])
    assert rules(examine("h100", NO_PINNED=1), "upload") == {1: "direct", WINDOW + 1: "windowed"}
    text = run("doctor", "--device=cuda", on="h100", NO_PINNED=1).stdout
    assert re.search(r"upload +pageable up to 64 MiB +direct .*\n +upload +pageable over 64 MiB +windowed", text)


def test_settings_show_their_source_and_their_effect():
    device = examine("h100", NO_PINNED="yes", THREADS=3, UNIFIED_MEMORY=0)
    assert device["settings"]["HEADRACE_THREADS"] == {"value": 3, "source": "environment"}
    assert device["settings"]["HEADRACE_UNIFIED_MEMORY"] == {"value": False, "source": "environment"}
    assert device["settings"]["HEADRACE_LOG"] == {"value": False, "source": "default"}
    assert device["traits"]["can_pin"] is False
    assert results(device)["upload", "pageable", "staged"] == "refused"
    assert re.search(r"HEADRACE_THREADS +3 +environment\n", run("doctor", THREADS=3).stdout)


def test_every_trait_is_shown():
    header = (REPO / "include/headrace/device.h").read_text()
    fields = re.findall(r"^ +\w+ (\w+);", re.search(r"struct hr_traits \{(.*?)\}", header, re.DOTALL)[1], re.MULTILINE)
    assert list(examine("cpu")["traits"]) == fields


def test_an_upload_that_cannot_be_read_back_is_not_called_passed():
    device = examine("gb10", NO_PINNED=1)
    assert set(results(device).values()) == {"unchecked", "refused"}
    assert set(rules(device, "download").values()) == {None}
    assert "HEADRACE_NO_PINNED" in device["policy"][-1]["reason"]


def test_a_route_that_loses_bytes_fails_the_self_test():
    report = run_json("doctor", on="gb10", INTEGRATED=0, code=1)
    assert report["error"]["code"] == "MISMATCH"
    assert results(report["devices"][0])["download", "pageable", "direct"] == "failed"
    assert results(report["devices"][0])["download", "pageable", "bounce"] == "passed"
    assert report["devices"][1]["name"] == "cpu"
    assert "cuda:0, the direct download of pageable" in run("doctor", on="gb10", INTEGRATED=0, code=1).stderr


def test_a_self_test_that_cannot_start_is_a_failure():
    assert run_json("doctor", on="h100", SIM_MEMORY="1M", code=1)["error"]["code"] == "HR_OUT_OF_MEMORY"
