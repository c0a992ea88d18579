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

TOKENS = 96
REPEATS = 3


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


def measure() -> None:
    """The first pass is timed too, as that is when holds have their whole budget."""
    import torch

    torch.manual_seed(0)
    results = {}
    for name, prepare in LOOPS.items():
        generate, seconds, tokens = prepare(), [], []
        for _ in range(REPEATS):
            start = time.perf_counter()
            tokens += generate()
            seconds.append(time.perf_counter() - start)
        results[name] = {"seconds": seconds, "tokens": tokens}
    print(json.dumps({"device": torch.cuda.get_device_name(), "loops": results}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("command", nargs="?", help="the headrace command; without it, one measurement as JSON")
    options = parser.parse_args()
    if not options.command:
        measure()
        return

    prefixes = {"alone": [], "checked": [options.command, "check", "--"]}
    runs: dict[str, list[dict]] = {side: [] for side in prefixes}
    for side in ("alone", "checked", "checked", "alone"):
        done = subprocess.run([*prefixes[side], sys.executable, __file__], stdout=subprocess.PIPE, check=True)
        runs[side].append(json.loads(done.stdout))
    print(runs["alone"][0]["device"])
    for name in LOOPS:
        loops = {side: [run["loops"][name] for run in runs[side]] for side in runs}
        if len({tuple(loop["tokens"]) for side in loops.values() for loop in side}) != 1:
            sys.exit(f"{name}: the tokens differ")
        times = {side: [seconds for loop in loops[side] for seconds in loop["seconds"]] for side in loops}
        medians = {side: statistics.median(times[side]) for side in times}
        for side in times:
            print(
                f"{name}, {side}: median {medians[side]:.3f} s, from {min(times[side]):.3f} to {max(times[side]):.3f}"
            )
        print(f"{name}: {medians['checked'] / medians['alone']:.2f} times as long")


if __name__ == "__main__":
    main()
