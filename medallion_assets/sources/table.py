"""Tables and views as a source. Each new state of one is a delivery."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from medallion_assets.contracts.base import digest
from medallion_assets.contracts.lineage import data_columns
from medallion_assets.inputs import Inputs
from medallion_assets.sources.adapters import Arrival, SourceAdapter, staged
from medallion_assets.sources.reading import Reading
from medallion_assets.sql.casts import conform
from medallion_assets.sql.text import as_json, hash_sum, literal, money, quote, total
from medallion_assets.workspace import Version
from resources.engine import rows
from resources.errors import DataError
from resources.tables import Table

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


class SparkTableSourceAdapter(SourceAdapter):
    def discover(self, *, with_spark: bool = False) -> list[Arrival]:
        if self._version:
            return [Arrival(self._name, digest(self._version.pin))]
        if self._path or self.bronze.upstream or not with_spark:
            return []
        # A catalog gives no version, so the content itself is the identity.
        frame = self._frame()
        content = frame.selectExpr("count(*)", hash_sum(f"xxhash64({as_json(frame.columns)})") + " AS digest")
        return [Arrival(self._name, digest(frame.dtypes, *rows(content)[0].values()))]

    def read(self, arrivals: Mapping[str, Arrival], folder: Path) -> dict[str, Reading]:
        return {key: self._stage(key, staged(folder, key)) for key in arrivals}

    def require_source(self) -> None:
        if self._path:
            raise self._missing("table_options", f"A Delta table at {self.bronze.contract.source_table}")

    def _stage(self, delivery: str, out: Path) -> Reading:
        contract, frame = self.bronze.contract, self._frame()
        found = data_columns(dict(frame.dtypes))
        try:
            typed = conform(self._name, found, contract.columns, contract)
        except DataError as error:
            return Reading(rejected=f"{error.cause} {error.remedy}")
        texts = ", ".join(f"{text} AS {quote(name)}" for name, text in typed.texts.items())
        query = f"""SELECT {typed.select}, {typed.reasons} AS _reasons, {as_json(found)} AS _raw,
            {literal(delivery)} AS _delivery_id, monotonically_increasing_id() + 1 AS _source_row
            {f", struct({texts}) AS _text" if contract.skip_condition("table") else ""} FROM source"""
        engine = self.workspace.engine
        engine.sql(query, source=frame).write.parquet(str(out))
        sums = [f"{total(typed.values[name])} AS {quote(name)}" for name in money(typed.types)]
        counted = rows(frame.selectExpr("count(*) AS _rows", *sums))[0]
        return Reading(
            rows=engine.parquet([out], "_source_row bigint").count(),
            recount=counted.pop("_rows"),
            columns=typed.types,
            sums={name: str(value) for name, value in counted.items()},
            dialect=self._version.pin._asdict() if self._version else {},
        )

    def _frame(self) -> "DataFrame":
        workspace, upstream = self.workspace, self.bronze.upstream
        if self._version and upstream:
            return workspace.engine.sql(Inputs(workspace, {upstream: self._version}).rows(upstream))
        if self._version:
            return workspace.frame(self._version)
        return workspace.engine.spark.table(str(self.bronze.contract.source_table))

    @property
    def _name(self) -> str:
        return (
            self._path.name
            if self._path
            else self.workspace.project.redact(str(self.bronze.contract.source_table))
        )

    @cached_property
    def _path(self) -> Path | None:
        table = str(self.bronze.contract.source_table).removeprefix("delta.`").removesuffix("`")
        path = self.workspace.project.root / table.removeprefix("file:")
        return path.resolve() if "/" in table or (path / "_delta_log").is_dir() else None

    @cached_property
    def _version(self) -> Version | None:
        if self.bronze.upstream:
            return self.workspace.version(self.bronze.upstream)
        return Table(self._path).snapshot() if self._path else None
