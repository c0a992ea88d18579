"""Imports that happen within a call.

A child that is forked while another thread imports a module inherits that module's lock, held, and hangs if it imports
the module too. So a fork waits until no thread holds `importing`.
"""

import logging  # noqa: F401  Imports take its lock. Handlers run in reverse, so a fork takes it only after ours.
import os
import threading

importing = threading.RLock()
os.register_at_fork(before=importing.acquire, after_in_parent=importing.release, after_in_child=importing.release)
