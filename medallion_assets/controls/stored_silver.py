"""What a Silver table does hold: its totals and, where those are wrong, how its rows differ."""

from dataclasses import dataclass

from medallion_assets.contracts.quality import NotInFuture, NotNull, References, Rule, Unique
from medallion_assets.contracts.sql.expressions import column_names
from medallion_assets.contracts.sql.quoting import any_of, enclose, names, quote
from medallion_assets.controls import expected_silver
from medallion_assets.controls.expected_silver import ORIGIN, Totals
from medallion_assets.controls.stated_order import StatedOrder
from medallion_assets.lakehouse.checksums import row_hash, total
from medallion_assets.lakehouse.currencies import currency_values
from medallion_assets.semantics.events import Events
from resources.engine import rows
from resources.repository.snapshots import Snapshot

_IS_MALFORMED = "_valid_from IS NULL OR _valid_to <= _valid_from OR NOT _is_current <=> (_valid_to IS NULL)"


@dataclass(frozen=True)
class SilverMismatch:
    """How a table differs from what its events give."""

    rows: int = 0
    keys: int = 0
    """The keys that are on one side only."""
    duplicates: int = 0
    """The current rows beyond one for each key."""
    overlaps: int = 0
    """The SCD2 versions that have not ended when the next one starts."""


def row_rules(events: Events) -> list[Rule]:
    """The rules that the table's own rows can be held to. The others shape the expected content."""
    readable = _readable_columns(events)
    rules: list[Rule] = []
    for rule in events.quality.rules:
        if rule.over_groups or isinstance(rule, References | Unique | NotInFuture):
            continue
        if all(name.lower() in readable for name in events.quality.columns(rule)):
            rules.append(rule)
    return rules


def totals(events: Events, snapshot: Snapshot) -> Totals:
    """One pass over the table, for its digests and these:

    `_rows`, `<amount>:sum`   its rows, and the sum of each amount, also by currency
    `origins`                 the digest of its rows with their lineage
    `_unwanted`               the rows that fail the filter
    `_nulls`, `_broken`       the rows with a NULL in a mandatory column, and those that break another rule
    `_malformed`              the rows whose SCD2 columns contradict each other
    `_stated`                 as `StatedOrder.totals` has it, where keys can go missing
    `_rule_<n>`               the rows that break each of `row_rules`, even one that only warns
    """
    by_rule = {}
    null_failures = []
    other_failures = []
    for index, rule in enumerate(row_rules(events)):
        is_broken = f"NOT {rule.holds(events.quality.types)}"
        by_rule[f"_rule_{index}"] = f"count_if({is_broken})"
        if rule.on_failure == "warn":
            continue
        if isinstance(rule, NotNull):
            null_failures.append(is_broken)
        else:
            other_failures.append(is_broken)
    is_malformed = _IS_MALFORMED if events.is_history else "false"
    aggregates = {
        **expected_silver.digests(events),
        "origins": expected_silver.origins(),
        "_rows": "count(*)",
        "_unwanted": f"count_if({_fails_filter(events)})",
        "_nulls": f"count_if({any_of(null_failures)})",
        "_broken": f"count_if({any_of(other_failures)})",
        "_malformed": f"count_if({is_malformed})",
        **by_rule,
    }
    if events.silver.deletes_absent_keys:
        aggregates["_stated"] = StatedOrder(events).sum_of_stored_rows
    aggregates |= {f"{name}:sum": total(quote(name)) for name in expected_silver.amounts(events)}
    query = expected_silver.by_currency_query(events, aggregates, hashed_rows(events, snapshot))
    return expected_silver.added_up(events, rows(events.engine.sql(query)))


def _readable_columns(events: Events) -> set[str]:
    return {name.lower() for name in (*events.layout, *events.target.rename)}


def _fails_filter(events: Events) -> str:
    """A filter on a lineage column that the table does not keep can only be put to Bronze's rows."""
    condition = events.target.filter
    if not condition or not column_names(condition) <= _readable_columns(events):
        return "false"
    return f"{enclose(condition)} IS NOT TRUE"


def mismatch(events: Events, snapshot: Snapshot) -> SilverMismatch:
    """Compares row by row. That is costly, so it is only for a table whose totals are known to differ."""
    table = hashed_rows(events, snapshot)
    result = rows(events.engine.sql(_row_differences(events, table)))[0]
    if events.is_history:
        result |= rows(events.engine.sql(_overlaps(events, table)))[0]
    counts = {name: int(count or 0) for name, count in result.items()}
    return SilverMismatch(
        # The digests differ, so at least one row does, even if only in where its interval starts.
        rows=max(counts["missing"], counts["extra"], 1),
        keys=counts.get("keys", 0),
        duplicates=counts.get("duplicates", 0),
        overlaps=counts.get("overlaps", 0),
    )


def hashed_rows(events: Events, snapshot: Snapshot) -> str:
    """The table with `_hash`, `_origin` and its currencies, and with the old names that a rule may use."""
    taken = {name.lower() for name in events.layout}
    select = ["*"]
    for old, new in events.target.rename.items():
        if old.lower() not in taken:
            select.append(f"{quote(new)} AS {quote(old)}")
    further = {"_hash": row_hash(events.columns), "_origin": ORIGIN}
    further |= currency_values(expected_silver.currencies(events))
    select += [f"{sql} AS {name}" for name, sql in further.items()]
    return f"SELECT {', '.join(select)} FROM {events.inputs.workspace.relation(snapshot)}"


def _row_differences(events: Events, table: str) -> str:
    """A query for the rows `missing` and `extra` and, if there are keys, for `keys` and `duplicates`."""
    # Where there are no keys, a row's content stands for its key.
    key_select = names(events.keys) or "_hash AS _key"
    key = names(events.keys) or "_key"
    end = "_valid_to" if events.is_history else "NULL"

    # The rows of both sides, each marked with its side.
    expected = expected_silver.dispositions(events)
    both_sides = f"""SELECT {key_select}, _hash, _valid_to AS _end, 1 AS due, 0 AS held
        FROM ({expected}) WHERE _disposition = 'published'
        UNION ALL SELECT {key_select}, _hash, {end}, 0, 1 FROM ({table})"""
    # How often each distinct row should be there, and how often it is.
    per_row = f"""SELECT {key}, _end, sum(due) AS due, sum(held) AS held
        FROM ({both_sides}) GROUP BY {key}, _hash, _end"""
    # What is wrong with each key.
    per_key = f"""SELECT
            sum(greatest(due - held, 0)) AS missing,
            sum(greatest(held - due, 0)) AS extra,
            (sum(due) = 0) <> (sum(held) = 0) AS one_sided,
            greatest(sum(if(_end IS NULL, held, 0)) - 1, 0) AS duplicates
        FROM ({per_row}) GROUP BY {key}"""

    select = "sum(missing) AS missing, sum(extra) AS extra"
    if events.keys:
        select += ", count_if(one_sided) AS keys, sum(duplicates) AS duplicates"
    return f"SELECT {select} FROM ({per_key})"


def _overlaps(events: Events, table: str) -> str:
    next_start = f"lead(_valid_from) OVER (PARTITION BY {names(events.keys)} ORDER BY _valid_from, _valid_to)"
    intervals = f"SELECT _valid_to, {next_start} AS _next FROM ({table})"
    overlaps_next = "_next IS NOT NULL AND (_valid_to IS NULL OR _valid_to > _next)"
    return f"SELECT count_if({overlaps_next}) AS `overlaps` FROM ({intervals})"
