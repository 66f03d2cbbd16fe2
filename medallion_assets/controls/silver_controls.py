"""The controls between Bronze and Silver."""

from collections import Counter
from collections.abc import Iterator, Mapping
from decimal import Decimal

from certification.records import Balance
from medallion_assets.contracts.datasets import data_columns
from medallion_assets.contracts.quality import NotInFuture, NotNull, References, Rule, Unique
from medallion_assets.contracts.sql.quoting import among, any_of, names, quote
from medallion_assets.controls import expected_silver
from medallion_assets.controls.measurement import (
    Control,
    Measurement,
    RunningTotals,
    counted,
    schema_control,
    unaccounted,
    warning,
)
from medallion_assets.lakehouse.checksums import row_hash, total
from medallion_assets.lakehouse.deliveries import Delivery
from medallion_assets.lakehouse.inputs import Inputs
from medallion_assets.semantics.events import Events
from resources import clock
from resources.engine import rows
from resources.repository.snapshots import Snapshot

CHECKS = (
    "structure.schema",
    "structure.required",
    "structure.rules",
    "structure.keys",
    "structure.quarantine",
    "movement.keys",
    "movement.content",
    "movement.intervals",
    "movement.balance",
    "fidelity.amounts",
    "operations.backfill",
)
Totals = Mapping[str, Decimal]


def measure(events: Events, snapshot: Snapshot, earlier: RunningTotals | None = None) -> Measurement:
    name, schema = events.silver.name, schema_control(events.layout, snapshot.columns)
    if not schema.passed:
        return Measurement(dataset=name, measured_at=clock.now(), controls=(schema,))
    found = _found(events, snapshot)
    expected = _continued(events, earlier) if earlier else None
    if expected is None or not _agree(events, expected, found):
        expected, earlier = expected_silver.totals(events, events.query), None
    faults = {} if _agree(events, expected, found) else _explain(events, snapshot)
    balance = _balance("_rows", expected, found, _incoming_rows(events))
    amounts = {
        c: _balance(c, expected, found, _incoming(events, c, expected))
        for c in expected_silver.amounts(events)
    }
    controls = (schema, *_controls(events, found, faults, balance, amounts))
    return Measurement(
        dataset=name,
        measured_at=clock.now(),
        controls=controls,
        details=tuple(_rule_results(events, found)),
        balance=balance,
        amounts=amounts,
        totals=dict(expected),
        continued_from=earlier.since if earlier else None,
    )


def _controls(
    events: Events, found: Totals, faults: Mapping[str, int], balance: Balance, amounts: Mapping[str, Balance]
) -> Iterator[Control]:
    held, seen, fault = int(found["_rows"]), int(balance.incoming), Counter(faults)
    uneven = [name for name, amount in amounts.items() if unaccounted(amount)]
    stored = events.inputs.workspace.quarantine(events.silver).snapshot()
    lost = abs(int(balance.quarantined) - (stored.arrow(["_source_row"]).num_rows if stored else 0))
    # The digests differ, so at least one row does, even if only in where its interval starts.
    differing = max(fault["missing"], fault["extra"], bool(faults))
    yield counted("structure.required", found["_nulls"], held, "Keys or mandatory columns hold NULLs.")
    yield counted("structure.rules", found["_broken"], held, "Published rows break a quality rule.")
    yield counted("structure.keys", fault["duplicates"], held, "Keys occur more than once.")
    yield warning(
        counted("structure.quarantine", balance.quarantined, seen, "Rows are quarantined in Silver.")
    )
    yield counted(
        "movement.keys", fault["keys"], seen, "Keys are in Silver and not in Bronze, or the reverse."
    )
    yield counted("movement.content", differing, seen, "Rows differ from what the live Bronze rows give.")
    yield counted(
        "movement.intervals",
        int(found["_malformed"]) + fault["overlaps"],
        held,
        "Intervals are empty, overlap or are marked wrongly.",
    )
    yield counted("movement.balance", abs(unaccounted(balance)) + lost, seen, "Rows are not accounted for.")
    yield counted(
        "fidelity.amounts", len(uneven), len(amounts), f"The sums of {', '.join(uneven)} do not balance."
    )
    yield warning(counted("operations.backfill", differing, seen, "The table differs from a full rebuild."))


def _row_rules(events: Events) -> list[Rule]:
    """The rules that the table's own rows can be held to. The others shape the expected content."""
    kept = {name.lower() for name in events.layout} | {old.lower() for old in events.target.rename}
    return [
        rule
        for rule in events.quality.rules
        if not (rule.over_groups or isinstance(rule, References | Unique | NotInFuture))
        and {name.lower() for name in events.quality.columns(rule)} <= kept
    ]


def _rule_results(events: Events, found: Totals) -> Iterator[Control]:
    for index, rule in enumerate(_row_rules(events)):
        yield warning(
            counted(
                f"rule.{rule.label}",
                found[f"_rule_{index}"],
                int(found["_rows"]),
                f"Rows break the rule {rule.label}.",
            )
        )


def _found(events: Events, snapshot: Snapshot) -> Totals:
    """One pass over the table."""
    rules = _row_rules(events)
    broken = [(rule, f"NOT {rule.holds(events.quality.types)}") for rule in rules]
    binding = [(rule, sql) for rule, sql in broken if rule.on_failure != "warn"]
    malformed = "_valid_from IS NULL OR _valid_to <= _valid_from OR NOT _is_current <=> (_valid_to IS NULL)"
    sums = expected_silver.digests(events, "true", "true") | {
        "_rows": "count(*)",
        "_nulls": f"count_if({any_of(sql for rule, sql in binding if isinstance(rule, NotNull))})",
        "_broken": f"count_if({any_of(sql for rule, sql in binding if not isinstance(rule, NotNull))})",
        "_malformed": f"count_if({malformed if events.is_history else 'false'})",
    }
    sums |= {f"_rule_{index}": f"count_if({sql})" for index, (_, sql) in enumerate(broken)}
    sums |= {f"{name}:found": total(quote(name)) for name in expected_silver.amounts(events)}
    select = ", ".join(f"{sql} AS {quote(name)}" for name, sql in sums.items())
    found = rows(events.engine.sql(f"SELECT {select} FROM ({_hashed(events, snapshot)})"))[0]
    return {name: Decimal(value) for name, value in found.items()} | {"_rows:found": Decimal(found["_rows"])}


def _hashed(events: Events, snapshot: Snapshot) -> str:
    taken = {name.lower() for name in events.layout}
    old = "".join(
        f", {quote(new)} AS {quote(old)}"
        for old, new in events.target.rename.items()
        if old.lower() not in taken
    )
    table = events.inputs.workspace.relation(snapshot)
    return f"SELECT *{old}, {row_hash(events.columns)} AS _hash FROM {table}"


def _agree(events: Events, expected: Totals, found: Totals) -> bool:
    digests = expected_silver.digests(events, "", "")
    return expected["_rows:published"] == found["_rows"] and all(
        expected[name] == found[name] for name in digests
    )


def _continued(events: Events, earlier: RunningTotals) -> Totals | None:
    """The earlier totals, less what the keys of the new deliveries gave then, plus what they give now."""
    added = events.added_since(earlier.pins)
    if not added:
        return None if added is None else earlier.totals
    before = Inputs.at(events.inputs.workspace, earlier.pins).versions[events.silver.source.name]
    if data_columns(before.columns) != events.given:
        return None
    with events.of(events.keys_in(added)) as touched:
        old = expected_silver.totals(events, f"{touched} WHERE NOT {among('_delivery_id', added)}")
        new = expected_silver.totals(events, touched)
    return {name: earlier.totals[name] - old[name] + new[name] for name in new}


def _explain(events: Events, snapshot: Snapshot) -> dict[str, int]:
    """Only a mismatch pays for these joins."""
    keys, table = names(events.keys) or "_hash AS _key", _hashed(events, snapshot)
    group = names(events.keys) or "_key"
    end = "_valid_to" if events.is_history else "NULL"
    both = f"""SELECT {keys}, _hash, _valid_to AS _end, 1 AS due, 0 AS held
        FROM ({expected_silver.dispositions(events, events.query)}) WHERE _disposition = 'published'
        UNION ALL SELECT {keys}, _hash, {end}, 0, 1 FROM ({table})"""
    per_row = f"""SELECT {group}, _end, sum(due) AS due, sum(held) AS held
        FROM ({both}) GROUP BY {group}, _hash, _end"""
    per_key = f"""SELECT sum(greatest(due - held, 0)) AS missing, sum(greatest(held - due, 0)) AS extra,
        (sum(due) = 0) <> (sum(held) = 0) AS alone,
        greatest(sum(if(_end IS NULL, held, 0)) - 1, 0) AS duplicates
        FROM ({per_row}) GROUP BY {group}"""
    counts = "sum(missing) AS missing, sum(extra) AS extra"
    counts += ", count_if(alone) AS keys, sum(duplicates) AS duplicates" if events.keys else ""
    faults = rows(events.engine.sql(f"SELECT {counts} FROM ({per_key})"))[0]
    if events.is_history:
        following = f"lead(_valid_from) OVER (PARTITION BY {keys} ORDER BY _valid_from, _valid_to)"
        overlaps = "count_if(_next IS NOT NULL AND (_valid_to IS NULL OR _valid_to > _next)) AS `overlaps`"
        faults |= rows(
            events.engine.sql(
                f"SELECT {overlaps} FROM (SELECT _valid_to, {following} AS _next FROM ({table}))"
            )
        )[0]
    return {name: int(count or 0) for name, count in faults.items()}


def _incoming_rows(events: Events) -> tuple[Decimal, Decimal]:
    """By the receipts: the rows of live deliveries, and those of retired ones."""
    every = sum(delivery.rows for delivery in events.tracker.deliveries.values())
    live = sum(delivery.rows for delivery in events.tracker.live)
    return Decimal(live), Decimal(every - live)


def _incoming(events: Events, column: str, expected: Totals) -> tuple[Decimal, Decimal]:
    """The same for money. A column that only Silver types has no sums in the receipts."""
    source = next((name for name in events.given if events.silver.renamed(name) == column), column)

    def loaded(deliveries: list[Delivery]) -> Decimal:
        return sum((r.loaded.get(source, Decimal(0)) for d in deliveries for r in d.receipts), Decimal(0))

    live = events.tracker.live
    if events.given.get(source) != events.columns[column] or any(
        source not in r.loaded for d in live for r in d.receipts
    ):
        return sum(
            (expected[f"{column}:{disposition}"] for disposition in expected_silver.DISPOSITIONS), Decimal(0)
        ), Decimal(0)
    return loaded(live), loaded([events.tracker.deliveries[key] for key in events.tracker.retired])


def _balance(name: str, expected: Totals, found: Totals, incoming: tuple[Decimal, Decimal]) -> Balance:
    live, retired = incoming
    dispositions = {
        disposition: expected[f"{name}:{disposition}"] for disposition in expected_silver.DISPOSITIONS
    }
    dispositions |= {"published": found[f"{name}:found"], "superseded": dispositions["superseded"] + retired}
    return Balance(incoming=live + retired, **dispositions)
