"""headrace load, on the CPU and on the simulator."""

import fcntl
import json
import mmap
import os
import re
import signal
import subprocess

import pytest
from cli_support import (
    COMMAND,
    DEVICES,
    ERASE_LINE,
    MIB,
    byte_tensor,
    environment,
    on_terminal,
    random_bytes,
    run,
    run_json,
    write,
    write_model,
    write_raw,
    write_shards,
)


@pytest.mark.parametrize("on", DEVICES)
def test_a_model_arrives_whole_on_the_best_device(tmp_path, on):
    _, tensors = write_model(tmp_path)
    size = sum(tensor.nbytes for tensor in tensors.values())
    report = run_json("load", tmp_path, "--verify", on=on)
    assert report["device"]["name"] == DEVICES[on]
    assert (report["tensors"], report["bytes"], report["verified"]) == (4, size, True)
    assert size <= report["peak_device_bytes"] <= size + 4 * 256
    assert report["route"] == ("direct" if on == "cpu" else "staged")
    assert (report["peak_pinned_bytes"] > 0) == (on != "cpu")
    assert report["peak_pinned_bytes"] <= 128 * MIB


def test_a_real_device_gets_a_rate(tmp_path):
    write_model(tmp_path)
    report = run_json("load", tmp_path, "--device", "cpu", on="h100")
    assert (report["device"]["simulated"], report["verified"]) == (False, False)
    assert report["bytes_per_second"] == pytest.approx(report["bytes"] / report["seconds"], rel=1e-4)
    done = run("load", tmp_path, "--verify")
    assert re.match(
        r"loaded +4 tensors, 9.54 MB\ndevice +cpu .*\ntime +[\d.]+ s, [\d.]+ .B/s\nroute +direct", done.stdout
    )
    assert done.stdout.endswith("every byte on the device matches the files\n")
    assert done.stderr == ""


def test_a_simulated_device_says_so_and_gets_no_rate(tmp_path):
    write_model(tmp_path)
    report = run_json("load", tmp_path, on="h100")
    assert (report["device"]["simulated"], report["seconds"], report["bytes_per_second"]) == (True, None, None)
    with on_terminal("load", tmp_path, on="h100") as (process, terminal):
        for output in terminal.read_all(), process.stdout.read():
            assert b"simulated" in output
            assert b"B/s" not in output


def test_without_pinned_memory_the_load_goes_by_windows(tmp_path):
    write_model(tmp_path)
    report = run_json("load", tmp_path, "--verify", on="h100", NO_PINNED=1)
    assert (report["route"], report["peak_pinned_bytes"], report["verified"]) == ("windowed", 0, True)


def test_a_checkpoint_with_no_tensors_loads(tmp_path):
    report = run_json("load", write(tmp_path / "none.safetensors", {}), "--verify", on="h100")
    assert (report["tensors"], report["bytes"], report["verified"]) == (0, 0, True)


def test_thousands_of_small_tensors_are_verified(tmp_path):
    tensors = {f"expert.{number}": random_bytes(number % 700, number) for number in range(3000)}
    report = run_json("load", write(tmp_path / "many.safetensors", tensors), "--verify", on="h100")
    assert (report["tensors"], report["verified"]) == (3000, True)


@pytest.mark.parametrize(
    ("options", "tensors", "size", "skipped"),
    [
        ([], 2, 2100, 1),
        (["--unlisted"], 3, 2130, 0),
        (["--only", "a"], 1, 100, 0),
        (["--only=extra"], 1, 30, 0),
        (["--only", "b", "--only", "a", "--only", "b"], 2, 2100, 0),
    ],
)
def test_options_choose_the_tensors(tmp_path, options, tensors, size, skipped):
    report = run_json("load", write_shards(tmp_path), "--verify", *options, on="h100")
    assert (report["tensors"], report["bytes"], report["unlisted_skipped"]) == (tensors, size, skipped)


def test_warnings_go_to_stderr_or_into_the_json(tmp_path):
    warnings = run_json("load", write_shards(tmp_path))["warnings"]
    assert ["stale" in warnings[0], "'extra'" in warnings[1]] == [True, True]
    done = run("load", tmp_path)
    assert done.stderr.splitlines() == [f"headrace: warning: {warning}" for warning in warnings]
    assert "--unlisted would add 1" in done.stdout


def test_the_checkpoint_and_the_names_are_checked_before_the_device_is_opened(tmp_path):
    path, _ = write_model(tmp_path)
    error = run_json("load", path, "--only", "absent", "--device", "cuda:7", code=1)["error"]
    assert (error["code"], "'absent'" in error["message"]) == ("HR_NOT_FOUND", True)
    os.truncate(path, 1000)
    assert run_json("load", path, "--device", "cuda:7", code=1)["error"]["code"] == "HR_BAD_FILE"


@pytest.mark.parametrize("columns", [100, 20])
def test_a_terminal_gets_a_bar_that_fits_and_is_erased(tmp_path, columns):
    write_model(tmp_path)
    with on_terminal("load", tmp_path, "--verify", "--json", columns=columns) as (process, terminal):
        seen = terminal.read_all()
        assert json.loads(process.stdout.read())["verified"]
    assert b"\rloading 100% [####" in seen
    assert b"\rverifying 100% [###" in seen
    assert (b"B/s" in seen) == (columns == 100)
    assert seen.endswith(ERASE_LINE)
    assert max(len(line) for line in seen.replace(b"\x1b[K", b"").split(b"\r")) < columns


@pytest.mark.parametrize("on", ["cpu", "h100"])
def test_ctrl_c_cancels_a_load_and_ends_by_the_signal(tmp_path, on):
    path = write_raw(tmp_path / "large.safetensors", {"large": byte_tensor(0, 4096 * MIB)}, 4096 * MIB)
    with on_terminal("load", path, "--json", on=on) as (process, terminal):
        terminal.wait_for(b"loading")
        process.send_signal(signal.SIGINT)
        seen = terminal.read_all()
        error = json.loads(process.stdout.read())["error"]
        assert process.wait() == -signal.SIGINT
    assert error["code"] == "HR_CANCELLED"
    assert b"100%" not in seen
    assert seen.endswith(ERASE_LINE + f"headrace: {error['message']}\r\n".encode())


def between_load_and_verify(path, act, on):
    """The command prints its summary between the two, so a full pipe holds it there while `act` runs."""
    drain, full = os.pipe()
    os.write(full, bytes(fcntl.fcntl(full, fcntl.F_GETPIPE_SZ)))
    with on_terminal("load", path, "--verify", stdout=full, on=on) as (process, terminal), open(drain, "rb") as output:
        os.close(full)
        terminal.wait_for(ERASE_LINE)
        act(process)
        assert (b"verified" in output.read()) == (process.wait() == 0)
        return terminal.read_all().decode(), process.wait()


@pytest.mark.parametrize("on", ["cpu", "h100"])
@pytest.mark.parametrize(
    ("name", "wrong_bytes"),
    [("step", [0]), ("odd", [100_002]), ("embedding", [2 * MIB]), ("embedding", [4 * MIB - 1, 4 * MIB, 8 * MIB])],
)
def test_verify_names_the_first_byte_that_differs(tmp_path, on, name, wrong_bytes):
    path, tensors = write_model(tmp_path)
    content = path.read_bytes()
    start = content.index(tensors[name].tobytes())
    was = content[start + wrong_bytes[0]]

    def flip(_):
        for byte in wrong_bytes:
            mapped[start + byte] ^= 1

    # Writes to the dirty pages of a shared mapping leave no trace in the file's times.
    with open(os.memfd_create("model"), "r+b") as file:
        file.truncate(len(content))
        path = f"/proc/{os.getpid()}/fd/{file.fileno()}"
        with mmap.mmap(file.fileno(), 0) as mapped:
            mapped[:] = content
            seen, code = between_load_and_verify(path, flip, on)
    assert code == 1
    assert (
        f"'{name}' differs at its byte {wrong_bytes[0]}: the device has {was:#04x}, and {path} has {was ^ 1:#04x}"
        in seen
    )


@pytest.mark.parametrize(
    ("harm", "words"),
    [
        (lambda path: path.write_bytes(path.read_bytes()), "written to"),
        (lambda path: os.truncate(path, MIB), "truncated"),
    ],
)
def test_verify_fails_when_the_loaded_version_is_no_longer_there_to_compare(tmp_path, harm, words):
    path, _ = write_model(tmp_path)
    seen, code = between_load_and_verify(path, lambda _: harm(path), "cpu")
    assert (code, str(path) in seen, words in seen) == (1, True, True)


def test_verify_compares_with_the_version_that_was_loaded(tmp_path):
    path, _ = write_model(tmp_path)
    newer = tmp_path / "newer"
    newer.write_bytes(bytes(path.stat().st_size))
    assert between_load_and_verify(path, lambda _: newer.replace(path), "cpu")[1] == 0


def test_ctrl_c_cancels_a_verification(tmp_path):
    path, _ = write_model(tmp_path)
    seen, code = between_load_and_verify(path, lambda process: process.send_signal(signal.SIGINT), "h100")
    assert (code, "verification was cancelled" in seen) == (-signal.SIGINT, True)


def test_verify_catches_a_device_that_loses_pages(tmp_path):
    write_model(tmp_path)
    unsafe = {"INTEGRATED": 0, "STAGING_THRESHOLD": "1G"}
    report = run_json("load", tmp_path, "--verify", on="gb10", code=1, **unsafe)
    assert (report["verified"], report["error"]["code"]) == (False, "MISMATCH")
    assert (
        f"'{report['mismatch']['tensor']}' differs at its byte {report['mismatch']['byte']}:"
        in report["error"]["message"]
    )


def test_verify_fails_where_no_download_is_safe(tmp_path):
    write_model(tmp_path)
    report = run_json("load", tmp_path, "--verify", on="gb10", NO_PINNED=1, code=1)
    assert (report["verified"], "HEADRACE_NO_PINNED" in report["error"]["message"]) == (False, True)


def test_verify_needs_no_second_copy_of_a_large_tensor(tmp_path):
    size = 512 * MIB
    path = write_raw(tmp_path / "large.safetensors", {"large": byte_tensor(0, size)}, size)
    limit = f"--data={size + 448 * MIB}"  # The CPU device's own copy, and room for 32 readers' stacks.
    command = ["prlimit", limit, "--stack=8388608", COMMAND, "load", path, "--verify"]
    done = subprocess.run(command, env=environment(THREADS=2), capture_output=True, text=True)
    assert "verified" in done.stdout, done.stderr
