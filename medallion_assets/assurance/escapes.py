"""Keeps others' text, such as a reason or the name of a file, from acting on a terminal or a page."""

import unicodedata


def printable(text: str) -> str:
    """The text with its control characters written out. Line breaks, tabs and other blanks stay."""
    if text.isprintable():
        return text
    return "".join(map(_written_out, text))


def one_line(text: str) -> str:
    """As `printable`, for a place where a line break could pass for the start of another entry."""
    return printable(text).replace("\n", "\\n").replace("\t", "\\t")


def _written_out(character: str) -> str:
    if character.isprintable() or character in "\n\t" or unicodedata.category(character) == "Zs":
        return character
    return character.encode("unicode_escape").decode()
