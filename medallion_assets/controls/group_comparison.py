"""Compares a Gold table, group by group, with the groups that its source rows give."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from medallion_assets.contracts.sql import expressions
from medallion_assets.contracts.sql.quoting import any_of, names, quote
from medallion_assets.controls.join_trace import JoinTrace
from medallion_assets.controls.measurement import FLOAT_PRECISION, SAMPLES, Control, counted
from medallion_assets.controls.null_inputs import null_input_count
from medallion_assets.lakehouse.checksums import hash_sum, row_hash
from resources.engine import rows

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_FLOAT_TYPES = ("double", "float")


def expected_groups(trace: JoinTrace) -> "DataFrame":
    """The Gold rows that are due, each with its source `_rows` and the `_nulls_<n>` of each measure."""
    resolved = trace.resolved
    counts = {}
    for index, measure in enumerate(resolved.spec.measures):
        counts[f"_nulls_{index}"] = null_input_count(resolved, measure)
    counts["_rows"] = "count(*)"
    return resolved.engine.sql(resolved.grouped(trace.kept, counts))


def gold_types(expected: "DataFrame") -> dict[str, str]:
    """The columns that the table should have: those of `expected_groups`, without the counts."""
    return {name: kind for name, kind in expected.dtypes if not name.startswith("_")}


class GroupComparison:
    """Runs one query when it is made, and another for samples only where a control fails."""

    def __init__(
        self, trace: JoinTrace, types: Mapping[str, str], expected: "DataFrame", table: "DataFrame"
    ) -> None:
        self._engine = trace.resolved.engine
        self._dimensions = trace.resolved.dimensions
        self._measures = list(enumerate(trace.spec.measures))
        self._types = types
        self._groups = self._side_by_side(expected, table)
        self._summary = self._summarise()

    @property
    def content(self) -> dict[str, Any]:
        """The number of the table's rows, and their digest."""
        return {"rows": self._summary["table_rows"], "digest": self._summary["digest"]}

    def controls(self) -> Iterator[Control]:
        summary = self._summary
        source_rows = summary["source_rows"]
        fault = "Groups occur more than once."
        yield counted("structure.keys", summary["duplicates"], summary["table_rows"], fault)

        nulls = sum(summary[f"nulls_{index}"] for index, _ in self._measures)
        with_nulls = [measure.name for index, measure in self._measures if summary[f"nulls_{index}"]]
        fault = f"NULLs go into {', '.join(with_nulls)}. Correct them, or say `nulls: allow`."
        yield counted("fidelity.null_inputs", nulls, source_rows, fault)

        fault = "Groups are on one side only."
        yield counted(
            "fidelity.groups", summary["_one_sided"], source_rows, fault, self._samples("_one_sided")
        )

        differing = [measure.name for index, measure in self._measures if summary[f"differs_{index}"]]
        fault = f"The measures {', '.join(differing)} differ from the source."
        yield counted("fidelity.measures", summary["_differs"], source_rows, fault, self._samples("_differs"))

    def grand_totals(self) -> Iterator[Control]:
        """Only exact sums and counts add up. Other measures are compared group by group alone."""
        summary = self._summary
        for index, measure in self._measures:
            if f"due_{index}" not in summary or self._types[measure.name] in _FLOAT_TYPES:
                continue
            due = summary[f"due_{index}"]
            held = summary[f"held_{index}"]
            samples = [f"source {due}, Gold {held}"]
            fault = "The totals differ."
            yield counted(f"total.{measure.name}", abs(due - held), summary["source_rows"], fault, samples)

    def _side_by_side(self, expected: "DataFrame", table: "DataFrame") -> "DataFrame":
        """One row for each group of either side, with its dimensions and these:

        `_due`, `_held`            how many rows the source gives for it, and how many the table holds
        `_due_<n>`, `_held_<n>`    each measure, on either side
        `_rows`, `_nulls_<n>`      from `expected_groups`
        `_hash`                    the hash of the table's row
        `_one_sided`               whether one side lacks it
        `_differs_<n>`, `_differs` whether both have it, and this measure or any measure differs
        """
        dimensions = [quote(name) for name in self._dimensions]

        # 1. The rows of both sides, one below the other. Each leaves the other side's columns empty.
        from_source = list(dimensions)
        from_table = list(dimensions)
        for index, measure in self._measures:
            from_source += [
                f"{quote(measure.name)} AS _due_{index}",
                f"NULL AS _held_{index}",
                f"_nulls_{index}",
            ]
            from_table += ["NULL", quote(measure.name), "0"]
        from_source += ["1 AS _due", "0 AS _held", "_rows", "NULL AS _hash"]
        from_table += ["0", "1", "0", row_hash(self._types)]
        stacked = f"""SELECT {", ".join(from_source)} FROM expected
            UNION ALL SELECT {", ".join(from_table)} FROM candidate"""

        # 2. Folded into one row for each group. Unlike in a join, a group with a NULL finds its partner.
        select = list(dimensions)
        for index, _ in self._measures:
            for column in (f"_due_{index}", f"_held_{index}", f"_nulls_{index}"):
                select.append(f"max({column}) AS {column}")
        select += ["sum(_due) AS _due", "sum(_held) AS _held", "sum(_rows) AS _rows", "max(_hash) AS _hash"]
        query = f"SELECT {', '.join(select)} FROM ({stacked})"
        if dimensions:
            query += f" GROUP BY {names(self._dimensions)}"
        groups = self._engine.sql(query, expected=expected, candidate=table)

        # 3. What is wrong with each measure, and then with the group.
        by_measure = []
        for index, measure in self._measures:
            is_equal = _is_equal(index, self._types[measure.name])
            by_measure.append(f"_due > 0 AND _held > 0 AND NOT {is_equal} AS _differs_{index}")
        any_differs = any_of(f"_differs_{index}" for index, _ in self._measures)
        by_group = ["_due = 0 OR _held = 0 AS _one_sided", f"{any_differs} AS _differs"]
        return groups.selectExpr("*", *by_measure).selectExpr("*", *by_group)

    def _summarise(self) -> dict[str, Any]:
        aggregates = {
            "source_rows": "sum(_rows)",
            "table_rows": "sum(_held)",
            "duplicates": "sum(greatest(_held - 1, 0))",
            "_one_sided": "count_if(_one_sided)",
            "_differs": "count_if(_differs)",
            "digest": hash_sum("_hash"),
        }
        for index, measure in self._measures:
            aggregates[f"nulls_{index}"] = f"sum(_nulls_{index})"
            aggregates[f"differs_{index}"] = f"count_if(_differs_{index})"
            if measure.expression and expressions.is_additive(measure.expression):
                aggregates[f"due_{index}"] = f"sum(_due_{index})"
                aggregates[f"held_{index}"] = f"sum(_held_{index})"
        select = [f"coalesce({sql}, 0) AS {name}" for name, sql in aggregates.items()]
        return rows(self._groups.selectExpr(*select))[0]

    def _samples(self, flag: str) -> list[str]:
        """The first groups for which the column `flag` is true, in words."""
        if not self._summary[flag]:
            return []
        order = [quote(name) for name in self._dimensions or ["_due"]]
        first_groups = self._groups.where(flag).orderBy(*order).limit(SAMPLES)
        return [self._describe(group) for group in rows(first_groups)]

    def _describe(self, group: Mapping[str, Any]) -> str:
        name = ", ".join(f"{dimension}={group[dimension]}" for dimension in self._dimensions) or "the total"
        figures = [
            f"{measure.name} is {group[f'_held_{index}']} for {group[f'_due_{index}']}"
            for index, measure in self._measures
            if group[f"_differs_{index}"]
        ]
        if figures:
            return f"{name}: {', '.join(figures)}"
        if group["_due"]:
            return f"{name}: only in the source"
        return f"{name}: only in Gold"


def _is_equal(index: int, kind: str) -> str:
    """SQL: whether this measure is the same on both sides. Floats need only be close."""
    due = f"_due_{index}"
    held = f"_held_{index}"
    tests = [f"{due} <=> {held}"]
    if kind in _FLOAT_TYPES:
        tests.append(f"coalesce(abs({due} - {held}) <= {FLOAT_PRECISION} * greatest(abs({due}), 1), false)")
    return any_of(tests)
