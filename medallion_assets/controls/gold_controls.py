"""The controls between Silver and Gold. They run on the candidate, before it is published."""

from collections.abc import Mapping
from decimal import Decimal
from functools import partial
from typing import TYPE_CHECKING, Any

from medallion_assets.contracts import known_types
from medallion_assets.contracts.datasets import Gold
from medallion_assets.contracts.semantic_spec import Reconciliation
from medallion_assets.contracts.sql.decimal_places import keep_digits
from medallion_assets.contracts.sql.quoting import enclose, quote, unless_it_raises
from medallion_assets.controls import ties
from medallion_assets.controls.filter_loss import filters_control
from medallion_assets.controls.group_comparison import GroupComparison, expected_groups, gold_types
from medallion_assets.controls.join_trace import JoinTrace
from medallion_assets.controls.joined_rows import joined_balances
from medallion_assets.controls.measurement import Control, Measurement, counted, schema_control, unaccounted
from medallion_assets.controls.time_windows import windows_control
from medallion_assets.lakehouse.checksums import hash_sum, row_hash
from medallion_assets.semantics.json_values import is_number
from medallion_assets.semantics.resolved_spec import ResolvedSpec, analysed_types, refuse_clock_text
from resources import clock
from resources.concurrency import both
from resources.engine import rows

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

# The checks that `measure` gives. If it can't run, each is recorded as not run.
CHECKS = (
    "structure.schema",
    "structure.keys",
    "movement.balance",
    "fidelity.cardinality",
    "fidelity.coverage",
    "fidelity.null_inputs",
    "fidelity.groups",
    "fidelity.measures",
    "fidelity.currencies",
    "fidelity.filters",
    "fidelity.windows",
    "fidelity.controls",
)
_USER_CONTROL_PREFIX = "control."


def measure(gold: Gold, resolved: ResolvedSpec, table: "DataFrame") -> Measurement:
    """Measures `table`, which is a candidate or a published version, against the inputs of `resolved`."""
    trace = JoinTrace(resolved)
    expected = expected_groups(trace)
    types = gold_types(expected)
    schema = schema_control(types, dict(table.dtypes))
    if not schema.passed:
        return Measurement(dataset=gold.name, measured_at=clock.now(), controls=(schema,))

    comparison, balance = both(
        partial(GroupComparison, trace, types, expected, table), lambda: trace.row_balance
    )
    user_controls = _user_controls(gold, trace, table)
    fault = "More rows leave the joins than enter them."
    controls = (
        schema,
        counted("movement.balance", abs(unaccounted(balance)), int(balance.incoming), fault),
        *trace.controls(),
        *comparison.controls(),
        filters_control(gold, trace, comparison),
        windows_control(trace, types, comparison.held_totals, table),
        _user_controls_summary(user_controls),
    )
    losses = list(trace.losses())
    amounts = trace.amount_balances
    for joined in joined_balances(trace):
        losses.append(joined.loss)
        amounts |= joined.amounts
    return Measurement(
        dataset=gold.name,
        measured_at=clock.now(),
        controls=controls,
        details=(*(loss.control for loss in losses), *comparison.grand_totals(), *user_controls),
        balance=balance,
        amounts=amounts,
        removals=tuple(loss.removal for loss in losses if loss.removal.rows),
        totals=comparison.content,
    )


def content(table: "DataFrame") -> dict[str, Decimal]:
    """The `totals` that a measurement of exactly these rows has."""
    hashed = table.selectExpr(f"{row_hash(dict(table.dtypes))} AS _hash")
    return rows(hashed.selectExpr("count(*) AS rows", f"{hash_sum('_hash')} AS digest"))[0]


def _user_controls(gold: Gold, trace: JoinTrace, table: "DataFrame") -> list[Control]:
    """The results of the spec's own `controls`, from one query."""
    declared = gold.spec.controls
    if not declared:
        return []
    resolved = trace.resolved
    candidate = f"candidate {quote(gold.spec.name)}"
    table.createOrReplaceTempView("candidate")
    type_of = known_types.in_tables({gold.spec.name.lower(): {n.lower(): kind for n, kind in table.dtypes}})

    def on_gold(text: str) -> str:
        refuse_clock_text(text, type_of)
        return enclose(keep_digits(text, partial(analysed_types, resolved.engine, candidate)))

    on_table = ["count(*) AS table_rows"]
    on_source = []
    for index, control in enumerate(declared):
        if control.sql:
            holds = unless_it_raises(f"coalesce({on_gold(control.sql)}, false)")
            on_table.append(f"count_if({holds} IS NOT TRUE) AS target_{index}")
            on_table.append(f"count_if({holds} IS NULL) AS raised_{index}")
            continue
        on_table.append(f"{on_gold(str(control.target))} AS target_{index}")
        on_source.append(f"{resolved.sql(str(control.source))} AS source_{index}")
        if tied := ties.is_tied(control.target):
            on_table.append(f"{on_gold(tied)} AS target_tied_{index}")
        if tied := ties.is_tied(control.source):
            on_source.append(f"{resolved.sql(tied)} AS source_tied_{index}")
    query = f"SELECT * FROM (SELECT {', '.join(on_table)} FROM {candidate})"
    if on_source:
        query += f" CROSS JOIN (SELECT {', '.join(on_source)} FROM {trace.kept})"
    values = rows(resolved.engine.sql(query))[0]
    return [_user_control(control, values, index) for index, control in enumerate(declared)]


def _user_control(control: Reconciliation, values: Mapping[str, Any], index: int) -> Control:
    check = f"{_USER_CONTROL_PREFIX}{control.name}"
    examined = values["table_rows"]
    target = values[f"target_{index}"]
    # No tolerance covers a difference that can't be measured.
    past_tolerance = control.tolerance + 1
    if control.sql:
        fault = "Rows do not meet the condition."
        if raised := values[f"raised_{index}"]:
            fault += f" It raises an error, such as a division by zero, on {raised} of them."
        result = counted(check, target, examined, fault)
    elif values.get(f"source_tied_{index}") or values.get(f"target_tied_{index}"):
        result = counted(check, past_tolerance, examined, f"Its figures {ties.FAULT}")
    else:
        source = values[f"source_{index}"]
        if is_number(source) and is_number(target):
            difference = abs(Decimal(str(source)) - Decimal(str(target)))
        else:
            difference = Decimal(0) if source == target else past_tolerance
        samples = [f"source {source}, Gold {target}"]
        result = counted(check, difference, examined, "Source and target differ.", samples)
    parameters = {"tolerance": f"{control.tolerance:f}", "blocking": str(control.blocking).lower()}
    settings = {"tolerance": control.tolerance, "blocking": control.blocking, "parameters": parameters}
    return result.model_copy(update=settings)


def _user_controls_summary(results: list[Control]) -> Control:
    """The policy knows no user's control by name, so one check stands for all that block."""
    failed = [
        result.check.removeprefix(_USER_CONTROL_PREFIX)
        for result in results
        if result.blocking and not result.passed
    ]
    fault = f"These controls fail: {', '.join(failed)}."
    parameters: dict[str, str] = {}
    for result in results:
        name = result.check.removeprefix(_USER_CONTROL_PREFIX)
        parameters |= {f"{key}.{name}": value for key, value in result.parameters.items()}
    summary = counted("fidelity.controls", len(failed), len(results), fault)
    return summary.model_copy(update={"parameters": parameters})
