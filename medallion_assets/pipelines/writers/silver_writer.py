"""From Bronze to Silver. A run works out the rows of the keys that new data touches, in one commit."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from certification.values import quantity
from medallion_assets.contracts.datasets import Silver
from medallion_assets.contracts.sql.quoting import all_of, names, quote, same
from medallion_assets.lakehouse.checksums import comparable
from medallion_assets.lakehouse.inputs import Inputs
from medallion_assets.pipelines.outcome import Outcome
from medallion_assets.pipelines.writers import quarantine, silver_guards, silver_queries
from medallion_assets.semantics.events import ROW, Events
from medallion_assets.semantics.key_sets import Keys
from resources.engine import cached, rows
from resources.repository.delta import FEW_STATISTICS
from resources.repository.snapshots import Snapshot
from resources.repository.stamps import Stamp

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

# The note in the stamp of a commit that went on from the version before it.
MERGE = "merge"

_LARGE = 200_000
_KEYS_PER_FILE = 10


def build(silver: Silver, inputs: Inputs, *, rebuild: bool) -> Outcome:
    """Goes on from the table as it stands where that is sound, and else builds it from all of Bronze."""
    return _SilverBuild(silver, inputs).run(rebuild=rebuild)


def _not_tracked(column: str) -> str:
    return (
        f"The column {column} is not tracked: a change in it overwrites the current version, and opens none. "
        "To track it, declare it under contract.columns, or list it with the others in "
        "target.tracked_columns."
    )


class _SilverBuild:
    """`touched` holds the keys to work out again, or None for all; `scope` is a query for their events."""

    def __init__(self, silver: Silver, inputs: Inputs) -> None:
        self._silver = silver
        self._inputs = inputs
        self._workspace = inputs.workspace
        self._engine = inputs.workspace.engine
        self._table = inputs.workspace.table(silver)
        self._events = Events(silver, inputs)

    def run(self, *, rebuild: bool) -> Outcome:
        current = self._table.snapshot()
        stamp = current.stamp if current else None
        same_columns = current is not None and current.columns == self._events.layout
        if current and stamp and same_columns and stamp.definition == self._silver.definition and not rebuild:
            outcome = self._update(current, stamp)
        else:
            outcome = self._rebuild(stamp)
        return replace(outcome, warnings=[_not_tracked(name) for name in self._events.overlooked])

    def _rebuild(self, last_stamp: Stamp | None) -> Outcome:
        self._guard(last_stamp)
        with self._events.of(None) as scope:
            properties = self._workspace.retention | FEW_STATISTICS
            self._table.overwrite(self._wanted_rows(scope), self._stamp("rebuild"), properties)
        return Outcome("built from Bronze")

    def _update(self, current: Snapshot, last_stamp: Stamp) -> Outcome:
        added = self._events.added_since(last_stamp.inputs)
        if added == set():
            return self._move_watermark(current)
        self._guard(last_stamp)
        touched = None
        if added:
            # Keys with quarantined rows are worked out again too, so that that table can be written whole.
            touched = self._events.keys_in(added, self._workspace.quarantine(self._silver).snapshot())
        with self._events.of(touched) as scope:
            wanted = self._wanted_rows(scope)
            held = f"SELECT * FROM {self._workspace.relation(current)}"
            if not self._is_scattered(current, held, touched):
                return self._merge(current, wanted, touched.narrow(held) if touched else held)
            if touched and self._can_splice(current, touched):
                self._splice(current, wanted, touched, scope)
            else:
                self._rewrite(wanted, held, touched)
        return Outcome("merged, in a rewrite of the table")

    def _guard(self, last_stamp: Stamp | None) -> None:
        silver_guards.check_row_counts(self._events)
        silver_guards.check_deletes(self._events, last_stamp)

    def _stamp(self, note: str) -> Stamp:
        return Stamp(self._workspace.run_id, self._silver.definition, self._inputs.pins, note)

    def _wanted_rows(self, scope: str) -> "DataFrame":
        """The rows that these events give. Those that can't apply go to quarantine first."""
        events = self._events
        faults = rows(self._engine.sql(silver_queries.fault_counts(events, scope)))[0]
        applied = f"SELECT * FROM ({scope}) WHERE _disposition = 'kept'"
        if faults["unsound"] or faults["conflicts"]:
            query = silver_queries.quarantined(events, scope, has_conflicts=bool(faults["conflicts"]))
            applied = (
                f"SELECT * FROM ({applied}) LEFT ANTI JOIN {self._quarantine(query)} USING ({names(ROW)})"
            )
        else:
            quarantine.clear(self._workspace, self._silver)
        return self._engine.sql(silver_queries.table(events, applied, has_ties=bool(faults["ties"])))

    def _quarantine(self, query: str) -> str:
        """Writes the quarantine table whole, and gives the name under which SQL reads it."""
        table = self._workspace.quarantine(self._silver)
        with cached(self._engine.sql(query)) as quarantined:
            silver_guards.check_quarantined(self._events, quarantined)
            one_file = quarantined.drop("_fatal").coalesce(1)
            table.overwrite(one_file, self._stamp("quarantine"), self._workspace.retention)
        written = table.snapshot()
        assert written
        return self._workspace.relation(written)

    def _is_scattered(self, current: Snapshot, held: str, touched: Keys | None) -> bool:
        """Whether a large table has touched keys in every file. MERGE would shuffle and write it all."""
        if current.rows < _LARGE:
            return False
        if not touched:
            return True
        many = _KEYS_PER_FILE * len(current.files)
        return len(self._engine.sql(touched.narrow(held)).selectExpr("1").take(many)) == many

    def _merge(self, current: Snapshot, wanted: "DataFrame", held: str) -> Outcome:
        """Only rows that differ go to the merge, and where all of them are new, an append will do."""
        with cached(self._engine.sql(self._differences(held), wanted=wanted)) as changes:
            counts = rows(changes.selectExpr("count(*) AS changed", "count_if(_new) AS new"))[0]
            if not counts["changed"]:
                return self._move_watermark(current)
            if counts["changed"] == counts["new"]:
                self._table.append(changes.drop("_drop", "_new"), self._stamp(MERGE))
            else:
                clauses = f"""ON {same("target", "source", self._row_identity())}
                    WHEN MATCHED AND source._drop THEN DELETE
                    WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *"""
                self._table.merge(changes, clauses, self._stamp(MERGE))
        return Outcome(f"{quantity(counts['changed'], 'row')} merged")

    def _differences(self, held: str) -> str:
        """The rows in which `wanted` differs from those held. `_new` are not held, and `_drop` not wanted."""
        # `_is` tells a side that has no such row from one whose values are all NULL.
        layout = self._events.layout
        values = [f"if(new._is IS NULL, old.{name}, new.{name}) AS {name}" for name in map(quote, layout)]
        new = comparable(layout | {"_is": "boolean"}, "new")
        old = comparable(layout | {"_is": "boolean"}, "old")
        unchanged = all_of(f"{new[name]} <=> {old[name]}" for name in new)
        return f"""SELECT {", ".join(values)}, new._is IS NULL AS _drop, old._is IS NULL AS _new
            FROM (SELECT *, true AS _is FROM wanted) new FULL JOIN (SELECT *, true AS _is FROM ({held})) old
            ON {same("new", "old", self._row_identity())} WHERE NOT {unchanged}"""

    def _row_identity(self) -> Sequence[str]:
        """The columns by which a wanted row finds the held one."""
        if self._events.is_history:
            return (*self._events.keys, "_valid_from")
        return self._events.keys or ROW

    def _rewrite(self, wanted: "DataFrame", held: str, touched: Keys | None) -> None:
        if touched:
            wanted = self._engine.sql(touched.narrow(held, "ANTI")).unionByName(wanted)
        self._table.overwrite(wanted, self._stamp(MERGE))

    def _can_splice(self, current: Snapshot, touched: Keys) -> bool:
        # Where a row's values stand for its key they can be NULL, which Arrow's join matches with nothing.
        if self._events.counts_overlap_once:
            return False
        return touched.fit_in_memory and self._table.can_splice(current, touched.columns)

    def _splice(self, current: Snapshot, wanted: "DataFrame", touched: Keys, scope: str) -> None:
        """The quick way to rewrite on one machine: Arrow copies the rows of the other keys."""
        keys = self._engine.sql(f"SELECT DISTINCT {names(touched.columns)} FROM ({scope})").toArrow()
        with self._workspace.storage.scratch(self._silver.name) as folder:
            wanted.write.parquet(str(folder / "wanted"))
            self._table.splice(current, keys, folder.glob("wanted/*.parquet"), self._stamp(MERGE))

    def _move_watermark(self, current: Snapshot) -> Outcome:
        """No row changes, but the stamp must say that this version of Bronze has been applied."""
        self._table.commit_stamp(current, self._stamp(MERGE))
        return Outcome("no rows changed")
