"""Counts and lists the rows at which a trace has ended, the largest first."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from medallion_assets.assurance.tracing.descent import SHARE, TracedRows
from medallion_assets.assurance.tracing.source_places import SourcePlaces
from medallion_assets.contracts.datasets import data_columns
from medallion_assets.contracts.sql.quoting import as_json
from medallion_assets.lakehouse.workspace import Workspace
from medallion_assets.semantics.json_values import json_value
from medallion_assets.semantics.report import Row
from resources.engine import rows

_NO_ORIGIN = "CAST(NULL AS STRING) AS file, CAST(NULL AS BIGINT) AS row, CAST(NULL AS STRING) AS delivery"
# Decimals stay text, to the last digit.
_DECODER = json.JSONDecoder(parse_float=str)


class RowListing(NamedTuple):
    rows: list[Row]
    """As JSON."""
    row_count: int
    total: Any
    """Of all rows, listed or not, if they add up."""
    not_listed: Any
    ends_with_rows: list[TracedRows]


def list_rows(workspace: Workspace, ends: Sequence[TracedRows], limit: int | None) -> RowListing:
    adds_up = ends[0].adds_up
    union = " UNION ALL ".join(_query(workspace, place, end) for place, end in enumerate(ends))
    counted = f"SELECT place, count(*) AS rows, sum({'share' if adds_up else '0'}) AS total FROM ({union})"
    by_end = rows(workspace.engine.sql(f"{counted} GROUP BY place ORDER BY place"))
    count = sum(row["rows"] for row in by_end)
    total = sum(row["total"] for row in by_end)

    largest_first = "abs(share) DESC, " if adds_up else ""
    ordered = f"SELECT * FROM ({union}) ORDER BY {largest_first}place, file, row, held"
    listed = rows(workspace.engine.sql(f"{ordered} LIMIT {'ALL' if limit is None else min(limit, count)}"))
    not_listed = None
    if adds_up and len(listed) < count:
        not_listed = total - sum(row["share"] for row in listed)
    with_rows = [ends[row["place"]] for row in by_end]
    return RowListing(_entries(workspace, ends, listed), count, total, not_listed, with_rows)


def _query(workspace: Workspace, place: int, end: TracedRows) -> str:
    """A source's row is known by its keys, its amount and its currency. Any other row is shown whole."""
    dataset = workspace.project.datasets[end.dataset]
    columns = list(data_columns(end.version.columns))
    origin = _NO_ORIGIN
    if dataset.loader:
        currencies = [code for name, code in dataset.currencies.items() if name.lower() in end.columns]
        wanted = end.columns | {name.lower() for name in (*dataset.keys, *currencies)}
        columns = [name for name in columns if name.lower() in wanted]
        origin = "_source_file AS file, _source_row AS row, _delivery_id AS delivery"
    held = as_json(columns) if columns else "'{}'"
    return f"SELECT {place} AS place, {origin}, {held} AS held, {SHARE} AS share FROM ({end.query})"


def _entries(workspace: Workspace, ends: Sequence[TracedRows], listed: list[Row]) -> list[Row]:
    sources = {}
    for place, end in enumerate(ends):
        if bronze := workspace.project.datasets[end.dataset].loader:
            sources[place] = SourcePlaces(workspace, end, bronze)

    entries = []
    for row in listed:
        end = ends[row["place"]]
        share = json_value(row["share"])
        entry = {"dataset": end.dataset, "file": row["file"], "row": row["row"], "contribution": share}
        if not end.adds_up:
            entry |= {"contribution": None, "value": share}
        if row["place"] in sources:
            entry |= sources[row["place"]].of(row["delivery"], row["row"])
        entry["values"] = _DECODER.decode(row["held"])
        entries.append(entry)
    return entries
