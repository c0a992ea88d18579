"""Makes diffusers' models and pipelines load through headrace."""

from headrace._libraries import switches as _switches

__all__ = ["disable", "enable"]


def enable() -> bool:
    """Makes every later `from_pretrained` of a model or a pipeline in this process load through headrace.

    Calling it again does nothing. Returns False, with a RuntimeWarning, if this version of diffusers loads in
    a way that headrace does not know. It then works as it did.
    """
    _switches.enable_on_import(["transformers"], asker="diffusers")  # for the text encoders of pipelines
    return _switches.enable("diffusers")


def disable() -> None:
    """Gives diffusers its own loader back. A load that is under way ends as it began."""
    _switches.disable("diffusers")
