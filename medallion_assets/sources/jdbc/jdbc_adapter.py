"""`JdbcSourceAdapter`: a database as a source. A delivery is its whole content, or what is new in it."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

from medallion_assets.contracts.base import digest
from medallion_assets.lakehouse.deliveries import Delivery, TrackerState
from medallion_assets.sources.arrival import Arrival
from medallion_assets.sources.frame_rows import FrameRows, content_hash
from medallion_assets.sources.ingestion_dataset import staged
from medallion_assets.sources.jdbc.database import Database
from medallion_assets.sources.jdbc.extract import as_stored, extract
from medallion_assets.sources.jdbc.increments import CursorReader, Increment
from medallion_assets.sources.reading import Reading
from medallion_assets.sources.source_adapter import SourceAdapter
from resources.errors import DataError
from resources.locations import Location

# Not the table's name: under another name, a whole read would stand beside the last one, and not replace it.
_NAME = "database"


class JdbcSourceAdapter(SourceAdapter):
    """Only reading tells what has arrived, so `discover` reads, and `_stage` writes those same rows."""

    format = "jdbc"
    icon = "sql"
    may_need_spark_to_discover = True

    def discover(self, *, with_spark: bool = False) -> list[Arrival]:
        if not with_spark:
            return []
        if not self._database.options.cursor:
            self._require_no_increments()
            return [self._whole_arrival()]
        # The live deliveries are still in the source, so that `assay files replace` can read one again.
        arrivals = [
            Arrival(each.file, each.entry.sha256, business_date=each.business_date) for each in self._live
        ]
        name = self._next_name
        increment = self._offered
        # With no rows it is no delivery, unless it has something to tell, or a rejected one to close.
        has_news = increment.problem or increment.warnings or name in self._tracker.problems
        if has_news or not increment.frame.isEmpty():
            content = digest(name, content_hash(increment.frame), increment.problem)
            arrivals.append(Arrival(name, content, problem=increment.problem))
        return arrivals

    def require_source(self) -> None:
        """A source that does not exist has failed `discover` already."""

    def _stage(self, arrivals: Mapping[str, Arrival], folder: Location) -> dict[str, Reading]:
        readings = {}
        for delivery, arrival in arrivals.items():
            increment = self._increment_of(arrival)
            if increment.problem:
                readings[delivery] = Reading(rejected=increment.problem)
                continue
            source = FrameRows(self.workspace.engine, self.bronze.contract, "The source", increment.frame)
            reading = source.stage(delivery, staged(folder, delivery), increment.dialect)
            readings[delivery] = replace(reading, warnings=increment.warnings)
        return readings

    def _increment_of(self, arrival: Arrival) -> Increment:
        replaced = [delivery for delivery in self._live if delivery.file == arrival.name]
        if self._database.options.cursor and replaced:
            return self._cursor_reader.again(replaced[-1])
        return self._offered

    @cached_property
    def _offered(self) -> Increment:
        """What the database has for the next delivery. It is asked once."""
        if self._database.options.cursor:
            return self._cursor_reader.new_rows()
        read = extract(self._database)
        dialect = {"read": "whole", "content": content_hash(read.frame), "database": as_stored(read.stated)}
        return Increment(read.frame, dialect, read.problem)

    def _whole_arrival(self) -> Arrival:
        whole = self._offered
        content = whole.dialect["content"]
        if whole.problem:
            return Arrival(_NAME, digest(content, whole.problem), problem=whole.problem)
        if not self._live or self._live[-1].receipts[0].dialect.get("content") != content:
            return Arrival(_NAME, content)
        last = self._live[-1]
        if _NAME in self._tracker.problems:
            # The source is back to what was loaded. Only a load can tell that to those who have no Spark.
            return Arrival(_NAME, digest(content, last.id))
        return Arrival(_NAME, last.entry.sha256)

    def _require_no_increments(self) -> None:
        if any(delivery.file.startswith(f"{_NAME}-") for delivery in self._live):
            raise DataError(
                f"{self._place('cursor')}rows were loaded by a cursor, and a whole read would double them.",
                "Put jdbc_options.cursor back, or read the source whole under a new dataset_name.",
            )

    @property
    def _next_name(self) -> str:
        """Each increment has a name of its own. A rejected one keeps its name until it loads."""
        names = {delivery.file for delivery in self._tracker.deliveries.values()}
        return f"{_NAME}-{len(names) + 1}"

    @cached_property
    def _cursor_reader(self) -> CursorReader:
        return CursorReader(self.workspace, self.bronze, self._database, self._live)

    @cached_property
    def _live(self) -> list[Delivery]:
        return sorted(self._tracker.live, key=lambda delivery: delivery.delivered_at)

    @cached_property
    def _tracker(self) -> TrackerState:
        return TrackerState.of(self.workspace, self.bronze)

    @cached_property
    def _database(self) -> Database:
        options = self.bronze.contract.jdbc_options
        assert options
        return Database(self.workspace.engine, options, self.workspace.root, self._place)

    def _place(self, key: str) -> str:
        return f"{self.bronze.place.where(('contract', 'jdbc_options', key))}: "
