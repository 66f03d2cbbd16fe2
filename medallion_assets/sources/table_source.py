"""Tables and views as a source. Each new state of one is a delivery."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING

from medallion_assets.contracts.base import digest
from medallion_assets.contracts.dataset_file import table_address
from medallion_assets.contracts.datasets import data_columns
from medallion_assets.contracts.sql.quoting import as_json, literal, quote
from medallion_assets.lakehouse.checksums import hash_sum, money, total
from medallion_assets.lakehouse.inputs import Inputs
from medallion_assets.lakehouse.workspace import Version
from medallion_assets.sources.adapters import SourceAdapter
from medallion_assets.sources.casts import conform
from medallion_assets.sources.ingestion_dataset import Arrival, staged
from medallion_assets.sources.reading import Reading
from resources.engine import rows
from resources.errors import DataError
from resources.locations import Location
from resources.repository.delta import DeltaRepository

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


class SparkTableSourceAdapter(SourceAdapter):
    # Only Spark can see whether a table in the engine's catalog has changed.
    may_need_spark_to_discover = True

    def discover(self, *, with_spark: bool = False) -> list[Arrival]:
        if self._version:
            return [Arrival(self._name, digest(self._version.pin))]
        if self._path or self.bronze.upstream or not with_spark:
            return []
        # A catalog gives no version, so the content itself is the identity.
        frame = self._frame()
        content = frame.selectExpr("count(*)", hash_sum(f"xxhash64({as_json(frame.columns)})") + " AS digest")
        return [Arrival(self._name, digest(frame.dtypes, *rows(content)[0].values()))]

    def _stage(self, arrivals: Mapping[str, Arrival], folder: Location) -> dict[str, Reading]:
        return {key: self._stage_one(key, staged(folder, key)) for key in arrivals}

    def require_source(self) -> None:
        if self._path:
            raise self._missing("table_options", f"A Delta table at {self.bronze.contract.source_table}")

    def _stage_one(self, delivery: str, out: Location) -> Reading:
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
    def _path(self) -> Location | None:
        table = table_address(str(self.bronze.contract.source_table))
        # `file:` with no slash after it is no URL, but names a folder all the same.
        path = self.workspace.root.locate(
            table if table.startswith("file:/") else table.removeprefix("file:")
        )
        return path.canonical() if "/" in table or (path / "_delta_log").is_folder() else None

    @cached_property
    def _version(self) -> Version | None:
        if self.bronze.upstream:
            return self.workspace.version(self.bronze.upstream)
        return DeltaRepository(self._path, self.workspace.engine).snapshot() if self._path else None
