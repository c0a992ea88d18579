"""Loads onto several devices at once."""

import threading
from collections.abc import Callable, Mapping
from typing import Any, Generic

from headrace._loading.catalogue import Catalogue, Framework, Progress, Tensor
from headrace._loading.parts import Part

_TICK_SECONDS = 0.05


class _StoppedError(Exception):
    """Ends a load because another one has failed."""


class _Load(Generic[Tensor]):
    """One device's load, on a thread of its own."""

    def __init__(
        self, catalogue: Catalogue, framework: Framework[Tensor], parts: Mapping[str, Part], stop: threading.Event
    ) -> None:
        self.done = 0
        self.total = sum(catalogue.size_of(name, part) for name, part in parts.items())
        self.tensors: dict[str, Tensor] = {}
        self.error: BaseException | None = None
        self.ended = threading.Event()
        self._stop = stop
        self.thread = threading.Thread(target=self._run, args=(catalogue, framework, parts, framework.follower()))

    def _note(self, done: int, _total: int) -> None:
        self.done = done
        if self._stop.is_set():
            raise _StoppedError

    def _run(
        self, catalogue: Catalogue, framework: Framework[Tensor], parts: Mapping[str, Part], follow: Callable[[], None]
    ) -> None:
        try:
            follow()
            self.tensors.update(catalogue.load(framework, parts, parts=parts, progress=self._note))
        except _StoppedError:
            pass
        except BaseException as error:
            self.error = error
            self._stop.set()
        finally:
            self.ended.set()


def _watch(loads: list[_Load[Any]], progress: Progress | None) -> None:
    total = sum(load.total for load in loads)
    for load in loads:
        while not load.ended.wait(_TICK_SECONDS):
            done = sum(other.done for other in loads)
            if progress is not None and done < total:
                progress(done, total)
    for load in loads:
        if load.error is not None:
            raise load.error
    if progress is not None:
        progress(total, total)


def _wait_out(load: _Load[Any]) -> None:
    """Waits through a second Ctrl-C too: nothing may be written once the caller has its exception."""
    while load.thread.is_alive() and not load.ended.is_set():
        try:
            load.ended.wait()
        except KeyboardInterrupt:
            continue
    if load.thread.is_alive():
        load.thread.join()


def load_groups(
    catalogue: Catalogue, groups: Mapping[Framework[Tensor], Mapping[str, Part]], progress: Progress | None
) -> dict[str, Tensor]:
    """Loads each group's parts through its framework. Signals and `progress` stay with the calling thread."""
    if len(groups) == 1:
        ((framework, parts),) = groups.items()
        return framework.deliver_all(catalogue.load(framework, parts, parts=parts, progress=progress))
    stop = threading.Event()
    loads = [_Load(catalogue, framework, parts, stop) for framework, parts in groups.items()]
    try:
        for load in loads:
            load.thread.start()
        _watch(loads, progress)
        for framework, load in zip(groups, loads, strict=True):
            load.tensors = framework.deliver_all(load.tensors)
        owners = {name: load for load in loads for name in load.tensors}
        return {name: owners[name].tensors[name] for name in catalogue.tensors if name in owners}
    finally:
        stop.set()
        for load in loads:
            _wait_out(load)
            load.tensors.clear()  # a traceback would keep them alive
