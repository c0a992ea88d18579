"""The console script, which hands the process over to the compiled command."""

import os
import signal
import sys

from headrace import _native


def main() -> None:
    # Python ignores these signals, and the command would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    command = os.path.join(os.path.dirname(_native.__file__), "bin", "headrace")
    os.execv(command, [command, *sys.argv[1:]])
