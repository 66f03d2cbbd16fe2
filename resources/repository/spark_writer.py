"""Commits by Delta's own writer in Spark, for what a table asks beyond plain files.

That is a change of columns, a constraint, a change feed, partitions, or statistics on more columns.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from resources.engine import Engine
from resources.locations import Location
from resources.repository.commits import overtaken
from resources.repository.snapshots import open_snapshot
from resources.repository.stamps import APP_ID, Stamp

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


@dataclass(frozen=True)
class SparkWriter:
    """Makes one commit, with this stamp. The methods are those of `DeltaRepository`."""

    table: Location
    engine: Engine
    stamp: Stamp

    def append(self, rows: "DataFrame") -> None:
        with self._committing():
            rows.write.format("delta").mode("append").option("mergeSchema", "true").save(str(self.table))

    def overwrite(self, rows: "DataFrame") -> None:
        if "timestamp_ntz" in rows.schema.simpleString():
            # Delta gives a new table this feature by itself, and one that exists only when asked.
            feature = "'delta.feature.timestampNtz' = 'supported'"
            self.engine.sql(f"ALTER TABLE {identifier(self.table)} SET TBLPROPERTIES ({feature})")
        with self._committing():
            writer = rows.write.format("delta").mode("overwrite").option("overwriteSchema", "true")
            writer.save(str(self.table))

    def replace(self, rows: "DataFrame", properties: Mapping[str, str]) -> None:
        with self._committing():
            writer = rows.writeTo(identifier(self.table)).using("delta")
            for key, value in properties.items():
                writer = writer.tableProperty(key, value)
            writer.createOrReplace()

    def merge(self, changes: "DataFrame", identity: Sequence[str]) -> None:
        matches = " AND ".join(f"target.{name} <=> source.{name}" for name in map(_quoted, identity))
        statement = f"""MERGE INTO {identifier(self.table)} target USING changes source ON {matches}
            WHEN MATCHED AND source._drop THEN DELETE
            WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *"""
        with self._committing():
            self.engine.sql(statement, changes=changes)

    @contextmanager
    def _committing(self) -> Iterator[None]:
        """Stamps the commit that Spark makes in this block, and checks that it is the table's latest."""
        before = open_snapshot(self.table, None)
        # With a transaction number, Delta commits even where no row changes, so the stamp is never dropped.
        settings = {
            "spark.databricks.delta.commitInfo.userMetadata": self.stamp.dumps(),
            "spark.databricks.delta.write.txnAppId": APP_ID,
            "spark.databricks.delta.write.txnVersion": str(before.sequence + 1 if before else 1),
        }
        with self.engine.configured(settings):
            yield
        # Delta skips a number that another writer has taken, and raises nothing.
        after = open_snapshot(self.table, None)
        if not after or after.stamp != self.stamp or (before and after.pin == before.pin):
            raise overtaken(self.table)


def identifier(table: Location) -> str:
    """The table's name in Spark SQL."""
    return f"delta.{_quoted(str(table))}"


def _quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"
