"""Makes seeded models with transformers, and runs the example engine and its variants on them."""

import os
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from transformers import LlamaConfig, LlamaForCausalLM

REPO = Path(__file__).resolve().parents[3]
BUILD = Path(os.environ.get("HEADRACE_BUILD", REPO / "build/release-tests")).resolve()
ENGINE = BUILD / "examples/llm/llm"
VARIANTS = BUILD / "tests/examples/llm/llm_variants"
TIMEOUT = 300

# Where a test can run: the CPU device, each simulator profile, and a real GPU.
DEVICES = {"cpu": "cpu", "h100": "cuda:0", "gb10": "cuda:0", "mi300": "hip:0", "strix-halo": "hip:0", "gpu": "cuda:0"}

SMALL = {"vocab_size": 300, "hidden_size": 32, "intermediate_size": 48, "num_attention_heads": 4}
# A step of 512 rows is 48 GFLOP in about 40 calls, so even an H100 takes several times longer to run it than the host
# takes to queue it.
LARGE = {"vocab_size": 16384, "hidden_size": 1024, "intermediate_size": 4096, "num_attention_heads": 16}


@dataclass
class Model:
    folder: Path
    reference: LlamaForCausalLM

    def random_tokens(self, shape, seed=0):
        return np.random.default_rng(seed).integers(0, self.reference.config.vocab_size, shape).tolist()

    def logits(self, tokens):
        with torch.inference_mode():
            return self.reference(torch.tensor(tokens)).logits.numpy()

    def perplexity(self, batches):
        with torch.inference_mode():
            losses = [self.reference(torch.tensor([b]), labels=torch.tensor([b])).loss.item() for b in batches]
        return np.exp(np.average(losses, weights=[len(batch) - 1 for batch in batches]))


def write_model(folder, dtype=torch.bfloat16, shard_size="5GB", **settings):
    """At transformers' own scale the answer hardly depends on the prompt, so every layer here has a gain of 1.5."""
    rope = {"rope_type": "default", "rope_theta": 5000.0}
    defaults = {"num_hidden_layers": 2, "num_key_value_heads": 2, "rms_norm_eps": 1e-2, "rope_parameters": rope}
    torch.manual_seed(0)
    with torch.device("meta"):
        model = LlamaForCausalLM(LlamaConfig(**(defaults | SMALL | settings)))
    model.to_empty(device="cpu").tie_weights()
    with torch.no_grad():
        for weight in model.parameters():
            if weight.dim() == 1:
                weight.uniform_(0.5, 1.5)
            else:
                weight.normal_(0, 1.5 / weight.shape[1] ** 0.5)
    model.to(dtype).save_pretrained(folder, max_shard_size=shard_size)
    return read_model(folder)


def read_model(folder):
    return Model(Path(folder), LlamaForCausalLM.from_pretrained(folder, dtype=torch.float32).eval())


def environment(on, **settings):
    variables = {name: value for name, value in os.environ.items() if not name.startswith("HEADRACE_")}
    variables["HEADRACE_CACHE_DIR"] = str(BUILD / "tests/examples/llm/kernels")
    variables |= {f"HEADRACE_{name}": str(value) for name, value in settings.items()}
    if on in ("cpu", "gpu"):
        return variables
    return variables | {"LD_LIBRARY_PATH": str(BUILD / "sim/lib"), "HEADRACE_SIM_PROFILE": on}


def run(on, command, folder, lines, *options, program=(ENGINE,), code=0, **settings):
    """`lines` is the input: sequences of tokens, or text as it is."""
    text = lines if isinstance(lines, str) else "".join(" ".join(map(str, line)) + "\n" for line in lines)
    arguments = [*program, command, folder, "--device", DEVICES[on], *map(str, options)]
    with tempfile.TemporaryFile() as file:
        file.write(text.encode())
        file.seek(0)
        done = subprocess.run(
            arguments, stdin=file, env=environment(on, **settings), capture_output=True, timeout=TIMEOUT
        )
    # The simulator turns a leak or any misuse into exit code 1 and a line on stderr.
    assert done.returncode == code, done.stderr.decode()
    assert b"simulator" not in done.stderr
    return done


def run_variants(on, feeds, command, folder, lines, *options):
    """Each feed's output, in the order of `feeds`, which is the order of the runs."""
    done = run(on, command, folder, lines, *options, program=(VARIANTS, ",".join(feeds), DEVICES[on]))
    outputs = done.stdout.decode().split("--\n")
    assert outputs.pop() == ""
    assert len(outputs) == len(feeds)
    return outputs


def parse_answers(output):
    return [tuple(map(int, line.split())) for line in output.splitlines()]


def generate(on, folder, prompts, *options, **settings):
    return parse_answers(run(on, "generate", folder, prompts, *options, **settings).stdout)


def logits(on, folder, lines, *options):
    values = np.frombuffer(run(on, "logits", folder, lines, *options).stdout, np.float32)
    return values.reshape(len(lines), len(lines[0]), -1)
