"""The names in a project's YAML that reach Dagster, in the forms that Dagster takes."""

import keyword
import re
from typing import Annotated

from pydantic import AfterValidator, WithJsonSchema

from medallion_assets.contracts.base import Name, Texts, shaped

_RESERVED = {
    *keyword.kwlist,
    *("context", "conf", "config", "meta", "input", "output", "type", "bool", "dict", "float", "int", "str"),
    *("arg_dict", "input_arg_dict", "output_arg_dict"),
}


def input_name(key: str) -> str:
    """What Dagster calls the asset with this key among the inputs of a step."""
    return re.sub(r"[/.-]", "_", key)


def _not_reserved(name: str) -> str:
    if name in _RESERVED:
        raise ValueError(f"Dagster keeps the name {name!r} for itself. Choose another")
    return name


def _taken_by_dagster(owner: str) -> str:
    if not owner.startswith("team:") and not re.fullmatch(r"\w.*@[^_]+\.[A-Za-z]{2,7}", owner):
        raise ValueError(
            f"Dagster does not take {owner!r} for an email: it must start with a letter or digit, have no _ "
            "in its domain, and end in 2 to 7 letters. Write team:name"
        )
    return owner


def _asset_keys(keys: tuple[str, ...]) -> tuple[str, ...]:
    for key in keys:
        if not re.fullmatch(r"[\w.-]+(/[\w.-]+)*", key, re.ASCII):
            raise ValueError(
                f"{key!r} is not an asset key. Use letters, digits, _, - and ., with / between parts"
            )
        _not_reserved(input_name(key))
    return tuple(dict.fromkeys(keys))


Owner = Annotated[
    str,
    shaped(r"team:\w+|[\w.%+-]{1,64}@[\w.-]{1,255}\.\w{2,63}", "an owner. Write team:name or an email"),
    AfterValidator(_taken_by_dagster),
    WithJsonSchema({"type": ["string"], "x-kind": "owner"}),
]
ScheduleName = Annotated[Name, AfterValidator(_not_reserved)]
AssetKeys = Annotated[Texts, AfterValidator(_asset_keys)]
