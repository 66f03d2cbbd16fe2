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
        """The next tier down. T0 stays T0."""
        return max((tier for tier in Tier if tier < self), default=Tier.T0)

    @property
    def above(self) -> "Tier | None":
        """The next tier up, or None for T4."""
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
        """Whether the report may be relied on."""
        return self in (Verdict.PASS, Verdict.CONDITIONAL)


class GateKind(StrEnum):
    SOURCE_TO_STAGING = "source_to_staging"
    STAGING_TO_INTERMEDIATE = "staging_to_intermediate"
    INTERMEDIATE_TO_MART = "intermediate_to_mart"
    MART_TO_CONSUMER = "mart_to_consumer"


class GateRole(StrEnum):
    MODEL_INPUT = "model_input"
    MODEL_LOOKUP = "model_lookup"
    RECONCILIATION_SIDE = "reconciliation_side"
    RECONCILIATION_BREAKS = "reconciliation_breaks"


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
    """The RFC 8785 bytes of a value, which are what is hashed and signed."""
    return rfc8785.dumps(document(value))


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def digest(value: BaseModel) -> str:
    """The SHA-256 of a value's canonical bytes."""
    return sha256(canonical(value))


def short_hash(full_hash: str) -> str:
    """Enough of a hash for a person to tell it from others."""
    return full_hash[:12]


def stamp(moment: datetime) -> str:
    """A time in UTC, to the second, such as `2031-03-04T09:00:00Z`."""
    return moment.astimezone(UTC).isoformat(timespec="seconds").replace("+00:00", "Z")


def plain(number: Decimal) -> str:
    """A number with no exponent: `1000` for `1E+3`."""
    return format(number, "f")


# The largest first.
_UNITS = {
    "d": timedelta(days=1),
    "h": timedelta(hours=1),
    "m": timedelta(minutes=1),
    "s": timedelta(seconds=1),
}
_DURATION = r"^([1-9][0-9]{0,4})([dhms])$"
_MAX_DIGITS = 80


def quantity(count: int, one: str, many: str | None = None) -> str:
    """`1 row` and `1,200 rows`. Where more than an s differs, give both: `row fails`, `rows fail`."""
    if count == 1:
        return f"{count:,} {one}"
    plural = many or f"{one}s"
    return f"{count:,} {plural}"


def span(duration: timedelta) -> str:
    """A duration in its largest whole unit, such as `90d`."""
    for unit, size in _UNITS.items():
        if duration % size == timedelta(0):
            return f"{duration // size}{unit}"
    return f"{duration // _UNITS['s']}s"


def _duration(value: object) -> timedelta:
    # A `timedelta` goes through its text too, so that the same limits hold for both.
    if isinstance(value, timedelta):
        value = span(value)
    match = re.fullmatch(_DURATION, str(value))
    if match is None:
        raise ValueError("expected a duration such as 30s, 15m, 24h or 90d")
    count, unit = match.groups()
    return int(count) * _UNITS[unit]


def _in_utc(moment: datetime) -> datetime:
    # The bounds leave room to add any duration without overflow.
    if not 1900 <= moment.year <= 9000:
        raise ValueError("expected a time between the years 1900 and 9000")
    return moment.astimezone(UTC)


def _printable(number: Decimal) -> Decimal:
    """Refuses a number such as `1e999999`, which is short to give but huge once written out."""
    if abs(number.adjusted()) > _MAX_DIGITS:
        raise ValueError(f"expected a number of at most {_MAX_DIGITS} digits")
    return Decimal(plain(number))


def _whole_number_as_text(value: object) -> object:
    # Not `isinstance`, which would also take `true`.
    if type(value) is int:
        return str(value)
    return value


_Item = TypeVar("_Item")
_SORTED_JSON = json.JSONEncoder(sort_keys=True)


def _sort_key(item: object) -> str:
    if isinstance(item, BaseModel):
        item = document(item)
    return _SORTED_JSON.encode(item)


def _sorted_set(items: tuple[_Item, ...]) -> tuple[_Item, ...]:
    if len(items) < 2:
        return items
    distinct = {_sort_key(item): item for item in items}
    return tuple(distinct[key] for key in sorted(distinct))


Unordered = Annotated[tuple[_Item, ...], AfterValidator(_sorted_set)]
"""A set, kept sorted so that the order in which it was given never reaches a hash."""

OMITTED_IF_EMPTY = Field(exclude_if=lambda value: not value)
"""For a field that format 1 did not have: while it is empty, a record has the bytes that it had then."""

Name = Annotated[str, Field(min_length=1, pattern=r"\S")]
Sha256 = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
PublicKey = Annotated[str, Field(pattern=r"^ed25519:[0-9a-f]{64}$")]
# RFC 8785 writes numbers as doubles, which are exact only up to this.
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
Version = Annotated[Name, BeforeValidator(_whole_number_as_text)]
"""Text. YAML reads `version: 2` as a number, so a whole number is taken too."""
