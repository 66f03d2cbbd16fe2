"""The controls between Bronze and Silver: the table's totals against those that its events give."""

from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from typing import NamedTuple

from certification.records import Balance
from medallion_assets.controls import expected_silver, stored_silver
from medallion_assets.controls.expected_silver import DISPOSITIONS, Totals
from medallion_assets.controls.measurement import (
    Control,
    Measurement,
    RunningTotals,
    amounts_control,
    counted,
    schema_control,
    unaccounted,
    warning,
)
from medallion_assets.controls.stored_silver import SilverMismatch
from medallion_assets.lakehouse.deliveries import Delivery, Receipt
from medallion_assets.semantics.events import Events
from resources import clock
from resources.repository.snapshots import Snapshot

# The checks that `measure` gives. If it can't run, each is recorded as not run.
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


class _BronzeTotal(NamedTuple):
    """The rows, or the sum of one amount, that Bronze holds of live deliveries and of retired ones."""

    live: Decimal
    retired: Decimal


def measure(events: Events, snapshot: Snapshot, earlier: RunningTotals | None = None) -> Measurement:
    """Measures this version of the table. With `earlier`, it works out only the touched keys where it can."""
    name = events.silver.name
    schema = schema_control(events.layout, snapshot.columns)
    if not schema.passed:
        return Measurement(dataset=name, measured_at=clock.now(), controls=(schema,))

    stored = stored_silver.totals(events, snapshot)
    expected = None
    continued_from = None
    if earlier:
        expected = expected_silver.continued_totals(events, earlier)
        continued_from = earlier.since
    # Running totals can pass a table, but only totals from scratch can fail one.
    if expected is None or not _agree(events, expected, stored):
        expected = expected_silver.totals(events, events.query)
        continued_from = None
    mismatch = SilverMismatch()
    if not _agree(events, expected, stored):
        mismatch = stored_silver.mismatch(events, snapshot)

    balance = _balance("_rows", expected, stored["_rows"], _incoming_rows(events))
    amounts = {}
    for column in expected_silver.amounts(events):
        incoming = _incoming_amount(events, column, expected)
        amounts[column] = _balance(column, expected, stored[f"{column}:sum"], incoming)
    controls = (schema, *_controls(events, stored, mismatch, balance, amounts))
    return Measurement(
        dataset=name,
        measured_at=clock.now(),
        controls=controls,
        details=tuple(_rule_results(events, stored)),
        balance=balance,
        amounts=amounts,
        totals=dict(expected),
        continued_from=continued_from,
    )


def _agree(events: Events, expected: Totals, stored: Totals) -> bool:
    if expected["_rows:published"] != stored["_rows"]:
        return False
    return all(expected[digest] == stored[digest] for digest in expected_silver.digests(events))


def _controls(
    events: Events, stored: Totals, mismatch: SilverMismatch, balance: Balance, amounts: Mapping[str, Balance]
) -> Iterator[Control]:
    table_rows = int(stored["_rows"])
    bronze_rows = int(balance.incoming)

    yield counted("structure.required", stored["_nulls"], table_rows, "Keys or mandatory columns hold NULLs.")
    yield counted("structure.rules", stored["_broken"], table_rows, "Published rows break a quality rule.")
    yield counted("structure.keys", mismatch.duplicates, table_rows, "Keys occur more than once.")

    fault = "Rows are quarantined in Silver."
    yield warning(counted("structure.quarantine", balance.quarantined, bronze_rows, fault))

    fault = "Keys are in Silver and not in Bronze, or the reverse."
    yield counted("movement.keys", mismatch.keys, bronze_rows, fault)

    fault = "Rows differ from what the live Bronze rows give."
    yield counted("movement.content", mismatch.rows, bronze_rows, fault)

    fault = "Intervals are empty, overlap or are marked wrongly."
    yield counted("movement.intervals", int(stored["_malformed"]) + mismatch.overlaps, table_rows, fault)

    off_in_quarantine = abs(int(balance.quarantined) - _rows_in_quarantine(events))
    unaccounted_rows = abs(unaccounted(balance)) + off_in_quarantine
    yield counted("movement.balance", unaccounted_rows, bronze_rows, "Rows are not accounted for.")

    yield amounts_control(amounts)

    fault = "The table differs from a full rebuild."
    yield warning(counted("operations.backfill", mismatch.rows, bronze_rows, fault))


def _rule_results(events: Events, stored: Totals) -> Iterator[Control]:
    table_rows = int(stored["_rows"])
    for index, rule in enumerate(stored_silver.row_rules(events)):
        fault = f"Rows break the rule {rule.label}."
        yield warning(counted(f"rule.{rule.label}", stored[f"_rule_{index}"], table_rows, fault))


def _rows_in_quarantine(events: Events) -> int:
    snapshot = events.inputs.workspace.quarantine(events.silver).snapshot()
    if not snapshot:
        return 0
    return int(snapshot.arrow(["_source_row"]).num_rows)


def _balance(name: str, expected: Totals, published: Decimal, incoming: _BronzeTotal) -> Balance:
    """Three sources must add up: the receipts for what came in, the table, and the events for the rest."""
    return Balance(
        incoming=incoming.live + incoming.retired,
        published=published,
        quarantined=expected[f"{name}:quarantined"],
        repeated=expected[f"{name}:repeated"],
        superseded=expected[f"{name}:superseded"] + incoming.retired,
        filtered=expected[f"{name}:filtered"],
    )


def _incoming_rows(events: Events) -> _BronzeTotal:
    all_rows = sum(delivery.rows for delivery in events.tracker.deliveries.values())
    live_rows = sum(delivery.rows for delivery in events.tracker.live)
    return _BronzeTotal(live=Decimal(live_rows), retired=Decimal(all_rows - live_rows))


def _incoming_amount(events: Events, column: str, expected: Totals) -> _BronzeTotal:
    """By the receipts, where they have the sums. Otherwise by the events."""
    tracker = events.tracker
    bronze_column = _name_in_bronze(events, column)
    live = _receipts(tracker.live)
    has_same_type = events.bronze_types.get(bronze_column) == events.columns[column]
    if has_same_type and all(bronze_column in receipt.loaded for receipt in live):
        retired = _receipts(tracker.deliveries[delivery_id] for delivery_id in tracker.retired)
        return _BronzeTotal(live=_loaded(live, bronze_column), retired=_loaded(retired, bronze_column))
    # Only Silver makes it this decimal, or it was not one yet when a delivery loaded.
    of_events = sum((expected[f"{column}:{disposition}"] for disposition in DISPOSITIONS), Decimal(0))
    return _BronzeTotal(live=of_events, retired=Decimal(0))


def _name_in_bronze(events: Events, column: str) -> str:
    for name in events.bronze_types:
        if events.silver.renamed(name) == column:
            return name
    return column


def _receipts(deliveries: Iterable[Delivery]) -> list[Receipt]:
    return [receipt for delivery in deliveries for receipt in delivery.receipts]


def _loaded(receipts: Iterable[Receipt], column: str) -> Decimal:
    return sum((receipt.loaded.get(column, Decimal(0)) for receipt in receipts), Decimal(0))
