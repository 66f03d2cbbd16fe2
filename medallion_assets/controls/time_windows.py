"""`fidelity.windows`: rows and additive measures, reconciled between source and Gold for each time window.

The writer and the comparison of groups share the query that groups the rows. This control has its own.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from medallion_assets.contracts.semantic_spec import Dimension, Measure
from medallion_assets.contracts.sql.quoting import all_of, quote
from medallion_assets.controls.fault_lists import naming_faults
from medallion_assets.controls.join_trace import JoinTrace
from medallion_assets.controls.measurement import Control
from medallion_assets.lakehouse.checksums import total
from resources.engine import rows

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_CHECK = "fidelity.windows"
_FAULT = "Rows or sums differ between the source and Gold in some time windows."
_UNDATED = "undated"
_MONTH = len("yyyy-MM")
# The figures of each window, by their names.
Windows = dict[str, dict[str, Any]]


def windows_control(
    trace: JoinTrace, types: Mapping[str, str], additive: Mapping[Measure, Any], table: "DataFrame"
) -> Control:
    """One query. `additive` holds the measures that add up exactly, each with its total in the table."""
    for dimension in trace.spec.dimensions:
        if types[dimension.name].startswith(("date", "timestamp")):
            return _by_dimension(trace, dimension, list(additive), table)
    return _by_delivery(trace, additive)


def _by_dimension(
    trace: JoinTrace, dimension: Dimension, measures: Sequence[Measure], table: "DataFrame"
) -> Control:
    """For each day, the table must have as many rows as the source has groups, and the same sums."""
    resolved = trace.resolved
    groups = ", ".join(
        f"{resolved.sql(each.expression)} AS {quote(each.name)}" for each in trace.spec.dimensions
    )
    on_source = [f"{_day(resolved.sql(dimension.expression))} AS _window"]
    on_source.append(f"count(DISTINCT struct({groups})) AS _rows")
    on_table = [_day(quote(dimension.name)), "count(*)"]
    for measure in measures:
        on_source.append(f"coalesce({resolved.sql(str(measure.expression))}, 0) AS {quote(measure.name)}")
        on_table.append(total(quote(measure.name)))
    query = f"""SELECT {", ".join(on_source)}, true AS _is_source
        FROM {trace.as_declared()} WHERE {all_of(resolved.filters)} GROUP BY 1
        UNION ALL SELECT {", ".join(on_table)}, false FROM candidate GROUP BY 1"""
    found = rows(resolved.engine.sql(query, candidate=table))

    names = {"_rows": "rows"} | {measure.name: f"measure {measure.name}" for measure in measures}
    due = _windows((row for row in found if row["_is_source"]), names)
    held = _windows((row for row in found if not row["_is_source"]), names)
    faults = list(_differences(due, held))
    # A dimension's days are row values, so only their months are stated.
    months = [window[:_MONTH] for window in due if window != _UNDATED]
    return _control(faults, len(due), f"day of {dimension.name}", measures, months)


def _by_delivery(trace: JoinTrace, additive: Mapping[Measure, Any]) -> Control:
    """Gold has no dates. So each window is held to the trace, and all windows together to the table."""
    resolved = trace.resolved
    select = [f"{trace.delivery_window} AS _window"]
    names = {"_rows": "rows"}
    if trace.fans_out:
        select.append(f"count(DISTINCT {quote(trace.spec.alias)}._match) AS _rows")
    else:
        select.append("count(*) AS _rows")
        select += [f"{total(sql)} AS {name}" for name, sql in trace.money.amounts.items()]
        names |= trace.money.names
    for measure in additive:
        select.append(f"coalesce({resolved.sql(str(measure.expression))}, 0) AS {quote(measure.name)}")
    joined = trace.as_declared(numbered=trace.fans_out)
    query = f"SELECT {', '.join(select)} FROM {joined} WHERE {all_of(resolved.filters)} GROUP BY 1"
    found = rows(resolved.engine.sql(query))

    due = _windows(found, names)
    faults = list(_differences(due, _windows(trace.kept_totals, names)))
    for measure, held in additive.items():
        in_windows = sum(row[measure.name] for row in found)
        if in_windows != held:
            faults.append(f"all windows: measure {measure.name} is {held} for {in_windows}")
    dated = [window for window in due if window != _UNDATED]
    return _control(faults, len(due), "business date, or else month, of the deliveries", additive, dated)


def _day(value: str) -> str:
    return f"CAST(CAST({value} AS DATE) AS STRING)"


def _windows(totals: Iterable[Mapping[str, Any]], names: Mapping[str, str]) -> Windows:
    """Adds up these columns by `_window`, each under the name that a reader knows it by."""
    windows: Windows = {}
    for row in totals:
        figures = windows.setdefault(row["_window"] or _UNDATED, dict.fromkeys(names.values(), 0))
        for column, name in names.items():
            figures[name] += row[column]
    return windows


def _differences(due: Windows, held: Windows) -> Iterator[str]:
    for window in sorted(due.keys() | held.keys()):
        if window not in held:
            yield f"{window}: only in the source"
        elif window not in due:
            yield f"{window}: only in Gold"
        elif due[window] != held[window]:
            figures = [
                f"{name} is {held[window][name]} for {value}"
                for name, value in due[window].items()
                if held[window][name] != value
            ]
            yield f"{window}: {', '.join(figures)}"


def _control(
    faults: Sequence[str], examined: int, by: str, measures: Iterable[Measure], times: Sequence[str]
) -> Control:
    parameters = {"by": by, "measures": ", ".join(measure.name for measure in measures) or "none"}
    control = naming_faults(_CHECK, faults, examined, _FAULT, parameters)
    window = f"{min(times)} to {max(times)}" if times else _UNDATED
    return control.model_copy(update={"window": window})
