"""Makes transformers' `from_pretrained` load through headrace."""

from headrace._libraries import switches as _switches

__all__ = ["disable", "enable"]


def enable() -> bool:
    """Makes every later `from_pretrained` in this process load through headrace.

    Calling it again does nothing. Returns False, with a RuntimeWarning, if this version of transformers loads in
    a way that headrace does not know. It then works as it did.
    """
    return _switches.enable("transformers")


def disable() -> None:
    """Gives transformers its own loader back. A load that is under way ends as it began."""
    _switches.disable("transformers")
