"""The rows of joined tables that reach no Gold row, where a measure sums those tables' columns.

An adjustment whose key matches no source row is missing from the figure, and no join complains of it.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal

from sqlglot import exp

from certification.disclosures import RemovalKind
from certification.records import Balance
from medallion_assets.contracts import grain
from medallion_assets.contracts.semantic_spec import Join
from medallion_assets.contracts.sql import expressions
from medallion_assets.contracts.sql.quoting import quote
from medallion_assets.controls.currency_columns import declared
from medallion_assets.controls.join_trace import JoinTrace, Loss
from medallion_assets.controls.measurement import RemovedRows
from medallion_assets.controls.table_money import TableMoney
from medallion_assets.lakehouse.checksums import total
from medallion_assets.semantics.resolved_spec import ResolvedSpec
from resources.engine import rows

_NO_AMOUNTS = ("date", "time", "binary", "struct", "array", "map")


@dataclass(frozen=True)
class JoinedBalance:
    """What became of one joined table. Its amounts go by `alias.column`."""

    loss: Loss
    amounts: dict[str, Balance]


def joined_balances(trace: JoinTrace) -> Iterator[JoinedBalance]:
    """One query for each joined table that a measure sums."""
    for join in trace.spec.joins:
        if summed := _summed_columns(trace.resolved, join):
            yield _balance(trace, join, TableMoney(trace.resolved, join.alias, summed))


def _balance(trace: JoinTrace, join: Join, money: TableMoney) -> JoinedBalance:
    totals = rows(trace.resolved.engine.sql(_query(trace, join, money)))
    incoming = [row for row in totals if not row["_reached"]]
    reached = [row for row in totals if row["_reached"]]
    reached_sums = money.sums(reached)
    amounts = {}
    for name, amount in money.sums(incoming).items():
        published = reached_sums.get(name, Decimal(0))
        balance = Balance(incoming=amount, published=published, filtered=amount - published)
        amounts[f"{join.alias}.{name}"] = balance

    incoming_rows = sum(row["_rows"] for row in incoming)
    removal = RemovedRows(
        kind=RemovalKind.UNMATCHED,
        rows=incoming_rows - sum(row["_rows"] for row in reached),
        reason=f"Rows of {join.dataset}, joined as {join.alias}, match no source row that is kept.",
        amounts={name: balance.filtered for name, balance in amounts.items()},
        upstream=join.dataset,
    )
    return JoinedBalance(Loss(f"loss.unmatched_in_{join.alias}", removal, incoming_rows), amounts)


def _query(trace: JoinTrace, join: Join, money: TableMoney) -> str:
    """The totals of all the table's rows, and of those that are `_reached`, each counted once."""
    alias = quote(join.alias)
    columns = ", ".join(f"{sql} AS {name}" for name, sql in money.columns.items())
    once = ", ".join(f"max({sql})" for sql in money.columns.values())
    everything = f"SELECT false AS _reached, {columns} FROM ({trace.resolved.tables[join.alias]}) {alias}"
    reached = f"""SELECT true, {once} FROM {trace.kept_with_row_ids} AND {alias}._match IS NOT NULL
        GROUP BY {alias}._match"""
    keys = ", ".join(["_reached", *money.currencies])
    sums = ", ".join(f"{total(name)} AS {name}" for name in money.amounts)
    return f"SELECT {keys}, count(*) AS _rows, {sums} FROM ({everything} UNION ALL {reached}) GROUP BY {keys}"


def _summed_columns(resolved: ResolvedSpec, join: Join) -> list[str]:
    types = resolved.types[join.alias]
    names = []
    for measure in resolved.spec.measures:
        if not measure.expression:
            continue
        for aggregate in expressions.parse(measure.expression).find_all(exp.Sum, exp.Avg):
            for column in expressions.value_columns(aggregate):
                if grain.alias_of(column, resolved.types) == join.alias and not _is_rate(
                    column, join, resolved
                ):
                    names.append(column.name.lower())
    # A date or a struct may go into a sum by way of a function, and is no amount itself.
    return [name for name in names if name in types and not types[name].startswith(_NO_AMOUNTS)]


def _is_rate(column: exp.Column, join: Join, resolved: ResolvedSpec) -> bool:
    """Whether it is looked up only to multiply the source's money. An unused rate is no loss."""
    project = resolved.inputs.workspace.project
    if join.cardinality != "many_to_one" or column.name.lower() in declared(project, join.dataset):
        return False

    def tables_of(node: exp.Expr) -> set[str]:
        return {grain.alias_of(each, resolved.types) for each in expressions.value_columns(node)}

    # The largest part of the expression that draws on this table alone.
    part: exp.Expr = column
    while part.parent and tables_of(part.parent) == {join.alias}:
        part = part.parent
    return isinstance(part.parent, exp.Mul | exp.Div) and resolved.spec.alias in tables_of(part.parent)
