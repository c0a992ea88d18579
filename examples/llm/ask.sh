#!/bin/sh
# usage: ask.sh VENV ARGUMENTS...
# Runs ask.py with ARGUMENTS, after installing what it needs: its Python packages, in VENV, and OpenBLAS for the CPU.
set -eu
here=$(dirname "$0")
scripts=$here/../../scripts
venv=$1
shift

if ! cmp -s "$here/requirements.txt" "$venv/requirements.txt"; then
    "$scripts/install-packages" ask
    echo "Installing the tokenizer in $venv" >&2
    python=$("$scripts/find-python")
    "$python" -m venv "$venv"
    "$venv/bin/python" -m pip install --quiet --requirement "$here/requirements.txt"
    cp "$here/requirements.txt" "$venv/"
fi
exec "$venv/bin/python" "$here/ask.py" "$@"
