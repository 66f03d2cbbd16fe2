"""The staged rows of one load: judged by the quality policy, counted, and given their lineage."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from medallion_assets.contracts.datasets import LINEAGE, Bronze
from medallion_assets.contracts.quality import Rule
from medallion_assets.contracts.sql.quoting import among, constant, literal, names, quote
from medallion_assets.lakehouse.checksums import hash_sum, money, row_hash, total
from medallion_assets.lakehouse.currencies import added, currency_alias, currency_columns, currency_values
from medallion_assets.lakehouse.deliveries import CurrencySums, numbered_hash
from medallion_assets.lakehouse.inputs import Inputs
from medallion_assets.lakehouse.workspace import Workspace
from medallion_assets.pipelines.writers import quarantine
from medallion_assets.semantics import row_errors
from medallion_assets.semantics.spared_deletes import SparedDeletes
from medallion_assets.sources.casts import collected
from medallion_assets.sources.ingestion_dataset import IngestionDataset
from resources import clock
from resources.engine import rows
from resources.repository.copies import ParquetCopy

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

# What becomes of a staged row. Each has exactly one of these in `_disposition`.
DISPOSITIONS = ("loaded", "quarantined", "skipped")
_ROWS_PER_FILE = 500_000
# Spark joins smaller deliveries into one data file, which keeps the table's files few.
_WORTH_A_COPY = 10_000
# The lineage columns that a staged row lacks.
_FILE_FACTS = ("_source_system", "_run_id", "_source_file", "_file_sha256", "_business_date")


@dataclass(frozen=True)
class RowCounts:
    """What the quality policy makes of one delivery. The defaults are those of one with no rows."""

    rows: Counter[str] = field(default_factory=Counter)
    """By disposition."""
    sums: Mapping[str, dict[str, Decimal]] = field(
        default_factory=lambda: {each: {} for each in DISPOSITIONS}
    )
    """By disposition, then by money column."""
    by_currency: dict[str, CurrencySums] = field(default_factory=dict)
    """By money column, for those that name a currency column."""
    failures: tuple[tuple[Rule, int], ...] = ()
    """Each rule, with the number of rows that break it."""
    digest: Decimal = Decimal(0)
    """The sum of the hashes of the rows that load."""
    numbering: Decimal = Decimal(0)
    """The same, with each row's number in its hash."""
    replayed: tuple[int, ...] = ()
    """In a replay, the numbers of the rows that load."""

    @property
    def judged(self) -> int:
        return self.rows["loaded"] + self.rows["quarantined"]


class Batch:
    """With `only`, a frame of `_delivery_id` and `_source_row`, other rows are judged but never loaded."""

    def __init__(
        self, workspace: Workspace, bronze: Bronze, staged: IngestionDataset, only: "DataFrame | None" = None
    ) -> None:
        self.workspace = workspace
        self.bronze = bronze
        self.staged = staged
        self.types = staged.columns
        self._only = only
        self._currencies = currency_columns(bronze.currencies, self.types)
        self._deletes = SparedDeletes(workspace, bronze, self.types)
        self._quality = self._deletes.quality(bronze.contract.quality)
        self._ingested_at = clock.now()

    @cached_property
    def row_counts(self) -> dict[str, RowCounts]:
        """Of each delivery, from one pass over all."""
        currencies = currency_values(self._currencies)
        further = [f"{sql} AS {name}" for name, sql in ({"_hash": row_hash(self.types)} | currencies).items()]
        hashed = self._judged.selectExpr("*", *further)
        group = names(["_delivery_id", *currencies])
        query = f"SELECT {group}, {', '.join(self._aggregates())} FROM batch GROUP BY {group}"
        groups = defaultdict(list)
        for row in rows(self.workspace.engine.sql(query, batch=hashed)):
            groups[row["_delivery_id"]].append(row)
        no_rows = RowCounts(by_currency=self._by_currency([]))
        counts = dict.fromkeys(self.staged.readings, no_rows)
        return counts | {delivery: self._as_row_counts(found) for delivery, found in groups.items()}

    def first_faults(self, deliveries: Collection[str]) -> dict[str, str]:
        """The first unsound row of each, in words. A row that breaks a rule to reject comes first."""
        if not deliveries:
            return {}
        query = f"""SELECT _delivery_id,
            min_by(struct(_source_row AS row, {self._quality.reasons} AS reasons),
                struct(NOT {self._quality.fatal}, _source_row)) AS first
            FROM batch WHERE _unsound AND _disposition <> 'skipped' AND {among("_delivery_id", deliveries)}
            GROUP BY _delivery_id"""
        faults = {}
        for row in rows(self.workspace.engine.sql(query, batch=self._judged)):
            first = row["first"]
            faults[row["_delivery_id"]] = f"row {first['row']}: {quarantine.in_words(first['reasons'])}"
        return faults

    def loaded(self, deliveries: Collection[str]) -> "DataFrame":
        """The rows of these deliveries that go into Bronze."""
        return self._with_lineage("loaded", deliveries, names([*self.types, *LINEAGE]))

    def quarantined(self, deliveries: Collection[str]) -> "DataFrame":
        """The rows of these deliveries that go into the quarantine table."""
        select = quarantine.columns(self._quality.reasons, self.types)
        return self._with_lineage("quarantined", deliveries, select)

    def as_copy(self, deliveries: Collection[str]) -> ParquetCopy | None:
        """The quick way to `loaded`, for large files that load whole and fit the table as it is."""
        from medallion_assets.sources.files.column_reader import arrow_type

        layout = self.types | LINEAGE
        table = self.workspace.table(self.bronze)
        snapshot = table.snapshot()
        if not self.bronze.contract.reads_files or not table.takes_copies(snapshot):
            return None
        if snapshot and snapshot.columns != layout:
            return None
        if not all(self._is_worth_a_copy(delivery) for delivery in deliveries):
            return None
        sources = {self.staged.file(delivery): self._lineage_values(delivery) for delivery in deliveries}
        return ParquetCopy(sources, pa.schema((name, arrow_type(kind)) for name, kind in layout.items()))

    def _is_worth_a_copy(self, delivery: str) -> bool:
        reading = self.staged.readings[delivery]
        loads_whole = self.row_counts[delivery].rows["loaded"] == reading.rows
        return loads_whole and reading.rows >= _WORTH_A_COPY and reading.columns == self.types

    def _lineage_values(self, delivery: str) -> dict[str, object]:
        """The lineage columns that are the same in all rows of a delivery."""
        arrival = self.staged.arrivals[delivery]
        return {
            "_source_system": self.bronze.source_system,
            "_run_id": self.workspace.run_id,
            "_ingested_at": self._ingested_at,
            "_source_file": arrival.name,
            "_file_sha256": arrival.sha256,
            "_business_date": arrival.business_date,
        }

    def _with_lineage(self, disposition: str, deliveries: Collection[str], select: str) -> "DataFrame":
        chosen = f"SELECT * FROM batch WHERE _disposition = '{disposition}'"
        query = f"SELECT {select} FROM ({self._with_file_facts(chosen, deliveries)})"
        count = sum(self.row_counts[delivery].rows[disposition] for delivery in deliveries)
        return self.workspace.engine.sql(query, batch=self._judged).coalesce(count // _ROWS_PER_FILE + 1)

    def _with_file_facts(self, source: str, deliveries: Collection[str]) -> str:
        """The rows of these deliveries, with the columns `_FILE_FACTS`."""
        files = []
        for delivery in deliveries:
            arrival = self.staged.arrivals[delivery]
            day = constant(arrival.business_date) if arrival.business_date else "CAST(NULL AS DATE)"
            files.append(f"({literal(delivery)}, {literal(arrival.name)}, {literal(arrival.sha256)}, {day})")
        return f"""SELECT /*+ BROADCAST(files) */ *, {literal(self.bronze.source_system)} AS _source_system,
                {literal(self.workspace.run_id)} AS _run_id
            FROM ({source})
            JOIN (VALUES {", ".join(files)}) files(_delivery_id, _source_file, _file_sha256, _business_date)
            USING (_delivery_id)"""

    @cached_property
    def _judged(self) -> "DataFrame":
        """Every staged row, with the quality policy's columns and its `_disposition`."""
        engine = self.workspace.engine
        contract = self.bronze.contract
        skip = contract.skip_condition(contract.format)
        frames = {"staged": self.staged.frame(engine, with_text=bool(skip))}
        source = "SELECT *, _delivery_id AS _batch FROM staged"
        if skip:
            source = _with_skipped_rows(skip)
        source = f"SELECT *, {constant(self._ingested_at)} AS _ingested_at FROM ({source})"
        if self._deletes.readers:
            # A delete may be known by its lineage, such as the name of its file.
            marked = self._deletes.marked(self._with_file_facts(source, self.staged.arrivals))
            source = f"SELECT * EXCEPT ({names(_FILE_FACTS)}) FROM ({marked})"
        judged = f"({self._quality.apply(source, Inputs.latest(self.workspace, self.bronze.looks_up))})"
        may_load = "NOT _unsound"
        if self._only is not None:
            frames["chosen"] = self._only.selectExpr("*", "true AS _wanted")
            judged += " LEFT JOIN chosen USING (_delivery_id, _source_row)"
            may_load += " AND _wanted"
        disposition = (
            f"CASE WHEN _batch IS NULL THEN 'skipped' WHEN {may_load} THEN 'loaded' ELSE 'quarantined' END"
        )
        return engine.sql(f"SELECT *, {disposition} AS _disposition FROM {judged}", **frames)

    def _aggregates(self) -> list[str]:
        """The select list that `_as_row_counts` reads."""
        aggregates = []
        for disposition in DISPOSITIONS:
            condition = f"_disposition = '{disposition}'"
            aggregates.append(f"count_if({condition}) AS {disposition}")
            for index, column in enumerate(money(self.types)):
                aggregates.append(f"{total(quote(column), condition)} AS {disposition}_{index}")
        for index in range(len(self._quality.rules)):
            aggregates.append(f"count_if(NOT _ok_{index}) AS failed_{index}")
        aggregates.append(hash_sum("_hash", "_disposition = 'loaded'") + " AS digest")
        aggregates.append(hash_sum(numbered_hash("_hash"), "_disposition = 'loaded'") + " AS numbering")
        if self._only is not None:
            aggregates.append("collect_list(if(_disposition = 'loaded', _source_row, NULL)) AS replayed")
        return aggregates

    def _as_row_counts(self, groups: Sequence[Mapping[str, Any]]) -> RowCounts:
        """`groups` are the aggregates of one delivery: a row for each of its currencies."""

        def whole(name: str) -> int:
            return sum(int(group[name]) for group in groups)

        amounts = list(enumerate(money(self.types)))
        sums = {}
        for disposition in DISPOSITIONS:
            sums[disposition] = added(
                {column: group[f"{disposition}_{index}"] for index, column in amounts} for group in groups
            )
        rules = enumerate(self._quality.rules)
        return RowCounts(
            rows=Counter({disposition: whole(disposition) for disposition in DISPOSITIONS}),
            sums=sums,
            by_currency=self._by_currency(groups),
            failures=tuple((rule, whole(f"failed_{index}")) for index, rule in rules),
            digest=Decimal(whole("digest")),
            numbering=Decimal(whole("numbering")),
            replayed=tuple(sorted(number for group in groups for number in group.get("replayed", ()))),
        )

    def _by_currency(self, groups: Sequence[Mapping[str, Any]]) -> dict[str, CurrencySums]:
        by_column = {}
        for column, currency in self._currencies.items():
            index = money(self.types).index(column)
            alias = currency_alias(self._currencies, column)
            sums = {}
            for disposition in DISPOSITIONS:
                with_rows = [group for group in groups if group[disposition]]
                sums[disposition] = added(
                    {group[alias] or "": group[f"{disposition}_{index}"]} for group in with_rows
                )
            by_column[column] = CurrencySums(column=currency, **sums)
        return by_column


def _with_skipped_rows(condition: str) -> str:
    """The staged rows with `_batch`, which is NULL for a row to skip, so that the rules pass over it."""
    # The condition runs as it was written, where each column's name stands for its text in the file.
    over_text = "SELECT struct(*) AS _whole, _delivery_id, _text.* FROM staged"
    why = row_errors.error_reason("skip_rows_where", condition)
    decided = f"SELECT _whole.*, {row_errors.holds(condition)} AS _skips, {why} AS _why FROM ({over_text})"
    reasons = f"concat(coalesce(_reasons, array()), {collected([('_skips IS NULL', '_why')])})"
    return f"""SELECT * EXCEPT (_reasons, _skips, _why), {reasons} AS _reasons,
        if(_skips, NULL, _delivery_id) AS _batch FROM ({decided})"""
