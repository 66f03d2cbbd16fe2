"""Puts a feed's snapshots in order, and gives each the time at which it deletes the keys that it lacks.

Snapshots with no business date are ordered by their sequence values, but only on evidence. A lower maximum
alone is none: where each row has its own `changed_at`, the newest row may just have been deleted.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time
from itertools import combinations, pairwise
from typing import Any

from medallion_assets.contracts.sql.quoting import among, literal, names, quote, same
from resources.engine import Engine, rows


@dataclass(frozen=True)
class DeliveredSnapshot:
    """One full list of the keys. Files of one business date make one."""

    deliveries: frozenset[str]
    time: date


@dataclass(frozen=True)
class _SequenceRange:
    """The sequence values of one delivery."""

    newest: tuple[Any, ...]
    is_uniform: bool
    """Whether all rows agree in the first sequence column."""


def by_time(times: Mapping[str, date]) -> list[DeliveredSnapshot]:
    """From the business date or the time of arrival of each delivery, by its id."""
    deliveries_at = defaultdict(set)
    for delivery, moment in times.items():
        deliveries_at[moment].add(delivery)
    return [DeliveredSnapshot(frozenset(deliveries_at[moment]), moment) for moment in sorted(deliveries_at)]


def by_data(
    engine: Engine, events: str, keys: Sequence[str], sequence: Sequence[str], arrivals: Mapping[str, date]
) -> list[DeliveredSnapshot]:
    """`events` is a query for the rows whose keys and sequence can be trusted."""
    parts = ", ".join(f"{quote(name)} AS part_{index}" for index, name in enumerate(sequence))
    places = f"SELECT _delivery_id, {names(keys)}, struct({parts}) AS _place FROM ({events})"
    ranges = {key: found for key, found in _ranges(engine, places).items() if key in arrivals}
    arrived = sorted(arrivals, key=arrivals.__getitem__)

    # 1. The pairs in which the delivery that came later has the lower maximum.
    suspects = set()
    for earlier, later in combinations([delivery for delivery in arrived if delivery in ranges], 2):
        if ranges[later].newest < ranges[earlier].newest:
            suspects.add((later, earlier))

    # 2. It is the older one if each snapshot has a date of its own, or if it takes a key back in time.
    older = set()
    if all(each.is_uniform for each in ranges.values()):
        older = {(one, other) for one, other in suspects if ranges[one].newest[0] < ranges[other].newest[0]}
    older |= _taking_keys_back(engine, places, keys, suspects - older)

    # 3. Each goes before the first that it is known to be older than, or else to the end.
    ordered: list[str] = []
    for delivery in arrived:
        newer = [index for index, other in enumerate(ordered) if (delivery, other) in older]
        ordered.insert(min(newer, default=len(ordered)), delivery)
    return _with_times(ordered, ranges, arrivals)


def _ranges(engine: Engine, places: str) -> dict[str, _SequenceRange]:
    """By delivery id. A delivery with no rows has none."""
    query = f"""SELECT _delivery_id, max(_place) AS newest, min(_place.part_0) = max(_place.part_0) AS uniform
        FROM ({places}) GROUP BY _delivery_id"""
    with engine.sharing():
        found = rows(engine.sql(engine.kept(query)))
    return {
        row["_delivery_id"]: _SequenceRange(tuple(row["newest"].values()), row["uniform"]) for row in found
    }


def _taking_keys_back(
    engine: Engine, places: str, keys: Sequence[str], pairs: Collection[tuple[str, str]]
) -> set[tuple[str, str]]:
    """The pairs in which the first delivery has an older value than the second for a key that both hold."""
    if not pairs:
        return set()
    involved = {delivery for pair in pairs for delivery in pair}
    per_key = f"""SELECT _delivery_id, {names(keys)}, max(_place) AS _place FROM ({places})
        WHERE {among("_delivery_id", involved)} GROUP BY _delivery_id, {names(keys)}"""
    values = ", ".join(f"({literal(one)}, {literal(other)})" for one, other in sorted(pairs))
    query = f"""SELECT /*+ BROADCAST(pairs) */ DISTINCT _one, _other
        FROM ({per_key}) one JOIN (VALUES {values}) pairs(_one, _other) ON one._delivery_id = _one
        JOIN ({per_key}) other ON other._delivery_id = _other AND {same("one", "other", keys)}
        WHERE one._place < other._place"""
    return {(row["_one"], row["_other"]) for row in rows(engine.sql(query))}


def _with_times(
    ordered: Sequence[str], ranges: Mapping[str, _SequenceRange], arrivals: Mapping[str, date]
) -> list[DeliveredSnapshot]:
    """A snapshot deletes at its own date where its rows give one, and else when it arrived."""
    times = dict(arrivals)
    for before, delivery in pairwise(each for each in ordered if each in ranges):
        stated = ranges[delivery].newest[0]
        # Rows that share a `changed_at` by chance are told from a date by this: a date moves on in all rows.
        both_uniform = ranges[before].is_uniform and ranges[delivery].is_uniform
        if both_uniform and isinstance(stated, date) and stated > ranges[before].newest[0]:
            times[delivery] = _as_instant(stated)
    snapshots = [DeliveredSnapshot(frozenset([delivery]), times[delivery]) for delivery in ordered]
    # One that came late was taken no later than the one after it.
    for index in reversed(range(len(snapshots) - 1)):
        earliest = min(snapshots[index].time, snapshots[index + 1].time)
        snapshots[index] = replace(snapshots[index], time=earliest)
    return snapshots


def _as_instant(value: date) -> datetime:
    if isinstance(value, datetime):
        return value.replace(tzinfo=value.tzinfo or UTC)
    return datetime.combine(value, time.min, UTC)
