"""Untrusted names as text."""


def printable(text: str) -> str:
    """For a message: what a terminal would act on is escaped, as by repr(), and nothing else is changed."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)
