"""What every adapter makes of its source: typed rows in Parquet, with an account of what was read."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from medallion_assets.contracts.sql.quoting import as_json, quote, schema
from medallion_assets.sources.arrival import Arrival
from medallion_assets.sources.casts import REASONS
from medallion_assets.sources.reading import NO_RAW_TEXT, Reading
from resources.engine import Engine
from resources.locations import Location

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

# What each staged row has beside its data.
_ROW_FACTS = {"_delivery_id": "string", "_source_row": "bigint", "_raw": "string", "_reasons": REASONS}


def staged(folder: Location, delivery: str) -> Location:
    """Where an adapter writes the rows of one delivery."""
    return folder / f"{delivery}.parquet"


@dataclass(frozen=True)
class IngestionDataset:
    """The deliveries of one load, by their ids. From here on, the source's format plays no part."""

    arrivals: Mapping[str, Arrival]
    readings: Mapping[str, Reading]
    folder: Location

    @cached_property
    def columns(self) -> dict[str, str]:
        """The data columns that any of the deliveries has, with their types."""
        columns: dict[str, str] = {}
        for reading in self.readings.values():
            columns |= reading.columns
        return columns

    def only(self, deliveries: Collection[str]) -> "IngestionDataset":
        arrivals = {delivery: self.arrivals[delivery] for delivery in deliveries}
        readings = {delivery: self.readings[delivery] for delivery in deliveries}
        return IngestionDataset(arrivals, readings, self.folder)

    def file(self, delivery: str) -> Location:
        return staged(self.folder, delivery)

    def frame(self, engine: Engine, *, with_text: bool) -> "DataFrame":
        """All rows, each with its delivery, its number, its raw record and why it could not be typed.

        `with_text` adds `_text`, the columns as the source spelt them, which `skip_rows_where` tests.
        """
        layout = self.columns | _ROW_FACTS
        if with_text:
            text_columns = dict.fromkeys(self.columns, "string")
            layout["_text"] = f"struct<{schema(text_columns)}>"
        frame = engine.parquet(map(self.file, self.readings), schema(layout))
        if not any(reading.dialect.get(NO_RAW_TEXT) for reading in self.readings.values()):
            return frame
        # Only the rows that are quarantined need it, so it is not made for all while they are read.
        select = [quote(name) for name in layout if name != "_raw"]
        return frame.selectExpr(*select, f"coalesce(_raw, {as_json(self.columns)}) AS _raw")
