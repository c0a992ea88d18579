"""Gives the engine text: puts a prompt in the model's chat template, turns it into token ids, and prints the answer."""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from typing import Any

from jinja2 import TemplateError
from jinja2.sandbox import ImmutableSandboxedEnvironment
from tokenizers import Tokenizer

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
FILES = ["config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"]


def default_folder() -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        paths = [try_to_load_from_cache(DEFAULT_MODEL, name) for name in FILES]
        if not all(isinstance(path, str) for path in paths):
            print(f"Downloading {DEFAULT_MODEL} (270 MB)", file=sys.stderr)
            paths = [hf_hub_download(DEFAULT_MODEL, name) for name in FILES]
    except Exception as error:  # The hub's client passes on whatever its HTTP library raises.
        sys.exit(f"ask: cannot download {DEFAULT_MODEL}: {error}\nOffline, name a model folder of your own.")
    return Path(paths[0]).parent


def special_tokens(settings: dict[str, Any]) -> dict[str, str]:
    named = {name: settings[name] for name in ("bos_token", "eos_token") if settings.get(name)}
    return {name: token if isinstance(token, str) else token["content"] for name, token in named.items()}


def encode(prompt: str, folder: Path, settings: dict[str, Any], tokenizer: Tokenizer) -> list[int]:
    """A model with no chat template gets the prompt as it is."""
    own_file = folder / "chat_template.jinja"
    template = own_file.read_text("utf-8") if own_file.exists() else settings.get("chat_template")
    if isinstance(template, list):
        template = next((entry["template"] for entry in template if entry["name"] == "default"), None)
    if not template:
        return tokenizer.encode(prompt).ids
    # The template comes with the model, so it runs in a sandbox.
    chat = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True).from_string(template)
    messages = [{"role": "user", "content": prompt}]
    text = chat.render(messages=messages, add_generation_prompt=True, **special_tokens(settings))
    return tokenizer.encode(text, add_special_tokens=False).ids


def answer(options: argparse.Namespace) -> str:
    folder = Path(options.model).expanduser() if options.model else default_folder()
    settings = json.loads((folder / "tokenizer_config.json").read_text("utf-8"))
    tokenizer = Tokenizer.from_buffer((folder / "tokenizer.json").read_bytes())
    prompt = encode(options.prompt, folder, settings, tokenizer)

    command = [options.engine, "generate", folder, "--device", options.device, "--slots", "1", "--new", options.new]
    stop = tokenizer.token_to_id(special_tokens(settings).get("eos_token", ""))
    if stop is not None:
        command += ["--stop", str(stop)]
    done = subprocess.run(command, input=" ".join(map(str, prompt)), stdout=subprocess.PIPE, text=True)
    if done.returncode != 0:
        sys.exit(1 if done.returncode > 0 else f"ask: the engine ended with signal {-done.returncode}")
    return tokenizer.decode([int(token) for token in done.stdout.split()])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompt")
    parser.add_argument("--engine", default=Path(__file__).resolve().parents[2] / "build/examples/llm/llm")
    parser.add_argument("--model", help=f"a model folder (default: {DEFAULT_MODEL}, downloaded once)")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--new", default="128", help="most tokens in the answer (default: 128)")
    options = parser.parse_args()
    if not options.prompt.strip():
        parser.error("the prompt is empty")
    try:
        print(answer(options))
    except (OSError, ValueError, TemplateError) as error:
        sys.exit(f"ask: {error}")


if __name__ == "__main__":
    main()
