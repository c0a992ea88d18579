"""Fresh processes, forked from one that has imported PyTorch but has run nothing with it."""

import contextlib
import multiprocessing
import os
import signal
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from typing import Any


@contextlib.contextmanager
def helper(serve: Callable[[Connection], None]) -> Iterator[Connection]:
    """Runs `serve` in a child that talks over a pipe, and kills it at the end of the block."""
    ours, theirs = multiprocessing.Pipe()
    sys.stdout.flush()
    if (pid := os.fork()) == 0:
        try:
            ours.close()
            serve(theirs)
        except Exception:
            traceback.print_exc()
        finally:
            os._exit(0)
    theirs.close()
    try:
        yield ours
    finally:
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)
        ours.close()


def _answer(job: Callable[[], Any], output: int, pipe: Connection) -> None:
    os.dup2(output, 1)
    os.dup2(output, 2)
    try:
        result = job() or {}
    except Exception as error:
        traceback.print_exc()
        result = {"error": f"{type(error).__name__}: {error}"}
    sys.stdout.flush()
    sys.stderr.flush()
    pipe.send(result)


def isolated(job: Callable[[], dict[str, Any] | None], limit: float) -> dict[str, Any]:
    """The job's result, or {"error": why} if it raised, crashed or outran `limit` seconds.

    What it printed is under "output". Its process is gone on return, and so are its memory and its mappings.
    """
    with tempfile.TemporaryFile() as output:
        with helper(lambda pipe: _answer(job, output.fileno(), pipe)) as pipe:
            try:
                result = pipe.recv() if pipe.poll(limit) else {"error": f"no result within {limit:.0f} s"}
            except EOFError:
                result = {"error": "the process died"}
        output.seek(0)
        if printed := output.read()[-2000:].decode(errors="replace").strip():
            result["output"] = printed
            if result.get("error") == "the process died":
                result["error"] += ": " + printed.splitlines()[-1]
    return result


def must(job: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    """The result of an isolated job. Its failure ends the program."""
    result = isolated(job, 60)
    if "error" in result:
        sys.exit(f"{result.get('output', '')}\nerror: {result['error']}".strip())
    return result
