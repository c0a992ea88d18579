"""Turns a run's figures into medians and spreads, and those into Markdown tables."""

from dataclasses import dataclass
from statistics import median
from typing import Any

STORAGES = {
    "cache": "page cache",
    "overlay": "page cache under overlayfs",
    "tmpfs": "tmpfs",
    "cold": "cold disk",
    "second": "second load after a cold one",
}
TITLES = {
    "safetensors": "safetensors, mmap",
    "safetensors-pread": "safetensors, pread",
    "instanttensor": "InstantTensor",
    "runai": "Run:ai Model Streamer",
    "headrace-numpy": "headrace, NumPy",
    "safetensors-numpy": "safetensors, NumPy",
}

Figure = dict[str, Any]


@dataclass
class Row:
    """One loader's timed and sampled figures. One failed timing, or wrong tensors in any load, voids them all."""

    loader: str
    figures: list[Figure]

    @property
    def title(self) -> str:
        return TITLES.get(self.loader, self.loader)

    @property
    def error(self) -> str | None:
        failures = (figure for figure in self.figures if "error" in figure)
        grave = (each for each in failures if each["kind"] == "timed" or "wrong tensors" in each["error"])
        return next((figure["error"] for figure in grave), None)

    @property
    def rates(self) -> list[float]:
        """In GB/s."""
        timed = [] if self.error else [figure for figure in self.figures if figure["kind"] == "timed"]
        return [figure["bytes"] / figure["seconds"] / 1e9 for figure in timed]

    @property
    def rate(self) -> float:
        return median(self.rates or [0])

    def peak(self, field: str) -> int | None:
        return max((figure[field] for figure in self.figures if figure.get(field) is not None), default=None)


@dataclass
class Group:
    """The loaders that met on one checkpoint and storage in one run, the fastest first."""

    title: str
    storage: str
    tensor_bytes: int
    rows: list[Row]
    run: dict[str, Any]

    @property
    def link(self) -> float | None:
        """In GB/s."""
        return median(self.run["link"]) / 1e9 if self.run["link"] else None


def groups(run: dict[str, Any]) -> list[Group]:
    found: dict[tuple[int, str], dict[str, Row]] = {}
    for figure in run["figures"]:
        if figure["kind"] != "trial":
            rows = found.setdefault((figure["bytes"], figure["storage"]), {})
            rows.setdefault(figure["loader"], Row(figure["loader"], [])).figures.append(figure)
    where = ", onto the CPU" if run["device"] == "cpu" else ""
    return [
        Group(
            f"{size / 1e9:.3g} GB, {STORAGES[storage]}{where}",
            storage,
            size,
            sorted(rows.values(), key=lambda row: -row.rate),
            run,
        )
        for (size, storage), rows in found.items()
    ]


def one_line(text: str) -> str:
    return " ".join(text.split()).replace("|", "/")[:200]


def show_settings(settings: dict[str, Any]) -> str:
    return " ".join(f"{key}={value}" for key, value in settings.items()) or "defaults"


def _table(head: list[str], rows: list[list[str]]) -> str:
    lines = [head, ["---"] * len(head), *(row + [""] * (len(head) - len(row)) for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _mib(size: int | None) -> str:
    return "-" if size is None else f"{size / 2**20:,.0f}"


def speed_table(group: Group) -> str:
    def cells(row: Row) -> list[str]:
        if row.error:
            return [row.title, f"failed: {one_line(row.error)}"]
        return [
            row.title,
            f"{row.rate:.2f}",
            f"{min(row.rates):.2f} to {max(row.rates):.2f}",
            f"{row.rate / group.link:.0%}" if group.link else "-",
            f"{group.tensor_bytes / 1e9 / row.rate:.3f}",
            str(len(row.rates)),
            _mib(row.peak("host_peak")),
        ]

    head = [group.title, "median GB/s", "spread", "of the link", "seconds", "runs", "host MiB"]
    return _table(head, [cells(row) for row in group.rows])


def memory_table(group: Group) -> str | None:
    """Peaks above the level before the load, or None if the group's memory was not sampled."""

    def ratio(size: int | None) -> str:
        return "-" if size is None else f"{size / group.tensor_bytes:.3f}"

    def cells(row: Row) -> list[str]:
        # The kernel counts a tmpfs's pages as shared memory, where they cannot be told from a driver's.
        mapped = None if group.storage == "tmpfs" else row.peak("mapped_peak")
        pinned = row.peak("kernel_pinned_peak" if group.run.get("kernel_counts_pinned") else "pinned")
        sizes = [_mib(row.peak("host_peak")), _mib(mapped), _mib(pinned)]
        return [row.title, *sizes, ratio(row.peak("torch_peak")), ratio(row.peak("device_peak"))]

    rows = [cells(row) for row in group.rows if not row.error and row.peak("mapped_peak") is not None]
    head = [group.title, "host MiB", "mapped files MiB", "pinned MiB", "PyTorch's peak / tensors", "device's / tensors"]
    return _table(head, rows) if rows else None


def settings_table(all_groups: list[Group]) -> str:
    rows = [
        [group.title, row.title, f"`{show_settings(row.figures[0]['settings'])}`"]
        for group in all_groups
        for row in group.rows
        if not row.loader.startswith("headrace") and row.loader not in ("safetensors", "safetensors-pread")
    ]
    return _table(["load", "loader", "settings"], rows)


def hardware(run: dict[str, Any]) -> str:
    machine = run["machine"]
    text = f"{machine['cores']} cores of {machine['cpu']}, {machine['ram'] / 2**30:.0f} GiB of RAM, "
    text += f"Linux {machine['kernel']}, huge pages on `{machine['huge_pages']}`, files on {run['file_system']}. "
    if link := [rate / 1e9 for rate in run["link"]]:
        text += f"{run['gpu']}, driver {machine['driver']}; "
        text += f"the link carries {median(link):.1f} GB/s ({min(link):.1f} to {max(link):.1f}). "
    return text + ", ".join(f"{name} {version}" for name, version in machine["versions"].items()) + "."
