"""`CursorReader`: the rows of a source that the live deliveries do not hold yet.

Each receipt keeps the cursor's highest value, the mark, with the database's figures for all its rows. The
next run reads from the mark on, and takes the rows past it if the others still give those figures. If they do
not, it reads all rows and subtracts those that are held.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property
from typing import TYPE_CHECKING, Any

from certification.values import quantity
from medallion_assets.contracts.base import digest
from medallion_assets.contracts.datasets import Bronze
from medallion_assets.contracts.faults import nearest
from medallion_assets.contracts.sql.quoting import literal, quote
from medallion_assets.lakehouse.currencies import added, negated
from medallion_assets.lakehouse.deliveries import Delivery
from medallion_assets.lakehouse.workspace import Workspace
from medallion_assets.sources.frame_rows import FrameRows, content_hash
from medallion_assets.sources.jdbc.database import Database
from medallion_assets.sources.jdbc.extract import INTEGERS, TEMPORAL, Extract, as_stored, extract, figures
from medallion_assets.sources.jdbc.held_rows import HeldRows
from resources.engine import rows
from resources.errors import DataError

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_CURSOR_TYPES = (*INTEGERS, *TEMPORAL, "decimal")
_NUMBER = re.compile(r"-?\d+(\.\d+)?")


@dataclass(frozen=True)
class Increment:
    """The rows of one delivery, and what its receipt is to say of them."""

    frame: "DataFrame"
    dialect: dict[str, Any]
    problem: str | None = None
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class CursorReader:
    workspace: Workspace
    bronze: Bronze
    database: Database
    live: Sequence[Delivery]
    """In the order in which Silver applies them."""

    def new_rows(self) -> Increment:
        return self._past_the_mark() or self._by_comparison()

    def again(self, delivery: Delivery) -> Increment:
        """The rows up to its mark that no other delivery holds, to take its place."""
        mark = delivery.receipts[0].dialect.get("mark")
        read = extract(self.database)
        frame = read.frame
        if others := [each for each in self.live if each is not delivery]:
            frame = self._held(others, frame).missing()
        if mark and delivery.receipts[0].dialect.get("cursor") == self._cursor:
            frame = frame.where(f"({self._against('>', mark)}) IS NOT TRUE")
        # Its receipt has no basis, since it does not bring all that is new. So the next run compares.
        dialect = {"cursor": self._cursor, "mark": mark, "database": as_stored(read.of_source)}
        return Increment(self._in_order(frame), dialect, read.problem)

    def _past_the_mark(self) -> Increment | None:
        """None unless the rows up to the mark are still those that were delivered."""
        if not self.live:
            return None
        last = self.live[-1].receipts[0].dialect
        mark = last.get("mark")
        if not mark or last.get("basis") != self._basis(self.live[:-1]):
            return None
        read = extract(self.database, f"s.{self.database.quote(self._cursor)} >= {_as_constant(mark)}")
        if read.problem:
            return Increment(read.frame, {}, read.problem)

        past = read.frame.where(self._against(">", mark))
        up_to_mark = added([read.of_source, negated(figures(past, self.database.columns))])
        delivered = {label: Decimal(value) for label, value in last["database"].items()}
        if up_to_mark == delivered:
            is_complete = self._hash_at(mark, read.frame) == last["at_mark"]
        elif self.bronze.keys:
            # A row that was updated has moved past the mark, and taken its figures with it.
            superseded = self._held(self.live, past).superseded()
            is_complete = added([up_to_mark, superseded]) == delivered and self._are_held(mark, read.frame)
        else:
            is_complete = False
        if not is_complete:
            return None
        return Increment(self._in_order(past), self._position(read, "past the mark"))

    def _are_held(self, mark: str, frame: "DataFrame") -> bool:
        """Whether the rows at the mark are. Under a date, a row can change again and keep its cursor."""
        return self._held(self.live, frame.where(self._against("=", mark))).missing().isEmpty()

    def _by_comparison(self) -> Increment:
        read = extract(self.database)
        dialect = self._position(read, "whole")
        if read.problem or not self.live:
            return Increment(self._in_order(read.frame), dialect, read.problem)
        held = self._held(self.live, read.frame)
        missing = self._in_order(held.missing())
        gone = held.gone()
        if not gone:
            return Increment(missing, dialect)
        if not self.bronze.keys:
            return Increment(missing, dialect, self._would_double(gone))
        count = quantity(sum(gone.values()), "key that was loaded is", "keys that were loaded are")
        warning = f"{count} no longer in the database. A cursor delivers no deletes, so they still count."
        return Increment(missing, dialect, warnings=[warning])

    def _would_double(self, gone: dict[Delivery, int]) -> str:
        count = quantity(sum(gone.values()), "row that was loaded has", "rows that were loaded have")
        files = [delivery.file for delivery in gone]
        remedy = f"`assay files replace {self.bronze.name} {files[0]} --reason …`"
        if files[1:]:
            remedy += f", and likewise {quantity(len(files[1:]), 'more delivery', 'more deliveries')}"
        return (
            f"{count} changed or left the database, and with no keys a changed row would count twice. "
            f"Set primary_keys, or read the rows again with {remedy}."
        )

    def _position(self, read: Extract, how: str) -> dict[str, Any]:
        """What the next run goes by, once these rows have been loaded."""
        highest = f"CAST(max({quote(self._cursor)}) AS STRING) AS mark"
        mark = rows(read.frame.selectExpr(highest))[0]["mark"]
        return {
            "read": how,
            "cursor": self._cursor,
            "mark": mark,
            "at_mark": mark and self._hash_at(mark, read.frame),
            "database": as_stored(read.of_source),
            "basis": self._basis(self.live),
        }

    def _basis(self, earlier: Sequence[Delivery]) -> str:
        """A mark holds only for the same source, and while the deliveries before it are all live."""
        cursor_type = self.database.columns[self._cursor]
        return digest(self.database.options.selection(), cursor_type, [each.id for each in earlier])

    def _hash_at(self, mark: str, frame: "DataFrame") -> str:
        return content_hash(frame.where(self._against("=", mark)))

    def _against(self, operator: str, mark: str) -> str:
        """Spark's SQL that compares the cursor with a mark."""
        kind = self.database.columns[self._cursor]
        return f"{quote(self._cursor)} {operator} try_cast({literal(mark)} AS {kind})"

    def _in_order(self, frame: "DataFrame") -> "DataFrame":
        """Silver takes the last row of a key in a delivery for its newest."""
        return frame.orderBy(quote(self._cursor)).localCheckpoint()

    def _held(self, deliveries: Sequence[Delivery], frame: "DataFrame") -> HeldRows:
        typed = FrameRows(self.workspace.engine, self.bronze.contract, "The source", frame).typed()
        return HeldRows(self.workspace, self.bronze, deliveries, frame, typed)

    @cached_property
    def _cursor(self) -> str:
        """As the database spells it."""
        return cursor_column(self.database)


def cursor_column(database: Database) -> str:
    """The source's column that `cursor` names, in any letter case. Raises if it can't be a cursor."""
    wanted = str(database.options.cursor)
    columns = database.columns
    name = next((name for name in columns if name.lower() == wanted.lower()), None)
    if name is None:
        raise DataError(
            f"{database.place('cursor')}the source has no column {wanted!r}.", nearest(wanted, columns)
        )
    if columns[name].partition("(")[0] not in _CURSOR_TYPES:
        raise DataError(
            f"{database.place('cursor')}{name!r} is of the type {columns[name]}, which can't be a cursor.",
            "Name a column of exact numbers, dates or timestamps.",
        )
    return name


def _as_constant(mark: str) -> str:
    """In the database's SQL. It takes the text of a date or a time for the column's type."""
    if _NUMBER.fullmatch(mark):
        return mark
    return "'" + mark.replace("'", "''") + "'"
