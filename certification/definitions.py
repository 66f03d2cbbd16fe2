"""What has changed between the definitions that a record binds and those of today, in words."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest

from certification.governance import Definition, Definitions

_CHANGES_SHOWN = 5
_LONGEST_VALUE = 160
_CONTEXT = 40


def changes(bound: Definitions, present: Definitions) -> list[str]:
    """A phrase for each change. A definition that is no longer used can't change a figure, and is none."""
    phrases = []
    for name, definition in sorted(present.items()):
        if name not in bound:
            phrases.append(f"{name} is new")
        elif bound[name].hash != definition.hash:
            keys = list(_changed_keys(bound[name], definition))
            # Two values from the environment read alike.
            phrases += [f"{name} {key}" for key in keys] or [f"{name} has changed"]
    return phrases


def in_brief(phrases: Sequence[str]) -> str:
    shown = "; ".join(phrases[:_CHANGES_SHOWN])
    if len(phrases) > _CHANGES_SHOWN:
        return f"{shown}; and {len(phrases) - _CHANGES_SHOWN} more"
    return shown


def _changed_keys(before: Definition, after: Definition) -> Iterator[str]:
    # Of a definition that format 1 bound, only a hash is known.
    if before.is_hash_only:
        return
    for key in sorted(before.text.keys() | after.text.keys()):
        old = before.text.get(key)
        new = after.text.get(key)
        if old is None:
            yield f"has the new key {key}: {_quoted(new)}"
        elif new is None:
            yield f"has lost the key {key}: {_quoted(old)}"
        elif old != new:
            start = _start_of_difference(old, new)
            yield f"has {key}: {_quoted(new, start)} in place of {_quoted(old, start)}"


def _start_of_difference(old: str, new: str) -> int:
    """Where to quote both from. The first lines of a long query seldom are what has changed."""
    pairs = enumerate(zip_longest(" ".join(old.split()), " ".join(new.split())))
    first = next((place for place, (one, other) in pairs if one != other), 0)
    return first - _CONTEXT if first > _LONGEST_VALUE - _CONTEXT else 0


def _quoted(value: str | None, start: int = 0) -> str:
    text = " ".join(str(value).split())
    if start:
        text = f"…{text[start:]}"
    if len(text) > _LONGEST_VALUE:
        text = f"{text[:_LONGEST_VALUE]}…"
    return f"`{text}`"
