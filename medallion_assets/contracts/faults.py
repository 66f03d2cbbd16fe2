"""Faults in a project's files, each with its file and line."""

import difflib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from resources.errors import UsageError

_CHOICES_SHOWN = 25

Keys = tuple[str | int, ...]
Found = Iterator[tuple[Keys, str]]
"""What is wrong, and under which keys of a document."""


@dataclass(frozen=True, order=True)
class Fault:
    """One mistake. As text, it can't hold a character that a terminal would act on."""

    file: str
    line: int
    message: str

    def __str__(self) -> str:
        text = f"{self.file}:{self.line}: {self.message}"
        return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)


class ProjectError(UsageError):
    """All faults of a project, in the order of file and line."""

    def __init__(self, faults: Iterable[Fault]) -> None:
        self.faults = sorted(set(faults))
        super().__init__("\n".join(map(str, self.faults)))


@dataclass(frozen=True)
class YamlPlace:
    """A YAML document: its file, and the line of each key in it."""

    file: str
    lines: Mapping[Keys, int]

    def fault(self, keys: Keys, message: str) -> Fault:
        """On the line of the deepest of these keys that the document has."""
        known: Keys = ()
        for key in keys:
            if (*known, key) in self.lines:
                known = (*known, key)
        return Fault(self.file, self.lines.get(known, 1), message)

    def faults(self, found: Iterable[tuple[Keys, str]], under: Keys = ()) -> Iterator[Fault]:
        """Each message starts with its keys, since one line can hold many."""
        for keys, message in found:
            path = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in (*under, *keys))
            yield self.fault((*under, *keys), f"{path[1:]}: {message}" if path else message)

    def where(self, keys: Keys = ()) -> str:
        """As `file:line`."""
        return f"{self.file}:{self.fault(keys, '').line}"


def closest(word: str, choices: Iterable[str]) -> str | None:
    """The choice that the word is likely a misspelling of, in any letter case."""
    by_lower = {choice.lower(): choice for choice in sorted(choices)}
    found = difflib.get_close_matches(word[:200].lower(), by_lower, n=1)
    return by_lower[found[0]] if found else None


def nearest(word: str, choices: Iterable[str]) -> str:
    """A sentence that names the likeliest of `choices`, or lists them."""
    known = sorted(set(choices))
    if close := closest(word, known):
        return f"Did you mean {close!r}?"
    if not known:
        return "There is none yet."
    if len(known) > _CHOICES_SHOWN:
        known = [*known[:_CHOICES_SHOWN], "…"]
    return f"Choose from: {', '.join(known)}."
