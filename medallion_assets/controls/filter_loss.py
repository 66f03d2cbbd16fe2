"""`fidelity.filters`: whether all that a Gold dataset's filters leave out is explained.

The writer keeps the rows that meet the filters. Here the complement is counted, and with what the table
holds it must make up all that came to the filters. A row for which the filters are NULL was not left out by
anyone's decision, and neither were the rows of a table that they empty.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from sqlglot import exp

from medallion_assets.contracts import grain
from medallion_assets.contracts.datasets import Gold, data_columns
from medallion_assets.contracts.semantic_spec import Measure
from medallion_assets.contracts.sql import expressions, spans
from medallion_assets.contracts.sql.quoting import all_of, quote
from medallion_assets.controls.fault_lists import naming_faults
from medallion_assets.controls.group_comparison import GroupComparison
from medallion_assets.controls.join_trace import JoinTrace
from medallion_assets.controls.measurement import Control
from medallion_assets.lakehouse.checksums import comparable, hash_sum, values_hash
from resources.engine import rows

_CHECK = "fidelity.filters"


def filters_control(gold: Gold, trace: JoinTrace, comparison: GroupComparison) -> Control:
    """One query, if there are filters. Only rows or money that do not add up stop data."""
    parameters = {"filters": str(len(gold.spec.filters)), "allow_empty": str(gold.allow_empty).lower()}
    if not gold.spec.filters:
        return naming_faults(_CHECK, [], int(trace.row_balance.incoming), "", parameters)

    types = trace.resolved.types
    held = {each: amount for each, amount in comparison.held_totals.items() if _is_plain(each, types)}
    found = rows(trace.resolved.engine.sql(_complement(trace, list(held))))[0]
    imbalances = list(_imbalances(found, held, trace, comparison))
    faults = list(imbalances)
    sentences = []
    if imbalances:
        sentences.append("What the filters drop and what the table holds do not add up to what came in.")
    if found["undecided"]:
        faults.append(f"the filters are NULL for {found['undecided']} rows, with the hash {found['digest']}")
        sentences.append(
            "Rows are dropped because a filter is NULL for them, not false. "
            "Correct them, or decide with `coalesce(FILTER, false)` or `coalesce(FILTER, true)`."
        )
    if found["incoming"] and found["dropped"] == found["incoming"] and not gold.allow_empty:
        faults.append(f"all {found['incoming']} rows are dropped")
        sentences.append("The filters drop every row. Correct them, or say `allow_empty: true`.")
    control = naming_faults(_CHECK, faults, found["incoming"], " ".join(sentences), parameters)
    return control.model_copy(update={"blocking": bool(imbalances)})


def _imbalances(
    found: Mapping[str, Any], held: Mapping[Measure, Any], trace: JoinTrace, comparison: GroupComparison
) -> Iterator[str]:
    sides = {"rows": (found["incoming"], found["dropped"], comparison.rows_in_held_groups)}
    for index, (measure, amount) in enumerate(held.items()):
        sides[f"measure {measure.name}"] = (found[f"incoming_{index}"], found[f"dropped_{index}"], amount)
    for name, (incoming, dropped, in_table) in sides.items():
        if incoming != dropped + in_table:
            yield f"{name}: {incoming} came in, {dropped} dropped, {in_table} in Gold"
    # The decision states the trace's number. That counts a row once where a join fans it out.
    if not trace.fans_out and trace.filtered_rows != found["dropped"]:
        yield f"rows: {found['dropped']} dropped, {trace.filtered_rows} stated as filtered"


def _is_plain(measure: Measure, types: Mapping[str, Mapping[str, str]]) -> bool:
    """A count, or the sum of a numeric column. More could fail on the rows that a filter keeps from it."""
    tree = expressions.parse(str(measure.expression))
    if isinstance(tree, exp.Count):
        return isinstance(tree.this, exp.Column | exp.Star)
    if not isinstance(tree, exp.Sum) or not isinstance(tree.this, exp.Column):
        return False
    column = tree.this
    return types[grain.alias_of(column, types)].get(column.name.lower(), "string") != "string"


def _complement(trace: JoinTrace, measures: list[Measure]) -> str:
    resolved = trace.resolved
    verdict = all_of(resolved.filters)
    is_dropped = f"{verdict} IS NOT TRUE"
    is_undecided = f"{verdict} IS NULL"
    source = resolved.spec.alias
    source_row = values_hash(comparable(data_columns(resolved.types[source]), quote(source)))
    select = [
        "count(*) AS incoming",
        f"count_if({is_dropped}) AS dropped",
        f"count_if({is_undecided}) AS undecided",
        f"{hash_sum(source_row, is_undecided)} AS digest",
    ]
    for index, measure in enumerate(measures):
        aggregate = spans.source(expressions.parse(str(measure.expression)))
        select.append(f"coalesce({aggregate}, 0) AS incoming_{index}")
        select.append(f"coalesce({aggregate} FILTER (WHERE {is_dropped}), 0) AS dropped_{index}")
    return f"SELECT {', '.join(select)} FROM {trace.as_declared()}"
