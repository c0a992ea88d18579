"""Times headrace and its peers as they load a Llama checkpoint, each figure in a fresh process.

Imports and the GPU's context come before the clock starts. It stops when the caller has every tensor and the device is
synchronized, or, for PyTorch on the CPU, when every byte has been read. Each load is then checked against checksums.
Exits with 1 if any figure is missing. bench/report.py turns the results into tables and a chart.
"""

import argparse
import contextlib
import gc
import json
import signal
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from loading import checkpoints, loaders, machine, processes, storage, summary
from loading.contest import OUTCLASSED, Contest, Entrant, Picks

STORAGES = ("cache", "overlay", "tmpfs", "cold")


def _list_of(choices: Iterable[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        if unknown := [name for name in text.split(",") if name not in choices]:
            raise argparse.ArgumentTypeError(f"{unknown[0]!r} is not one of {', '.join(choices)}")
        return list(dict.fromkeys(text.split(",")))

    return parse


def _variant(text: str) -> Entrant:
    pairs = [pair.split("=", 1) for pair in text.split(",")]
    if not all(len(pair) == 2 and pair[0].startswith("HEADRACE_") and pair[0].isupper() for pair in pairs):
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form HEADRACE_A=1,HEADRACE_B=2")
    return Entrant("headrace " + text.replace("HEADRACE_", ""), "headrace", dict(pairs))


def _build(text: str) -> Entrant:
    name, _, folder = text.partition("=")
    if not Path(folder, "headrace").is_dir():
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form NAME=FOLDER, with the package in FOLDER")
    return Entrant(f"headrace {name}", "headrace", {"site": folder})


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("--device", default="cuda:0", help="cuda:N or cpu (default: %(default)s)")
    add("--sizes", type=_list_of(checkpoints.SIZES), help="in GB, of tiny,1,7,30 (default: 7, and 1 on the CPU)")
    add(
        "--storages",
        type=_list_of(STORAGES),
        default="cache,tmpfs,cold",
        help="default: %(default)s; overlay needs root",
    )
    add("--loaders", type=_list_of(loaders.LOADERS), help=f"of {', '.join(loaders.LOADERS)}")
    add("--variant", type=_variant, action="append", default=[], help="adds headrace under HEADRACE_A=1,HEADRACE_B=2")
    add("--build", type=_build, action="append", dest="variant", help="adds another build of headrace, as NAME=FOLDER")
    add(
        "--rounds",
        type=int,
        default=2,
        help=f"A B B A is one; a loader {OUTCLASSED} times slower than the best gets one",
    )
    add("--cold-rounds", type=int, default=1, help="rounds from the cold disk")
    add("--no-memory", action="store_true", help="skip the untimed loads that sample memory on the first storage")
    add("--make-only", action="store_true", help="make the checkpoints and stop")
    add("--folder", type=Path, default=Path.home() / ".cache/headrace-bench", help="on a disk; keeps the checkpoints")
    add("--tmpfs", type=Path, default=Path("/dev/shm"), help="a folder on a tmpfs (default: %(default)s)")
    add("--picks", type=Path, help="keeps the peers' best settings, which spares trials (default: FOLDER/picks.json)")
    add("--out", type=Path, help="the results (default: FOLDER/results.json)")
    add("--limit", type=float, help="seconds that one figure may take (default: 20, and 1 more for each GB)")
    options = parser.parse_args()
    on_cpu = options.device == "cpu"
    options.device = "cuda:0" if options.device == "cuda" else options.device
    options.sizes = options.sizes or ["1" if on_cpu else "7"]
    options.loaders = options.loaders or (loaders.ON_CPU if on_cpu else loaders.ON_GPU)
    options.picks = options.picks or options.folder / ("picks-cpu.json" if on_cpu else "picks.json")
    options.out = options.out or options.folder / "results.json"
    return options


class Run:
    """One invocation. Its process never uses the GPU or PyTorch's threads, so that it can fork."""

    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.complete = True
        self.picks: Picks = json.loads(options.picks.read_text()) if options.picks.exists() else {}
        options.folder.mkdir(parents=True, exist_ok=True)
        self.results: dict[str, Any] = {
            "device": options.device,
            "machine": machine.describe(),
            "file_system": storage.file_system(options.folder),
            "link": [],
            "phases": {},
            "figures": [],
        }

    @contextlib.contextmanager
    def phase(self, name: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.results["phases"][name] = seconds = time.perf_counter() - start
        print(f"[{seconds:.1f} s] {name}")

    def record(self, figure: dict[str, Any]) -> None:
        self.results["figures"].append(figure)
        checkpoints.write_json(self.options.out, self.results)
        if "error" in figure:
            print(f"  {figure['loader']} failed in a {figure['kind']} load: {summary.one_line(figure['error'])}")
            self.complete &= figure["kind"] == "trial"
        elif figure["kind"] == "trial":
            settings = summary.show_settings(figure["settings"]).replace("RUNAI_STREAMER_", "")
            print(f"  {figure['bytes'] / figure['seconds'] / 1e9:5.1f} GB/s {figure['loader']} {settings}")

    def must(self, job: Callable[[], Any], limit: float) -> dict[str, Any]:
        result = processes.isolated(job, limit)
        if "error" in result:
            sys.exit(f"{result.get('output', '')}\nerror: {result['error']}".strip())
        return result

    def measure_link(self) -> None:
        if self.options.device != "cpu":
            result = self.must(partial(machine.measure_link, self.options.device), 120)
            self.results |= result | {"link": self.results["link"] + result["link"]}

    def make(self, size: str) -> Path:
        folder = self.options.folder / f"llama-{size}"
        if not checkpoints.is_made(folder):
            with self.phase(f"{size}: making {folder}"):
                self.must(partial(checkpoints.make, folder, size, self.options.device), 3600)
        return folder

    def hold_contest(self, size: str, place: str, folder: Path) -> None:
        options = self.options
        with contextlib.ExitStack() as stack:
            with self.phase(f"{size}/{place}: preparing"):
                if place == "tmpfs":
                    folder = stack.enter_context(storage.copied_to_tmpfs(folder, options.tmpfs))
                if place == "overlay":
                    folder = stack.enter_context(storage.under_overlay(folder))
                checkpoint = checkpoints.read(folder)
                if place != "cold":
                    storage.warm(checkpoint.files)
                self.measure_link()
            limit = options.limit or 20 + checkpoint.tensor_bytes / 1e9
            contest = Contest(size, place, checkpoint, options.device, limit, self.record)
            entrants = list(options.variant)
            with self.phase(f"{size}/{place}: trials"):
                for index, name in enumerate(options.loaders):
                    entrants.insert(index, contest.tuned(Entrant(name, name), self.picks))
                    checkpoints.write_json(options.picks, self.picks)
            with self.phase(f"{size}/{place}: rounds"):
                entrants = contest.race(entrants, options.cold_rounds if place == "cold" else options.rounds)
            if place == options.storages[0] and not options.no_memory:
                with self.phase(f"{size}/{place}: memory"):
                    contest.sample_memory(entrants)

    def measure_size(self, size: str) -> None:
        folder = self.make(size)
        for place in self.options.storages:
            shown = len(summary.groups(self.results))
            try:
                self.hold_contest(size, place, folder)
            except storage.StorageError as error:
                print(f"{size}/{place} is left out: {error}")
                self.complete = False
            for group in summary.groups(self.results)[shown:]:
                for table in filter(None, (summary.speed_table(group), summary.memory_table(group))):
                    print(f"\n{table}\n")


def main() -> int:
    run = Run(_options())
    sys.stdout.reconfigure(line_buffering=True)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("terminated"))  # so that the copy on the tmpfs is removed
    gc.freeze()  # or a collection in a child would copy every page of PyTorch's objects, on the clock
    if run.options.make_only:
        for size in run.options.sizes:
            run.make(size)
        return 0
    with run.phase("in all"), processes.helper(partial(machine.hold_open, run.options.device)):
        for size in run.options.sizes:
            run.measure_size(size)
    checkpoints.write_json(run.options.out, run.results)
    print(f"{summary.hardware(run.results)}\nThe results are in {run.options.out}")
    return 0 if run.complete else 1


if __name__ == "__main__":
    sys.exit(main())
