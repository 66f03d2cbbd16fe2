"""Where a trace ends in a model or a reconciliation: the groups of its inputs that those rows stem from."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from medallion_assets.assurance.tracing.descent import TracedRows, has_lineage
from medallion_assets.contracts.model_datasets import ModelDataset
from medallion_assets.contracts.reconciled import Reconciled
from medallion_assets.contracts.sql.quoting import all_of, any_of, enclose, quote, rows_where
from medallion_assets.lakehouse.inputs import Inputs
from medallion_assets.semantics.model_results import input_rows
from medallion_assets.semantics.resolved_sides import ResolvedSides
from resources.engine import rows

_FILES_NAMED = 20


@dataclass(frozen=True)
class InputGroup:
    """All rows of an input in one group of a balance, also those that are not behind the figure."""

    dataset: str
    group: dict[str, Any]
    rows: int
    amounts: dict[str, Any]
    files: list[str]
    """The first few that its rows came from, if the input says."""


class _Grouping(NamedTuple):
    """How an input's rows come into the table. `by` and `amounts` are SQL over `rows_from`."""

    input: str
    rows_from: str
    where: str | None
    by: dict[str, str]
    amounts: dict[str, str]


def input_groups(traced: TracedRows, inputs: Inputs) -> Iterator[InputGroup]:
    dataset = inputs.workspace.project.datasets[traced.dataset]
    groupings: list[_Grouping] = []
    if isinstance(dataset, ModelDataset):
        groupings += _of_balances(dataset, inputs)
    elif isinstance(dataset, Reconciled):
        groupings += _of_sides(dataset, inputs)

    # If some of them carry the figure's own column, the others would only distract.
    carrying = [each for each in groupings if traced.columns & {name.lower() for name in each.amounts}]
    for grouping in carrying or groupings:
        for row in rows(inputs.workspace.engine.sql(_query(grouping, traced, inputs))):
            group = {name: row[f"_by_{place}"] for place, name in enumerate(grouping.by)}
            amounts = {name: row[f"_amount_{place}"] for place, name in enumerate(grouping.amounts)}
            yield InputGroup(grouping.input, group, row["_rows"], amounts, row["_files"])


def _of_balances(model: ModelDataset, inputs: Inputs) -> Iterator[_Grouping]:
    for balance in model.spec.balances:
        is_left_out = any_of(f"coalesce({enclose(sql)}, false)" for sql in balance.less.values())
        rows_from = f"({input_rows(model, inputs, balance.input)}) WHERE NOT {is_left_out}"
        by = {name: enclose(sql) for name, sql in balance.by.items()}
        amounts = {name: f"sum{enclose(sql)}" for name, sql in balance.amounts.items()}
        yield _Grouping(balance.input, rows_from, balance.where, by, amounts)


def _of_sides(reconciled: Reconciled, inputs: Inputs) -> Iterator[_Grouping]:
    sides = ResolvedSides(reconciled, inputs)
    for side, resolved in sides.specs.items():
        by = {sides.keys[each.name]: resolved.sql(each.expression) for each in resolved.spec.dimensions}
        amounts = {f"{side}_amount": resolved.sql(reconciled.sides[side].amount)}
        yield _Grouping(
            resolved.spec.source, f"{sides.table(side)} WHERE {all_of(resolved.filters)}", None, by, amounts
        )


def _query(grouping: _Grouping, traced: TracedRows, inputs: Inputs) -> str:
    files = "CAST(array() AS ARRAY<STRING>)"
    if has_lineage(inputs.versions[grouping.input]):
        files = f"slice(sort_array(collect_set(_source_file)), 1, {_FILES_NAMED})"
    keys = [f"_by_{place}" for place in range(len(grouping.by))]
    select = [f"{sql} AS {key}" for key, sql in zip(keys, grouping.by.values(), strict=True)]
    select += [f"{sql} AS _amount_{place}" for place, sql in enumerate(grouping.amounts.values())]
    groups = (
        f"SELECT {', '.join([*select, 'count(*) AS _rows', f'{files} AS _files'])} FROM {grouping.rows_from}"
    )
    if keys:
        groups += f" GROUP BY {', '.join(str(place + 1) for place in range(len(keys)))}"

    own_rows = rows_where(traced.query, grouping.where)
    same = all_of(f"given.{key} <=> made.{quote(name)}" for key, name in zip(keys, grouping.by, strict=True))
    matching = f"SELECT * FROM ({groups}) given LEFT SEMI JOIN ({own_rows}) made ON {same}"
    return f"{matching} ORDER BY {', '.join([*keys, '_rows'])}"
