"""What scripts rely on: the command's flags, exit codes and JSON, and the settings. All are found by running it."""

import json
import os
import re
import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path

import gguf
import numpy as np
from safetensors.numpy import save_file

# Each is a simulated profile, settings and arguments. None can reach a real GPU, so all machines give the same facts.
RUNS = [
    "h100 --version",
    "h100 --help",
    "h100 load",
    "h100 load absent",
    "h100 load shards --device auto --verify --unlisted",
    "h100 load shards --device cpu --only a --only b",
    "h100 load model.gguf --device hip:0",
    "gb10 INTEGRATED=0 STAGING_THRESHOLD=1G load shards --verify",
    "h100 inspect shards",
    "h100 inspect model.gguf",
    "h100 inspect empty.safetensors",
    "h100 CACHE_DIR=cache doctor --device cpu",
    "mi300 doctor",
    "gb10 NO_PINNED=1 doctor --device cuda:0",
    "gb10 INTEGRATED=0 doctor --device cuda:0",
    "h100 THREADS=many doctor",
    "h100 bench --device cpu --max-size 4K",
    "gb10 bench --device cuda:0 --max-size=4KiB",
    "h100 simulate h100 --devices 2 -- true",
    "h100 simulate gb10 -- false",
    "h100 simulate mi300 -- sh killed",
    "h100 simulate strix-halo -- ./absent",
]
# The fields whose values scripts compare.
WORDS = {"direction", "dtype", "format", "host_memory", "result", "route", "source", "type"}
SPELLINGS = ["0", "1", "2", "on", "No", "TRUE", "65536", "64M", "1GiB"]
SIMULATOR_SPELLINGS = {"DEVICES": ["1", "16"], "MEMORY": ["64M", "8GiB"], "LEAKS": ["report", "ignore"]}
TYPES = {
    type(None): "null",
    bool: "boolean",
    int: "number",
    float: "number",
    str: "string",
    list: "array",
    dict: "object",
}


def write_inputs(folder):
    """The index leaves a tensor out, for a warning, and `b` is large enough for `gb10` to lose pages of it."""
    (folder / "shards").mkdir()
    save_file({"a": np.ones((2, 3), np.float32), "extra": np.ones(1, np.uint8)}, folder / "shards/1.safetensors")
    save_file({"b": np.ones(4 << 20, np.uint8)}, folder / "shards/2.safetensors", {"note": "text"})
    index = {"weight_map": {"a": "1.safetensors", "b": "2.safetensors"}}
    (folder / "shards/model.safetensors.index.json").write_text(json.dumps(index))
    (folder / "empty.safetensors").touch()
    (folder / "killed").write_text("kill -TERM $$\n")

    writer = gguf.GGUFWriter(folder / "model.gguf", "llama")
    writer.add_uint32("count", 7)
    writer.add_array("words", ["a", "b"])
    writer.add_array("rows", [[1, 2], [3]])
    writer.add_tensor("a", np.ones((2, 32), np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def runner(build, folder):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("HEADRACE_")}

    def run(profile, *words):
        settings = dict(f"HEADRACE_{word}".split("=") for word in words if re.match(r"[A-Z_]+=", word))
        simulated = {"LD_LIBRARY_PATH": str(build / "sim/lib"), "HEADRACE_SIM_PROFILE": profile}
        command = [build / "headrace", "--json", *words[len(settings) :]]
        done = subprocess.run(command, env=inherited | simulated | settings, cwd=folder, capture_output=True)
        return done.returncode, json.loads(done.stdout)

    return run


def walk(path, value):
    yield path, value
    for key, item in value.items() if isinstance(value, dict) else ():
        yield from walk(f"{path}.{key}", item)
    for item in value if isinstance(value, list) else ():
        yield from walk(f"{path}[]", item)


def reports(run):
    found, types = {}, defaultdict(set)
    for line in RUNS:
        code, report = run(*line.split())
        found[f"exit {line}"] = f"{code} {report.get('error', {}).get('code', 'ok')}"
        for path, value in walk(re.search(r" ([a-z-]+)", line)[1], report):
            types[path].add(TYPES[type(value)])
            if (field := path.rpartition(".")[2]) in WORDS and isinstance(value, str):
                found[f"word {field} {value}"] = "printed"
    return found | {f"json {path}": " or ".join(sorted(names)) for path, names in types.items()}


def flags(run):
    for command in re.findall(r"^  ([a-z]+) ", run("h100", "--help")[1]["help"], re.MULTILINE):
        for flag in {"-h", *re.findall(r"--[a-z-]+", run("h100", command, "--help")[1]["help"])}:
            if run("h100", command, flag, "--help")[0] == 0:
                yield f"flag {command} {flag}", "stands alone"
            elif run("h100", command, f"{flag}=1", "--help")[0] == 0:
                yield f"flag {command} {flag}", "takes a value"


def settings(run):
    """A variable that nothing reads would take any value, so a wrong one must be refused."""
    listed = run("h100", "doctor", "--device", "cpu")[1]["devices"][0]["settings"]
    spellings = {name.removeprefix("HEADRACE_"): SPELLINGS for name in listed}
    spellings |= {f"SIM_{name}": values for name, values in SIMULATOR_SPELLINGS.items()}

    def takes(name, value):
        device = "cuda:0" if name.startswith("SIM_") else "cpu"
        return run("h100", f"{name}={value}", "load", "model.gguf", "--device", device)[0] == 0

    for name, values in spellings.items():
        if not takes(name, "nonsense"):
            yield from ((f"setting HEADRACE_{name}={value}", "accepted") for value in values if takes(name, value))


def facts(build):
    with tempfile.TemporaryDirectory() as folder:
        write_inputs(Path(folder))
        run = runner(build, folder)
        return reports(run) | dict(flags(run)) | dict(settings(run))
