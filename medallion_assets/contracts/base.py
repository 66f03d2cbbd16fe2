"""What every model of a YAML file shares."""

import glob
import hashlib
import json
import re
import unicodedata
from collections.abc import Callable
from datetime import timedelta
from decimal import Decimal
from typing import Annotated, Literal
from zoneinfo import ZoneInfo, available_timezones

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, ValidationInfo, WithJsonSchema

from medallion_assets.contracts.faults import closest
from resources.errors import UsageError
from resources.locations import Location, is_s3, local_path

_DAYS = {"d": 1, "w": 7, "y": 366}


class Model(BaseModel):
    """Frozen, and strict about unknown keys. A field's description is its entry in the reference."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True, defer_build=True)

    def meaning(self, *without: str) -> dict[str, object]:
        """The keys that differ from their defaults, so that a key added later changes no stored hash."""
        return self.model_dump(mode="json", exclude_defaults=True, exclude=set(without))


def digest(*parts: object) -> str:
    """A hash of JSON values. Stored definitions and keys are made with it, so it must stay as it is."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()


def without_accents(text: str) -> str:
    decomposed = unicodedata.normalize("NFKD", text)
    return "".join(character for character in decomposed if not unicodedata.combining(character))


def shaped(pattern: str, wanted: str) -> AfterValidator:
    """Checks text against a pattern. `wanted` says in words what that is."""

    def check(text: str) -> str:
        if not re.fullmatch(pattern, text, re.ASCII):
            raise ValueError(f"{text!r} is not {wanted}")
        return text

    return AfterValidator(check)


def _text(kind: str, *types: str) -> WithJsonSchema:
    """The reference calls the type by its `x-kind`. There is no pattern, as `${VAR}` would not match it."""
    return WithJsonSchema({"type": ["string", *types], "x-kind": kind})


def _zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError, ImportError, TypeError):
        example = closest(name, available_timezones()) or "Europe/Prague"
        raise ValueError(f"{name!r} is not a time zone. Write a name such as {example}") from None
    return name


def check_address(text: str) -> str:
    """Refuses a URL that Assay can't reach. The message leaves the address out, as it may hold a password."""
    return _checked_by(Location.of, text)


def _check_local_address(text: str) -> str:
    return _checked_by(local_path, text)


def _checked_by(parse: Callable[[str], object], text: str) -> str:
    try:
        parse(text)
    except UsageError as error:
        raise ValueError(f"{error.cause} {error.remedy}".removesuffix(".")) from None
    return text


def _not_also_a_folder(text: str, info: ValidationInfo) -> str:
    """Release 0.1.0 took `file:///lake` for the folder `file:/lake` in the project.

    To pass over such a folder would start an empty lakehouse, and publish a report that lacks its rows.
    """
    if info.context is None or not (text.lower().startswith("file:/") or is_s3(text)):
        return text
    root = info.context["root"]
    if (root / text).exists() or glob.glob(text, root_dir=root, recursive=True):  # noqa: PTH207 - takes any pattern
        inside = (root / text).relative_to(root)
        raise ValueError(
            f"this URL names {Location.of(text)}, but the project holds {inside}, which Assay 0.1.0 took it "
            f"for. Move that to where the URL points, or keep it by writing ./{inside}"
        )
    return text


def listed(value: object) -> object:
    return [value] if isinstance(value, str | int) else value


def period(text: str) -> timedelta:
    """The length of a `Period`. A year counts as 366 days, so that it is never too short."""
    return timedelta(days=int(text[:-1]) * _DAYS[text[-1]])


def allowance(share: str, total: int) -> Decimal:
    """How many of `total` rows a `Share` allows."""
    return Decimal(share[:-1]) * total / 100 if share.endswith("%") else Decimal(share)


Name = Annotated[
    str,
    shaped(r"[A-Za-z]\w{0,127}", "a name. Use letters, digits and _, and start with a letter"),
    _text("name"),
]
Period = Annotated[str, shaped(r"[1-9]\d{0,3}[dwy]", "a period such as 30d, 8w or 7y"), _text("period")]
Share = Annotated[
    str,
    shaped(r"\d+|(\d\d?(\.\d+)?|100)%", "a count such as 10 or a share such as 5%"),
    _text("count or share", "integer"),
]
Address = Annotated[str, AfterValidator(check_address), AfterValidator(_not_also_a_folder)]
"""A path from the project's root, an absolute path, or a URL."""
LocalAddress = Annotated[str, AfterValidator(_check_local_address), AfterValidator(_not_also_a_folder)]
Classification = Literal["public", "internal", "confidential", "restricted"]
"""From the least sensitive to the most."""
Zone = Annotated[str, AfterValidator(_zone), _text("time zone")]
Texts = Annotated[
    tuple[str, ...],
    BeforeValidator(listed),
    WithJsonSchema(
        {"type": ["array", "string", "number"], "items": {"type": ["string", "number"]}, "x-kind": "texts"}
    ),
]
