"""What each audience may see, worked out from the product's YAML and from the rows themselves.

The writer marks the mart's rows in its own query. None of that is used here: each audience's condition is
put to the values of any row, such as one that was read back from a file. So is each `where` of a
template.
"""

from collections.abc import Iterable, Sequence
from decimal import Decimal
from itertools import product
from typing import Any

import pyarrow as pa

from medallion_assets.contracts.semantic_spec import Measure
from medallion_assets.contracts.sql import expressions
from medallion_assets.contracts.sql.quoting import enclose, quote
from medallion_assets.lakehouse.inputs import Inputs
from medallion_assets.semantics.report import Report, Row
from resources.engine import rows

# A row's values in the dimensions that the conditions read, as text.
_Values = tuple[str | None, ...]


class AudienceRules:
    """Call `judge` once with all rows, which takes one query, and then ask about each."""

    def __init__(self, report: Report, inputs: Inputs, mart_rows: Sequence[Row]) -> None:
        self._report = report
        self._audiences = report.product.consumer.audiences
        self._conditions = {name: each.rows for name, each in self._audiences.items() if each.rows}
        texts = [*self._conditions.values(), *report.cell_conditions]
        read = {name for text in texts for name in expressions.column_names(text)}
        self._columns = [each.name for each in report.model.dimensions if each.name.lower() in read]
        self._types = {name.lower(): kind for name, kind in inputs.versions[report.mart.name].columns.items()}
        self._with_empty_text = {name for name in self._columns if any(row[name] == "" for row in mart_rows)}
        # The values that each condition holds for, by its text.
        self._meeting: dict[str, set[_Values]] = {text: set() for text in texts}

    def hidden(self, audience: str) -> list[Measure]:
        names = [name.lower() for name in self._audiences[audience].hide]
        return [measure for measure in self._report.model.measures if measure.name.lower() in names]

    def judge(self, calculated: Iterable[Row], read_back: Iterable[Row]) -> None:
        distinct = {self._values(row) for row in calculated}
        for row in read_back:
            distinct.update(self._readings(row))
        if not self._meeting or not distinct:
            return
        asked = sorted(distinct, key=repr)
        columns = {"_id": pa.array(range(len(asked)))}
        typed = ["_id"]
        for index, name in enumerate(self._columns):
            columns[f"_text_{index}"] = pa.array([values[index] for values in asked], pa.string())
            typed.append(f"try_cast(_text_{index} AS {self._types[name.lower()]}) AS {quote(name)}")
        typed_rows = f"SELECT {', '.join(typed)} FROM asked"
        selects = [
            f"SELECT {number} AS _condition, _id FROM ({typed_rows}) WHERE {enclose(text)}"
            for number, text in enumerate(self._meeting)
        ]
        engine = self._report.workspace.engine
        texts = list(self._meeting)
        frame = engine.spark.createDataFrame(pa.table(columns))
        for found in rows(engine.sql(" UNION ALL ".join(selects), asked=frame)):
            self._meeting[texts[found["_condition"]]].add(asked[found["_id"]])

    def may_see(self, audience: str, calculated: Row) -> bool:
        """For a row of the mart or of the metric contract."""
        condition = self._conditions.get(audience)
        return condition is None or self._values(calculated) in self._meeting[condition]

    def by_cell_condition(self, calculated: Sequence[Row]) -> dict[str | None, list[Row]]:
        """Those of these rows that meet each `where` of the template. All stand under None."""
        values = [self._values(row) for row in calculated]
        matching: dict[str | None, list[Row]] = {None: list(calculated)}
        for text in self._report.cell_conditions:
            meeting = self._meeting[text]
            matching[text] = [row for row, own in zip(calculated, values, strict=True) if own in meeting]
        return matching

    def may_read(self, audience: str, read_back: Row) -> bool:
        """For a row of a file. One that lacks a column can't be judged, and fails for that."""
        if audience not in self._conditions or not read_back.keys() >= set(self._columns):
            return True
        return not self._meeting[self._conditions[audience]].isdisjoint(self._readings(read_back))

    def _values(self, row: Row) -> _Values:
        return tuple(_as_text(row.get(name)) for name in self._columns)

    def _readings(self, row: Row) -> Iterable[_Values]:
        """A file can't tell NULL from empty text, so an empty cell may be either where the mart has both."""
        choices: list[_Values] = []
        for name, text in zip(self._columns, self._values(row), strict=True):
            if text is None and name in self._with_empty_text:
                choices.append((None, ""))
            else:
                choices.append((text,))
        return product(*choices)


def _as_text(value: Any) -> str | None:
    if value is None:
        return None
    return f"{value:f}" if isinstance(value, Decimal) else str(value)
