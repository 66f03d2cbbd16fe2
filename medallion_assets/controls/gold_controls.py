"""The controls between Silver and Gold. They run on the candidate, before it is published."""

from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from sqlglot import exp

from medallion_assets.contracts.datasets import Gold
from medallion_assets.contracts.semantic_spec import Measure, Reconciliation
from medallion_assets.contracts.sql import expressions
from medallion_assets.contracts.sql.quoting import any_of, enclose, names, quote
from medallion_assets.controls.join_trace import JoinTrace
from medallion_assets.controls.measurement import (
    SAMPLES,
    Control,
    Measurement,
    counted,
    schema_control,
    unaccounted,
)
from medallion_assets.lakehouse.checksums import hash_sum, row_hash
from medallion_assets.semantics.resolved_spec import ResolvedSpec
from resources import clock
from resources.engine import rows

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

CHECKS = (
    "structure.schema",
    "structure.keys",
    "movement.balance",
    "fidelity.cardinality",
    "fidelity.coverage",
    "fidelity.null_inputs",
    "fidelity.groups",
    "fidelity.measures",
    "fidelity.controls",
)
# A sum of floats depends on the order of its rows.
FLOAT_PRECISION = 1e-11


def measure(gold: Gold, resolved: ResolvedSpec, table: "DataFrame") -> Measurement:
    trace, measures = JoinTrace(resolved), gold.spec.measures
    nulls = {f"_nulls_{n}": _null_inputs(resolved, each) for n, each in enumerate(measures)}
    expected = resolved.engine.sql(resolved.grouped(trace.kept, nulls | {"_rows": "count(*)"}))
    types = {name: kind for name, kind in expected.dtypes if not name.startswith("_")}
    schema = schema_control(types, dict(table.dtypes))
    if not schema.passed:
        return Measurement(dataset=gold.name, measured_at=clock.now(), controls=(schema,))
    compared = _side_by_side(resolved, types, expected, table)
    found, own = _summary(resolved, compared), list(_own_controls(gold, trace, table))
    failed = [control.check.partition(".")[2] for control in own if control.blocking and not control.passed]
    controls = (
        schema,
        counted(
            "movement.balance",
            abs(unaccounted(trace.rows)),
            int(trace.rows.incoming),
            "More rows leave the joins than enter them.",
        ),
        *trace.controls(),
        *_controls(resolved, compared, found),
        counted("fidelity.controls", len(failed), len(own), f"These controls fail: {', '.join(failed)}."),
    )
    return Measurement(
        dataset=gold.name,
        measured_at=clock.now(),
        controls=controls,
        details=(*trace.losses(), *_totals(resolved, types, found), *own),
        balance=trace.rows,
        amounts=trace.amounts,
        totals={"rows": found["held"], "digest": found["digest"]},
    )


def content(table: "DataFrame") -> dict[str, Decimal]:
    """The `totals` that a measurement of exactly these rows has."""
    hashed = table.selectExpr(f"{row_hash(dict(table.dtypes))} AS _hash")
    return rows(hashed.selectExpr("count(*) AS rows", f"{hash_sum('_hash')} AS digest"))[0]


def _controls(resolved: ResolvedSpec, compared: "DataFrame", found: Mapping[str, Any]) -> Iterator[Control]:
    measures, seen = list(enumerate(resolved.spec.measures)), found["seen"]
    gappy = [each.name for n, each in measures if found[f"nulls_{n}"]]
    uneven = [each.name for n, each in measures if found[f"differs_{n}"]]
    sentence = f"NULLs go into {', '.join(gappy)}. Correct them, or say `nulls: allow`."
    yield counted("structure.keys", found["doubled"], found["held"], "Groups occur more than once.")
    yield counted("fidelity.null_inputs", sum(found[f"nulls_{n}"] for n, _ in measures), seen, sentence)
    for check, condition, fault in (
        ("fidelity.groups", "_alone", "Groups are on one side only."),
        ("fidelity.measures", "_differs", f"The measures {', '.join(uneven)} differ from the source."),
    ):
        samples = _samples(resolved, compared.where(condition)) if found[condition] else []
        yield counted(check, found[condition], seen, fault, samples)


def _side_by_side(
    resolved: ResolvedSpec, types: Mapping[str, str], expected: "DataFrame", table: "DataFrame"
) -> "DataFrame":
    """One row for each group of either side."""
    measures = list(enumerate(measure.name for measure in resolved.spec.measures))
    groups = [quote(name) for name in resolved.dimensions]
    due = [f"{quote(m)} AS _due_{n}, NULL AS _held_{n}, _nulls_{n}" for n, m in measures]
    held = [f"NULL, {quote(m)}, 0" for _, m in measures]
    sides = f"""SELECT {", ".join([*groups, *due])}, 1 AS _due, 0 AS _held, _rows, NULL AS _hash FROM expected
        UNION ALL SELECT {", ".join([*groups, *held])}, 0, 1, 0, {row_hash(types)} FROM candidate"""
    folded = [
        f"max({field}_{n}) AS {field}_{n}" for n, _ in measures for field in ("_due", "_held", "_nulls")
    ]
    query = f"""SELECT {", ".join([*groups, *folded])}, sum(_due) AS _due, sum(_held) AS _held,
        sum(_rows) AS _rows, max(_hash) AS _hash
        FROM ({sides}) {f"GROUP BY {names(resolved.dimensions)}" if groups else ""}"""
    differs = [f"_due > 0 AND _held > 0 AND NOT {_equal(n, types[m])} AS _differs_{n}" for n, m in measures]
    compared = resolved.engine.sql(query, expected=expected, candidate=table).selectExpr("*", *differs)
    return compared.selectExpr(
        "*", "_due = 0 OR _held = 0 AS _alone", any_of(f"_differs_{n}" for n, _ in measures) + " AS _differs"
    )


def _equal(index: int, kind: str) -> str:
    due, held = f"_due_{index}", f"_held_{index}"
    near = f"coalesce(abs({due} - {held}) <= {FLOAT_PRECISION} * greatest(abs({due}), 1), false)"
    return any_of([f"{due} <=> {held}", *[near] * (kind in ("double", "float"))])


def _summary(resolved: ResolvedSpec, compared: "DataFrame") -> dict[str, Any]:
    sums = {"seen": "sum(_rows)", "held": "sum(_held)", "doubled": "sum(greatest(_held - 1, 0))"}
    sums |= {"_alone": "count_if(_alone)", "_differs": "count_if(_differs)", "digest": hash_sum("_hash")}
    for n, each in enumerate(resolved.spec.measures):
        sums |= {f"nulls_{n}": f"sum(_nulls_{n})", f"differs_{n}": f"count_if(_differs_{n})"}
        if each.expression and expressions.is_additive(each.expression):
            sums |= {f"due_{n}": f"sum(_due_{n})", f"held_{n}": f"sum(_held_{n})"}
    return rows(compared.selectExpr(*(f"coalesce({sql}, 0) AS {name}" for name, sql in sums.items())))[0]


def _totals(resolved: ResolvedSpec, types: Mapping[str, str], found: Mapping[str, Any]) -> Iterator[Control]:
    """Only sums and counts add up. Other measures are compared group by group alone."""
    for n, each in enumerate(resolved.spec.measures):
        if f"due_{n}" in found and types[each.name] not in ("double", "float"):
            due, held = found[f"due_{n}"], found[f"held_{n}"]
            yield counted(
                f"total.{each.name}",
                abs(due - held),
                found["seen"],
                "The totals differ.",
                [f"source {due}, Gold {held}"],
            )


def _samples(resolved: ResolvedSpec, groups: "DataFrame") -> Iterator[str]:
    for row in rows(groups.orderBy(*map(quote, resolved.dimensions or ["_due"])).limit(SAMPLES)):
        name = ", ".join(f"{dimension}={row[dimension]}" for dimension in resolved.dimensions) or "the total"
        figures = [
            f"{each.name} is {row[f'_held_{n}']} for {row[f'_due_{n}']}"
            for n, each in enumerate(resolved.spec.measures)
            if row[f"_differs_{n}"]
        ]
        yield f"{name}: {', '.join(figures) or ('only in the source' if row['_due'] else 'only in Gold')}"


def _null_inputs(resolved: ResolvedSpec, measure: Measure) -> str:
    """An aggregate that counts the NULLs which the measure's sums and averages would pass over."""
    counts = ["0"]
    tree = expressions.parse(
        measure.expression if measure.expression and measure.nulls == "fail" else "0"
    ).copy()
    for aggregate in tree.find_all(*expressions.ARITHMETIC):
        value = aggregate.this.expressions[0] if isinstance(aggregate.this, exp.Distinct) else aggregate.this
        test = f"count_if({_is_missing(value.unnest())})"
        condition = aggregate.parent.expression.this if isinstance(aggregate.parent, exp.Filter) else None
        counts.append(f"{test} FILTER (WHERE {condition.sql('spark')})" if condition else test)
    return resolved.sql(" + ".join(counts))


def _is_missing(value: exp.Expr) -> str:
    """A NULL that the expression itself chooses, as a CASE with no ELSE does, is no missing value."""
    if isinstance(value, exp.Null):
        return "false"
    if not isinstance(value, exp.Case | exp.If):
        return f"({value.sql('spark', comments=False)}) IS NULL"
    is_case = isinstance(value, exp.Case)
    branches, default = (
        (value.args["ifs"], value.args.get("default")) if is_case else ([value], value.args.get("false"))
    )
    subject = value.this.sql("spark", comments=False) if is_case and value.this else ""
    whens = (
        f"WHEN {each.this.sql('spark', comments=False)} THEN {_is_missing(each.args['true'].unnest())}"
        for each in branches
    )
    return (
        f"CASE {subject} {' '.join(whens)} ELSE {_is_missing(default.unnest()) if default else 'false'} END"
    )


def _own_controls(gold: Gold, trace: JoinTrace, table: "DataFrame") -> Iterator[Control]:
    controls, resolved = list(enumerate(gold.spec.controls)), trace.resolved
    if not controls:
        return
    sources = [f"{resolved.sql(each.source)} AS source_{n}" for n, each in controls if each.source]
    targets = ", ".join(f"{_target(each)} AS target_{n}" for n, each in controls)
    query = f"SELECT * FROM (SELECT count(*) AS held, {targets} FROM candidate {quote(gold.spec.name)})"
    query += f" CROSS JOIN (SELECT {', '.join(sources)} FROM {trace.kept})" if sources else ""
    found = rows(resolved.engine.sql(query, candidate=table))[0]
    for n, each in controls:
        yield _own_control(each, found.get(f"source_{n}", 0), found[f"target_{n}"], found["held"])


def _target(control: Reconciliation) -> str:
    if control.sql:
        return f"count_if(NOT coalesce({enclose(control.sql)}, false))"
    return enclose(str(control.target))


def _own_control(control: Reconciliation, source: Any, target: Any, examined: int) -> Control:
    if all(
        isinstance(value, int | float | Decimal) and not isinstance(value, bool) for value in (source, target)
    ):
        observed = abs(Decimal(str(source)) - Decimal(str(target)))
    else:
        observed = Decimal(0) if source == target else control.tolerance + 1
    fault = "Rows do not meet the condition." if control.sql else "Source and target differ."
    found = counted(
        f"control.{control.name}",
        observed,
        examined,
        fault,
        [] if control.sql else [f"source {source}, Gold {target}"],
    )
    return found.model_copy(update={"tolerance": control.tolerance, "blocking": control.blocking})
