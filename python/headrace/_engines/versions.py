"""Making sure that an engine's ranks, which each open the checkpoint, get one version of it.

The first rank to open it leaves a description in the process group's store, and each later one compares its own. No
rank waits for another, so those that never load a model, such as a draft's other pipeline stages, hold up nobody.
"""

import hashlib
import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import torch.distributed as dist

from headrace._frameworks.torch import Torch
from headrace._loading.catalogue import Catalogue
from headrace._loading.parts import Part
from headrace._native import HeadraceError
from headrace._text import printable

_SAMPLES_OF_A_FILE = 8
_SAMPLE_SIZE = 64


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:32]


def _samples(catalogue: Catalogue) -> dict[str, str]:
    """For each file, a digest that all its copies have: of its size, and of a few values from across its bytes."""
    parts, passed = {}, [0] * len(catalogue.files)
    for name, entry in catalogue.tensors.items():
        step = catalogue.files[entry.file].size // _SAMPLES_OF_A_FILE + 1
        if entry.size and (passed[entry.file] - 1) // step < (passed[entry.file] + entry.size - 1) // step:
            begin = max(entry.size - _SAMPLE_SIZE, 0) // 2
            parts[name] = Part(slice(begin, begin + _SAMPLE_SIZE), as_bytes=True)
        passed[entry.file] += entry.size
    seen: list[list[object]] = [[file.size] for file in catalogue.files]
    for name, sample in catalogue.load(Torch("cpu"), parts, parts=parts).items():
        seen[catalogue.tensors[name].file] += name, sample.tolist()
    return {file.path: _digest(facts) for file, facts in zip(catalogue.files, seen, strict=True)}


def _file_system() -> str:
    """Equal for two processes only if a path leads both to the same file."""
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text() + os.readlink("/proc/self/ns/mnt")
    except OSError:
        return f"rank {dist.get_rank()}"


class Opening:
    """This rank's part in one load of a checkpoint. `model` is whatever all ranks that load the same model know it by.

    Make it before anything that can fail on one rank alone, as the ranks tell their loads apart by counting them.
    """

    def __init__(self, *model: object) -> None:
        self.mismatch: HeadraceError | None = None
        """What `compare` raised."""
        self._key: str | None = None
        if model and dist.is_available() and dist.is_initialized() and dist.get_world_size() > 1:
            self._store = dist.distributed_c10d._get_default_store()
            self._key = self._join(f"headrace/{_digest(model)}")

    def _join(self, key: str) -> str:
        """A rank joins the latest load unless it has been in that one, so it catches up after missing some."""
        while True:
            number = self._store.compare_set(key, "", "0").decode()
            if self._store.add(f"{key}/{number}/{dist.get_rank()}", 1) == 1:
                return f"{key}/{number}"
            self._store.compare_set(key, number, str(int(number) + 1))

    def compare(self, catalogues: Sequence[Catalogue], other_stamps: Mapping[str, object]) -> None:
        """Raises unless the ranks before this one opened the same version. `other_stamps` are of files with no
        catalogue. Stamps show every change, but only on one machine: each of the others may have a copy of its own."""
        if self._key is None:
            return
        # A file on the Hub gets another stamp once it is in the cache.
        stamps = {
            file.path: file.stamp for one in catalogues for file in one.files if not file.path.startswith("hf://")
        }
        self._agree(_file_system(), stamps | {path: _digest(stamp) for path, stamp in other_stamps.items()})
        self._agree("samples", {path: digest for one in catalogues for path, digest in _samples(one).items()})

    def _agree(self, topic: str, files: dict[str, str]) -> None:
        if not (ours := {os.path.basename(path): version for path, version in files.items()}):
            return
        rank, first = json.loads(
            self._store.compare_set(f"{self._key}/{topic}", "", json.dumps([dist.get_rank(), ours]))
        )
        common = sorted(ours.keys() & first.keys())
        if changed := [name for name in common if ours[name] != first[name]] if common else sorted(ours):
            self.mismatch = HeadraceError(
                f"ranks {rank} and {dist.get_rank()} opened different versions of {printable(changed[0])}: either the "
                "checkpoint was saved meanwhile, so load it again, or their copies of it differ"
            )
            raise self.mismatch
