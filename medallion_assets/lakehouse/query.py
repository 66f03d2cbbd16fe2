"""Read-only SQL over a project's tables, by their names."""

from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from medallion_assets.contracts.datasets import RECEIVED
from medallion_assets.contracts.faults import nearest
from medallion_assets.contracts.sql.queries import WRITES, Query
from medallion_assets.contracts.sql.quoting import constant
from medallion_assets.lakehouse.workspace import OPS_TABLES, Version, Workspace
from resources.errors import DataError, UsageError
from resources.repository.stamps import Pin

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

# Each gives the latest version of one table. A name that stands for several tables reads them all.
Openers = Sequence[Callable[[], Version | None]]

_OPS_NAMES = [f"ops.{name}" for name in OPS_TABLES]
_RUNS_CODE = {"reflect", "try_reflect", "java_method", "identifier"}


class PastVersions(NamedTuple):
    """The tables as one decision saw them."""

    pins: Mapping[str, Pin]
    until: datetime
    """The ops tables are only ever added to, and are read up to this time."""


def run_query(workspace: Workspace, text: str, past: PastVersions | None = None) -> "DataFrame":
    """Refuses anything but one SELECT."""
    known = _known_tables(workspace)
    query = _parse(text)
    names = {written: _full_name(written, known) for written in query.tables}
    # All are opened first, so that a table that is missing is reported before Spark starts.
    versions = {}
    for name in names.values():
        if past and name not in _OPS_NAMES:
            versions[name] = [_as_decided(workspace, name, past)]
        else:
            versions[name] = _latest(name, known[name])
    for name, (first, *others) in versions.items():
        frame = workspace.frame(first)
        for other in others:
            frame = frame.unionByName(workspace.frame(other))
        if past and name in _OPS_NAMES:
            frame = frame.where(f"recorded_at <= {constant(past.until)}")
        frame.createOrReplaceTempView(_view_name(name))
    return workspace.engine.sql(query.reading({written: _view_name(name) for written, name in names.items()}))


def _as_decided(workspace: Workspace, name: str, past: PastVersions) -> Version:
    if name not in past.pins:
        raise UsageError(f"The decision has no version of {name}.", f"It has these: {', '.join(past.pins)}.")
    return workspace.pinned(name, past.pins[name])


def _parse(text: str) -> Query:
    """With messages of its own, since those of `parse_query` speak of models."""
    remedy = "Write one SELECT, such as: SELECT * FROM ops.tracker"
    try:
        statements = [each for each in sqlglot.parse(text, read="spark") if each]
    except SqlglotError as error:
        raise UsageError(f"The query is not valid SQL: {str(error).splitlines()[0]}", remedy) from None
    if len(statements) != 1 or not isinstance(statements[0], exp.Query) or statements[0].find(*WRITES):
        raise UsageError("`assay query` only reads.", remedy)
    if called := _RUNS_CODE & {function.name.lower() for function in statements[0].find_all(exp.Anonymous)}:
        raise UsageError(f"`assay query` does not run {min(called)}().", remedy)
    return Query(text, sqlglot.tokenize(text, read="spark"), statements[0])


def _full_name(name: str, known: Mapping[str, Openers]) -> str:
    matches = [each for each in known if each == name or each.endswith(f".{name}")]
    if not matches:
        raise UsageError(f"There is no table {name}.", nearest(name, known))
    if len(matches) > 1:
        raise UsageError(f"There is more than one table {name}.", nearest(name, matches))
    return matches[0]


def _latest(name: str, openers: Openers) -> list[Version]:
    versions = [version for open_latest in openers if (version := open_latest())]
    if not versions:
        raise DataError(f"{name} has not been built yet.", "Build it with `assay run`.")
    return versions


def _view_name(name: str) -> str:
    return name.replace(".", "__")


def _known_tables(workspace: Workspace) -> dict[str, Openers]:
    datasets = workspace.project.datasets
    known: dict[str, Openers] = {f"ops.{name}": [workspace.ops_table(name).snapshot] for name in OPS_TABLES}
    for name, dataset in datasets.items():
        known[name] = [partial(workspace.version, name)]
        if dataset.has_quarantine:
            quarantines = [workspace.quarantine(dataset).snapshot]
            # A Silver dataset that reads files has two: of its own rows, and of those that it received.
            if received := datasets.get(name + RECEIVED):
                quarantines.append(workspace.quarantine(received).snapshot)
            known[f"{name}_quarantine"] = quarantines
    return known
