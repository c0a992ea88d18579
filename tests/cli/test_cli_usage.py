"""The conventions that hold for every subcommand."""

import re
import subprocess

import pytest
from cli_support import COMMAND, REPO, environment, run, run_json, write_model, write_shards

SUBCOMMANDS = ["load", "inspect", "doctor", "bench", "run", "simulate"]
MANUAL = (REPO / "docs/reference/command.md").read_text()


def test_the_version_is_that_of_the_headers():
    header = (REPO / "include/headrace/status.h").read_text()
    version = ".".join(re.findall(r"#define HR_VERSION_\w+ (\d+)", header))
    assert run("--version").stdout == f"headrace {version}\n"
    assert run_json("--version")["version"] == version


@pytest.mark.parametrize("subcommand", SUBCOMMANDS)
def test_help_is_data(subcommand):
    assert f"\n  {subcommand}" in run("--help").stdout
    done = run(subcommand, "--help")
    assert done.stdout.lower().startswith(f"usage: headrace {subcommand}")
    assert done.stderr == ""
    assert run_json(subcommand, "-h")["help"] == done.stdout


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "name a command"),
        (["lode"], "no command 'lode'"),
        (["--verbose"], "no option '--verbose'"),
        (["load"], "needs a PATH"),
        (["inspect"], "needs a PATH"),
        (["load", "a", "b"], "did not expect 'b'"),
        (["doctor", "a"], "did not expect 'a'"),
        (["load", "a", "--ver"], "no option '--ver'"),
        (["load", "a", "--verify=no"], "--verify takes no value"),
        (["load", "a", "--device"], "--device needs a value"),
        (["load", "a", "--only", "--verify"], "--only needs a value"),
        (["inspect", "a", "--verify"], "no option '--verify'"),
        (["load", "a", "--device", "gpu"], "not 'gpu'"),
        (["doctor", "--device=cuda:"], "not 'cuda:'"),
        (["doctor", "--device="], "not ''"),
        (["bench", "--device", "hip:-1"], "not 'hip:-1'"),
        (["\x1b[2J"], r"'\x1b[2J'"),
        *[(["bench", "--max-size", size], f"not '{size}'") for size in ["0", "M", "1MBs", "1.5", "16777217T"]],
        (["bench", "--max-size", str(2**64 + 1)], "--max-size takes"),
    ],
)
def test_wrong_usage_exits_with_2_and_says_what_was_wrong(arguments, words):
    done = run(*arguments, code=2)
    assert done.stdout == ""
    assert words in done.stderr
    error = run_json(*arguments, code=2)["error"]
    assert error["code"] == "USAGE"
    assert words in error["message"]


def test_json_is_honoured_even_after_the_mistake():
    assert run("load", "--bogus", "--json", code=2).stdout.startswith('{"ok":false')


def test_two_dashes_end_the_options(tmp_path):
    write_model(tmp_path)[0].rename(tmp_path / "--json")
    assert run("inspect", "--", "--json", cwd=tmp_path).stdout.startswith("files\n")


@pytest.mark.parametrize("redirection", [">/dev/full", ">&-"])
@pytest.mark.parametrize(
    "arguments", ["--version", "load .", "load . --json", "inspect .", "doctor", "bench --max-size 4K"]
)
def test_output_that_cannot_be_written_is_a_failure(tmp_path, arguments, redirection):
    write_model(tmp_path)
    shell = ["sh", "-c", f'"$0" {arguments} {redirection}', COMMAND]
    done = subprocess.run(shell, cwd=tmp_path, env=environment(), capture_output=True, text=True)
    assert done.returncode == 1
    assert "cannot write to standard output" in done.stderr


@pytest.mark.parametrize("subcommand", ["load", "doctor", "bench"])
@pytest.mark.parametrize(("on", "device"), [("cpu", "cuda:0"), ("cpu", "hip"), ("h100", "cuda:7"), ("h100", "hip:0")])
def test_an_absent_device_is_a_failure_and_never_the_cpu(tmp_path, subcommand, on, device):
    path = [write_model(tmp_path)[0]] if subcommand == "load" else []
    error = run_json(subcommand, *path, "--device", device, on=on, code=1)["error"]
    assert error["code"] == "HR_NO_DEVICE"
    assert device.split(":")[0] in error["message"].lower()


@pytest.mark.parametrize("subcommand", ["load", "doctor", "bench"])
def test_a_bad_setting_is_a_failure_that_names_it(tmp_path, subcommand):
    path = [write_model(tmp_path)[0]] if subcommand == "load" else []
    assert "HEADRACE_NO_PINNED" in run(subcommand, *path, NO_PINNED="perhaps", code=1).stderr
    assert run_json(subcommand, *path, NO_PINNED="perhaps", code=1)["error"]["code"] == "HR_INVALID_ARGUMENT"


def field_names(value):
    """Leaves out the keys that are data, and the traits, which the headers describe."""
    if isinstance(value, list):
        for item in value:
            yield from field_names(item)
    elif isinstance(value, dict):
        for key, member in value.items():
            yield key
            if key in {"dtypes", "drivers", "settings"}:
                yield from field_names(list(member.values()))
            elif key not in {"metadata", "traits"}:
                yield from field_names(member)


def test_the_manual_names_every_field_and_option(tmp_path):
    write_shards(tmp_path)
    calls = [["load", tmp_path], ["inspect", tmp_path], ["doctor"], ["bench", "--max-size=4K"]]
    for call in calls:
        assert {name for name in field_names(run_json(*call)) if f"`{name}`" not in MANUAL} == set()
        assert {name for name in re.findall(r"--[a-z-]+", run(call[0], "-h").stdout) if name not in MANUAL} == set()
