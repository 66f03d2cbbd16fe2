"""A report's measures over several of its rows, worked out again from the rows behind them.

No figure of the report is added to another, so a total is as right for an average or a distinct count as for
a sum. The caller says which of the report's rows each total covers.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum

import pyarrow as pa

from medallion_assets.contracts.measure_kinds import is_count, is_ratio
from medallion_assets.contracts.semantic_spec import Dimension, Measure, Semantics
from medallion_assets.contracts.sql import expressions
from medallion_assets.contracts.sql.quoting import all_of
from medallion_assets.contracts.template_spec import TemplateCell
from medallion_assets.lakehouse.inputs import Inputs
from medallion_assets.semantics.report import Report, Row
from medallion_assets.semantics.resolved_spec import ResolvedSpec, analysed_types
from resources.engine import rows
from resources.errors import DataError

RowSets = Sequence[Sequence[Row]]
_MEMBERS = "members_of_totals"


class Undefined(StrEnum):
    """What stands in place of a total that has no one value."""

    MIXED = "mixed currencies"
    TIED = "rows tie"


def adds_up(measure: Measure) -> bool:
    """One with a `scale` does not: each of its rows is rounded, and its total is rounded only once."""
    return measure.scale is None and bool(measure.expression and expressions.is_additive(measure.expression))


def is_amount(measure: Measure) -> bool:
    """Whether it is a sum, and of something else than ones."""
    is_sum = bool(measure.expression and expressions.is_additive(measure.expression))
    return is_sum and not is_count(measure) and not is_ratio(measure)


def figure_of_no_rows(report: Report, audience: str, cell: TemplateCell) -> int | None:
    """An audience that sees only some rows gets no 0, since there may be rows that it does not see."""
    measure = report.measure(cell.measure)
    sees_all = report.product.consumer.audiences[audience].rows is None
    return 0 if cell.allow_empty and sees_all and (is_amount(measure) or is_count(measure)) else None


@dataclass(frozen=True)
class Totals:
    """Each method takes sets of the report's rows, none of them empty, and gives each set's measures."""

    report: Report
    inputs: Inputs
    """The mart, and the tables behind it and behind the metric contract, as the mart saw them."""
    currency_dimension: str | None
    undefined: Callable[[ResolvedSpec], Mapping[str, str]]
    """By measure, an aggregate that gives the value of an `Undefined`, or NULL for a sound total."""

    def from_mart(self, row_sets: RowSets) -> list[Row]:
        """By the mart's own definition of each measure, where it has one."""
        if not row_sets:
            return []
        borrowed = self._defined_only_by_contract()
        own = [measure.name for measure in self.report.model.measures if measure.name not in borrowed]
        totals: list[Row] = [{} for _ in row_sets]
        for spec, names in ((self._mart_figures(borrowed), own), (self.report.model, borrowed)):
            if names:
                for total, found in zip(totals, self._recomputed(spec, row_sets), strict=True):
                    total.update({name: found[name.lower()] for name in names})
        return totals

    def from_contract(self, row_sets: RowSets) -> list[Row]:
        model = self.report.model
        found = self._recomputed(model, row_sets)
        return [{measure.name: each[measure.name.lower()] for measure in model.measures} for each in found]

    def defining(self, measure: Measure) -> Semantics:
        """The spec by which `from_mart` works this measure out."""
        borrowed = self._defined_only_by_contract()
        return self.report.model if measure.name in borrowed else self._mart_figures(borrowed)

    def _defined_only_by_contract(self) -> list[str]:
        """A mart that is a model knows a distinct count only as a column, and would add it up."""
        model = self.report.model
        figures = self.report.mart_figures
        dimensions = {dimension.name.lower() for dimension in figures.dimensions}
        if any(dimension.name.lower() not in dimensions for dimension in model.dimensions):
            return [measure.name for measure in model.measures]
        in_mart = {measure.name.lower(): measure for measure in figures.measures}
        names = []
        for measure in model.measures:
            own = in_mart.get(measure.name.lower())
            if measure.expression and (own is None or (adds_up(own) and not adds_up(measure))):
                names.append(measure.name)
        ratios = [measure.name for measure in model.measures if set(measure.ratio or ()) & set(names)]
        return [*names, *ratios]

    def _mart_figures(self, borrowed: Sequence[str]) -> Semantics:
        """With the report's ratios, which a mart that is a model holds only as columns."""
        figures = self.report.mart_figures
        measures = {measure.name.lower(): measure for measure in figures.measures}
        for measure in self.report.model.measures:
            if not measure.ratio or measure.name in borrowed:
                continue
            parts = [measures[name.lower()] for name in measure.ratio]
            if all(part.expression for part in parts):
                in_mart = tuple(part.name for part in parts)
                measures[measure.name.lower()] = measure.model_copy(update={"ratio": in_mart})
        return figures.model_copy(update={"measures": tuple(measures.values())})

    def _recomputed(self, spec: Semantics, row_sets: RowSets) -> list[Row]:
        """One query for all sets. The measures go by their names in lower case."""
        if not row_sets:
            return []
        resolved = ResolvedSpec(spec, self.inputs)
        extra = {f"_undefined_{name}": sql for name, sql in self.undefined(resolved).items()}
        extra["_rows_found"] = "count(DISTINCT _members._member)"
        by_set = Dimension.model_construct(name="_set", expression="_members._set")
        regrouped = ResolvedSpec(spec.model_copy(update={"dimensions": (by_set,)}), self.inputs)

        engine = resolved.engine
        engine.spark.createDataFrame(self._members(row_sets)).createOrReplaceTempView(_MEMBERS)
        query = regrouped.grouped(self._rows_with_their_sets(resolved), extra)
        found = {row["_set"]: row for row in rows(engine.sql(query))}

        totals = []
        for index, row_set in enumerate(row_sets):
            if index not in found and not self.report.model.dimensions:
                # A report with no dimensions has its one row even where no row lies behind it.
                totals.append({name.lower(): value for name, value in row_set[0].items()})
            elif index not in found or found[index]["_rows_found"] != len(row_set):
                cause = f"The report has rows that {spec.source} does not give, so they can't be totalled."
                raise DataError(cause, "Build the mart again, and see that it fits its metric contract.")
            else:
                totals.append({each.name.lower(): _figure(found[index], each) for each in spec.measures})
        return totals

    def _members(self, row_sets: RowSets) -> pa.Table:
        """Each of the report's rows once, with the sets that it is in."""
        members: dict[int, Row] = {}
        sets: dict[int, list[int]] = {}
        for index, row_set in enumerate(row_sets):
            for row in row_set:
                members[id(row)] = row
                sets.setdefault(id(row), []).append(index)
        columns = {"_member": pa.array(range(len(members))), "_sets": pa.array(sets.values())}
        for place, dimension in enumerate(self.report.model.dimensions):
            values = pa.array([row[dimension.name] for row in members.values()])
            is_all_null = pa.types.is_null(values.type)
            columns[f"_key_{place}"] = values.cast(pa.string()) if is_all_null else values
        return pa.table(columns)

    def _rows_with_their_sets(self, resolved: ResolvedSpec) -> str:
        """A FROM clause, in which a row stands once for each set that its row of the report is in."""
        spec = resolved.spec
        clause = resolved.joined
        expression_of = {dimension.name.lower(): dimension.expression for dimension in spec.dimensions}
        keys = [resolved.sql(expression_of[each.name.lower()]) for each in self.report.model.dimensions]
        # Python's values have lost their exact types on the way.
        types = analysed_types(resolved.engine, clause, keys) if keys else []
        same_row = [
            f"{key} <=> CAST(_members._key_{place} AS {kind})"
            for place, (key, kind) in enumerate(zip(keys, types, strict=True))
        ]
        clause += f" JOIN (SELECT *, explode(_sets) AS _set FROM {_MEMBERS}) _members ON {all_of(same_row)}"
        return f"{clause} WHERE {all_of(resolved.filters)}"


def _figure(found: Row, measure: Measure) -> object:
    """A ratio of an undefined part is undefined too."""
    for name in (measure.name, *(measure.ratio or ())):
        if reason := found.get(f"_undefined_{name}"):
            return Undefined(reason)
    return found[measure.name]
