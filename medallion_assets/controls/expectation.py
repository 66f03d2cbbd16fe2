"""What a Silver table must hold, worked out by another route than the stage's.

The stage picks rows and chains them into intervals. This folds events into one hashed *moment* per key and
sequence, looks at each moment's neighbours once, and sums hashes. All results are sums over keys, so that the
totals of a few keys can be taken out and put back in.
"""

from decimal import Decimal

from medallion_assets.sql.events import Events, Keys
from medallion_assets.sql.text import hash_sum, money, names, quote, row_hash, same, total, values_hash
from resources.engine import rows

FATES = ("published", "quarantined", "repeated", "superseded", "filtered")


def amounts(events: Events) -> list[str]:
    """Derived columns did not come in, and so have no balance."""
    return [name for name in money(events.columns) if name not in events.target.derived]


def digests(events: Events, closes: str, opens: str) -> dict[str, str]:
    """Over `_hash`, the keys and the interval. Starts and ends are summed apart: intervals that don't
    overlap can be paired in one way only."""
    keys = {f"key {n}": quote(name) for n, name in enumerate(events.keys)}
    ends = {"valid_to": "_valid_to"} if events.is_history else {}
    found = {"content": hash_sum(values_hash({"row": "_hash"} | ends), closes)}
    if events.is_history:
        found["starts"] = hash_sum(values_hash(keys | {"valid_from": "_valid_from"}), opens)
    return found


def totals(events: Events, only: Keys | None = None) -> dict[str, Decimal]:
    """Rows and money by fate, as `_rows:<fate>` and `<column>:<fate>`, and the digests."""
    sums = digests(events, "_fate = 'published'", "_opens")
    measured = {"_rows": ("_row", "_more")} | {
        c: (f"_one_{n}", f"_more_{n}") for n, c in enumerate(amounts(events))
    }
    for name, (one, others) in measured.items():
        for fate in FATES:
            sums[f"{name}:{fate}"] = (
                f"{total(one, f'_fate = {fate!r}')} + {total(others, f'_others = {fate!r}')}"
            )
    select = ", ".join(f"{sql} AS {quote(name)}" for name, sql in sums.items())
    found = rows(events.engine.sql(f"SELECT {select} FROM ({moments(events, only)})"))[0]
    return {name: Decimal(value) for name, value in found.items()}


def moments(events: Events, only: Keys | None = None) -> str:
    """One row of each moment stands for it, and has `_fate`. Its `_more` rows have the fate `_others`."""
    cash = [quote(name) for name in amounts(events)]
    content = row_hash(events.columns)
    source = events.query(only)
    history = "NULL AS _valid_from, NULL AS _valid_to, false AS _opens"
    alone = ", ".join(f"{value} AS _one_{n}, 0 AS _more_{n}" for n, value in enumerate(cash))
    single = _listed(names(events.keys), "1 AS _row, 0 AS _more", alone, history, "NULL AS _others")
    if not events.keys:
        fate = "if(_fate = 'kept', 'published', _fate)"
        return f"SELECT {single}, {content} AS _hash, {fate} AS _fate FROM ({source})"
    shares = ", ".join(f"_one_{n}, _all_{n} - coalesce(_one_{n}, 0) AS _more_{n}" for n in range(len(cash)))
    folded = _listed(names(events.keys), "least(_count, 1) AS _row, greatest(_count - 1, 0) AS _more", shares)
    others = "CASE WHEN _disputed THEN 'quarantined' WHEN _varied THEN 'superseded' ELSE 'repeated' END"
    fate = """CASE WHEN _disputed THEN 'quarantined' WHEN _stands AND NOT _gone THEN 'published'
        WHEN _hash = _next_hash THEN 'repeated' ELSE 'superseded' END"""
    judged = _neighbours(events, _folded(events, _timeline(events, source, cash), len(cash)))
    return f"""SELECT {folded}, _valid_from, _valid_to, _opens, {others} AS _others, _hash, {fate} AS _fate
        FROM ({judged}) UNION ALL SELECT {single}, NULL, _fate FROM ({source}) WHERE _fate <> 'kept'"""


def _timeline(events: Events, source: str, cash: list[str]) -> str:
    keys, own = (
        names(events.keys),
        [name for name in events.sequence if name != "_time" and name not in events.keys],
    )
    values = {
        "_hash": row_hash(events.columns),
        "_state": row_hash(events.tracked if events.is_history else []),
        "_source_row": "_source_row",
    } | {f"_cash_{n}": value for n, value in enumerate(cash)}
    values |= {name: quote(name) for name in own}
    timed = ["_time", "_rank"] if len(events.snapshots) > 1 else ["_time"] * ("_time" in events.sequence)
    select = _listed(
        keys, *(f"{sql} AS {quote(name)}" for name, sql in values.items()), "_gone, true AS _present", *timed
    )
    kept = f"SELECT {select} FROM ({source}) WHERE _fate = 'kept'"
    if len(events.snapshots) < 2:
        return f"SELECT *, false AS _clashes FROM ({events.placed(kept)})"
    held = events.presence()
    missing = f"""SELECT {keys}, {", ".join(["NULL"] * len(values))}, true, false, {events.snapshot_time("_rank + 1")}, _rank + 1
        FROM ({held}) here WHERE _rank < {len(events.snapshots)} AND NOT EXISTS (
        SELECT 1 FROM ({held}) later WHERE {same("later", "here", events.keys)} AND later._rank = here._rank + 1)"""
    if not events.target.sequence_by:
        return f"SELECT *, false AS _clashes FROM ({events.placed(f'{kept} UNION ALL {missing}')})"
    # Rows can clash across a key's absence, and must not move the time of its return.
    peers = f"OVER (PARTITION BY {names((*events.keys, *events.sequence))})"
    marked = f"SELECT *, min(_hash) {peers} <> max(_hash) {peers} AS _clashes FROM ({kept})"
    sound = f"SELECT * FROM ({marked}) WHERE NOT _clashes UNION ALL SELECT *, false FROM ({missing})"
    shape = _listed(keys, names(values), "_gone, _present, _clashes")
    return f"""SELECT {shape}, _spell, _at FROM ({events.placed(sound)})
        UNION ALL SELECT {shape}, -1, NULL FROM ({marked}) WHERE _clashes"""


def _folded(events: Events, timeline: str, amounts: int) -> str:
    def last(value: str) -> str:
        # Only in arrival order may the rows of one moment differ, and then the last one stands.
        return f"max_by({value}, coalesce(_source_row, 0))" if events.by_arrival else f"max({value})"

    varied = "coalesce(min(_hash) <> max(_hash), false)"
    cash = (f"{last(f'_cash_{n}')} AS _one_{n}, sum(_cash_{n}) AS _all_{n}" for n in range(amounts))
    moment = names(dict.fromkeys((*events.keys, *events.order)))
    select = _listed(
        moment,
        f"_at, count_if(_present) AS _count, {varied} AS _varied",
        f"bool_or(_clashes) OR ({varied} AND {not events.by_arrival}) AS _disputed",
        *(f"{last(name)} AS {name}" for name in ("_hash", "_state", "_gone")),
        *cash,
    )
    return f"""SELECT {select} FROM (SELECT /*+ REPARTITION({names(events.keys)}) */ * FROM ({timeline}))
        GROUP BY {moment}, _at"""


def _neighbours(events: Events, folded: str) -> str:
    keys, order = names(events.keys), names(events.order)
    eclipsed = "false"
    if events.is_history and len(events.order) > 1:
        eclipsed = f"_at <=> lead(_at) OVER (PARTITION BY {keys}, _disputed ORDER BY {order})"
    marked = f"SELECT *, NOT _disputed AND NOT {eclipsed} AS _applies, if(_gone, NULL, _state) AS _held FROM ({folded})"
    window = f"OVER (PARTITION BY {keys}, _applies ORDER BY {order})"
    if not events.is_history:
        return f"""SELECT *, _applies AND lead(true) {window} IS NULL AS _stands, lead(_hash) {window} AS _next_hash,
            NULL AS _valid_from, NULL AS _valid_to, false AS _opens FROM ({marked})"""
    start = f"if(lag(_at) {window} IS NULL, {events.beginning}, _at)" if events.beginning else "_at"
    return f"""SELECT *, {start} AS _valid_from, lead(_at) {window} AS _valid_to, lead(_hash) {window} AS _next_hash,
        _applies AND NOT _gone AND NOT _held <=> lag(_held) {window} AS _opens,
        _applies AND NOT _held <=> lead(_held) {window} AS _stands FROM ({marked})"""


def _listed(*parts: str) -> str:
    return ", ".join(filter(None, parts))
