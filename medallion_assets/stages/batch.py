"""The staged rows of one load: screened, tallied and given their lineage."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa
from sqlglot import exp

from medallion_assets.contracts.lineage import LINEAGE, Bronze
from medallion_assets.inputs import Inputs
from medallion_assets.sources.adapters import Arrival, staged
from medallion_assets.sources.reading import Reading
from medallion_assets.sql import expressions
from medallion_assets.sql.casts import REASONS
from medallion_assets.sql.screening import Screen
from medallion_assets.sql.text import (
    among,
    constant,
    hash_sum,
    literal,
    money,
    names,
    quote,
    row_hash,
    schema,
    total,
)
from medallion_assets.stages import quarantine
from medallion_assets.workspace import Workspace
from resources.engine import rows
from resources.ops import now

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

    from resources.copies import Copy

FATES = ("loaded", "quarantined", "skipped")
_ROWS_PER_FILE = 500_000
_WORTH_A_COPY = 10_000


@dataclass(frozen=True)
class Tally:
    """What the quality policy makes of one delivery."""

    rows: Counter[str] = field(default_factory=Counter)
    sums: Mapping[str, dict[str, Decimal]] = field(default_factory=lambda: {fate: {} for fate in FATES})
    failures: tuple[int, ...] = ()
    """For each rule of the screen."""
    digest: Decimal = Decimal(0)
    replayed: tuple[int, ...] = ()


@dataclass
class Batch:
    """With `only`, a frame of `_delivery_id` and `_source_row`, other rows are judged but never loaded."""

    workspace: Workspace
    bronze: Bronze
    arrivals: Mapping[str, Arrival]
    readings: Mapping[str, Reading]
    folder: Path
    only: "DataFrame | None" = None

    def __post_init__(self) -> None:
        contract = self.bronze.contract
        self.types = {
            name: kind for reading in self.readings.values() for name, kind in reading.columns.items()
        }
        self.screen = Screen.of(contract.quality, contract.required, self.types)
        self.ingested_at = now()

    @cached_property
    def tallies(self) -> dict[str, Tally]:
        amounts = list(enumerate(money(self.types)))
        measures = [f"count_if(_fate = '{fate}') AS {fate}" for fate in FATES]
        measures += [
            f"{total(quote(c), f'_fate = {fate!r}')} AS {fate}_{n}" for fate in FATES for n, c in amounts
        ]
        measures += [f"count_if(NOT _ok_{n}) AS failed_{n}" for n in range(len(self.screen.rules))]
        measures.append(hash_sum("_hash", "_fate = 'loaded'") + " AS digest")
        measures += ["collect_list(if(_fate = 'loaded', _source_row, NULL)) AS replayed"] * (
            self.only is not None
        )
        hashed = self._screened.selectExpr("*", f"{row_hash(self.types)} AS _hash")
        query = f"SELECT _delivery_id, {', '.join(measures)} FROM batch GROUP BY _delivery_id"
        found = {row["_delivery_id"]: row for row in rows(self.workspace.engine.sql(query, batch=hashed))}
        return {key: self._tally(found[key]) if key in found else Tally() for key in self.readings}

    def first_faults(self, deliveries: Collection[str]) -> dict[str, str]:
        """The first unsound row of each, in words. A row that breaks a rule to reject comes first."""
        query = f"""SELECT _delivery_id,
            min_by(struct(_source_row AS row, {self.screen.reasons} AS reasons),
                struct(NOT {self.screen.fatal}, _source_row)) AS first
            FROM batch WHERE _unsound AND _fate <> 'skipped' AND {among("_delivery_id", deliveries)}
            GROUP BY _delivery_id"""
        found = rows(self.workspace.engine.sql(query, batch=self._screened)) if deliveries else []
        return {
            row["_delivery_id"]: f"row {row['first']['row']}: {described(row['first']['reasons'])}"
            for row in found
        }

    def loaded(self, deliveries: Collection[str]) -> "DataFrame":
        return self._with_fate("loaded", deliveries, names([*self.types, *LINEAGE]))

    def as_staged(self, deliveries: Collection[str]) -> "Copy | None":
        """The quick way to `loaded`, for large files that load whole and fit the table as it is."""
        from medallion_assets.sources.values import arrow_type
        from resources import copies

        workspace, layout = self.workspace, self.types | LINEAGE
        snapshot = workspace.table(self.bronze).snapshot()
        fits = copies.can_append(snapshot) and (not snapshot or snapshot.columns == layout)
        are_whole = all(
            self.tallies[key].rows["loaded"] == self.readings[key].rows >= _WORTH_A_COPY
            and self.readings[key].columns == self.types
            for key in deliveries
        )
        if not (
            workspace.engine.options.is_local and self.bronze.contract.reads_files and fits and are_whole
        ):
            return None
        run = {
            "_source_system": self.bronze.source_system,
            "_run_id": workspace.run_id,
            "_ingested_at": self.ingested_at,
        }
        sources = {
            staged(self.folder, key): run
            | {"_source_file": a.name, "_file_sha256": a.sha256, "_business_date": a.business_date}
            for key, a in self.arrivals.items()
            if key in deliveries
        }
        return copies.Copy(sources, pa.schema((name, arrow_type(kind)) for name, kind in layout.items()))

    def quarantined(self, deliveries: Collection[str]) -> "DataFrame":
        return self._with_fate("quarantined", deliveries, quarantine.columns(self.screen.reasons, self.types))

    def _with_fate(self, fate: str, deliveries: Collection[str], select: str) -> "DataFrame":
        files = ", ".join(
            f"({literal(key)}, {literal(a.name)}, {literal(a.sha256)}, "
            f"{constant(a.business_date) if a.business_date else 'CAST(NULL AS DATE)'})"
            for key, a in self.arrivals.items()
            if key in deliveries
        )
        query = f"""SELECT {select} FROM (
            SELECT /*+ BROADCAST(files) */ *, {literal(self.bronze.source_system)} AS _source_system,
                {literal(self.workspace.run_id)} AS _run_id
            FROM batch JOIN (VALUES {files}) files(_delivery_id, _source_file, _file_sha256, _business_date)
            USING (_delivery_id) WHERE _fate = '{fate}')"""
        count = sum(self.tallies[key].rows[fate] for key in deliveries)
        return self.workspace.engine.sql(query, batch=self._screened).coalesce(count // _ROWS_PER_FILE + 1)

    @cached_property
    def _screened(self) -> "DataFrame":
        engine, skip = self.workspace.engine, self.bronze.contract.skip_condition(self.bronze.contract.format)
        layout = self.types | {
            "_delivery_id": "string",
            "_source_row": "bigint",
            "_raw": "string",
            "_reasons": REASONS,
        }
        if skip:
            layout["_text"] = f"struct<{schema(dict.fromkeys(self.types, 'string'))}>"
        frames = {
            "staged": engine.parquet([staged(self.folder, key) for key in self.readings], schema(layout))
        }
        source = f"""SELECT *, {constant(self.ingested_at)} AS _ingested_at,
            if({_over_text(skip) if skip else "false"}, NULL, _delivery_id) AS _batch FROM staged"""
        screened = self.screen.apply(source, Inputs.latest(self.workspace, self.bronze.looks_up))
        wanted, join = "true", ""
        if self.only is not None:
            frames["chosen"] = self.only.selectExpr("*", "true AS _wanted")
            wanted, join = "_wanted", "LEFT JOIN chosen USING (_delivery_id, _source_row)"
        fate = f"""CASE WHEN _batch IS NULL THEN 'skipped' WHEN NOT _unsound AND {wanted} THEN 'loaded'
            ELSE 'quarantined' END"""
        return engine.sql(f"SELECT *, {fate} AS _fate FROM ({screened}) {join}", **frames)

    def _tally(self, row: Mapping[str, Any]) -> Tally:
        return Tally(
            rows=Counter({fate: row[fate] for fate in FATES}),
            sums={
                fate: {name: row[f"{fate}_{n}"] for n, name in enumerate(money(self.types))} for fate in FATES
            },
            failures=tuple(row[f"failed_{n}"] for n in range(len(self.screen.rules))),
            digest=row["digest"],
            replayed=tuple(sorted(row.get("replayed", ()))),
        )


def described(reasons: list[dict[str, str | None]]) -> str:
    return "; ".join(
        " ".join(
            filter(
                None, (each.get("column"), (text := each.get("value")) and repr(text[:80]), each["reason"])
            )
        )
        for each in reasons
    )


def _over_text(condition: str) -> str:
    """The condition, with each column standing for its text in the file."""
    tree = expressions.parse(condition).copy()
    for column in tree.find_all(exp.Column):
        column.set("table", exp.to_identifier("_text"))
    return tree.sql("spark", comments=False)
