"""The command line of a benchmark that only reads a checkpoint."""

import argparse
from pathlib import Path


def parse(description: str | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--model", type=Path, required=True, help="a folder that bench/load.py --make-only wrote")
    parser.add_argument("--scratch", type=Path, help="unused: nothing is written")
    parser.add_argument("--device", default="cuda:0", help="cuda:N or cpu (default: %(default)s)")
    parser.add_argument("--rounds", type=int, default=1, help="A B B A is one (default: %(default)s)")
    options = parser.parse_args()
    if options.device == "cuda":
        options.device = "cuda:0"
    return options
