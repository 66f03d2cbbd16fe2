"""What a Silver table must hold, worked out by another route than the writer's.

The writer picks rows and chains them into intervals, step by step. This hashes each event, looks at its two
neighbours once, and sums hashes. Every result is a sum over keys, so the share of a few keys can be taken
out of the totals and put back in.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import Any

from medallion_assets.contracts.sql.quoting import names, quote, same
from medallion_assets.controls.measurement import by_currency
from medallion_assets.controls.stated_order import StatedOrder
from medallion_assets.lakehouse.checksums import comparable, hash_sum, money, row_hash, total, values_hash
from medallion_assets.lakehouse.currencies import currency_alias, currency_values
from medallion_assets.semantics.events import Events
from resources.engine import rows

Totals = Mapping[str, Decimal]
DISPOSITIONS = ("published", "quarantined", "repeated", "superseded", "filtered")
# The hash of the lineage columns that every Silver table has.
ORIGIN = "xxhash64(_delivery_id, _source_row, _source_file, _business_date)"

_NO_INTERVAL = "NULL AS _valid_from, NULL AS _valid_to, false AS _opens"
# For an event whose disposition does not depend on the other events of its key.
_NO_NEIGHBOURS = f"{_NO_INTERVAL}, false AS _conflicts, false AS _out_of_step, false AS _late"


def amounts(events: Events) -> list[str]:
    """The columns whose sums are balanced. Derived columns did not come in, and so have no balance."""
    return [name for name in money(events.columns) if name not in events.target.derived]


def digests(events: Events, *, is_version: str = "true", opens_version: str = "true") -> dict[str, str]:
    """Aggregates by name, which are equal for the table and for the events if the table is right.

    `content` hashes the rows for which `is_version` holds, with the ends of their intervals. `starts` hashes
    the starts, where `opens_version` holds. They can be summed apart, since intervals that don't overlap can
    be paired in one way only.
    """
    if not events.is_history:
        return {"content": hash_sum(values_hash({"row": "_hash"}), is_version)}
    key_values = comparable(events.typed(events.keys)).values()
    keys = {f"key {index}": sql for index, sql in enumerate(key_values)}
    return {
        "content": hash_sum(values_hash({"row": "_hash", "valid_to": "_valid_to"}), is_version),
        "starts": hash_sum(values_hash(keys | {"valid_from": "_valid_from"}), opens_version),
    }


def origins(is_row: str = "true") -> str:
    """The digest of the rows' values together with their lineage."""
    return hash_sum("xxhash64(_hash, _origin)", is_row)


def currencies(events: Events) -> dict[str, str]:
    """The currency column of each of `amounts` that has one."""
    return {name: events.currencies[name] for name in amounts(events) if name in events.currencies}


def by_currency_query(events: Events, aggregates: Mapping[str, str], source: str) -> str:
    """The aggregates of each currency, for `added_up`. `source` has the columns of `currency_values`."""
    grouping = list(currency_values(currencies(events)))
    select = [*grouping, *(f"{sql} AS {quote(name)}" for name, sql in aggregates.items())]
    group_by = f"GROUP BY {names(grouping)}" if grouping else ""
    return f"SELECT {', '.join(select)} FROM ({source}) {group_by}"


def added_up(events: Events, groups: Iterable[Mapping[str, Any]]) -> dict[str, Decimal]:
    """Each aggregate over all groups, and each `<amount>:<part>` by currency too. A missing total is 0."""
    currency_of = currencies(events)
    aliases = currency_values(currency_of)
    sums: dict[str, Decimal] = defaultdict(Decimal)
    for group in groups:
        for name, value in group.items():
            if name in aliases:
                continue
            sums[name] += value
            column, _, part = name.rpartition(":")
            if column in currency_of:
                sums[f"{by_currency(column, group[currency_alias(currency_of, column)])}:{part}"] += value
    return sums


def totals(events: Events) -> Totals:
    """The digests of the events, and these:

    `_rows:<disposition>`, `<amount>:<disposition>`   for the balances
    `origins`, `filtered_origins`                     digests of the published and the filtered rows' lineage
    `_out_of_step`, `_late`                           as in `dispositions`
    """
    is_published = "_disposition = 'published'"
    aggregates = digests(events, is_version=is_published, opens_version="_opens")
    aggregates["origins"] = origins(is_published)
    aggregates["filtered_origins"] = hash_sum("_origin", "_disposition = 'filtered'")
    aggregates |= {flag: f"count_if({flag})" for flag in ("_conflicts", "_out_of_step", "_late")}
    summed = {"_rows": "_row"} | {name: f"_amount_{index}" for index, name in enumerate(amounts(events))}
    for name, column in summed.items():
        for disposition in DISPOSITIONS:
            aggregates[f"{name}:{disposition}"] = total(column, f"_disposition = '{disposition}'")

    def aggregate(*, quarantine_conflicts: bool) -> dict[str, Decimal]:
        classified = dispositions(events, quarantine_conflicts=quarantine_conflicts)
        return added_up(events, rows(events.engine.sql(by_currency_query(events, aggregates, classified))))

    # Conflicts are rare, and setting them apart takes another sort. So that waits until one has been seen.
    result = aggregate(quarantine_conflicts=False)
    if result["_conflicts"]:
        result = aggregate(quarantine_conflicts=True)
    del result["_conflicts"]
    return result


def dispositions(events: Events, *, quarantine_conflicts: bool = True) -> str:
    """Each event, and each absence of a key, with its keys and these:

    `_row`, `_amount_<n>`        1, and each of `amounts`: what it adds to the balances. NULL for an absence
    `_currency_<n>`              the currency of each amount that has one
    `_hash`, `_origin`           the hash of its data columns, and that of its lineage
    `_valid_from`, `_valid_to`   its own time, and that of the key's next event
    `_opens`                     whether an SCD2 version starts with it
    `_conflicts`                 whether the next event has the same key and sequence, but other values
    `_out_of_step`, `_late`      as `StatedOrder` has them; false where there are absences
    `_disposition`               one of `DISPOSITIONS`

    Without `quarantine_conflicts`, the dispositions are right only if no event `_conflicts`.
    """
    source = events.query
    values = {"_row": "1", "_hash": row_hash(events.columns), "_origin": ORIGIN}
    values |= currency_values(currencies(events))
    values |= {f"_amount_{index}": quote(name) for index, name in enumerate(amounts(events))}
    # The same columns twice: as they are worked out from `source`, and as later steps hand them on.
    computed = ", ".join([*map(quote, events.keys), *(f"{sql} AS {name}" for name, sql in values.items())])
    carried = names((*events.keys, *values))

    if not events.keys:
        hashed = f"SELECT {computed}, _disposition, _source_file, _delivery_id, _source_row FROM ({source})"
        return _without_keys(events, hashed, carried)

    # 1. Events that were filtered or quarantined keep that disposition.
    set_apart = [
        f"SELECT {computed}, {_NO_NEIGHBOURS}, _disposition FROM ({source}) WHERE _disposition <> 'kept'"
    ]
    stated = StatedOrder(events)
    kept = _kept_events(events, computed, stated.with_places(source))

    # 2. Events that contradict each other are all quarantined. Where absences are counted, or the rows of a
    # snapshot have sequence values, two such events need not be neighbours, and `_conflicts` would miss them.
    may_lie_apart = events.counts_absences or events.conflicts_by_snapshot
    if not events.last_row_wins and (quarantine_conflicts or may_lie_apart):
        marked = _with_disputes(events, kept)
        set_apart.append(f"SELECT {carried}, {_NO_NEIGHBOURS}, 'quarantined' FROM ({marked}) WHERE _disputed")
        kept = f"SELECT * EXCEPT (_disputed) FROM ({marked}) WHERE NOT _disputed"

    # 3. The others are put in order, with the absences of their keys, and compared with their neighbours.
    # In a feed of snapshots, `StatedOrder.totals` counts the late events.
    is_late = "false" if events.silver.deletes_absent_keys else stated.is_late
    timeline = events.placed(_with_absences(events, f"SELECT *, {is_late} AS _late FROM ({kept})"))
    compared = _with_neighbours(events, stated, timeline)

    # 4. The last event of a version is the row that the table shows.
    disposition = """CASE
        WHEN _ends_version AND NOT _gone THEN 'published'
        WHEN _hash = _next_hash THEN 'repeated'
        ELSE 'superseded'
    END"""
    applied = f"""SELECT {carried}, _valid_from, _valid_to, _opens, _conflicts, _out_of_step, _late,
        {disposition} AS _disposition FROM ({compared})"""
    return " UNION ALL ".join([applied, *set_apart])


def _without_keys(events: Events, hashed: str, carried: str) -> str:
    """The result of `dispositions` for a table that appends all its sound rows, or those that are new."""
    is_repeat = "false"
    if events.counts_overlap_once:
        # The second copy of a row in one delivery is repeated only by the second copy in another.
        equal_rows = "PARTITION BY _hash, _disposition"
        copy = f"row_number() OVER ({equal_rows}, _delivery_id ORDER BY _source_row)"
        hashed = f"SELECT *, {copy} AS _copy FROM ({hashed})"
        is_repeat = f"row_number() OVER ({equal_rows}, _copy ORDER BY _source_file, _delivery_id) > 1"
    disposition = f"""CASE
        WHEN _disposition <> 'kept' THEN _disposition
        WHEN {is_repeat} THEN 'repeated'
        ELSE 'published'
    END"""
    return f"SELECT {carried}, {_NO_NEIGHBOURS}, {disposition} AS _disposition FROM ({hashed})"


def _kept_events(events: Events, computed: str, source: str) -> str:
    """Adds to `computed` what orders the events and, for SCD2, `_state`: the hash of the tracked columns."""
    ordering = list(events.sequence)
    if len(events.snapshots) > 1:
        ordering += ["_time", "_rank"]
    if events.by_arrival:
        ordering.append("_source_row")
    if events.conflicts_by_snapshot:
        ordering.append("_snapshot")
    keys = {name.lower() for name in events.keys}
    select = [computed, "_place", "_arrival"]
    select += [quote(name) for name in dict.fromkeys(ordering) if name.lower() not in keys]
    if events.is_history:
        # All deletes are one state, whatever else their rows hold.
        select.append(f"if(_gone, NULL, {row_hash(events.tracked)}) AS _state")
    select += ["_gone", "true AS _present"]
    return f"SELECT {', '.join(select)} FROM ({source}) WHERE _disposition = 'kept'"


def _with_disputes(events: Events, kept: str) -> str:
    """Adds `_disputed`: whether a row with the same key, and the same sequence or snapshot, differs."""
    groups = [events.tie]
    if events.conflicts_by_snapshot:
        groups.append(("_snapshot",))
    peers = [f"OVER (PARTITION BY {names((*events.keys, *group))})" for group in groups]
    differs = " OR ".join(f"min(_hash) {each} <> max(_hash) {each}" for each in peers)
    # One shuffle by key serves these windows and those that follow.
    return f"SELECT *, {differs} AS _disputed FROM ({kept} DISTRIBUTE BY {names(events.keys)})"


def _with_absences(events: Events, kept: str) -> str:
    """Adds a delete for each key that one snapshot holds and the next one does not."""
    if len(events.snapshots) < 2:
        return kept
    absence_values = {
        "_gone": "true",
        "_present": "false",
        "_time": events.snapshot_time("_rank + 1"),
        "_rank": "_rank + 1",
    }
    absence_values |= {name.lower(): quote(name) for name in events.keys}
    select = ", ".join(absence_values.get(name.lower(), "NULL") for name in events.engine.sql(kept).columns)
    presence = events.presence()
    in_next_snapshot = f"""SELECT 1 FROM ({presence}) later
        WHERE {same("later", "here", events.keys)} AND later._rank = here._rank + 1"""
    absences = f"""SELECT {select} FROM ({presence}) here
        WHERE _rank < {len(events.snapshots)} AND NOT EXISTS ({in_next_snapshot})"""
    return f"{kept} UNION ALL {absences}"


def _with_neighbours(events: Events, stated: StatedOrder, timeline: str) -> str:
    """Adds `_next_hash`, `_ends_version`, and the columns of `dispositions` that depend on neighbours."""
    keys = names(events.keys)
    ordering = list(events.order)
    if events.by_arrival:
        ordering.append("_source_row")
    window = f"OVER (PARTITION BY {keys} ORDER BY {names(ordering)})"

    conflicts = "false"  # In the order of arrival, the later row simply wins.
    if not events.last_row_wins:
        is_tied = " AND ".join(f"{name} <=> lead({name}) {window}" for name in map(quote, events.order))
        conflicts = f"{is_tied} AND _hash <> lead(_hash) {window}"
    out_of_step = "false" if stated.has_absences else stated.is_out_of_step(window)
    with_next = f"""*, lead(_hash) {window} AS _next_hash,
        {conflicts} AS _conflicts, {out_of_step} AS _out_of_step"""

    if not events.is_history:
        is_last = f"lead(true) {window} IS NULL"
        return f"SELECT {with_next}, {is_last} AS _ends_version, {_NO_INTERVAL} FROM ({timeline})"
    if len(ordering) == 1:
        return f"SELECT {with_next}, {_version_columns(events, window, 'true')} FROM ({timeline})"
    # Different events can fall on one point in time, where only the last applies. Those that apply are
    # compared among themselves.
    marked = f"SELECT {with_next}, NOT _at <=> lead(_at) {window} AS _applies FROM ({timeline})"
    among_applying = f"OVER (PARTITION BY {keys}, _applies ORDER BY {names(ordering)})"
    return f"SELECT *, {_version_columns(events, among_applying, '_applies')} FROM ({marked})"


def _version_columns(events: Events, window: str, applies: str) -> str:
    """An SCD2 version is a run of events with one `_state`. The first opens it, and the last ends it."""
    start = "_at"
    if events.beginning:
        start = f"if(lag(_at) {window} IS NULL, {events.beginning}, _at)"
    return f"""{start} AS _valid_from,
        lead(_at) {window} AS _valid_to,
        {applies} AND NOT _gone AND NOT _state <=> lag(_state) {window} AS _opens,
        {applies} AND NOT _state <=> lead(_state) {window} AS _ends_version"""
