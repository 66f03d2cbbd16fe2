"""From Bronze to Silver. A run applies `history.table` to the keys that new data touches, in one commit."""

import json
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise, product
from typing import TYPE_CHECKING

from certification.values import quantity
from medallion_assets.contracts.base import allowance
from medallion_assets.contracts.datasets import Silver
from medallion_assets.contracts.quality import RowCount
from medallion_assets.contracts.sql.quoting import all_of, among, names, quote, same
from medallion_assets.lakehouse.checksums import comparable
from medallion_assets.lakehouse.deliveries import TrackerState
from medallion_assets.lakehouse.inputs import Inputs
from medallion_assets.pipelines.outcome import Outcome
from medallion_assets.pipelines.writers import quarantine, silver_queries
from medallion_assets.pipelines.writers.batch import described
from medallion_assets.semantics.events import ROW, Events, Keys
from resources.engine import cached, rows
from resources.errors import RefusedError
from resources.repository.delta import FEW_STATISTICS
from resources.repository.stamps import Stamp

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_LARGE = 200_000
_KEYS_PER_FILE = 10
_GUARDED_KEYS = 100
_GUARDED_SHARE = "50%"


def build(silver: Silver, inputs: Inputs, *, rebuild: bool) -> Outcome:
    return _Build(silver, inputs, rebuild).run()


@dataclass
class _Build:
    silver: Silver
    inputs: Inputs
    rebuild: bool

    def __post_init__(self) -> None:
        self.workspace = self.inputs.workspace
        self.engine, self.table = self.workspace.engine, self.workspace.table(self.silver)
        self.current = self.table.snapshot()
        self.events = Events(self.silver, self.inputs)
        self.stamp = self.current.stamp if self.current else None

    def run(self) -> Outcome:
        events, continues = self.events, self._continues()
        added = events.added_since(self.stamp.inputs) if continues and self.stamp else None
        if added == set():
            return self._apply_nothing()
        self._guard_counts()
        self._guard_deletes()
        # Keys with quarantined rows are worked out again too, so that that table can be written whole.
        touched = events.keys_in(added, self.workspace.quarantine(self.silver).snapshot()) if added else None
        with events.of(touched) as scope:
            wanted = self._wanted(scope)
            if continues:
                return self._merge(wanted, touched, scope)
            properties = self.workspace.retention | FEW_STATISTICS
            self.table.overwrite(wanted, self._stamp("rebuild"), properties)
        return Outcome("built from Bronze")

    def _wanted(self, scope: str) -> "DataFrame":
        """The rows that these events give. Those that can't apply go to quarantine first."""
        events = self.events
        found = rows(self.engine.sql(silver_queries.survey(events, scope)))[0]
        applied = f"SELECT * FROM ({scope}) WHERE _disposition = 'kept'"
        if found["unsound"] or found["disputed"]:
            aside = self._quarantine(
                silver_queries.quarantined(events, scope, disputes=bool(found["disputed"]))
            )
            applied = f"SELECT * FROM ({applied}) LEFT ANTI JOIN {aside} USING ({names(ROW)})"
        else:
            quarantine.clear(self.workspace, self.silver)
        return self.engine.sql(silver_queries.table(events, applied, tied=bool(found["tied"])))

    def _continues(self) -> bool:
        same_shape = self.current and self.current.columns == self.events.layout
        return bool(
            not self.rebuild and self.stamp and self.stamp.definition == self.silver.definition and same_shape
        )

    def _stamp(self, how: str) -> Stamp:
        return Stamp(self.workspace.run_id, self.silver.definition, self.inputs.pins, how)

    def _quarantine(self, query: str) -> str:
        """Writes the table whole, and gives the name under which SQL reads it."""
        table = self.workspace.quarantine(self.silver)
        with cached(self.engine.sql(query)) as unsound:
            self._guard_quality(unsound)
            stamp, properties = self._stamp("quarantine"), self.workspace.retention
            table.overwrite(unsound.drop("_fatal").coalesce(1), stamp, properties)
        written = table.snapshot()
        assert written
        return self.workspace.relation(written)

    def _guard_quality(self, unsound: "DataFrame") -> None:
        limit, rules = self.silver.contract.max_quarantined, self.events.quality.rules
        if limit is None and not any(rule.on_failure == "reject" for rule in rules):
            return
        place = "_source_file, _source_row"
        example = f"to_json(min_by(struct({place}, _reasons), struct(NOT _fatal, {place})))"
        count, fatal, first = rows(unsound.selectExpr("count(*)", "count_if(_fatal)", example))[0].values()
        if fatal:
            why = f"{quantity(fatal, 'row breaks', 'rows break')} a rule that rejects"
        elif limit is not None and count > allowance(limit, sum(d.rows for d in self.events.tracker.live)):
            why = f"{quantity(count, 'row fails', 'rows fail')}, which is past max_quarantined ({limit})"
        else:
            return
        file, row, reasons = json.loads(first).values()
        remedy = "Replace or withdraw the file, or correct the contract."
        raise RefusedError(f"{why}. See {file} row {row}: {described(reasons)}.", remedy)

    def _merge(self, wanted: "DataFrame", touched: Keys | None, scope: str) -> Outcome:
        """Only rows that differ go to the merge."""
        assert self.current
        events = self.events
        identity = (*events.keys, "_valid_from") if events.is_history else events.keys or ROW
        held = f"SELECT * FROM {self.workspace.relation(self.current)}"
        if self._is_scattered(held, touched):
            if not (touched and self._splice(wanted, touched, scope)):
                self._rewrite(wanted, held, touched)
            return Outcome("merged, in a rewrite of the table")
        held = touched.narrow(held) if touched else held
        values = ", ".join(
            f"if(new._is IS NULL, old.{name}, new.{name}) AS {name}" for name in map(quote, events.layout)
        )
        sides = (comparable(events.layout | {"_is": "boolean"}, side).values() for side in ("new", "old"))
        unchanged = all_of(map(" <=> ".join, zip(*sides, strict=True)))
        query = f"""SELECT {values}, new._is IS NULL AS _drop, old._is IS NULL AS _new
            FROM (SELECT *, true AS _is FROM wanted) new FULL JOIN (SELECT *, true AS _is FROM ({held})) old
            ON {same("new", "old", identity)} WHERE NOT {unchanged}"""
        with cached(self.engine.sql(query, wanted=wanted)) as changes:
            count, new = rows(changes.selectExpr("count(*)", "count_if(_new)"))[0].values()
            if not count:
                return self._apply_nothing()
            if count == new:
                self.table.append(changes.drop("_drop", "_new"), self._stamp("merge"))
            else:
                clauses = f"""ON {same("target", "source", identity)}
                    WHEN MATCHED AND source._drop THEN DELETE
                    WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *"""
                self.table.merge(changes, clauses, self._stamp("merge"))
        return Outcome(f"{quantity(count, 'row')} merged")

    def _is_scattered(self, held: str, touched: Keys | None) -> bool:
        """Whether a large table has touched keys in every file. MERGE would shuffle and write it all."""
        assert self.current
        if self.current.rows < _LARGE:
            return False
        if not touched:
            return True
        many = _KEYS_PER_FILE * len(self.current.files)
        return len(self.engine.sql(touched.narrow(held)).selectExpr("1").take(many)) == many

    def _rewrite(self, wanted: "DataFrame", held: str, touched: Keys | None) -> None:
        whole = self.engine.sql(touched.narrow(held, "ANTI")).unionByName(wanted) if touched else wanted
        self.table.overwrite(whole, self._stamp("merge"))

    def _splice(self, wanted: "DataFrame", touched: Keys, scope: str) -> bool:
        """The quick way to rewrite on one machine. False where it can't be used."""
        assert self.current
        if not (touched.fit_in_memory and self.table.can_splice(self.current, touched.columns)):
            return False
        keys = self.engine.sql(f"SELECT DISTINCT {names(touched.columns)} FROM ({scope})").toArrow()
        with self.workspace.storage.scratch(self.silver.name) as folder:
            wanted.write.parquet(str(folder / "wanted"))
            self.table.splice(self.current, keys, folder.glob("wanted/*.parquet"), self._stamp("merge"))
        return True

    def _apply_nothing(self) -> Outcome:
        """The watermark moves all the same."""
        assert self.current
        self.table.commit_stamp(self.current, self._stamp("merge"))
        return Outcome("no rows changed")

    def _guard_counts(self) -> None:
        rules = [
            r for r in self.silver.contract.quality if isinstance(r, RowCount) and r.on_failure != "warn"
        ]
        for rule, delivery in product(rules, self.events.tracker.live):
            if not rule.allows(delivery.rows):
                cause = f"{delivery.file} has {quantity(delivery.rows, 'row')}, and {rule.complaint()}."
                raise RefusedError(cause, "Replace or withdraw it with `assay files`.")

    def _guard_deletes(self) -> None:
        """Stops a truncated snapshot from emptying the table. Steps that were applied before stand."""
        events, own = self.events, self.silver.target.max_deleted or self.silver.contract.max_deleted
        floor, sizes = 0 if own else _GUARDED_KEYS, Counter[object]()
        for delivery in events.tracker.live:
            sizes[events.deliveries.get(delivery.id)] += delivery.entry.rows_read
        applied = events.applied(self.stamp.inputs) if self.stamp else None
        done = set(pairwise(self._snapshots(applied))) if applied else set()
        steps = zip(pairwise(events.snapshots), pairwise(self._snapshots(events.tracker)), strict=False)
        ranks = [
            rank
            for rank, (times, step) in enumerate(steps, 2)
            if step not in done and sizes[times[0]] >= floor
        ]
        if not ranks:
            return
        query = f"""SELECT _rank, count(*) AS held, count_if(NOT _next <=> _rank) AS deleted FROM (
            SELECT _rank + 1 AS _rank,
                lead(_rank) OVER (PARTITION BY {names(events.keys)} ORDER BY _rank) AS _next
            FROM ({events.presence()})) WHERE {among("_rank", ranks)} GROUP BY _rank ORDER BY _rank"""
        for rank, held, deleted in (row.values() for row in rows(self.engine.sql(query))):
            if held >= floor and deleted > allowance(own or _GUARDED_SHARE, held):
                files = [
                    d.file
                    for d in events.tracker.live
                    if events.deliveries.get(d.id) == events.snapshots[rank - 1]
                ]
                raise RefusedError(
                    f"The snapshot {', '.join(files)} would delete {deleted:,} of {held:,} keys, "
                    f"which is past max_deleted ({own or _GUARDED_SHARE}).",
                    "If it is cut short, replace or withdraw it with `assay files`. "
                    "If it is right, raise max_deleted.",
                )

    def _snapshots(self, tracker: TrackerState) -> list[frozenset[str]]:
        """The deliveries that make each snapshot."""
        times = self.events.times(tracker)
        return [frozenset(key for key in times if times[key] == time) for time in sorted(set(times.values()))]
