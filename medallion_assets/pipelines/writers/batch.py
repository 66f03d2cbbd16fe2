"""The staged rows of one load: screened, tallied and given their lineage."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pyarrow as pa
from sqlglot import exp

from medallion_assets.contracts.datasets import LINEAGE, Bronze
from medallion_assets.contracts.sql import expressions
from medallion_assets.contracts.sql.quoting import among, constant, literal, names, quote
from medallion_assets.lakehouse.checksums import hash_sum, money, row_hash, total
from medallion_assets.lakehouse.inputs import Inputs
from medallion_assets.lakehouse.workspace import Workspace
from medallion_assets.pipelines.writers import quarantine
from medallion_assets.semantics.quality_policy import QualityPolicy
from medallion_assets.sources.ingestion_dataset import IngestionDataset
from resources import clock
from resources.engine import rows
from resources.repository.copies import ParquetCopy

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


DISPOSITIONS = ("loaded", "quarantined", "skipped")
_ROWS_PER_FILE = 500_000
_WORTH_A_COPY = 10_000


@dataclass(frozen=True)
class RowCounts:
    """What the quality policy makes of one delivery."""

    rows: Counter[str] = field(default_factory=Counter)
    sums: Mapping[str, dict[str, Decimal]] = field(
        default_factory=lambda: {disposition: {} for disposition in DISPOSITIONS}
    )
    failures: tuple[int, ...] = ()
    """For each rule of the quality."""
    digest: Decimal = Decimal(0)
    replayed: tuple[int, ...] = ()


@dataclass
class Batch:
    """With `only`, a frame of `_delivery_id` and `_source_row`, other rows are judged but never loaded."""

    workspace: Workspace
    bronze: Bronze
    staged: IngestionDataset
    only: "DataFrame | None" = None

    def __post_init__(self) -> None:
        contract = self.bronze.contract
        self.types = self.staged.columns
        self.quality = QualityPolicy.of(contract.quality, contract.required, self.types)
        self.ingested_at = clock.now()

    @cached_property
    def row_counts(self) -> dict[str, RowCounts]:
        amounts = list(enumerate(money(self.types)))
        measures = [
            f"count_if(_disposition = '{disposition}') AS {disposition}" for disposition in DISPOSITIONS
        ]
        measures += [
            f"{total(quote(c), f'_disposition = {disposition!r}')} AS {disposition}_{n}"
            for disposition in DISPOSITIONS
            for n, c in amounts
        ]
        measures += [f"count_if(NOT _ok_{n}) AS failed_{n}" for n in range(len(self.quality.rules))]
        measures.append(hash_sum("_hash", "_disposition = 'loaded'") + " AS digest")
        measures += ["collect_list(if(_disposition = 'loaded', _source_row, NULL)) AS replayed"] * (
            self.only is not None
        )
        hashed = self._screened.selectExpr("*", f"{row_hash(self.types)} AS _hash")
        query = f"SELECT _delivery_id, {', '.join(measures)} FROM batch GROUP BY _delivery_id"
        found = {row["_delivery_id"]: row for row in rows(self.workspace.engine.sql(query, batch=hashed))}
        return {
            key: self._row_counts(found[key]) if key in found else RowCounts() for key in self.staged.readings
        }

    def first_faults(self, deliveries: Collection[str]) -> dict[str, str]:
        """The first unsound row of each, in words. A row that breaks a rule to reject comes first."""
        query = f"""SELECT _delivery_id,
            min_by(struct(_source_row AS row, {self.quality.reasons} AS reasons),
                struct(NOT {self.quality.fatal}, _source_row)) AS first
            FROM batch WHERE _unsound AND _disposition <> 'skipped' AND {among("_delivery_id", deliveries)}
            GROUP BY _delivery_id"""
        found = rows(self.workspace.engine.sql(query, batch=self._screened)) if deliveries else []
        return {
            row["_delivery_id"]: f"row {row['first']['row']}: {described(row['first']['reasons'])}"
            for row in found
        }

    def loaded(self, deliveries: Collection[str]) -> "DataFrame":
        return self._with_disposition("loaded", deliveries, names([*self.types, *LINEAGE]))

    def as_staged(self, deliveries: Collection[str]) -> ParquetCopy | None:
        """The quick way to `loaded`, for large files that load whole and fit the table as it is."""
        from medallion_assets.sources.files.column_reader import arrow_type

        workspace, layout = self.workspace, self.types | LINEAGE
        table = workspace.table(self.bronze)
        snapshot = table.snapshot()
        fits = table.takes_copies(snapshot) and (not snapshot or snapshot.columns == layout)
        are_whole = all(
            self.row_counts[key].rows["loaded"] == self.staged.readings[key].rows >= _WORTH_A_COPY
            and self.staged.readings[key].columns == self.types
            for key in deliveries
        )
        if not (self.bronze.contract.reads_files and fits and are_whole):
            return None
        run = {
            "_source_system": self.bronze.source_system,
            "_run_id": workspace.run_id,
            "_ingested_at": self.ingested_at,
        }
        sources = {
            self.staged.file(key): run
            | {"_source_file": a.name, "_file_sha256": a.sha256, "_business_date": a.business_date}
            for key, a in self.staged.arrivals.items()
            if key in deliveries
        }
        return ParquetCopy(sources, pa.schema((name, arrow_type(kind)) for name, kind in layout.items()))

    def quarantined(self, deliveries: Collection[str]) -> "DataFrame":
        return self._with_disposition(
            "quarantined", deliveries, quarantine.columns(self.quality.reasons, self.types)
        )

    def _with_disposition(self, disposition: str, deliveries: Collection[str], select: str) -> "DataFrame":
        files = ", ".join(
            f"({literal(key)}, {literal(a.name)}, {literal(a.sha256)}, "
            f"{constant(a.business_date) if a.business_date else 'CAST(NULL AS DATE)'})"
            for key, a in self.staged.arrivals.items()
            if key in deliveries
        )
        query = f"""SELECT {select} FROM (
            SELECT /*+ BROADCAST(files) */ *, {literal(self.bronze.source_system)} AS _source_system,
                {literal(self.workspace.run_id)} AS _run_id
            FROM batch JOIN (VALUES {files}) files(_delivery_id, _source_file, _file_sha256, _business_date)
            USING (_delivery_id) WHERE _disposition = '{disposition}')"""
        count = sum(self.row_counts[key].rows[disposition] for key in deliveries)
        return self.workspace.engine.sql(query, batch=self._screened).coalesce(count // _ROWS_PER_FILE + 1)

    @cached_property
    def _screened(self) -> "DataFrame":
        engine, skip = self.workspace.engine, self.bronze.contract.skip_condition(self.bronze.contract.format)
        frames = {"staged": self.staged.frame(engine, with_text=bool(skip))}
        source = f"""SELECT *, {constant(self.ingested_at)} AS _ingested_at,
            if({_over_text(skip) if skip else "false"}, NULL, _delivery_id) AS _batch FROM staged"""
        screened = self.quality.apply(source, Inputs.latest(self.workspace, self.bronze.looks_up))
        wanted, join = "true", ""
        if self.only is not None:
            frames["chosen"] = self.only.selectExpr("*", "true AS _wanted")
            wanted, join = "_wanted", "LEFT JOIN chosen USING (_delivery_id, _source_row)"
        disposition = f"""CASE WHEN _batch IS NULL THEN 'skipped' WHEN NOT _unsound AND {wanted} THEN 'loaded'
            ELSE 'quarantined' END"""
        return engine.sql(f"SELECT *, {disposition} AS _disposition FROM ({screened}) {join}", **frames)

    def _row_counts(self, row: Mapping[str, Any]) -> RowCounts:
        return RowCounts(
            rows=Counter({disposition: row[disposition] for disposition in DISPOSITIONS}),
            sums={
                disposition: {name: row[f"{disposition}_{n}"] for n, name in enumerate(money(self.types))}
                for disposition in DISPOSITIONS
            },
            failures=tuple(row[f"failed_{n}"] for n in range(len(self.quality.rules))),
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
