"""Runs unmodified GPU programs alone and under each given command, all at once, and compares what they print.

    python tests/interpose/engines.py "build/headrace run --" "build/headrace check --"

It needs an NVIDIA GPU, nvcc, PyTorch, JAX and CuPy. The programs are in engines/, and each is correct.
"""

import argparse
import os
import shlex
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

PROGRAMS = Path(__file__).resolve().parent / "engines"
NVCC_BUILDS = {
    "nvcc_static": ["-cudart", "static"],
    "nvcc_shared": ["-cudart", "shared"],
    "nvcc_per_thread": ["--default-stream", "per-thread"],
}
SCRIPTS = {path.stem: path for path in sorted(PROGRAMS.glob("*_*.py"))}
SETTINGS = {
    "HEADRACE_LOG": "1",
    "OMP_NUM_THREADS": "2",
    "TORCHINDUCTOR_COMPILE_THREADS": "1",
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
}


def command_of(name, folder):
    if name in SCRIPTS:
        return [sys.executable, SCRIPTS[name]]
    subprocess.run(
        ["nvcc", "-arch=native", *NVCC_BUILDS[name], PROGRAMS / "runtime.cu", "-o", folder / name], check=True
    )
    return [folder / name]


def execute(command, seconds):
    start = time.monotonic()
    limited = ["timeout", "--kill-after=2", str(seconds), *command]
    done = subprocess.run(limited, env=SETTINGS | os.environ, capture_output=True, text=True, check=False)
    return done, time.monotonic() - start


def compare(name, prefixes, folder, options):
    """Gives whether the program behaved alike everywhere, and a line about each run."""
    command = command_of(name, folder)
    with ThreadPoolExecutor(len(prefixes)) as pool:
        runs = list(pool.map(lambda prefix: execute([*shlex.split(prefix), *command], options.timeout), prefixes))
    expected = runs[0][0].stdout
    lines, all_alike = [], True
    for prefix, (done, seconds) in zip(prefixes, runs, strict=True):
        alike = done.returncode == 0 and done.stdout == expected != ""
        verdict = "ok" if alike else f"EXIT {done.returncode}" if done.returncode else "DIFFERS"
        routed, warnings = done.stderr.count(" route: "), done.stderr.count("headrace: warning")
        lines.append(f"{name:16} {verdict:8} {seconds:5.1f} s {routed:4} routed {warnings} warned  {prefix or 'alone'}")
        if not alike:
            lines += [f"  printed: {line}" for line in done.stdout.splitlines() if line not in expected.splitlines()]
            lines += [f"  {line}" for line in done.stderr.splitlines() if " route: " not in line][-8:]
        if options.log:
            with options.log.open("a") as log:
                log.write(f"==== {name}, {prefix or 'alone'}\n{done.stdout}{done.stderr}")
        all_alike &= alike
    return all_alike, lines


def main():
    names = [*SCRIPTS, *NVCC_BUILDS]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("prefixes", nargs="+", metavar="COMMAND", help="the words before the program, as one argument")
    parser.add_argument("--only", action="append", choices=names, help="run just this program; it may repeat")
    parser.add_argument("--timeout", type=int, default=300, help="seconds for each run")
    parser.add_argument("--log", type=Path, help="a file that gets all output")
    options = parser.parse_args()

    passed = True
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(len(names)) as pool:
        prefixes = ["", *options.prefixes]
        for alike, lines in pool.map(
            lambda name: compare(name, prefixes, Path(folder), options), options.only or names
        ):
            print(*lines, sep="\n", flush=True)
            passed &= alike
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
