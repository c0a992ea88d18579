"""Times loads from servers on loopback, and checks every tensor of every load.

shaped   a server of ours that gives each connection 50 MB/s and each request 30 ms of delay, within a total cap
peers    SeaweedFS, beside Run:ai's streamer, and s5cmd followed by a load
hub      a download from a mock Hub, which is hashed, with and without a cache
memory   the command's peak memory, beyond the tensors
"""

import argparse
import contextlib
import hashlib
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from unittest.mock import patch

import torch
from loading import machine

import headrace
import headrace.torch

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests" / "support"))
import seaweed

TENSORS_IN_SHARD = 16
Tensors = dict[str, torch.Tensor]


class Model:
    """Shards in one folder, with an index for the first few of them."""

    def __init__(self, folder: Path, shards: int, shard_bytes: int, device: str) -> None:
        self.folder, self.shard_bytes = folder, shard_bytes
        self.base = torch.randint(1 << 62, (shard_bytes // TENSORS_IN_SHARD // 8,), device=device)
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(self._write, range(shards)))

    def _write(self, shard: int) -> None:
        tensors = {name: self.base + int(name) for name in self._names(shard)}
        (self.folder / f"{shard}.safetensors").write_bytes(headrace.torch.save(tensors))

    def _names(self, shard: int) -> list[str]:
        return [f"{shard * TENSORS_IN_SHARD + i:05}" for i in range(TENSORS_IN_SHARD)]

    def index(self, shards: int) -> str:
        places = {name: f"{shard}.safetensors" for shard in range(shards) for name in self._names(shard)}
        (self.folder / (name := f"first-{shards}.safetensors.index.json")).write_text(
            json.dumps({"weight_map": places})
        )
        return name

    def rate(self, shards: int, load: Callable[[], Tensors]) -> float:
        """In GB/s, from the call to the last byte."""
        start = time.perf_counter()
        tensors = load()
        if self.base.is_cuda:
            torch.cuda.synchronize()
        seconds = time.perf_counter() - start
        assert len(tensors) == shards * TENSORS_IN_SHARD
        assert all(torch.equal(value.to(self.base.device), self.base + int(name)) for name, value in tensors.items())
        return shards * self.shard_bytes / seconds / 1e9


def report(title: str, rates: list[float], cap: float = 0) -> None:
    median = statistics.median(rates)
    share = f", {median / cap:.0%} of the cap" if cap else ""
    print(f"{title}: {median:.2f} GB/s ({min(rates):.2f} to {max(rates):.2f}, {len(rates)} runs){share}", flush=True)


@contextlib.contextmanager
def shaped_server(options: argparse.Namespace, model: Model, total: float, stall_one_in: int = 0) -> Iterator[str]:
    settings = map(str, [50_000_000, int(total * 1e9), 30, stall_one_in, 10_000])
    command = [options.build / "bench" / "bench_remote_server", model.folder, *settings]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        os.environ["AWS_ENDPOINT_URL"] = endpoint = f"http://127.0.0.1:{int(server.stdout.readline())}"
        yield endpoint


def cases(options: argparse.Namespace) -> list[tuple[str, float, int]]:
    """A device, the server's total cap in GB/s, and how many shards."""
    return [("cpu", 1.0, options.shards // 4)] + [(options.device, 5.0, options.shards)] * (options.device != "cpu")


def run_shaped(options: argparse.Namespace, model: Model) -> None:
    for device, cap, shards in cases(options):
        for stall_one_in in (0, 100):
            with shaped_server(options, model, cap, stall_one_in):
                load = partial(headrace.load, f"s3://bench/{model.index(shards)}", device=device)
                rates = [model.rate(shards, load) for _ in range(options.rounds)]
            stalls = ", 1 request in 100 stalled for 10 s" if stall_one_in else ""
            report(f"{shards * model.shard_bytes / 1e9:.1f} GB onto {device}, cap {cap} GB/s{stalls}", rates, cap)


def peak_memory(*command: object) -> int:
    peak = 0
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            match = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
            peak = int(match[1]) << 10 if match else peak
            time.sleep(0.002)
    assert process.returncode == 0
    return peak


def run_memory(options: argparse.Namespace, model: Model) -> None:
    headrace.torch.save_file({"x": torch.zeros(1)}, tiny := model.folder / "tiny.safetensors")
    for device, _, shards in cases(options):
        load = partial(peak_memory, options.build / "headrace", "load", "--device", device)
        with shaped_server(options, model, 5.0):
            extra = load(f"s3://bench/{model.index(shards)}") - load(tiny)
        extra -= shards * model.shard_bytes if device == "cpu" else 0
        print(f"host memory for {shards} shards onto {device}, beyond the tensors and the driver: {extra >> 20} MiB")


def run_hub(options: argparse.Namespace, model: Model) -> None:
    shards = options.shards // 8
    names = [model.index(shards), *(f"{shard}.safetensors" for shard in range(shards))]

    def digest(name: str) -> str:
        with open(model.folder / name, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    class Hub(BaseHTTPRequestHandler):
        def log_message(self, *_: object) -> None:
            pass

        def do_GET(self) -> None:
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"sha": "1" * 40, "siblings": [{"rfilename": n} for n in names]}).encode())

        def do_HEAD(self) -> None:
            name = self.path.rpartition("/")[2]
            self.send_response(302)
            self.send_header("X-Linked-ETag", digests[name])
            self.send_header("X-Linked-Size", str((model.folder / name).stat().st_size))
            self.send_header("Location", f"{endpoint}/{name}")
            self.end_headers()

    def download(cache: Path) -> Tensors:
        with patch("huggingface_hub.constants.HF_HUB_CACHE", str(cache)):
            return headrace.load("hf://bench/model", device=options.device)

    digests = dict(zip(names, ThreadPoolExecutor().map(digest, names), strict=True))
    with shaped_server(options, model, 5.0) as endpoint, ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        with patch("huggingface_hub.constants.ENDPOINT", f"http://127.0.0.1:{hub.server_port}"):
            for title, parent in [("into the cache", model.folder), ("with no cache", model.folder / names[0])]:
                loads = [partial(download, parent / f"cache-{turn}") for turn in range(options.rounds)]
                report(f"hashed, {title}", [model.rate(shards, load) for load in loads])
        hub.shutdown()


def with_streamer(paths: list[str], device: str, concurrency: int) -> Tensors:
    from runai_model_streamer import SafetensorsStreamer

    settings = dict.fromkeys(["RUNAI_STREAMER_CONCURRENCY", "RUNAI_STREAMER_OBJ_CONCURRENCY"], str(concurrency))
    with (
        patch.dict(os.environ, settings, RUNAI_STREAMER_S3_USE_VIRTUAL_ADDRESSING="0"),
        SafetensorsStreamer() as source,
    ):
        source.stream_files(paths, device=device)
        return {name: tensor.to(device) for name, tensor in source.get_tensors()}


def s5cmd(*arguments: object) -> None:
    command = [seaweed.find("s5cmd"), "--endpoint-url", os.environ["AWS_ENDPOINT_URL"], "--log", "error", *arguments]
    subprocess.run(list(map(str, command)), check=True)


def with_s5cmd(index: str, device: str, concurrency: int, folders: list[str]) -> Tensors:
    folders.append(tempfile.mkdtemp(dir="/dev/shm"))
    s5cmd("cp", "--concurrency", concurrency, "s3://bench/model/*", folders[-1] + "/")
    return headrace.load(f"{folders[-1]}/{index}", device=device)


def run_peers(options: argparse.Namespace, model: Model) -> None:
    shards, device, folders = options.shards // 4, options.device, []
    index, names = model.index(shards), [f"{shard}.safetensors" for shard in range(shards)]
    paths = [f"s3://bench/model/{name}" for name in names]

    def rate(load: Callable[[], Tensors]) -> float:
        try:
            return model.rate(shards, load)
        finally:
            while folders:
                shutil.rmtree(folders.pop())

    (model.folder / "s3").mkdir()
    with seaweed.serving(seaweed.find("weed"), model.folder / "s3", "bench") as endpoint:
        os.environ["AWS_ENDPOINT_URL"] = endpoint
        list(
            ThreadPoolExecutor().map(
                lambda name: s5cmd("cp", model.folder / name, "s3://bench/model/"), [index, *names]
            )
        )
        ours = partial(headrace.load, f"s3://bench/model/{index}", device=device)
        candidates = [
            {"headrace": ours},
            {f"Run:ai, concurrency {n}": partial(with_streamer, paths, device, n) for n in (32, 8, 1)},
            {f"s5cmd, concurrency {n}, then a load": partial(with_s5cmd, index, device, n, folders) for n in (5, 16)},
            {"headrace, 32 connections": patch.dict(os.environ, HEADRACE_CONNECTIONS="32")(lambda: ours())},
        ]
        for group in candidates[:2]:
            rate(next(iter(group.values())))  # imports, and the server's caches
        best = dict(max(group.items(), key=lambda item: rate(item[1])) for group in candidates)
        rates: dict[str, list[float]] = {name: [] for name in best}
        for turn in range(options.rounds):
            for name in reversed(best) if turn % 2 else best:
                rates[name].append(rate(best[name]))
    for name, values in rates.items():
        report(f"{shards * model.shard_bytes / 1e9:.1f} GB from SeaweedFS onto {device}, {name}", values)


def main() -> None:
    parts = {"shaped": run_shaped, "memory": run_memory, "hub": run_hub, "peers": run_peers}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--build", type=Path, default=Path("build/release-tests"), help="default: %(default)s")
    parser.add_argument("--device", default="cuda:0" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--shards", type=int, default=16, help="at least 8; some parts take a quarter or an eighth")
    parser.add_argument("--shard-mib", type=int, default=1024)
    parser.add_argument("--rounds", type=int, default=4)
    options = parser.parse_args()

    for name in [name for name in os.environ if name.startswith(("AWS_", "HF_")) or name.lower().endswith("_proxy")]:
        del os.environ[name]
    os.environ.update(AWS_ACCESS_KEY_ID=seaweed.KEY, AWS_SECRET_ACCESS_KEY=seaweed.SECRET, AWS_REGION="us-east-1")
    os.environ.update(AWS_EC2_METADATA_DISABLED="true", HF_HUB_DISABLE_IMPLICIT_TOKEN="1")
    print(machine.describe(), torch.cuda.get_device_name(options.device) if options.device != "cpu" else "", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        needed = options.shards if {"shaped", "memory"} & set(options.parts) else options.shards // 4
        model = Model(Path(folder), needed, options.shard_mib << 20, options.device)
        for part in options.parts:
            parts[part](options, model)


if __name__ == "__main__":
    main()
