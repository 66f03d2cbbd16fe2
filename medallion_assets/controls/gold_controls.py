"""The controls between Silver and Gold. They run on the candidate, before it is published."""

from decimal import Decimal
from typing import TYPE_CHECKING, Any

from medallion_assets.contracts.datasets import Gold
from medallion_assets.contracts.semantic_spec import Reconciliation
from medallion_assets.contracts.sql.quoting import enclose, quote
from medallion_assets.controls.filter_loss import filters_control
from medallion_assets.controls.group_comparison import GroupComparison, expected_groups, gold_types
from medallion_assets.controls.join_trace import JoinTrace
from medallion_assets.controls.joined_rows import joined_balances
from medallion_assets.controls.measurement import Control, Measurement, counted, schema_control, unaccounted
from medallion_assets.controls.time_windows import windows_control
from medallion_assets.lakehouse.checksums import hash_sum, row_hash
from medallion_assets.semantics.resolved_spec import ResolvedSpec
from resources import clock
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

    comparison = GroupComparison(trace, types, expected, table)
    user_controls = _user_controls(gold, trace, table)
    balance = trace.row_balance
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
    on_table = ["count(*) AS table_rows"]
    on_source = []
    for index, control in enumerate(declared):
        on_table.append(f"{_target_aggregate(control)} AS target_{index}")
        if control.source:
            on_source.append(f"{trace.resolved.sql(control.source)} AS source_{index}")
    query = f"SELECT * FROM (SELECT {', '.join(on_table)} FROM candidate {quote(gold.spec.name)})"
    if on_source:
        query += f" CROSS JOIN (SELECT {', '.join(on_source)} FROM {trace.kept})"
    values = rows(trace.resolved.engine.sql(query, candidate=table))[0]

    results = []
    for index, control in enumerate(declared):
        # A condition on rows has no source: its count of failing rows is compared with 0.
        source = values.get(f"source_{index}", 0)
        results.append(_user_control(control, source, values[f"target_{index}"], values["table_rows"]))
    return results


def _target_aggregate(control: Reconciliation) -> str:
    if control.sql:
        return f"count_if(NOT coalesce({enclose(control.sql)}, false))"
    return enclose(str(control.target))


def _user_control(control: Reconciliation, source: Any, target: Any, examined: int) -> Control:
    if _is_number(source) and _is_number(target):
        difference = abs(Decimal(str(source)) - Decimal(str(target)))
    elif source == target:
        difference = Decimal(0)
    else:
        difference = control.tolerance + 1  # No tolerance covers a difference that can't be measured.
    check = f"{_USER_CONTROL_PREFIX}{control.name}"
    if control.sql:
        result = counted(check, difference, examined, "Rows do not meet the condition.")
    else:
        samples = [f"source {source}, Gold {target}"]
        result = counted(check, difference, examined, "Source and target differ.", samples)
    parameters = {"tolerance": f"{control.tolerance:f}", "blocking": str(control.blocking).lower()}
    settings = {"tolerance": control.tolerance, "blocking": control.blocking, "parameters": parameters}
    return result.model_copy(update=settings)


def _is_number(value: object) -> bool:
    return isinstance(value, int | float | Decimal) and not isinstance(value, bool)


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
