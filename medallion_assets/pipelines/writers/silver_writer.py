"""From Bronze to Silver. A run works out the rows of the keys that new data touches, in one commit."""

from collections.abc import Sequence
from dataclasses import replace

from certification.values import quantity
from medallion_assets.contracts.base import digest
from medallion_assets.contracts.datasets import Silver
from medallion_assets.contracts.sql.quoting import all_of, names, quote, same
from medallion_assets.lakehouse.checksums import comparable
from medallion_assets.lakehouse.inputs import Inputs
from medallion_assets.pipelines.outcome import Outcome
from medallion_assets.pipelines.writers import quarantine, silver_guards, silver_queries
from medallion_assets.pipelines.writers.silver_joins import JoinedWindow
from medallion_assets.semantics.events import ROW, Events
from medallion_assets.semantics.feed_change import FeedChange, change_since
from medallion_assets.semantics.key_sets import Keys
from medallion_assets.semantics.snapshot_window import SnapshotWindow
from resources.engine import cached, rows
from resources.repository import deletion_vectors
from resources.repository.delta import FEW_STATISTICS
from resources.repository.snapshots import Snapshot
from resources.repository.staged import StagedRows
from resources.repository.stamps import Stamp

# The note in the stamp of a commit that went on from the version before it.
MERGE = "merge"
# A smaller table is quick to write again, and so keeps the Delta protocol that every tool reads.
WORTH_DELETION_VECTORS = 100_000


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
        with self._engine.sharing():
            if (
                current
                and stamp
                and same_columns
                and stamp.definition == self._silver.definition
                and not rebuild
            ):
                outcome = self._update(current, stamp)
            else:
                outcome = self._rebuild(stamp)
        return replace(outcome, warnings=[_not_tracked(name) for name in self._events.overlooked])

    def _rebuild(self, last_stamp: Stamp | None) -> Outcome:
        self._guard(self._events, last_stamp)
        wanted = self._engine.sql(self._wanted_rows(self._events))
        with self._workspace.storage.scratch(self._silver.name) as folder:
            staged = StagedRows.write(self._engine, wanted, folder / "rows")
            self._table.publish(staged, self._stamp("rebuild"), self._first_properties(staged.new_rows))
        return Outcome("built from Bronze")

    def _first_properties(self, row_count: int) -> dict[str, str]:
        properties = self._workspace.retention | FEW_STATISTICS
        asked = self._workspace.project.settings.storage.deletion_vectors
        if asked or (asked is None and row_count >= WORTH_DELETION_VECTORS):
            properties[deletion_vectors.PROPERTY] = "true"
        return properties

    def _update(self, current: Snapshot, last_stamp: Stamp) -> Outcome:
        change = change_since(self._events, last_stamp.inputs)
        if change and change.is_empty:
            return self._move_watermark(current)
        window = change.window if change else None
        self._guard(window.events().after if window else self._events, last_stamp)
        held = self._stored_rows(current)
        if change is None:
            return self._merge(current, self._wanted_rows(self._events), held)
        if window and window.changed:
            return self._merge_window(current, change, window, window.changed, held)
        if change.touched:
            wanted = self._wanted_rows(change.history(change.touched).after)
            return self._merge(current, wanted, change.touched.narrow(held))
        return self._move_watermark(current)

    def _merge_window(
        self, current: Snapshot, change: FeedChange, window: SnapshotWindow, changed: Keys, held: str
    ) -> Outcome:
        """Each changed key's rows come from the window if it can tell them, and else from all its events."""
        by_history = change.touched
        held = self._engine.kept((changed | by_history).narrow(held))
        others_held = by_history.narrow(held, "ANTI") if by_history else held
        joined = JoinedWindow(window, changed, by_history, others_held)
        wanted = self._engine.kept(joined.rows())
        in_doubt = joined.keys_in_doubt(wanted)
        if count := self._engine.sql(in_doubt).count():
            by_history = Keys(self._engine.kept(in_doubt), changed.types, count) | by_history
        if by_history:
            from_all_events = self._wanted_rows(change.history(by_history).after)
            wanted = f"({by_history.narrow(wanted, 'ANTI')}) UNION ALL ({from_all_events})"
        return self._merge(current, wanted, held)

    def _stored_rows(self, current: Snapshot) -> str:
        """A query for the table's rows with their places."""
        view = f"located_{digest(current.pin.id, current.number)[:32]}"
        self._table.read_located(current).createOrReplaceTempView(view)
        return f"SELECT * FROM {view}"

    def _guard(self, snapshots: Events, last_stamp: Stamp | None) -> None:
        """`snapshots` has all events of each snapshot that is new, or has a new neighbour."""
        silver_guards.check_row_counts(self._events)
        silver_guards.check_deletes(snapshots, last_stamp)

    def _stamp(self, note: str) -> Stamp:
        return Stamp(self._workspace.run_id, self._silver.definition, self._inputs.pins, note)

    def _wanted_rows(self, events: Events) -> str:
        """A query for the rows that these events give. Those that can't apply go to quarantine first."""
        scope = events.query
        faults = rows(self._engine.sql(silver_queries.fault_counts(events, scope)))[0]
        applied = f"SELECT * FROM ({scope}) WHERE _disposition = 'kept'"
        if faults["unsound"] or faults["conflicts"]:
            query = silver_queries.quarantined(events, scope, has_conflicts=bool(faults["conflicts"]))
            applied = (
                f"SELECT * FROM ({applied}) LEFT ANTI JOIN {self._quarantine(query)} USING ({names(ROW)})"
            )
        else:
            quarantine.clear(self._workspace, self._silver)
        return silver_queries.table(events, applied, has_ties=bool(faults["ties"]))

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

    def _merge(self, current: Snapshot, wanted: str, held: str) -> Outcome:
        """Puts the rows `wanted` in place of those `held`. Only the rows that differ are written."""
        changes = self._engine.sql(self._differences(wanted, held))
        count = self._table.merge(current, changes, self._row_identity(), self._stamp(MERGE))
        return Outcome(f"{quantity(count, 'row')} merged" if count else "no rows changed")

    def _differences(self, wanted: str, held: str) -> str:
        """The changes, as `DeltaRepository.merge` takes them."""
        # `_is` tells a side that has no such row from one whose values are all NULL.
        layout = self._events.layout
        values = [f"if(new._is IS NULL, old.{name}, new.{name}) AS {name}" for name in map(quote, layout)]
        new = comparable(layout | {"_is": "boolean"}, "new")
        old = comparable(layout | {"_is": "boolean"}, "old")
        unchanged = all_of(f"{new[name]} <=> {old[name]}" for name in new)
        return f"""SELECT {", ".join(values)}, new._is IS NULL AS _drop, old._file, old._position
            FROM (SELECT *, true AS _is FROM ({wanted})) new
            FULL JOIN (SELECT *, true AS _is FROM ({held})) old
            ON {same("new", "old", self._row_identity())} WHERE NOT {unchanged}"""

    def _row_identity(self) -> Sequence[str]:
        """The columns by which a wanted row finds the held one."""
        if self._events.is_history:
            return (*self._events.keys, "_valid_from")
        return self._events.keys or ROW

    def _move_watermark(self, current: Snapshot) -> Outcome:
        """No row changes, but the stamp must say that this version of Bronze has been applied."""
        self._table.commit_stamp(current, self._stamp(MERGE))
        return Outcome("no rows changed")
