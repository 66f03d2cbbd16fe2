"""Faults in a project's files, each with its file and line."""

import difflib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from resources.errors import UsageError

Keys = tuple[str | int, ...]


@dataclass(frozen=True, order=True)
class Fault:
    file: str
    line: int
    message: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.message}"


class ProjectError(UsageError):
    def __init__(self, faults: Iterable[Fault]) -> None:
        self.faults = sorted(set(faults))
        super().__init__("\n".join(map(str, self.faults)))


@dataclass(frozen=True)
class Place:
    """A YAML document: its file, and the line of each key in it."""

    file: str
    lines: Mapping[Keys, int]

    def fault(self, keys: Keys, message: str) -> Fault:
        known: Keys = ()
        for key in keys:
            if (*known, key) in self.lines:
                known = (*known, key)
        return Fault(self.file, self.lines.get(known, 1), message)


def nearest(word: str, choices: Iterable[str]) -> str:
    """A sentence that names the likeliest of `choices`, or lists them."""
    known = sorted(set(choices))
    if close := difflib.get_close_matches(word, known, n=1):
        return f"Did you mean {close[0]!r}?"
    listed = ", ".join(known[:20]) + (", …" if len(known) > 20 else "")
    return f"Choose from: {listed}." if known else "There is none yet."


def explain(error: ValidationError, model: type[BaseModel], place: Place) -> Iterator[Fault]:
    for detail in error.errors():
        keys = tuple(key for key in detail["loc"] if "[" not in str(key))
        path = ".".join(map(str, keys))
        message = _message(detail, keys, model)
        yield place.fault(keys, f"{path}: {message}" if path else message)


def _message(detail: Mapping[str, Any], keys: Keys, model: type[BaseModel]) -> str:
    given, context = detail["input"], detail.get("ctx", {})
    match detail["type"]:
        case "extra_forbidden" | "unexpected_keyword_argument":
            return f"unknown key. {nearest(str(keys[-1]), _keys_at(model, keys[:-1]))}"
        case "missing":
            return "this key is required. Add it."
        case "literal_error" | "enum":
            return f"{given!r} is not allowed. {nearest(str(given), _quoted(context['expected']))}"
        case "union_tag_invalid":
            return (
                f"{context['tag']!r} is unknown. {nearest(context['tag'], _quoted(context['expected_tags']))}"
            )
        case "union_tag_not_found":
            return f"the key {context['discriminator']} is required. Add it."
        case "model_type" | "dict_type" | "model_attributes_type":
            return "expected keys with values here, such as `key: value`."
        case "tuple_type" | "list_type":
            return "expected a list here, such as [a, b]."
        case "value_error":
            return str(context["error"]).rstrip(".") + ("" if str(context["error"]).endswith("?") else ".")
    shown = "" if isinstance(given, dict | list) else f", not {given!r}"
    return f"{detail['msg']}{shown}."


def _quoted(text: str) -> list[str]:
    return text.split("'")[1::2]


def _keys_at(model: type[BaseModel], keys: Keys) -> Iterator[str]:
    """The keys that may stand under `keys`. List indexes and users' own names leave the model as it is."""
    models = [model]
    for key in keys:
        fields = [each.model_fields[str(key)] for each in models if key in each.model_fields]
        tagged = [m for m in models if any(key in get_args(f.annotation) for f in m.model_fields.values())]
        models = [inner for field in fields for inner in models_in(field.annotation)] or tagged or models
    for each in models:
        yield from (field.alias or name for name, field in each.model_fields.items())


def models_in(annotation: object) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from models_in(argument)
