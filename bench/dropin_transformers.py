"""Times transformers' `from_pretrained` with and without headrace. Each fresh process loads the model twice.

Imports and the GPU's context come before the clock, which stops when the model is ready and the device is
synchronized. Every weight is then checked against the checkpoint's checksums, and all runs must give the same logits.

transformers has no place for another loader, so a peer's tensors are given to `from_pretrained` as its `state_dict`.
"""

import gc
import hashlib
import importlib.util
import os
import statistics
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from lazy import PEERS
from loading import checkpoints, checksums, figure, loaders, machine, processes
from loading.checkpoints import Checkpoint
from loading.options import parse
from loading.processes import must

import headrace.transformers

TURNS = ("first", "second")
MANY_THREADS, NO_THREADS = "stock, a thread for each core", "stock, no threads"
LOADERS = ("headrace", "stock", MANY_THREADS, NO_THREADS)


def prepare(
    model_class: Any, way: str, loader: str, checkpoint: Checkpoint, device: str, cleanup: ExitStack
) -> Callable[[], Any]:
    """Imports, and returns the call to time."""
    if loader in PEERS:
        settings = PEERS[loader][1]
        os.environ.update({key: str(value) for key, value in settings.items() if key.isupper()})
        arguments = {key: value for key, value in settings.items() if not key.isupper()}
        read = loaders.LOADERS[loader].prepare(loaders.Job(checkpoint, device, arguments, cleanup))
        configure = partial(model_class.config_class.from_pretrained, checkpoint.folder)
        return lambda: model_class.from_pretrained(None, config=configure(), state_dict=read(), device_map=device)
    if loader == MANY_THREADS:
        sys.modules["transformers.core_model_loading"].GLOBAL_WORKERS = loaders.CORES
    elif loader == NO_THREADS:
        os.environ["HF_DEACTIVATE_ASYNC_LOAD"] = "1"
    elif loader == "headrace" and not headrace.transformers.enable():
        raise RuntimeError("headrace does not fit this version of transformers")
    if way == "to":
        return lambda: model_class.from_pretrained(checkpoint.folder).to(device)
    return lambda: model_class.from_pretrained(checkpoint.folder, device_map=device)


def load_once(load: Callable[[], Any], checkpoint: Checkpoint, device: str) -> dict[str, Any]:
    start = time.perf_counter()
    model = load()
    figure._finish(model.state_dict() if device == "cpu" else {}, device)
    seconds = time.perf_counter() - start

    peak = torch.cuda.max_memory_reserved(device) if device != "cpu" else 0
    checksums.check(model.state_dict(), checkpoint.checksums, device)
    with torch.no_grad():
        logits = model(torch.arange(16, device=device)[None]).logits
    digest = hashlib.sha256(logits.cpu().float().numpy().tobytes()).hexdigest()
    return {"seconds": seconds, "peak": peak, "logits": digest}


def measure(model_class: Any, way: str, loader: str, checkpoint: Checkpoint, device: str) -> dict[str, Any]:
    if device != "cpu":
        figure._make_context(device)
    loads = {}
    load = prepare(model_class, way, loader, checkpoint, device, cleanup := ExitStack())
    for turn in TURNS:
        with cleanup:
            loads[turn] = load_once(load, checkpoint, device)
        gc.collect()
        if device != "cpu":
            torch.cuda.empty_cache()
            torch.cuda.reset_peak_memory_stats(device)
    if device != "cpu" and (loader == "headrace") != any(
        usage["pinned_peak"] for usage in headrace.memory_usage().values()
    ):
        raise RuntimeError("the wrong loader ran")
    return loads


def print_rows(runs: dict[tuple[str, str], list[dict[str, Any]]], turn: str, size: int) -> None:
    seconds = {key: [run[turn]["seconds"] for run in runs[key]] for key in runs}
    for (way, loader), times in seconds.items():
        median = statistics.median(times)
        print(
            f"| {way}, {turn} load | {loader} | {median:.3f} | {min(times):.3f} to {max(times):.3f} | {len(times)} "
            f"| {size / median / 1e9:.1f} | {statistics.median(seconds[way, 'stock']) / median:.2f} "
            f"| {max(run[turn]['peak'] for run in runs[way, loader]) / 2**30:.2f} |"
        )


def main() -> None:
    options = parse(__doc__)
    device = options.device
    checkpoint = checkpoints.read(options.model)

    peers = [name for name, (package, _) in PEERS.items() if device != "cpu" and importlib.util.find_spec(package)]
    order = [("device_map", loader) for loader in (*LOADERS, *peers)]
    order += [("to", loader) for loader in LOADERS if loader != MANY_THREADS]  # its threads would only map
    runs: dict[tuple[str, str], list[dict[str, Any]]] = {key: [] for key in order}
    with processes.helper(partial(machine.hold_open, device)):
        model_class = checkpoints.import_model_class()
        gc.freeze()  # or a collection in a child would copy every page of PyTorch's objects, on the clock
        where = "the CPU" if device == "cpu" else must(lambda: {"gpu": torch.cuda.get_device_name(device)})["gpu"]
        for key in [*order, *reversed(order)] * options.rounds:
            runs[key].append(must(partial(measure, model_class, *key, checkpoint, device)))
            print(f"{runs[key][-1]['first']['seconds']:.3f} s {', '.join(key)}", file=sys.stderr, flush=True)
    gc.unfreeze()

    host = machine.describe()
    print(f"{checkpoint.tensor_bytes / 1e9:.2f} GB from the page cache to {where}; {host['cores']} of {host['cpu']}")
    print(f"transformers {host['versions']['transformers']}, PyTorch {host['versions']['torch']}\n")
    print("| load | loader | median s | range | runs | GB/s | speed-up | device peak GiB |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    for turn in TURNS:
        print_rows(runs, turn, checkpoint.tensor_bytes)
    if len({run[turn]["logits"] for key in runs for run in runs[key] for turn in TURNS}) != 1:
        sys.exit("error: the logits differ")
    print("\nThe logits of all runs are equal.")


if __name__ == "__main__":
    main()
