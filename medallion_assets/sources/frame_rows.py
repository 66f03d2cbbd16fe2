"""`FrameRows`: how rows that Spark has read from a table or a database are typed and staged."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from medallion_assets.contracts.base import digest
from medallion_assets.contracts.dataset_file import SourceContract
from medallion_assets.contracts.datasets import data_columns
from medallion_assets.contracts.sql.quoting import as_json, literal, quote
from medallion_assets.lakehouse.checksums import hash_sum, money, total
from medallion_assets.sources.casts import Conformed, conform
from medallion_assets.sources.reading import Reading
from resources.engine import Engine, rows
from resources.errors import DataError
from resources.locations import Location

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


def content_hash(frame: "DataFrame") -> str:
    """Of its columns and its rows, in any order. The tracker stores it, so it must stay as it is."""
    checksum = hash_sum(f"xxhash64({as_json(frame.columns)})")
    summary = rows(frame.selectExpr("count(*)", f"{checksum} AS digest"))[0]
    return digest(frame.dtypes, *summary.values())


@dataclass(frozen=True)
class FrameRows:
    """The rows of a source, under the contract that types them."""

    engine: Engine
    contract: SourceContract
    source: str
    """What messages call the source."""
    frame: "DataFrame"

    def typed(self) -> Conformed:
        """Raises `DataError` where the schema mode refuses the source's columns."""
        return conform(self.engine, self.source, self._source_columns, self.contract.columns, self.contract)

    def stage(self, delivery: str, out: Location, dialect: dict[str, object]) -> Reading:
        """Writes the rows as Parquet, numbered in the frame's order."""
        try:
            typed = self.typed()
        except DataError as error:
            return Reading(rejected=f"{error.cause} {error.remedy}")
        self.engine.sql(self._staging_query(typed, delivery), source=self.frame).write.parquet(
            self.engine.address(out)
        )

        # The count and the sums are taken from the source, so that they can be held against what was written.
        sums = [f"{total(typed.values[name])} AS {quote(name)}" for name in money(typed.types)]
        totals = rows(self.frame.selectExpr("count(*) AS _rows", *sums))[0]
        source_rows = totals.pop("_rows")
        return Reading(
            rows=self.engine.parquet([out], "_source_row bigint").count(),
            recount=source_rows,
            columns=typed.types,
            sums={name: str(value) for name, value in totals.items()},
            dialect=dialect,
        )

    @property
    def _source_columns(self) -> dict[str, str]:
        return data_columns(dict(self.frame.dtypes))

    def _staging_query(self, typed: Conformed, delivery: str) -> str:
        """The rows of `source` with the columns that `IngestionDataset.frame` expects."""
        selected = [
            typed.select,
            f"{typed.reasons} AS _reasons",
            f"{as_json(self._source_columns)} AS _raw",
            f"{literal(delivery)} AS _delivery_id",
            "monotonically_increasing_id() + 1 AS _source_row",
        ]
        if self.contract.skip_condition(self.contract.format):
            texts = ", ".join(f"{text} AS {quote(name)}" for name, text in typed.texts.items())
            selected.append(f"struct({texts}) AS _text")
        return f"SELECT {', '.join(selected)} FROM source"
