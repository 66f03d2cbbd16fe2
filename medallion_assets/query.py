"""Read-only SQL over a project's tables. Private."""

from collections.abc import Callable
from functools import partial, reduce
from typing import TYPE_CHECKING

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from medallion_assets.contracts.faults import nearest
from medallion_assets.contracts.lineage import RECEIVED, Dataset, Gold
from medallion_assets.sql.text import quote
from medallion_assets.workspace import Version, Workspace
from resources.errors import DataError, UsageError
from resources.ops import Ops

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_WRITES = (exp.DML, exp.DDL, exp.Command, exp.Into, exp.QueryTransform)
_RUNS_CODE = {"reflect", "try_reflect", "java_method", "identifier"}


def run_query(workspace: Workspace, text: str) -> "DataFrame":
    tree, known = _parse(text), _tables(workspace)
    own = {cte.alias.lower() for cte in tree.find_all(exp.CTE)}
    tables = [
        t
        for t in tree.find_all(exp.Table)
        if isinstance(t.this, exp.Identifier) and (t.db or t.name.lower() not in own)
    ]
    found = [
        (table, _resolve(".".join(part.name for part in table.parts).lower(), known)) for table in tables
    ]
    versions = {name: known[name]() for _, name in found}
    if unbuilt := [name for name, parts in versions.items() if not parts]:
        raise DataError(f"{unbuilt[0]} has not been built yet.", "Build it with `assay run`.")
    views = {name: name.replace(".", "__") for name in versions}
    for name, parts in versions.items():
        reduce(lambda a, b: a.unionByName(b), map(workspace.frame, parts)).createOrReplaceTempView(
            views[name]
        )
    # Only the names are replaced, so that the rest reaches Spark as it was written.
    for table, name in sorted(found, key=lambda pair: -pair[0].this.meta["start"]):
        start, end = table.parts[0].meta["start"], table.this.meta["end"] + 1
        text = text[:start] + views[name] + ("" if table.alias else f" AS {quote(table.name)}") + text[end:]
    return workspace.engine.sql(text)


def _parse(text: str) -> exp.Expr:
    remedy = "Write one SELECT, such as: SELECT * FROM ops.tracker"
    try:
        statements = [each for each in sqlglot.parse(text, read="spark") if each]
    except SqlglotError as error:
        raise UsageError(f"The query is not valid SQL: {str(error).splitlines()[0]}", remedy) from None
    if len(statements) != 1 or not isinstance(statements[0], exp.Query) or statements[0].find(*_WRITES):
        raise UsageError("`assay query` only reads.", remedy)
    if called := _RUNS_CODE & {function.name.lower() for function in statements[0].find_all(exp.Anonymous)}:
        raise UsageError(f"`assay query` does not run {min(called)}().", remedy)
    return statements[0]


def _resolve(name: str, known: dict[str, Callable[[], list[Version]]]) -> str:
    matches = [each for each in known if each == name or each.endswith(f".{name}")]
    if len(matches) != 1:
        raise UsageError(
            f"There is {'more than one' if matches else 'no'} table {name}.", nearest(name, matches or known)
        )
    return matches[0]


def _tables(workspace: Workspace) -> dict[str, Callable[[], list[Version]]]:
    def ops(name: str) -> list[Version]:
        return list(filter(None, [getattr(workspace.ops, name).table.snapshot()]))

    def data(name: str) -> list[Version]:
        return list(filter(None, [workspace.version(name)]))

    def quarantined(dataset: Dataset) -> list[Version]:
        # A Silver dataset that reads files has two: of the rows that it received, and of its own.
        both = [each for each in (dataset, workspace.project.datasets.get(dataset.name + RECEIVED)) if each]
        return list(filter(None, (workspace.quarantine(each).snapshot() for each in both)))

    known: dict[str, Callable[[], list[Version]]] = {f"ops.{name}": partial(ops, name) for name in Ops.NAMES}
    for name, dataset in workspace.project.datasets.items():
        known[name] = partial(data, name)
        known |= {} if isinstance(dataset, Gold) else {f"{name}_quarantine": partial(quarantined, dataset)}
    return known
