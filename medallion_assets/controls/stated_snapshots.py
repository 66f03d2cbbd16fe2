"""The order and the times of a feed's snapshots, for `stated_order`.

It has the rules of `semantics.snapshot_order`, but shares none of its code and none of its queries.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, date, datetime
from functools import cached_property
from typing import Any, NamedTuple

from certification.disclosures import Note, NoteCode
from medallion_assets.contracts.sql.quoting import all_of, among, literal, names, quote
from medallion_assets.lakehouse.deliveries import Delivery
from medallion_assets.semantics.event_subsets import EventSubset
from medallion_assets.semantics.events import Events
from resources.engine import rows


class StatedSnapshot(NamedTuple):
    delivered: date
    """What its rows share: their business date, or else the time of their delivery."""
    taken: date
    """When it deletes the keys that it lacks, and brings back those that return."""


class StatedSnapshots:
    """For a dataset with keys."""

    def __init__(self, events: Events) -> None:
        silver = events.silver
        self._events = events
        self._is_dated = silver.source.contract.as_of is not None
        self._live = sorted(events.tracker.live, key=lambda delivery: delivery.delivered_at)
        if not silver.deletes_absent_keys:
            self._live = []
        # A row's number in its file says nothing about the age of that file.
        stated = [silver.renamed(name) for name in silver.target.sequence_by]
        self._sequence = [name for name in stated if name.lower() != "_source_row"]
        self._goes_by_data = bool(self._sequence) and not self._is_dated and len(self._live) > 1

    @property
    def are_several(self) -> bool:
        """It needs no query, as `in_order` may."""
        return self._goes_by_data or len(self.in_order) > 1

    @cached_property
    def in_order(self) -> list[StatedSnapshot]:
        """Empty unless absent keys are deleted."""
        if self._is_dated:
            days = sorted({each.business_date for each in self._live if each.business_date})
            return [StatedSnapshot(day, day) for day in days]
        if not self._goes_by_data:
            return [StatedSnapshot(each.delivered_at, each.delivered_at) for each in self._live]
        if isinstance(self._events, EventSubset):
            # Some of the rows can't show the order of all.
            own = {each.delivered_at for each in self._live}
            return [each for each in StatedSnapshots(self._events.whole).in_order if each.delivered in own]
        times = list(self._own_times())
        return [
            StatedSnapshot(delivery.delivered_at, min(times[index:]))
            for index, delivery in enumerate(self._ordered)
        ]

    def notes(self) -> Iterator[Note]:
        """Says so where only the order of arrival makes a snapshot the current one, against its values."""
        if not self._goes_by_data:
            return
        before, last = self._ordered[-2:]
        if self._has_lower_maximum(last, before):
            message = (
                f"{last.file} counts as the current snapshot because it came after {before.file}, "
                f"although its newest {', '.join(self._sequence)} is older. If it is the older one, "
                "withdraw it with `assay files withdraw`, or date the files with contract.as_of."
            )
            yield Note(code=NoteCode.WARNING, message=message)

    @cached_property
    def _ordered(self) -> list[Delivery]:
        # A delivery's place is a path of arrival numbers. One that goes before another extends the other's
        # path, and sorts first because each path ends in infinity.
        known_older = self._known_older()
        places: dict[Delivery, tuple[float, ...]] = {}
        for number, delivery in enumerate(self._live):
            newer = [place for other, place in places.items() if (delivery.id, other.id) in known_older]
            stem = min(newer)[:-1] if newer else ()
            places[delivery] = (*stem, number, math.inf)
        return sorted(places, key=places.__getitem__)

    def _own_times(self) -> Iterator[datetime]:
        """Of each in order: its one date, if the snapshot before has an earlier one; else its arrival."""
        date_before = None
        for delivery in self._ordered:
            own_date = self._date_of(delivery)
            has_moved_on = isinstance(own_date, date) and date_before is not None and date_before < own_date
            if has_moved_on:
                moment = datetime.fromisoformat(own_date.isoformat())
                yield moment if moment.tzinfo else moment.replace(tzinfo=UTC)
            else:
                yield delivery.delivered_at
            if delivery.id in self._summaries:
                date_before = own_date

    def _known_older(self) -> set[tuple[str, str]]:
        """Pairs of delivery ids, in which the first came later but holds the older state."""
        all_have_dates = all(summary["dates"] == 1 for summary in self._summaries.values())
        known = set()
        doubtful = []
        for index, delivery in enumerate(self._live):
            for other in self._live[:index]:
                if not self._has_lower_maximum(delivery, other):
                    continue
                if all_have_dates and self._date_of(delivery) != self._date_of(other):
                    known.add((delivery.id, other.id))
                else:
                    doubtful.append((delivery.id, other.id))
        return known | self._with_an_older_key(doubtful)

    def _with_an_older_key(self, pairs: Sequence[tuple[str, str]]) -> set[tuple[str, str]]:
        if not pairs:
            return set()
        keys = names(self._events.keys)
        involved = among("_delivery_id", {delivery for pair in pairs for delivery in pair})
        newest = f"""SELECT {keys}, _delivery_id, max(struct({names(self._sequence)})) AS _newest
            FROM ({self._sound_rows}) WHERE {involved} GROUP BY {keys}, _delivery_id"""
        per_key = f"""SELECT map_from_entries(collect_list(struct(_delivery_id, _newest))) AS held
            FROM ({newest}) GROUP BY {keys}"""
        listed = ", ".join(f"struct({literal(one)}, {literal(other)})" for one, other in pairs)
        query = f"""SELECT DISTINCT one, other FROM ({per_key})
            LATERAL VIEW inline(array({listed})) AS one, other
            WHERE try_element_at(held, one) < try_element_at(held, other)"""
        return {(row["one"], row["other"]) for row in rows(self._events.engine.sql(query))}

    def _has_lower_maximum(self, delivery: Delivery, other: Delivery) -> bool:
        if delivery.id not in self._summaries or other.id not in self._summaries:
            return False
        return bool(self._summaries[delivery.id]["age"] > self._summaries[other.id]["age"])

    def _date_of(self, delivery: Delivery) -> Any:
        """The value of the first sequence column, if all of its rows have the same."""
        summary = self._summaries.get(delivery.id)
        return summary["value"] if summary and summary["dates"] == 1 else None

    @cached_property
    def _summaries(self) -> Mapping[str, Mapping[str, Any]]:
        """Of each delivery that has sound rows. `age` is 1 for those with the highest sequence value."""
        first = quote(self._sequence[0])
        query = f"""SELECT _delivery_id, count(DISTINCT {first}) AS dates, min({first}) AS value,
                dense_rank() OVER (ORDER BY max(struct({names(self._sequence)})) DESC) AS age
            FROM ({self._sound_rows}) GROUP BY _delivery_id"""
        return {row["_delivery_id"]: row for row in rows(self._events.engine.sql(query))}

    @property
    def _sound_rows(self) -> str:
        is_complete = all_of(f"{quote(name)} IS NOT NULL" for name in (*self._events.keys, *self._sequence))
        return f"SELECT * FROM ({self._events.judged}) WHERE _disposition <> 'quarantined' AND {is_complete}"
