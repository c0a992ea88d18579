"""Makes accelerate's `load_checkpoint_and_dispatch` load through headrace."""

from headrace._libraries import switches as _switches

__all__ = ["disable", "enable"]


def enable() -> bool:
    """Makes every later `load_checkpoint_and_dispatch` in this process load through headrace.

    Calling it again does nothing. Returns False, with a RuntimeWarning, if this version of accelerate loads in
    a way that headrace does not know. It then works as it did.
    """
    return _switches.enable("accelerate")


def disable() -> None:
    """Gives accelerate its own loader back. A load that is under way ends as it began."""
    _switches.disable("accelerate")
