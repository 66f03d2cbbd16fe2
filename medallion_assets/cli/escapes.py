"""Keeps others' text, such as a reason or the name of a file, from acting on the terminal."""


def printable(text: str) -> str:
    """The text with its control characters written out. Line breaks stay."""
    return "".join(map(_written_out, text))


def _written_out(character: str) -> str:
    if character.isprintable() or character == "\n":
        return character
    return character.encode("unicode_escape").decode()
