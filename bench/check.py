"""Times generation loops alone and under `headrace check`, in the order A B B A, and compares their tokens.

python bench/check.py build/headrace
"""

import argparse
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable

TOKENS = 64
ROUNDS = 2


def transformers_loop() -> Callable[[], list[int]]:
    """A small model with random weights, so that the time is all in launches."""
    import torch
    from transformers import LlamaConfig, LlamaForCausalLM

    config = LlamaConfig(hidden_size=1024, intermediate_size=2816, num_hidden_layers=8, num_attention_heads=16)
    with torch.device("cuda"):
        model = LlamaForCausalLM(config).eval()
    prompt = torch.arange(16)[None]
    options = {"max_new_tokens": TOKENS, "min_new_tokens": TOKENS, "do_sample": False, "pad_token_id": 0}
    return lambda: model.generate(prompt.cuda(), **options)[0].tolist()


def graph_loop() -> Callable[[], list[int]]:
    """As a server decodes: each token goes up from pinned memory, a graph runs, and the next comes down."""
    import torch

    layers = [torch.nn.Linear(2048, 2048, device="cuda") for _ in range(32)]
    model = torch.nn.Sequential(torch.nn.Embedding(2048, 2048, device="cuda"), *layers).requires_grad_(False)
    token, on_device = torch.zeros(1, dtype=torch.long).pin_memory(), torch.zeros(1, dtype=torch.long, device="cuda")
    model(on_device)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        following = model(on_device).argmax()

    def generate() -> list[int]:
        tokens = [0]
        for step in range(10 * TOKENS):
            token[0] = (tokens[-1] + step) % 2048
            on_device.copy_(token, non_blocking=True)
            graph.replay()
            tokens.append(int(following))
        return tokens

    return generate


LOOPS = {"transformers' generate": transformers_loop, "a graph for each token": graph_loop}


def serve() -> None:
    """Prepares the loops, and then times the one that each line of stdin names."""
    import torch

    torch.manual_seed(0)
    loops = {name: prepare() for name, prepare in LOOPS.items()}
    for generate in loops.values():
        generate()
    print(torch.cuda.get_device_name(), flush=True)
    for line in sys.stdin:
        start = time.perf_counter()
        tokens = loops[line.strip()]()
        print(json.dumps([time.perf_counter() - start, tokens]), flush=True)


def compare(name: str, sides: dict[str, subprocess.Popen]) -> None:
    times: dict[str, list[float]] = {side: [] for side in sides}
    outputs = set()
    for side in ("alone", "checked", "checked", "alone") * ROUNDS:
        print(name, file=sides[side].stdin, flush=True)
        seconds, tokens = json.loads(sides[side].stdout.readline())
        times[side].append(seconds)
        outputs.add(tuple(tokens))
    if len(outputs) != 1:
        sys.exit(f"{name}: the tokens differ")
    medians = {side: statistics.median(times[side]) for side in times}
    for side, median in medians.items():
        print(f"{name}, {side}: median {median:.3f} s, from {min(times[side]):.3f} to {max(times[side]):.3f}")
    print(f"{name}: {medians['checked'] / medians['alone']:.2f} times as long", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument(
        "command", nargs="?", help="the headrace command; without it, this is one side of the comparison"
    )
    options = parser.parse_args()
    if not options.command:
        serve()
        return

    def start(*prefix: str) -> subprocess.Popen:
        return subprocess.Popen(
            [*prefix, sys.executable, __file__], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )

    with start() as alone, start(options.command, "check", "--") as checked:
        print(*{side.stdout.readline().strip() for side in (alone, checked)})
        for name in LOOPS:
            compare(name, {"alone": alone, "checked": checked})


if __name__ == "__main__":
    main()
