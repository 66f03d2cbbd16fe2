"""The values that records are made of, and the one way a record becomes bytes."""

import hashlib
import json
import re
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from enum import StrEnum
from typing import Annotated, Any, Literal, TypeVar

import rfc8785
from pydantic import (
    AfterValidator,
    AwareDatetime,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    WithJsonSchema,
)


class Tier(StrEnum):
    """Levels of assurance. They compare in order: `Tier.T1 < Tier.T2`."""

    T0 = "T0"
    T1 = "T1"
    T2 = "T2"
    T3 = "T3"
    T4 = "T4"

    @property
    def below(self) -> "Tier":
        return max((tier for tier in Tier if tier < self), default=Tier.T0)

    @property
    def above(self) -> "Tier | None":
        return min((tier for tier in Tier if tier > self), default=None)


class Verdict(StrEnum):
    """In order of precedence: the first one that applies is the verdict."""

    BLOCKED = "BLOCKED"
    NOT_PROVEN = "NOT_PROVEN"
    EXPIRED = "EXPIRED"
    CONDITIONAL = "CONDITIONAL"
    PASS = "PASS"

    @property
    def rank(self) -> int:
        """Lower is worse."""
        return list(Verdict).index(self)

    @property
    def acceptable(self) -> bool:
        return self in (Verdict.PASS, Verdict.CONDITIONAL)


class GateKind(StrEnum):
    SOURCE_TO_STAGING = "source_to_staging"
    STAGING_TO_INTERMEDIATE = "staging_to_intermediate"
    INTERMEDIATE_TO_MART = "intermediate_to_mart"
    MART_TO_CONSUMER = "mart_to_consumer"


class Criticality(StrEnum):
    LOW = "low"
    MEDIUM = "medium"
    HIGH = "high"
    CRITICAL = "critical"


class Value(BaseModel):
    """A part of a record."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True, use_attribute_docstrings=True)


class Record(Value):
    """A value that is stored or exchanged by itself, and so names its format."""

    schema_version: Literal[1] = 1


def document(value: BaseModel) -> dict[str, Any]:
    """JSON data. Absent fields are left out, so a later optional field changes no earlier bytes."""
    return value.model_dump(mode="json", exclude_none=True)


def canonical(value: BaseModel) -> bytes:
    return rfc8785.dumps(document(value))


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def digest(value: BaseModel) -> str:
    return sha256(canonical(value))


def stamp(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat(timespec="seconds").replace("+00:00", "Z")


def plain(number: Decimal) -> str:
    return format(number, "f")


_UNITS = {
    "d": timedelta(days=1),
    "h": timedelta(hours=1),
    "m": timedelta(minutes=1),
    "s": timedelta(seconds=1),
}
_DURATION = r"^([1-9][0-9]{0,4})([dhms])$"


def quantity(count: int, one: str, many: str | None = None) -> str:
    """`1 row` and `1,200 rows`. Where more than an s differs, give both: `row fails`, `rows fail`."""
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def span(duration: timedelta) -> str:
    """A duration in its largest whole unit, such as `90d`."""
    unit = next((unit for unit, size in _UNITS.items() if not duration % size), "s")
    return f"{duration // _UNITS[unit]}{unit}"


def _duration(value: object) -> timedelta:
    text = span(value) if isinstance(value, timedelta) else str(value)
    if not (match := re.fullmatch(_DURATION, text)):
        raise ValueError("expected a duration such as 30s, 15m, 24h or 90d")
    return int(match[1]) * _UNITS[match[2]]


def _in_utc(moment: datetime) -> datetime:
    # The bounds leave room to add any duration without overflow.
    if not 1900 <= moment.year <= 9000:
        raise ValueError("expected a time between the years 1900 and 9000")
    return moment.astimezone(UTC)


def _printable(number: Decimal) -> Decimal:
    if abs(number.adjusted()) > 80:
        raise ValueError("expected a number of at most 80 digits")
    return Decimal(plain(number))


_Item = TypeVar("_Item")


def _ordered(items: tuple[_Item, ...]) -> tuple[_Item, ...]:
    def key(item: _Item) -> str:
        return json.dumps(document(item) if isinstance(item, BaseModel) else item, sort_keys=True)

    distinct = {key(item): item for item in items}
    return tuple(distinct[text] for text in sorted(distinct))


Unordered = Annotated[tuple[_Item, ...], AfterValidator(_ordered)]
"""A set, kept sorted so that the order in which it was given never reaches a hash."""

Name = Annotated[str, Field(min_length=1, pattern=r"\S")]
Sha256 = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
PublicKey = Annotated[str, Field(pattern=r"^ed25519:[0-9a-f]{64}$")]
Count = Annotated[int, Field(ge=0, lt=2**53)]
Timestamp = Annotated[AwareDatetime, AfterValidator(_in_utc)]
Number = Annotated[Decimal, AfterValidator(_printable), PlainSerializer(plain, when_used="json")]
Quantity = Annotated[
    Decimal, Field(ge=0), AfterValidator(_printable), PlainSerializer(plain, when_used="json")
]
Duration = Annotated[
    timedelta,
    BeforeValidator(_duration),
    PlainSerializer(span, when_used="json"),
    WithJsonSchema({"type": "string", "pattern": _DURATION}),
]
Version = Annotated[Name, BeforeValidator(lambda value: str(value) if type(value) is int else value)]
"""Text. YAML reads `version: 2` as a number, so a whole number is taken too."""
