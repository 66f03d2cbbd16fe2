"""The one function that makes a Silver table of a set of events, whatever order they came in."""

from medallion_assets.contracts.sql.quoting import as_json, names, quote, same
from medallion_assets.lakehouse.checksums import comparable, row_hash
from medallion_assets.pipelines.writers import quarantine
from medallion_assets.semantics.events import Events
from medallion_assets.sources.casts import collected, reason

_CONFLICT = "has the key and sequence of a row with other values; replace or withdraw one of the files"


def survey(events: Events, rows: str) -> str:
    """Counts `unsound` rows, and `tied` or `disputed` moments. By hashes, so it may count too many."""
    unsound = f"SELECT count(*) AS unsound FROM ({rows}) WHERE _disposition = 'quarantined'"
    if not events.keys or events.by_arrival:
        return f"SELECT *, 1 AS tied, 0 AS disputed FROM ({unsound})"
    moment = row_hash(events.typed((*events.keys, *events.sequence)))
    hashed = f"""SELECT /*+ REPARTITION(_moment) */ {moment} AS _moment,
        {row_hash(events.columns)} AS _hash FROM ({rows}) WHERE _disposition = 'kept'"""
    ties = f"SELECT min(_hash) <> max(_hash) AS _varies FROM ({hashed}) GROUP BY _moment HAVING count(*) > 1"
    return (
        f"SELECT * FROM ({unsound}), (SELECT count(*) AS tied, count_if(_varies) AS disputed FROM ({ties}))"
    )


def quarantined(events: Events, rows: str, *, disputes: bool) -> str:
    """Unsound rows, and rows that contradict each other. `_fatal` marks those that break a rule to reject."""
    select = quarantine.columns(events.quality.reasons, events.columns)
    unsound = (
        f"SELECT {select}, {events.quality.fatal} AS _fatal FROM ({rows}) WHERE _disposition = 'quarantined'"
    )
    if not disputes:
        return unsound
    moment, kept = (*events.keys, *events.sequence), f"SELECT * FROM ({rows}) WHERE _disposition = 'kept'"
    disputed = f"""SELECT {names(moment)} FROM (SELECT *, {row_hash(events.columns)} AS _hash FROM ({kept}))
        GROUP BY {names(moment)} HAVING min(_hash) <> max(_hash)"""
    why = collected([("true", reason(", ".join(events.keys), as_json(events.keys), _CONFLICT))])
    return f"""{unsound} UNION ALL SELECT {quarantine.columns(why, events.columns)}, false
        FROM ({kept}) kept LEFT SEMI JOIN ({disputed}) disputed ON {same("kept", "disputed", moment)}"""


def absences(events: Events) -> str:
    """Each key with the snapshot from which it went missing."""
    following = f"lead(_rank) OVER (PARTITION BY {names(events.keys)} ORDER BY _rank)"
    return f"""SELECT {names(events.keys)}, _rank + 1 AS _rank
        FROM (SELECT *, {following} AS _next FROM ({events.presence()}))
        WHERE _rank < {len(events.snapshots)} AND NOT _next <=> _rank + 1"""


def table(events: Events, applied: str, *, tied: bool) -> str:
    """The Silver rows of the keys in `applied`, a query for the events that count."""
    if not events.keys:
        return f"SELECT {names(events.layout)} FROM ({applied})"
    timeline = events.placed(_with_absences(events, applied))
    # Of rows that say the same, the first by file name gives the lineage, in any order of arrival.
    ties = "_source_row" if events.by_arrival else "_source_file DESC, _delivery_id DESC, _source_row DESC"
    window = f"OVER (PARTITION BY {names(events.keys)} ORDER BY {names(events.order)}, {ties})"
    if (tied or len(events.order) > 1) and (events.is_history or not events.target.sequence_by):
        timeline = _keep(timeline, f"NOT _at <=> lead(_at) {window}")
    if not events.target.sequence_by:
        state = _state(events.columns)
        timeline = _keep(timeline, f"NOT {state} <=> lag({state}) {window}")
    if not events.is_history:
        standing = _keep(timeline, f"lead(true) {window} IS NULL")
    else:
        standing = _versions(events, timeline, window)
    return f"SELECT {names(events.layout)} FROM ({standing}) WHERE NOT _gone"


def _versions(events: Events, timeline: str, window: str) -> str:
    """The last event of each stretch with equal tracked values stands for the stretch."""
    state = _state(events.tracked)
    ends = f"""SELECT *, lead(_at) {window} AS _valid_to, first(_at) {window} AS _first,
        {state} <=> lead({state}) {window} AS _goes_on FROM ({timeline})"""
    return f"""SELECT *, coalesce(lag(_valid_to) {window}, {events.beginning or "_first"}) AS _valid_from,
        _valid_to IS NULL AS _is_current FROM ({ends}) WHERE NOT _goes_on"""


def _state(types: dict[str, str]) -> str:
    """All deletes are one state, whatever else their rows hold."""
    values = (f"if(_gone, NULL, {value})" for value in comparable(types).values())
    return f"struct({', '.join(['_gone', *values])})"


def _keep(rows: str, condition: str) -> str:
    return f"SELECT * EXCEPT (_keep) FROM (SELECT *, {condition} AS _keep FROM ({rows})) WHERE _keep"


def _with_absences(events: Events, applied: str) -> str:
    needed = dict.fromkeys(map(str.lower, (*events.columns, *events.lineage, *events.sequence)))
    if len(events.snapshots) < 2:
        return f"SELECT {names(needed)}, _gone FROM ({applied})"
    needed.pop("_time", None)
    blank = ", ".join(quote(name) if name in map(str.lower, events.keys) else "NULL" for name in needed)
    return f"""SELECT {names(needed)}, _gone, true AS _present, _time, _rank FROM ({applied})
        UNION ALL SELECT {blank}, true, false, {events.snapshot_time("_rank")}, _rank
        FROM ({absences(events)})"""
