"""What every model of a YAML file shares."""

import hashlib
import json
import re
from datetime import timedelta
from decimal import Decimal
from typing import Annotated, Literal
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, WithJsonSchema

_DAYS = {"d": 1, "w": 7, "y": 366}


class Model(BaseModel):
    """Frozen, and strict about unknown keys. A field's description is its entry in the reference."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True, defer_build=True)

    def meaning(self, *without: str) -> dict[str, object]:
        """The keys that differ from their defaults, so that a key added later changes no stored hash."""
        return self.model_dump(mode="json", exclude_defaults=True, exclude=set(without))


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()


def _shaped(pattern: str, wanted: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"{text!r} is not {wanted}")
        return text

    return AfterValidator(check)


def _zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError(f"{name!r} is not a time zone; use a name such as Europe/Prague") from None
    return name


def _listed(value: object) -> object:
    return [value] if isinstance(value, str) else value


def period(text: str) -> timedelta:
    """The length of a `Period`. A year counts as 366 days, so that it is never too short."""
    return timedelta(days=int(text[:-1]) * _DAYS[text[-1]])


def allowance(share: str, total: int) -> Decimal:
    """How many of `total` rows a `Share` allows."""
    return Decimal(share[:-1]) * total / 100 if share.endswith("%") else Decimal(share)


Name = Annotated[
    str, _shaped(r"[A-Za-z][A-Za-z0-9_]{0,127}", "a name: use letters, digits and _, and start with a letter")
]
Owner = Annotated[
    str, _shaped(r"team:[A-Za-z0-9_]+|[\w.%+-]+@[\w.-]+\.\w{2,}", "an owner: write team:name or an email")
]
Period = Annotated[str, _shaped(r"[1-9]\d{0,3}[dwy]", "a period such as 30d, 8w or 7y")]
Share = Annotated[
    str,
    _shaped(r"\d+|(\d\d?(\.\d+)?|100)%", "a count such as 10 or a share such as 5%"),
    WithJsonSchema({"type": ["string", "integer"]}),
]
Classification = Literal["public", "internal", "confidential", "restricted"]
"""From the least sensitive to the most."""
Zone = Annotated[str, AfterValidator(_zone)]
Texts = Annotated[
    tuple[str, ...],
    BeforeValidator(_listed),
    WithJsonSchema({"type": ["array", "string"], "items": {"type": "string"}}),
]
