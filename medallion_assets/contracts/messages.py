"""Turns what a model refuses into plain sentences, one for each mistake."""

from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from typing import Any, get_args, get_origin

from pydantic import BaseModel, ValidationError

from medallion_assets.contracts.faults import Found, Keys, closest, nearest

Detail = Mapping[str, Any]

# By the first word of pydantic's name for the error.
_WANTED = {
    "string": "text",
    "int": "a whole number",
    "decimal": "a number such as 0.5",
    "finite": "a number such as 0.5",
    "bool": "true or false",
    "date": "a date such as 2026-01-31",
    "time": 'a time such as "07:00"',
    **dict.fromkeys(("tuple", "list"), "a list such as [a, b]"),
    **dict.fromkeys(("model", "dict"), "keys with values, such as `key: value`"),
}
_BOUNDS = {"ge": "at least", "gt": "more than", "le": "at most", "lt": "less than"}


def explain(error: ValidationError, model: type[BaseModel], data: Any) -> Found:
    """Leaves out the errors that only follow from another."""
    details: dict[Keys, Detail] = {}
    for reported in error.errors():
        # A value that fits no member of a union has an error for each.
        details.setdefault(_keys(reported, data), reported)
    above_an_error = {keys[:length] for keys in details for length in range(len(keys))}
    misspelt = {
        (*keys[:-1], closest(str(keys[-1]), _keys_beside(model, detail["loc"])))
        for keys, detail in details.items()
        if detail["type"] == "extra_forbidden"
    }
    for keys, detail in details.items():
        if detail["type"] == "missing" and keys in misspelt:
            continue  # The unknown key beside it says what was meant.
        if detail["type"] == "too_short" and keys in above_an_error:
            continue  # The list is only short because one of its items has a fault.
        yield keys, _message(detail, model)


def _keys(detail: Detail, data: Any) -> Keys:
    """The error's place as the user wrote it, without the members of unions that pydantic names."""
    keys: list[str | int] = []
    passed_rule_name = False
    for key in detail["loc"]:
        # A rule's name can also be one of its keys, as in `rule: pattern` with `pattern: …`.
        if isinstance(data, dict) and data.get("rule") == key and not passed_rule_name:
            passed_rule_name = True
        elif _holds(data, key):
            keys.append(key)
            data = data[key]
    if detail["type"] == "missing" and isinstance(data, dict):
        keys.append(detail["loc"][-1])
    return tuple(keys)


def _holds(data: object, key: str | int) -> bool:
    if isinstance(data, list):
        return key in range(len(data))
    return isinstance(data, dict) and key in data


def _message(detail: Detail, model: type[BaseModel]) -> str:
    given = detail["input"]
    context = detail.get("ctx", {})
    match detail["type"]:
        case "extra_forbidden":
            return f"unknown key. {_hint(model, detail['loc'])}"
        case "missing" if isinstance(given, dict):
            return "this key is required. Add it."
        case "missing":
            return "this list is too short."
        case "union_tag_not_found":
            return f"the key {context['discriminator']} is required. Add it."
        case "union_tag_invalid":
            known = _quoted(context["expected_tags"])
            return f"there is no rule {context['tag']!r}. {nearest(context['tag'], known)}"
        case "value_error" | "assertion_error":
            text = str(context["error"])
            return text if text.endswith((".", "?")) else f"{text}."
        case "string_type" if given is None or isinstance(given, bool):
            return f"YAML reads this as {_shown(given)}. Write text here, in quotes if it is such a word."
        case _ if given is None:
            return "this has no value. Give it one, or remove it."
        case "literal_error" | "enum":
            known = _quoted(context["expected"]) or [context["expected"]]
            return f"{_shown(given)} is not allowed. {nearest(str(given), known)}"
        case "too_short" | "string_too_short":
            return "this is empty. Fill it in, or remove it."
        case "too_long" | "string_too_long":
            return f"this is too long. Cut it to a length of {context['max_length']}."
        case "string_pattern_mismatch":
            return f"{_shown(given)} has the wrong form. Make it match {context['pattern']}."
    bounds = [f"{words} {context[bound]}" for bound, words in _BOUNDS.items() if bound in context]
    wanted = bounds[0] if bounds else _WANTED.get(detail["type"].partition("_")[0], "another value")
    return f"expected {wanted}, not {_shown(given)}."


def _shown(value: object) -> str:
    if isinstance(value, list):
        return "a list"
    if isinstance(value, dict):
        return "keys with values"
    if value is None:
        return "no value"
    if isinstance(value, bool):
        return str(value).lower()
    return repr(str(value))


def _quoted(text: str) -> list[str]:
    """The choices in pydantic's `'a', 'b' or 'c'`."""
    return text.split("'")[1::2]


def _hint(model: type[BaseModel], place: Keys) -> str:
    """A key that is spelt right may stand at the wrong level."""
    key = str(place[-1])
    beside = _keys_beside(model, place)
    homes = [path for path in _paths(model) if path[-1] == key and path[:-1] != place[:-1]]
    if homes and not get_close_matches(key, beside, cutoff=0.85):
        # The shallowest, and of those the one under the same top-level key.
        home = min(homes, key=lambda path: (len(path), path[:1] != place[:1]))[:-1]
        return f"It belongs under {'.'.join(home)}." if home else "It belongs at the top level."
    return nearest(key, beside)


def _keys_beside(model: type[BaseModel], place: Keys) -> list[str]:
    """The keys that may stand at `place`. List indexes and users' own names leave the model as it is."""
    models = [model]
    for key in place[:-1]:
        inner = [held for each in models for held in _fields(each).get(str(key), ())]
        rules = [each for each in models if "rule" in each.model_fields and key in _rule_names(each)]
        models = rules or inner or models
    return [key for each in models for key in _fields(each)]


def _rule_names(model: type[BaseModel]) -> tuple[str, ...]:
    return get_args(model.model_fields["rule"].annotation)


def _paths(model: type[BaseModel]) -> Iterator[tuple[str, ...]]:
    """Every key that is not inside a list, or under a name of the user's own."""
    for (key, inner), field in zip(_fields(model).items(), model.model_fields.values(), strict=True):
        yield (key,)
        if inner and get_origin(field.annotation) not in (tuple, dict):
            yield from ((key, *path) for path in _paths(inner[0]))


def _fields(model: type[BaseModel]) -> dict[str, list[type[BaseModel]]]:
    """Each key, with the models that its value may hold."""
    return {f.alias or name: list(_models_in(f.annotation)) for name, f in model.model_fields.items()}


def _models_in(annotation: object) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _models_in(argument)
