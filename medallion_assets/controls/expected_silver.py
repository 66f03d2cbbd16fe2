"""What a Silver table must hold, worked out by another route than the writer's.

The writer picks rows and chains them into intervals, step by step. This hashes each event, looks at its two
neighbours once, and sums hashes. Every result is a sum over keys, so the share of a few keys can be taken
out of the totals and put back in.
"""

from collections.abc import Mapping
from decimal import Decimal

from medallion_assets.contracts.datasets import data_columns
from medallion_assets.contracts.sql.quoting import among, names, quote, same
from medallion_assets.controls.measurement import RunningTotals
from medallion_assets.lakehouse.checksums import comparable, hash_sum, money, row_hash, total, values_hash
from medallion_assets.lakehouse.inputs import Inputs
from medallion_assets.semantics.events import Events
from resources.engine import rows

Totals = Mapping[str, Decimal]
DISPOSITIONS = ("published", "quarantined", "repeated", "superseded", "filtered")

_NO_INTERVAL = "NULL AS _valid_from, NULL AS _valid_to, false AS _opens"
# For an event whose disposition does not depend on the other events of its key.
_NO_NEIGHBOURS = f"{_NO_INTERVAL}, false AS _conflicts"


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


def totals(events: Events, source: str) -> Totals:
    """The digests of the events in `source`, then `_rows:<disposition>` and `<amount>:<disposition>`."""
    aggregates = digests(events, is_version="_disposition = 'published'", opens_version="_opens")
    aggregates["_conflicts"] = "count_if(_conflicts)"
    summed = {"_rows": "_row"} | {name: f"_amount_{index}" for index, name in enumerate(amounts(events))}
    for name, column in summed.items():
        for disposition in DISPOSITIONS:
            aggregates[f"{name}:{disposition}"] = total(column, f"_disposition = '{disposition}'")
    select = ", ".join(f"{sql} AS {quote(name)}" for name, sql in aggregates.items())

    def aggregate(*, quarantine_conflicts: bool) -> dict[str, Decimal]:
        classified = dispositions(events, source, quarantine_conflicts=quarantine_conflicts)
        return rows(events.engine.sql(f"SELECT {select} FROM ({classified})"))[0]

    # Conflicts are rare, and setting them apart takes another sort. So that waits until one has been seen.
    result = aggregate(quarantine_conflicts=False)
    if result["_conflicts"]:
        result = aggregate(quarantine_conflicts=True)
    del result["_conflicts"]
    return {name: Decimal(value) for name, value in result.items()}


def continued_totals(events: Events, earlier: RunningTotals) -> Totals | None:
    """The earlier totals, less what the keys of the new deliveries gave then, plus what they give now.

    None if other keys may have changed too.
    """
    added = events.added_since(earlier.pins)
    if added is None:
        return None
    if not added:
        return earlier.totals
    bronze_before = Inputs.at(events.inputs.workspace, earlier.pins).versions[events.silver.source.name]
    if data_columns(bronze_before.columns) != events.bronze_types:
        return None
    with events.of(events.keys_in(added)) as touched:
        old = totals(events, f"{touched} WHERE NOT {among('_delivery_id', added)}")
        new = totals(events, touched)
    return {name: earlier.totals[name] - old[name] + new[name] for name in new}


def dispositions(events: Events, source: str, *, quarantine_conflicts: bool = True) -> str:
    """Each event in `source`, and each absence of a key, with its keys and these:

    `_row`, `_amount_<n>`        1, and each of `amounts`: what it adds to the balances. NULL for an absence
    `_hash`                      the hash of its data columns
    `_valid_from`, `_valid_to`   its own time, and that of the key's next event
    `_opens`                     whether an SCD2 version starts with it
    `_conflicts`                 whether the next event has the same key and sequence, but other values
    `_disposition`               one of `DISPOSITIONS`

    Without `quarantine_conflicts`, the dispositions are right only if no event `_conflicts`.
    """
    values = {"_row": "1", "_hash": row_hash(events.columns)}
    values |= {f"_amount_{index}": quote(name) for index, name in enumerate(amounts(events))}
    # The same columns twice: as they are worked out from `source`, and as later steps hand them on.
    computed = ", ".join([*map(quote, events.keys), *(f"{sql} AS {name}" for name, sql in values.items())])
    carried = names((*events.keys, *values))

    if not events.keys:
        disposition = "if(_disposition = 'kept', 'published', _disposition)"
        return f"SELECT {computed}, {_NO_NEIGHBOURS}, {disposition} AS _disposition FROM ({source})"

    # 1. Events that were filtered or quarantined keep that disposition.
    set_apart = [
        f"SELECT {computed}, {_NO_NEIGHBOURS}, _disposition FROM ({source}) WHERE _disposition <> 'kept'"
    ]
    kept = _kept_events(events, computed, source)

    # 2. Events that contradict each other are all quarantined. Where absences are counted, two such events
    # need not be neighbours, and so `_conflicts` would miss them.
    if not events.by_arrival and (quarantine_conflicts or events.counts_absences):
        peers = f"OVER (PARTITION BY {names((*events.keys, *events.sequence))})"
        marked = f"SELECT *, min(_hash) {peers} <> max(_hash) {peers} AS _disputed FROM ({kept})"
        set_apart.append(f"SELECT {carried}, {_NO_NEIGHBOURS}, 'quarantined' FROM ({marked}) WHERE _disputed")
        kept = f"SELECT * EXCEPT (_disputed) FROM ({marked}) WHERE NOT _disputed"

    # 3. The others are put in order, with the absences of their keys, and compared with their neighbours.
    timeline = events.placed(_with_absences(events, kept))
    compared = _with_neighbours(events, timeline)

    # 4. The last event of a version is the row that the table shows.
    disposition = """CASE
        WHEN _ends_version AND NOT _gone THEN 'published'
        WHEN _hash = _next_hash THEN 'repeated'
        ELSE 'superseded'
    END"""
    applied = f"""SELECT {carried}, _valid_from, _valid_to, _opens, _conflicts, {disposition} AS _disposition
        FROM ({compared})"""
    return " UNION ALL ".join([applied, *set_apart])


def _kept_events(events: Events, computed: str, source: str) -> str:
    """Adds to `computed` what orders the events and, for SCD2, `_state`: the hash of the tracked columns."""
    ordering = list(events.sequence)
    if len(events.snapshots) > 1:
        ordering += ["_time", "_rank"]
    if events.by_arrival:
        ordering.append("_source_row")
    keys = {name.lower() for name in events.keys}
    select = [computed]
    select += [quote(name) for name in dict.fromkeys(ordering) if name.lower() not in keys]
    if events.is_history:
        # All deletes are one state, whatever else their rows hold.
        select.append(f"if(_gone, NULL, {row_hash(events.tracked)}) AS _state")
    select += ["_gone", "true AS _present"]
    return f"SELECT {', '.join(select)} FROM ({source}) WHERE _disposition = 'kept'"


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


def _with_neighbours(events: Events, timeline: str) -> str:
    """Adds `_next_hash`, `_conflicts`, `_ends_version`, `_valid_from`, `_valid_to` and `_opens`."""
    keys = names(events.keys)
    ordering = list(events.order)
    if events.by_arrival:
        ordering.append("_source_row")
    window = f"OVER (PARTITION BY {keys} ORDER BY {names(ordering)})"

    conflicts = "false"  # In the order of arrival, the later row simply wins.
    if not events.by_arrival:
        is_tied = " AND ".join(f"{name} <=> lead({name}) {window}" for name in map(quote, events.order))
        conflicts = f"{is_tied} AND _hash <> lead(_hash) {window}"
    with_next = f"*, lead(_hash) {window} AS _next_hash, {conflicts} AS _conflicts"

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
