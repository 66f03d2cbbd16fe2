"""Types values that belong to no file, such as a table's. Each is read alone."""

from typing import NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from medallion_assets.sources.files.amount_marks import framed
from medallion_assets.sources.files.arrays import Integers, Mask, as_mask, null_unless, present
from medallion_assets.sources.files.batches import Cells
from medallion_assets.sources.files.column_reader import ColumnReader
from medallion_assets.sources.files.conventions import Conventions
from medallion_assets.sources.files.plan import ReadPlan


class _EachValueAlone(Conventions):
    def __init__(self, plan: ReadPlan, point_is_certain: bool) -> None:
        super().__init__(plan.feed)
        self._point_is_certain = point_is_certain

    def choose(
        self, column: str, option: str, readings: dict[str, pa.Array], text: pa.Array, rows: Integers
    ) -> tuple[pa.Array, Mask]:
        first, *others = readings.values()
        if not others:
            return first, np.zeros(len(text), dtype=bool)
        disputed = as_mask(pc.not_equal(first, others[0]))
        if option == "decimal":
            if self._point_is_certain:
                disputed &= as_mask(pc.match_substring(text, ","))
            # A decimal comma must be declared, or the same column's `1.000` would be read as one.
            disputed |= present(others[0]) & ~present(first)
        return null_unless(pc.coalesce(first, others[0]), ~disputed), disputed


def read_each(text: pa.Array, plan: ReadPlan, point_is_certain: bool) -> pa.StructArray:
    """Each `value` in the type of the plan's one column, or the `reason` why it has none."""
    (column,) = plan.columns
    text = text.cast(pa.string())
    reader = ColumnReader(column, plan, _EachValueAlone(plan, point_is_certain))
    reader.rejects_short_years = False
    # Whether a mark may be dropped depends on the other rows, so here none is dropped unasked.
    reader.refuses_credits = not column.keys.unmarked
    frames, _, _ = framed(text)
    reader.refused_currencies = tuple(frame.currency for frame in frames if frame and frame.currency)
    reader.currency_reason = "bears a currency, which its type would drop; take that off in SQL"
    typed = reader.read(Cells(text), np.arange(len(text)))
    reasons = pa.nulls(len(text), pa.string()) if typed.reasons is None else typed.reasons
    return pa.StructArray.from_arrays([typed.values, reasons], ["value", "reason"])


def no_file(*_: object) -> NoReturn:
    raise AssertionError("A plan for single values opens no file.")
