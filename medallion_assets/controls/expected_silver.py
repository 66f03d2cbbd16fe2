"""What a Silver table must hold, worked out by another route than the stage's.

The stage picks rows and chains them into intervals, step by step. This hashes each event, looks at its two
neighbours once, and sums hashes. Every result is a sum over keys, so the share of a few keys can be taken
out of the totals and put back in.
"""

from decimal import Decimal

from medallion_assets.contracts.sql.quoting import names, quote, same
from medallion_assets.lakehouse.checksums import comparable, hash_sum, money, row_hash, total, values_hash
from medallion_assets.semantics.events import Events
from resources.engine import rows

DISPOSITIONS = ("published", "quarantined", "repeated", "superseded", "filtered")
_NO_INTERVAL = "NULL AS _valid_from, NULL AS _valid_to, false AS _opens"


def amounts(events: Events) -> list[str]:
    """Derived columns did not come in, and so have no balance."""
    return [name for name in money(events.columns) if name not in events.target.derived]


def digests(events: Events, closes: str, opens: str) -> dict[str, str]:
    """Starts and ends are summed apart: intervals that don't overlap can be paired in one way only."""
    ends = {"valid_to": "_valid_to"} if events.is_history else {}
    found = {"content": hash_sum(values_hash({"row": "_hash"} | ends), closes)}
    if events.is_history:
        keys = {f"key {n}": sql for n, sql in enumerate(comparable(events.typed(events.keys)).values())}
        found["starts"] = hash_sum(values_hash(keys | {"valid_from": "_valid_from"}), opens)
    return found


def totals(events: Events, source: str) -> dict[str, Decimal]:
    """Rows and money by disposition, as `_rows:<disposition>` and `<column>:<disposition>`, and the digests."""
    sums = digests(events, "_disposition = 'published'", "_opens") | {"_clashes": "count_if(_clashes)"}
    measured = {"_rows": "_row"} | {name: f"_cash_{n}" for n, name in enumerate(amounts(events))}
    for name, value in measured.items():
        sums |= {
            f"{name}:{disposition}": total(value, f"_disposition = '{disposition}'")
            for disposition in DISPOSITIONS
        }
    select = ", ".join(f"{sql} AS {quote(name)}" for name, sql in sums.items())
    # Conflicts are rare, and setting them apart takes another sort. So that waits until one has been seen.
    for disputes in (False, True):
        found = rows(
            events.engine.sql(f"SELECT {select} FROM ({dispositions(events, source, disputes=disputes)})")
        )[0]
        if not found.pop("_clashes"):
            break
    return {name: Decimal(value) for name, value in found.items()}


def dispositions(events: Events, source: str, *, disputes: bool = True) -> str:
    """Each event with its disposition. Without `disputes`, conflicts are only noticed, in `_clashes`."""
    cash = {f"_cash_{n}": quote(name) for n, name in enumerate(amounts(events))}
    values = {"_row": "1", "_hash": row_hash(events.columns), **cash}
    own = _listed(names(events.keys), *(f"{sql} AS {name}" for name, sql in values.items()))
    carried = names((*events.keys, *values))
    alone = f"{_NO_INTERVAL}, false AS _clashes"
    if not events.keys:
        return f"SELECT {own}, {alone}, if(_disposition = 'kept', 'published', _disposition) AS _disposition FROM ({source})"
    kept, others = (
        _hashed(events, own, source),
        [f"SELECT {own}, {alone}, _disposition FROM ({source}) WHERE _disposition <> 'kept'"],
    )
    if not events.by_arrival and (disputes or events.has_spells):
        peers = f"OVER (PARTITION BY {names((*events.keys, *events.sequence))})"
        marked = f"SELECT *, min(_hash) {peers} <> max(_hash) {peers} AS _disputed FROM ({kept})"
        kept = f"SELECT * EXCEPT (_disputed) FROM ({marked}) WHERE NOT _disputed"
        others.append(f"SELECT {carried}, {alone}, 'quarantined' FROM ({marked}) WHERE _disputed")
    disposition = """CASE WHEN _stands AND NOT _gone THEN 'published' WHEN _hash = _next_hash THEN 'repeated'
        ELSE 'superseded' END"""
    judged = _neighbours(events, events.placed(_with_absences(events, kept)))
    first = f"SELECT {carried}, _valid_from, _valid_to, _opens, _clashes, {disposition} AS _disposition FROM ({judged})"
    return " UNION ALL ".join([first, *others])


def _hashed(events: Events, own: str, source: str) -> str:
    keys = set(map(str.lower, events.keys))
    timed = ("_time", "_rank") if len(events.snapshots) > 1 else ()
    arrival = ("_source_row",) if events.by_arrival else ()
    order = dict.fromkeys(name for name in (*events.sequence, *timed, *arrival) if name.lower() not in keys)
    state = f"if(_gone, NULL, {row_hash(events.tracked)}) AS _state" if events.is_history else ""
    select = _listed(own, names(order), state, "_gone, true AS _present")
    return f"SELECT {select} FROM ({source}) WHERE _disposition = 'kept'"


def _with_absences(events: Events, kept: str) -> str:
    """A key goes missing where a snapshot holds it and the next one does not."""
    if len(events.snapshots) < 2:
        return kept
    marks = {
        "_gone": "true",
        "_present": "false",
        "_time": events.snapshot_time("_rank + 1"),
        "_rank": "_rank + 1",
    }
    marks |= {name.lower(): quote(name) for name in events.keys}
    select = ", ".join(marks.get(name.lower(), "NULL") for name in events.engine.sql(kept).columns)
    held = events.presence()
    return f"""{kept} UNION ALL SELECT {select} FROM ({held}) here WHERE _rank < {len(events.snapshots)}
        AND NOT EXISTS (SELECT 1 FROM ({held}) later
            WHERE {same("later", "here", events.keys)} AND later._rank = here._rank + 1)"""


def _neighbours(events: Events, timeline: str) -> str:
    keys, order = names(events.keys), names([*events.order, *["_source_row"] * events.by_arrival])
    window = f"OVER (PARTITION BY {keys} ORDER BY {order})"
    tied = " AND ".join(f"{name} <=> lead({name}) {window}" for name in map(quote, events.order))
    clashes = "false" if events.by_arrival else f"{tied} AND _hash <> lead(_hash) {window}"
    seen, applies = f"*, lead(_hash) {window} AS _next_hash, {clashes} AS _clashes", "true"
    if not events.is_history:
        return f"SELECT {seen}, lead(true) {window} IS NULL AS _stands, {_NO_INTERVAL} FROM ({timeline})"
    if events.by_arrival or len(events.order) > 1:
        # Different events can fall on one point in time, where only the last can hold.
        timeline = f"SELECT {seen}, NOT _at <=> lead(_at) {window} AS _applies FROM ({timeline})"
        seen, applies, window = "*", "_applies", f"OVER (PARTITION BY {keys}, _applies ORDER BY {order})"
    start = f"if(lag(_at) {window} IS NULL, {events.beginning}, _at)" if events.beginning else "_at"
    return f"""SELECT {seen}, {start} AS _valid_from, lead(_at) {window} AS _valid_to,
        {applies} AND NOT _gone AND NOT _state <=> lag(_state) {window} AS _opens,
        {applies} AND NOT _state <=> lead(_state) {window} AS _stands FROM ({timeline})"""


def _listed(*parts: str) -> str:
    return ", ".join(filter(None, parts))
