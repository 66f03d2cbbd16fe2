"""The controls of a reconciliation. They run on the candidate, before it is published.

All but `fidelity.breaks` ask whether the table is a true comparison of its sides. That one asks whether the
sides agree, and stops no data.
"""

from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from typing import TYPE_CHECKING

from certification.breaks import BREAKS_CHECK
from certification.records import Balance
from certification.values import plain, quantity
from medallion_assets.contracts.datasets import data_columns
from medallion_assets.contracts.sql.quoting import all_of
from medallion_assets.controls import measure_currencies, ties
from medallion_assets.controls.found_breaks import BreakAges, find_breaks
from medallion_assets.controls.join_trace import JoinTrace
from medallion_assets.controls.measurement import (
    Control,
    FoundBreaks,
    InputTotals,
    Measurement,
    RemovedRows,
    counted,
    schema_control,
    unaccounted,
    warning,
)
from medallion_assets.controls.side_comparison import SideComparison, compared
from medallion_assets.lakehouse.checksums import hash_sum, row_hash
from medallion_assets.lakehouse.currencies import added
from medallion_assets.semantics.resolved_sides import ResolvedSides
from resources import clock
from resources.engine import rows

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

# The checks that `measure` gives. If it can't run, each is recorded as not run.
CHECKS = (
    "structure.schema",
    "structure.keys",
    "movement.balance",
    "fidelity.null_inputs",
    "fidelity.groups",
    "fidelity.measures",
    "fidelity.currencies",
    "fidelity.filters",
    BREAKS_CHECK,
)


def measure(sides: ResolvedSides, table: "DataFrame", earlier: BreakAges) -> Measurement:
    """Measures `table`, which is a candidate or a published version, against the inputs of `sides`."""
    dataset = sides.dataset
    schema = schema_control(sides.columns, dict(table.dtypes))
    if not schema.passed:
        return Measurement(dataset=dataset.name, measured_at=clock.now(), controls=(schema,))

    traces = {side: JoinTrace(resolved) for side, resolved in sides.specs.items()}
    with compared(sides, traces, table) as comparison:
        breaks = find_breaks(comparison, earlier, clock.now())
        controls = [schema, *_table_controls(comparison), _breaks_control(comparison, breaks)]
        by_input = {}
        for name in dataset.inputs:
            # One table can be both sides. Its rows then count once for each.
            own = {side: trace for side, trace in traces.items() if trace.spec.source == name}
            by_input[name] = _input_totals(comparison, own)
            for control in _input_controls(comparison, list(own), by_input[name].balance):
                controls.append(control.model_copy(update={"upstream": name}))
    return Measurement(
        dataset=dataset.name,
        measured_at=clock.now(),
        controls=tuple(controls),
        by_input=by_input,
        removals=tuple(_removals(traces)),
        totals={name: comparison.totals[name] for name in ("rows", "digest")},
        breaks=breaks,
    )


def _table_controls(comparison: SideComparison) -> Iterator[Control]:
    totals = comparison.totals
    keys = counted("structure.keys", totals["duplicates"], totals["rows"], "Groups occur more than once.")
    grain = ", ".join(comparison.sides.dataset.keys) or "the total"
    yield keys.model_copy(update={"parameters": {"grain": grain}})

    fault = "The table lacks groups of its sides, or has others."
    yield _on_groups(comparison, "fidelity.groups", ["one_sided"], fault)

    fault = "Amounts, differences or `is_break` are not what the sides give."
    if totals["left_tied"] or totals["right_tied"]:
        fault = f"The amounts {ties.FAULT}"
    yield _on_groups(comparison, "fidelity.measures", ["differs", "left_tied", "right_tied"], fault)


def _input_controls(comparison: SideComparison, own: Sequence[str], balance: Balance) -> Iterator[Control]:
    """Those on the edge from one table. `own` names the sides that read it."""
    examined = _compared_rows(comparison)
    fault = "Rows pass the filters, and are in no group of the table."
    yield counted("movement.balance", abs(unaccounted(balance)), examined, fault)

    nulls = sum(comparison.totals[f"{side}_nulls"] for side in own)
    samples = []
    if nulls:
        samples = comparison.samples(" OR ".join(f"{side}_nulls > 0" for side in own))
    fault = "NULLs go into the amount. Correct them, or say what they count as, with coalesce(…, 0)."
    yield counted("fidelity.null_inputs", nulls, examined, fault, samples)

    flags = [f"{side}_mixed" for side in own]
    fault = f"The amounts {measure_currencies.FAULT}"
    if "left" in own and comparison.totals["currencies_differ"]:
        flags.append("currencies_differ")
        fault = "The sides give a group in different currencies. Add the currency to `by`, or convert it."
    yield warning(_on_groups(comparison, "fidelity.currencies", flags, fault))

    yield warning(_filters_control(comparison.sides, own, int(balance.incoming)))


def _on_groups(comparison: SideComparison, check: str, flags: Sequence[str], fault: str) -> Control:
    """Counts the groups that have one of these flags."""
    if not any(comparison.totals[flag] for flag in flags):
        return counted(check, 0, _compared_rows(comparison), fault)
    condition = " OR ".join(flags)
    groups = comparison.groups.where(condition).count()
    return counted(check, groups, _compared_rows(comparison), fault, comparison.samples(condition))


def _compared_rows(comparison: SideComparison) -> int:
    """Of both sides together: one side may be empty, but two empty sides prove nothing."""
    return int(comparison.totals["left_rows"] + comparison.totals["right_rows"])


def _filters_control(sides: ResolvedSides, own: Sequence[str], examined: int) -> Control:
    """A row for which the filters are NULL was not left out by anyone's decision."""
    faults = []
    for side in own:
        resolved = sides.specs[side]
        if not resolved.filters:
            continue
        hashed = row_hash(data_columns(resolved.types[resolved.spec.alias]))
        undecided = f"{sides.table(side)} WHERE {all_of(resolved.filters)} IS NULL"
        query = f"SELECT count(*) AS rows, {hash_sum(hashed)} AS digest FROM {undecided}"
        found = rows(sides.engine.sql(query))[0]
        if found["rows"]:
            faults.append(f"the {side} filters are NULL for {found['rows']} rows, hash {found['digest']}")
    fault = (
        "Rows are dropped because a filter is NULL for them, not false. "
        "Correct them, or decide with `coalesce(FILTER, false)` or `coalesce(FILTER, true)`."
    )
    control = counted("fidelity.filters", len(faults), examined, fault, faults)
    return control.model_copy(update={"failures": tuple(faults)})


def _breaks_control(comparison: SideComparison, breaks: FoundBreaks) -> Control:
    dataset = comparison.sides.dataset
    groups = quantity(comparison.totals["groups"], "group")
    fault = f"The sides of {dataset.name} differ in {breaks.count:,} of {groups}."
    samples = (each.in_words for each in breaks.listed)
    control = counted(BREAKS_CHECK, breaks.count, _compared_rows(comparison), fault, samples)
    # An exception goes by `breaks`, which has the amounts, and so not by `failures`.
    update = {"failures": (), "parameters": {"tolerance": plain(dataset.spec.tolerance)}}
    return warning(control.model_copy(update=update))


def _input_totals(comparison: SideComparison, traces: Mapping[str, JoinTrace]) -> InputTotals:
    """A row counts as published only if the table has its group."""
    row_balances = []
    amounts: dict[str, Balance] = {}
    for side, trace in traces.items():
        published = Decimal(comparison.totals[f"{side}_rows_held"])
        row_balances.append(dict(trace.row_balance) | {"published": published})
        prefix = f"{side} " if len(traces) > 1 else ""
        amounts |= {prefix + name: balance for name, balance in trace.amount_balances.items()}
    return InputTotals(balance=Balance(**added(row_balances)), amounts=amounts)


def _removals(traces: Mapping[str, JoinTrace]) -> Iterator[RemovedRows]:
    for side, trace in traces.items():
        for loss in trace.losses():
            if loss.removal.rows:
                reason = f"{loss.removal.reason} (the {side} side)"
                yield loss.removal.model_copy(update={"reason": reason})
