"""The SQL that makes a Silver table of a set of events, whatever order they came in.

Two events of a key are *tied* if they have the same sequence, and *in conflict* if their values differ too.
Two different rows of a key in one snapshot are in conflict whatever their sequence. Rows of different
dated snapshots never are.
"""

from medallion_assets.contracts.sql.quoting import as_json, names, quote, same
from medallion_assets.lakehouse.checksums import comparable, row_hash
from medallion_assets.pipelines.writers import quarantine
from medallion_assets.semantics.events import Events
from medallion_assets.sources.casts import collected, reason

_CONFLICT = "has the key and sequence of a row with other values; replace or withdraw one of the files"
_TWICE_IN_SNAPSHOT = "occurs again in the same snapshot, with other values"


def fault_counts(events: Events, rows: str) -> str:
    """One row, which counts `unsound` rows, `ties` and `conflicts`. By hashes, so it may count too many."""
    unsound = f"SELECT count(*) AS unsound FROM ({rows}) WHERE _disposition = 'quarantined'"
    if not events.keys or events.last_row_wins:
        # Rows of one delivery share its time, but their row numbers settle which is later.
        return f"SELECT *, 1 AS ties, 0 AS conflicts FROM ({unsound})"
    moments = [row_hash(events.typed(group)) for group in _must_agree(events)]
    moment = moments[0] if len(moments) == 1 else f"explode(array({', '.join(moments)}))"
    hashed = f"""SELECT /*+ REPARTITION(_moment) */ {moment} AS _moment,
        {row_hash(events.columns)} AS _hash FROM ({rows}) WHERE _disposition = 'kept'"""
    ties = f"SELECT min(_hash) <> max(_hash) AS _varies FROM ({hashed}) GROUP BY _moment HAVING count(*) > 1"
    counted_ties = f"SELECT count(*) AS ties, count_if(_varies) AS conflicts FROM ({ties})"
    return f"SELECT * FROM ({unsound}), ({counted_ties})"


def quarantined(events: Events, rows: str, *, has_conflicts: bool) -> str:
    """Unsound rows, and rows in conflict. `_fatal` marks those that break a rule to reject."""
    select = quarantine.columns(events.quality.reasons, events.columns)
    unsound = f"""SELECT {select}, {events.quality.fatal} AS _fatal
        FROM ({rows}) WHERE _disposition = 'quarantined'"""
    if not has_conflicts:
        return unsound
    parts = [unsound]
    kept = f"SELECT * FROM ({rows}) WHERE _disposition = 'kept'"
    hashed = f"SELECT *, {row_hash(events.columns)} AS _hash FROM ({kept})"
    for group, complaint in _must_agree(events).items():
        columns = names(group)
        conflicts = f"SELECT {columns} FROM ({hashed}) GROUP BY {columns} HAVING min(_hash) <> max(_hash)"
        with_conflicts = f"JOIN ({conflicts}) conflicts ON {same('kept', 'conflicts', group)}"
        reasons = collected([("true", reason(", ".join(events.keys), as_json(events.keys), complaint))])
        select = quarantine.columns(reasons, events.columns)
        parts.append(f"SELECT {select}, false FROM ({kept}) kept LEFT SEMI {with_conflicts}")
        # A row that is in conflict in both ways is listed once.
        kept = f"SELECT * FROM ({kept}) kept LEFT ANTI {with_conflicts}"
    return " UNION ALL ".join(parts)


def _must_agree(events: Events) -> dict[tuple[str, ...], str]:
    """Each set of columns within which rows must say the same, with what is wrong with those that don't."""
    tied = (*events.keys, *events.tie)
    if events.conflicts_by_snapshot:
        return {(*events.keys, "_snapshot"): _TWICE_IN_SNAPSHOT, tied: _CONFLICT}
    if events.silver.contract.delivery == "snapshot":
        return {tied: _TWICE_IN_SNAPSHOT}
    return {tied: _CONFLICT}


def table(events: Events, applied: str, *, has_ties: bool) -> str:
    """The Silver rows of the keys in `applied`, a query for the events that count."""
    if events.counts_overlap_once:
        applied = _without_overlap(events, applied)
    if not events.keys:
        return f"SELECT {names(events.layout)} FROM ({applied})"
    timeline = _with_absences(events, applied)
    if events.counts_revisions:
        timeline = f"SELECT *, {row_hash(events.columns)} AS _hash FROM ({timeline})"
    timeline = events.placed(timeline)
    window = _in_order_of_key(events)
    by_delivery_time = not events.target.sequence_by

    # Where several events fall on one point in time, only the last holds.
    may_coincide = has_ties or len(events.order) > 1
    if may_coincide and (events.is_history or by_delivery_time):
        timeline = _where(timeline, f"NOT _at <=> lead(_at) {window}")
    # A delivery that only says again what is known changes nothing, and the row keeps its lineage.
    if by_delivery_time:
        state = _state(events.columns)
        timeline = _where(timeline, f"NOT {state} <=> lag({state}) {window}")

    if events.is_history:
        versions = _versions(events, timeline, window)
    else:
        versions = _where(timeline, f"lead(true) {window} IS NULL")  # Each key's last event.
    return f"SELECT {names(events.layout)} FROM ({versions}) WHERE NOT _gone"


def _without_overlap(events: Events, applied: str) -> str:
    """Of equal rows, those of the delivery that has the most. If several have, the first by file name."""
    values = ", ".join(comparable(events.columns).values())
    copies = f"count(*) OVER (PARTITION BY {values}, _delivery_id)"
    counted = f"SELECT {names(events.layout)}, {copies} AS _copies FROM ({applied})"
    place = f"rank() OVER (PARTITION BY {values} ORDER BY _copies DESC, _source_file, _delivery_id)"
    return _where(counted, f"{place} = 1")


def _in_order_of_key(events: Events) -> str:
    """The window of each key's events, oldest first."""
    # Of rows that say the same, the first by file name comes last, and so gives the lineage, in any order of
    # arrival.
    tie_breakers = "_source_file DESC, _delivery_id DESC, _source_row DESC"
    if events.by_arrival:
        tie_breakers = "_source_row"
    return f"OVER (PARTITION BY {names(events.keys)} ORDER BY {names(events.order)}, {tie_breakers})"


def _versions(events: Events, timeline: str, window: str) -> str:
    """The SCD2 versions. The last event of each run of equal tracked values stands for that run."""
    state = _state(events.tracked)
    ends = f"""SELECT *, lead(_at) {window} AS _valid_to, first(_at) {window} AS _first,
        {state} <=> lead({state}) {window} AS _goes_on FROM ({timeline})"""
    # A version starts where the one before it ends.
    return f"""SELECT *, coalesce(lag(_valid_to) {window}, {events.beginning or "_first"}) AS _valid_from,
        _valid_to IS NULL AS _is_current FROM ({ends}) WHERE NOT _goes_on"""


def _state(types: dict[str, str]) -> str:
    """An event's values, to compare. All deletes are one state, whatever else their rows hold."""
    values = (f"if(_gone, NULL, {value})" for value in comparable(types).values())
    return f"struct({', '.join(['_gone', *values])})"


def _where(rows: str, condition: str) -> str:
    """A filter whose condition may hold a window, which WHERE itself refuses."""
    return f"SELECT * EXCEPT (_keep) FROM (SELECT *, {condition} AS _keep FROM ({rows})) WHERE _keep"


def _with_absences(events: Events, applied: str) -> str:
    """The events, and a delete for each key that a snapshot no longer holds."""
    columns = list(
        dict.fromkeys(name.lower() for name in (*events.columns, *events.lineage, *events.sequence))
    )
    if len(events.snapshots) < 2:
        return f"SELECT {names(columns)}, _gone FROM ({applied})"
    columns = [name for name in columns if name != "_time"]
    keys = {name.lower() for name in events.keys}
    only_keys = ", ".join(quote(name) if name in keys else "NULL" for name in columns)
    return f"""SELECT {names(columns)}, _gone, true AS _present, _time, _rank FROM ({applied})
        UNION ALL SELECT {only_keys}, true, false, {events.snapshot_time("_rank")}, _rank
        FROM ({_absences(events)})"""


def _absences(events: Events) -> str:
    """Each key with the snapshot from which it went missing."""
    following = f"lead(_rank) OVER (PARTITION BY {names(events.keys)} ORDER BY _rank)"
    return f"""SELECT {names(events.keys)}, _rank + 1 AS _rank
        FROM (SELECT *, {following} AS _next FROM ({events.presence()}))
        WHERE _rank < {len(events.snapshots)} AND NOT _next <=> _rank + 1"""
