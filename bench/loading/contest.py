"""All the figures for one checkpoint on one storage: trials of the peers' settings, timed rounds, and memory."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from . import figure, processes, storage
from .checkpoints import Checkpoint
from .loaders import LOADERS, Settings

# On a GPU, a loader that takes this many times as long as the fastest runs in the first round only.
OUTCLASSED = 4
# Two candidates this close are tried again.
CLOSE = 1.1

# "SIZE/STORAGE/LOADER" to the settings that worked in the trials, the fastest first.
Picks = dict[str, list[Settings]]


@dataclass(frozen=True)
class Entrant:
    label: str
    loader: str
    settings: Settings | None = None  # None until the trials have chosen


@dataclass
class Contest:
    size: str
    storage: str
    checkpoint: Checkpoint
    device: str
    limit: float
    record: Callable[[dict[str, Any]], None]

    def _run(self, entrant: Entrant, kind: str, second: bool = False) -> float | None:
        """Records one figure. Returns its seconds, or None if it failed."""
        files = self.checkpoint.files
        facts = {"size": self.size, "bytes": self.checkpoint.tensor_bytes, "storage": self.storage}
        if second:
            facts |= {"storage": "second", "cached_share": storage.cached_share(files)}
        elif self.storage == "cold":
            storage.evict(files)
        else:
            storage.keep_warm(files)
        job = partial(figure.measure, entrant.loader, entrant.settings, self.checkpoint, self.device, kind == "memory")
        result = processes.isolated(job, self.limit)
        self.record({**facts, "kind": kind, "loader": entrant.label, "settings": entrant.settings, **result})
        return result.get("seconds")

    def _rank(self, entrant: Entrant, candidates: list[Settings]) -> list[Settings]:
        def trial(settings: Settings) -> float:
            return self._run(replace(entrant, settings=settings), "trial") or float("inf")

        times = [trial(settings) for settings in candidates]
        working = sorted((index for index, time in enumerate(times) if time < float("inf")), key=times.__getitem__)
        if self.storage != "cold" and len(working) > 1 and times[working[1]] < CLOSE * times[working[0]]:
            for index in (working[1], working[0]):
                times[index] = min(times[index], trial(candidates[index]))
        return [candidates[index] for index in sorted(working, key=times.__getitem__)]

    def _finalists(self, entrant: Entrant, picks: Picks) -> list[Settings]:
        """The best two at 7 GB. The page cache and tmpfs share theirs, as the order can differ at another size."""
        storages = ["cold"] if self.storage == "cold" else ["cache", "tmpfs"]
        best = [settings for name in storages for settings in picks.get(f"7/{name}/{entrant.loader}", [])[:2]]
        return [settings for index, settings in enumerate(best) if settings not in best[:index]]

    def tuned(self, entrant: Entrant, picks: Picks) -> Entrant:
        """The entrant with its best settings. At 30 GB, only its finalists are tried, if they are known."""
        loader = LOADERS[entrant.loader]
        candidates = list(loader.cold if self.storage == "cold" else loader.warm)
        if entrant.settings is not None:
            return entrant
        if len(candidates) > 1:
            place = f"/{'cache' if self.storage == 'overlay' else self.storage}/{entrant.loader}"
            if not picks.get(self.size + place):
                finalists = self._finalists(entrant, picks) if self.size == "30" and picks.get("7" + place) else []
                picks[self.size + place] = self._rank(entrant, finalists or candidates)
            candidates = picks[self.size + place] or candidates
        return replace(entrant, settings=candidates[0])

    def race(self, entrants: list[Entrant], rounds: int) -> list[Entrant]:
        """Runs rounds in the order A B B A, and returns the entrants that never failed."""
        best: dict[str, float] = {}
        failed: set[str] = set()
        running = entrants
        for _ in range(rounds):
            for entrant in running + running[::-1]:
                if entrant.label in failed:
                    continue
                if (seconds := self._run(entrant, "timed")) is None:
                    failed.add(entrant.label)
                    continue
                best[entrant.label] = min(seconds, best.get(entrant.label, seconds))
                if self.storage == "cold" and entrant.loader == "headrace":
                    self._run(entrant, "timed", second=True)
            running = [each for each in running if each.label not in failed]
            if self.device != "cpu":  # on the CPU, mapping and copying are different races
                running = [each for each in running if best[each.label] < OUTCLASSED * min(best.values())]
        return [entrant for entrant in entrants if entrant.label not in failed]

    def sample_memory(self, entrants: list[Entrant]) -> None:
        for entrant in entrants:
            self._run(entrant, "memory")
