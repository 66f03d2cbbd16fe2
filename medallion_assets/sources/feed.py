"""What a feed's deliveries have settled where its contract is silent. It is read from their receipts.

Spark's workers import this module, so it needs only the standard library.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from medallion_assets.sources.reading import Reading

CONVENTIONS = ("decimal", "date_order")
# An option and a column. Under `_ANY_COLUMN` stands what a contract declared for all.
_Topic = tuple[str, str]
_ANY_COLUMN = ""


@dataclass
class Feed:
    """Built by `add`, from the oldest live delivery to the newest."""

    settled: dict[_Topic, str] = field(default_factory=dict)
    """What the first delivery showed that showed anything."""
    latest: dict[_Topic, str] = field(default_factory=dict)
    """What the last one showed."""
    marks: dict[str, list[str]] = field(default_factory=dict)
    """For each column of amounts, the currencies and signs that its last delivery wrote beside them."""
    statements: dict[str, list[tuple[str, Mapping[str, Any]]]] = field(default_factory=dict)
    """By account: the bank statements that were loaded, each with the name of its file."""
    is_overruled: bool = False
    """A person has asked for the file, so its own values count for more than the feed."""

    @classmethod
    def of(cls, dialects: Iterable[tuple[str, Mapping[str, Any]]]) -> "Feed":
        feed = cls()
        for file, dialect in dialects:
            feed.add(file, dialect)
        return feed

    @classmethod
    def as_it_was_for(cls, dialect: Mapping[str, Any]) -> "Feed":
        """A feed under which the file with this receipt reads as it did."""
        statements = dialect.get("statements", ())
        own = {statement["hash"] for statement in statements if not statement["is_repeat"]}
        from_others = [{**each, "is_repeat": False} for each in statements if each["hash"] not in own]
        feed = cls.of([("", {**dialect, "not_shown": (), "statements": from_others})])
        feed.is_overruled = True
        return feed

    def add(self, file: str, dialect: Mapping[str, Any]) -> None:
        for option in CONVENTIONS:
            for column, convention in _shown(dialect, option).items():
                self.settled.setdefault((option, column), convention)
                self.latest[option, column] = convention
        self.marks |= dialect.get("marks", {})
        for statement in dialect.get("statements", ()):
            if not statement["is_repeat"]:
                self.statements.setdefault(statement["account"], []).append((file, statement))

    def convention(self, option: str, column: str) -> str | None:
        """The column's own, or else the one on which all others agree."""
        return _looked_up(self.settled, option, column)

    def is_in_doubt(self, option: str, column: str) -> bool:
        """Whether the last delivery that showed a convention went against the settled one."""
        return _looked_up(self.latest, option, column) != self.convention(option, column)

    def may_overturn(self, reading: Reading, known_to_it: object) -> bool:
        """Whether a file could read otherwise now than under the `conventions` that it was read with."""
        if self.conventions == known_to_it:
            return False
        if reading.rejected:
            return reading.has_two_readings
        for option in CONVENTIONS:
            applied = reading.dialect.get(option)
            if not isinstance(applied, dict):  # The contract declares it.
                continue
            for column, convention in applied.items():
                is_settled_otherwise = self.convention(option, column) not in (None, convention)
                if is_settled_otherwise or self.is_in_doubt(option, column):
                    return True
        return False

    @property
    def conventions(self) -> list[list[tuple[_Topic, str]]]:
        """All that decides how a value with two readings is read."""
        return [sorted(self.settled.items()), sorted(self.latest.items())]


def _shown(dialect: Mapping[str, Any], option: str) -> dict[str, str]:
    """By column. What a file took over from its feed, or is divided on, is no evidence."""
    applied = dialect.get(option) or {}
    if isinstance(applied, str):
        return {_ANY_COLUMN: applied}
    taken_over = dialect.get("not_shown", ())
    return {column: value for column, value in applied.items() if value and column not in taken_over}


def _looked_up(conventions: Mapping[_Topic, str], option: str, column: str) -> str | None:
    if (option, column) in conventions:
        return conventions[option, column]
    of_others = {value for (other_option, _), value in conventions.items() if other_option == option}
    return of_others.pop() if len(of_others) == 1 else None
