"""Compares a Gold table, group by group, with the groups that its source rows give."""

from collections.abc import Callable, Iterator, Mapping
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from medallion_assets.contracts.semantic_spec import Measure
from medallion_assets.contracts.sql import expressions
from medallion_assets.contracts.sql.quoting import any_of, names, quote
from medallion_assets.controls import measure_currencies, ties, tolerances
from medallion_assets.controls.fault_lists import MOST_NAMED
from medallion_assets.controls.join_trace import JoinTrace
from medallion_assets.controls.measurement import FLOAT_PRECISION, Control, counted, warning
from medallion_assets.controls.null_inputs import null_input_count
from medallion_assets.lakehouse.checksums import hash_sum, row_hash
from resources.engine import rows

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_FLOAT_TYPES = ("double", "float")


def expected_groups(trace: JoinTrace) -> "DataFrame":
    """The Gold rows that are due, each with its source `_rows`, and these for each measure:

    `_nulls_<n>`  its missing inputs
    `_mixed_<n>`  whether its currencies are at fault
    `_tied_<n>`   whether a tie decides it
    """
    resolved = trace.resolved
    mixed = measure_currencies.currency_faults(resolved)
    counts = {}
    for index, measure in enumerate(resolved.spec.measures):
        counts[f"_nulls_{index}"] = null_input_count(resolved, measure)
        counts[f"_mixed_{index}"] = mixed.get(measure.name, "false")
        tied = ties.is_tied(measure.expression)
        counts[f"_tied_{index}"] = resolved.sql(tied) if tied else "false"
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
        self._resolved = trace.resolved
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

    @property
    def held_totals(self) -> dict[Measure, Any]:
        """The table's total of each measure that adds up exactly: no float, and not rounded by group."""
        return {
            measure: self._summary[f"held_{index}"]
            for index, measure in self._measures
            if self._adds_up(index, measure) and measure.scale is None
        }

    @property
    def rows_in_held_groups(self) -> int:
        """The source rows whose group the table has."""
        return int(self._summary["rows_in_held_groups"])

    def controls(self) -> Iterator[Control]:
        summary = self._summary
        source_rows = summary["source_rows"]
        fault = "Groups occur more than once."
        keys = counted("structure.keys", summary["duplicates"], summary["table_rows"], fault)
        yield keys.model_copy(update={"parameters": {"grain": ", ".join(self._dimensions) or "the total"}})

        nulls = sum(summary[f"nulls_{index}"] for index, _ in self._measures)
        with_nulls = [measure.name for index, measure in self._measures if summary[f"nulls_{index}"]]
        fault = f"NULLs go into {', '.join(with_nulls)}. Correct them, or say `nulls: allow`."
        allowed = [measure.name for _, measure in self._measures if measure.nulls == "allow"]
        control = counted("fidelity.null_inputs", nulls, source_rows, fault)
        yield control.model_copy(update={"parameters": {"nulls_allowed": ", ".join(allowed) or "none"}})

        yield self._on_groups("fidelity.groups", "_one_sided", "Groups are on one side only.", self._describe)

        control = self._on_groups("fidelity.measures", "_differs", self._measure_faults(), self._describe)
        exact = {measure.name: Decimal(0) for _, measure in self._measures}
        yield control.model_copy(update={"parameters": tolerances.as_parameters(exact)})

        mixed = [measure.name for index, measure in self._measures if summary[f"mixed_{index}"]]
        fault = f"The measures {', '.join(mixed)} {measure_currencies.FAULT}"
        control = self._on_groups("fidelity.currencies", "_mixed", fault, self._describe_currencies)
        parameters = measure_currencies.as_parameters(self._resolved)
        yield warning(control.model_copy(update={"parameters": parameters}))

    def grand_totals(self) -> Iterator[Control]:
        """Only exact sums and counts add up. Other measures are compared group by group alone."""
        summary = self._summary
        for index, measure in self._measures:
            if not self._adds_up(index, measure):
                continue
            due = summary[f"due_{index}"]
            held = summary[f"held_{index}"]
            samples = [f"source {due}, Gold {held}"]
            fault = "The totals differ."
            yield counted(f"total.{measure.name}", abs(due - held), summary["source_rows"], fault, samples)

    def _measure_faults(self) -> str:
        tied = [measure.name for index, measure in self._measures if self._summary[f"tied_{index}"]]
        differing = [measure.name for index, measure in self._measures if self._summary[f"differs_{index}"]]
        sentences = []
        if tied:
            sentences.append(f"The measures {', '.join(tied)} {ties.FAULT}")
        if others := [name for name in differing if name not in tied]:
            sentences.append(f"The measures {', '.join(others)} differ from the source.")
        return " ".join(sentences)

    def _adds_up(self, index: int, measure: Measure) -> bool:
        return f"due_{index}" in self._summary and self._types[measure.name] not in _FLOAT_TYPES

    def _side_by_side(self, expected: "DataFrame", table: "DataFrame") -> "DataFrame":
        """One row for each group of either side, with its dimensions and these:

        `_due`, `_held`            how many rows the source gives for it, and how many the table holds
        `_due_<n>`, `_held_<n>`    each measure, on either side
        `_rows`, `_nulls_<n>`      from `expected_groups`
        `_mixed_<n>`, `_mixed`     from there too: whether this measure or any has a currency fault
        `_tied_<n>`                from there too: whether a tie decides this measure
        `_hash`                    the hash of the table's row
        `_one_sided`               whether one side lacks it
        `_differs_<n>`, `_differs` whether both have it, and this measure or any measure differs or is tied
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
                f"_mixed_{index}",
                f"_tied_{index}",
            ]
            from_table += ["NULL", quote(measure.name), "0", "false", "false"]
        from_source += ["1 AS _due", "0 AS _held", "_rows", "NULL AS _hash"]
        from_table += ["0", "1", "0", row_hash(self._types)]
        stacked = f"""SELECT {", ".join(from_source)} FROM expected
            UNION ALL SELECT {", ".join(from_table)} FROM candidate"""

        # 2. Folded into one row for each group. Unlike in a join, a group with a NULL finds its partner.
        select = list(dimensions)
        for index, _ in self._measures:
            for kind in ("due", "held", "nulls", "mixed", "tied"):
                select.append(f"max(_{kind}_{index}) AS _{kind}_{index}")
        select += ["sum(_due) AS _due", "sum(_held) AS _held", "sum(_rows) AS _rows", "max(_hash) AS _hash"]
        query = f"SELECT {', '.join(select)} FROM ({stacked})"
        if dimensions:
            query += f" GROUP BY {names(self._dimensions)}"
        groups = self._engine.sql(query, expected=expected, candidate=table)

        # 3. What is wrong with each measure, and then with the group.
        by_measure = []
        for index, measure in self._measures:
            is_equal = _is_equal(index, self._types[measure.name])
            is_wrong = f"(_tied_{index} OR NOT {is_equal})"
            by_measure.append(f"_due > 0 AND _held > 0 AND {is_wrong} AS _differs_{index}")
        any_differs = any_of(f"_differs_{index}" for index, _ in self._measures)
        by_group = ["_due = 0 OR _held = 0 AS _one_sided", f"{any_differs} AS _differs"]
        any_mixed = any_of(f"_mixed_{index}" for index, _ in self._measures)
        by_group.append(f"{any_mixed} AS _mixed")
        return groups.selectExpr("*", *by_measure).selectExpr("*", *by_group)

    def _summarise(self) -> dict[str, Any]:
        aggregates = {
            "source_rows": "sum(_rows)",
            "table_rows": "sum(_held)",
            "duplicates": "sum(greatest(_held - 1, 0))",
            "_one_sided": "count_if(_one_sided)",
            "_differs": "count_if(_differs)",
            "_mixed": "count_if(_mixed)",
            "rows_in_held_groups": "sum(_rows) FILTER (WHERE _held > 0)",
            "digest": hash_sum("_hash"),
        }
        for index, measure in self._measures:
            aggregates[f"nulls_{index}"] = f"sum(_nulls_{index})"
            aggregates[f"differs_{index}"] = f"count_if(_differs_{index})"
            aggregates[f"mixed_{index}"] = f"count_if(_mixed_{index})"
            aggregates[f"tied_{index}"] = f"count_if(_tied_{index})"
            if measure.expression and expressions.is_additive(measure.expression):
                aggregates[f"due_{index}"] = f"sum(_due_{index})"
                aggregates[f"held_{index}"] = f"sum(_held_{index})"
        select = [f"coalesce({sql}, 0) AS {name}" for name, sql in aggregates.items()]
        return rows(self._groups.selectExpr(*select))[0]

    def _on_groups(
        self, check: str, flag: str, fault: str, describe: Callable[[Mapping[str, Any]], str]
    ) -> Control:
        """Counts the groups for which the column `flag` is true, and names them unless they are too many."""
        count = self._summary[flag]
        phrases = []
        if count:
            order = [quote(name) for name in self._dimensions or ["_due"]]
            first_groups = self._groups.where(flag).orderBy(*order).limit(MOST_NAMED)
            phrases = [describe(group) for group in rows(first_groups)]
        control = counted(check, count, self._summary["source_rows"], fault, phrases)
        if count > MOST_NAMED:
            return control
        return control.model_copy(update={"failures": tuple(phrases)})

    def _name(self, group: Mapping[str, Any]) -> str:
        return ", ".join(f"{dimension}={group[dimension]}" for dimension in self._dimensions) or "the total"

    def _describe_currencies(self, group: Mapping[str, Any]) -> str:
        mixed = [measure.name for index, measure in self._measures if group[f"_mixed_{index}"]]
        return f"{self._name(group)}: {', '.join(mixed)}"

    def _describe(self, group: Mapping[str, Any]) -> str:
        name = self._name(group)
        figures = []
        for index, measure in self._measures:
            if group[f"_tied_{index}"]:
                figures.append(f"{measure.name} is tied")
            elif group[f"_differs_{index}"]:
                figures.append(f"{measure.name} is {group[f'_held_{index}']} for {group[f'_due_{index}']}")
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
