"""Commits by Delta's own writer in Spark, for what a table asks beyond plain files.

That is a constraint, a change feed, partitions, or statistics on more columns.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from resources.engine import Engine
from resources.locations import Location, recent_listings
from resources.locations.leases import require_held
from resources.repository.log_writes import claimed, overtaken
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
            rows.write.format("delta").mode("append").option("mergeSchema", "true").save(
                self.engine.address(self.table)
            )

    def overwrite(self, rows: "DataFrame") -> None:
        if "timestamp_ntz" in rows.schema.simpleString() and open_snapshot(self.table, None):
            # Delta gives a new table this feature by itself, and one that exists only when asked.
            feature = "'delta.feature.timestampNtz' = 'supported'"
            with next_commit(self.engine, self.table):
                self.engine.sql(
                    f"ALTER TABLE {identifier(self.engine, self.table)} SET TBLPROPERTIES ({feature})"
                )
        with self._committing():
            writer = rows.write.format("delta").mode("overwrite").option("overwriteSchema", "true")
            writer.save(self.engine.address(self.table))

    def merge(self, changes: "DataFrame", identity: Sequence[str]) -> None:
        matches = " AND ".join(f"target.{name} <=> source.{name}" for name in map(_quoted, identity))
        table = identifier(self.engine, self.table)
        statement = f"""MERGE INTO {table} target USING changes source ON {matches}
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
        with self.engine.configured(settings), next_commit(self.engine, self.table):
            yield
        # Delta skips a number that another writer has taken, and raises nothing.
        after = open_snapshot(self.table, None)
        if not after or after.stamp != self.stamp or (before and after.pin == before.pin):
            raise overtaken(self.table)


@contextmanager
def next_commit(engine: Engine, table: Location) -> Iterator[None]:
    """In S3, checks the leases before Spark's write, and keeps it from going on to a later version."""
    before = None if table.is_local else open_snapshot(table, None)
    if before is None:
        require_held()
        yield
        recent_listings.forget()
        return
    with (
        engine.configured({"spark.databricks.delta.maxCommitAttempts": "0"}),
        claimed(table, before.number + 1),
    ):
        yield


def identifier(engine: Engine, table: Location) -> str:
    """The table's name in Spark SQL."""
    return f"delta.{_quoted(engine.address(table))}"


def _quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"
