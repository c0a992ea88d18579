"""What a failed filling tells the user."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from headrace._loading.catalogue import Mismatch
from headrace._native import HeadraceError
from headrace._text import printable

_NAMES_SHOWN = 8


def _some(names: list[str]) -> str:
    more = len(names) - _NAMES_SHOWN
    return f"{names[:_NAMES_SHOWN]}" + (f" and {more} more" if more > 0 else "")


def refusal(path: str, mismatch: Mismatch) -> HeadraceError:
    kinds = {"missing from it": mismatch.missing, "not in the model": mismatch.unexpected}
    problems = "; ".join(f"{kind}: {_some(names)}" for kind, names in kinds.items() if names)
    return HeadraceError(f"{printable(path)} does not match the model, and strict is on; {problems}")


def _extend(error: BaseException, text: str) -> None:
    """In the message where that is plain text, since a log often gets no more than str(error)."""
    if isinstance(error, OSError) and error.strerror:
        error.strerror = f"{error.strerror}. {text}"
    elif isinstance(error, HeadraceError | OSError | MemoryError | RuntimeError) and len(error.args) == 1:
        error.args = (f"{error.args[0]}. {text}",)
    else:
        error.add_note(text)


@contextmanager
def damage(stale: Callable[[], list[str]]) -> Iterator[None]:
    """Surrounds the writes to a model. An exception keeps its type, and says what they have left undone."""
    try:
        yield
    except BaseException as error:
        names = stale()
        undone = (
            f"These tensors are not whole and new, as the exception's `damaged` lists: {_some(names)}"
            if names
            else "Its tensors are new, but its load hooks may not have run"
        )
        _extend(error, f"The model is damaged, and must be loaded again before use. {undone}")
        vars(error)["damaged"] = names
        raise
