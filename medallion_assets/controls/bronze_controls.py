"""The controls between a source and Bronze: the table's rows against the receipts of their deliveries."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal

from certification.records import Balance
from medallion_assets.contracts.base import digest
from medallion_assets.contracts.datasets import LINEAGE, Bronze, data_columns
from medallion_assets.contracts.project import Project
from medallion_assets.controls import bronze_totals, quarantined_rows, repeated_deliveries
from medallion_assets.controls.bronze_totals import DeliveryTotals, total_of
from medallion_assets.controls.currency_sums import DeliveryMoney, balanced_control, of_column
from medallion_assets.controls.measurement import (
    Control,
    Measurement,
    RunningTotals,
    counted,
    is_worth_continuing,
    schema_control,
    warning,
)
from medallion_assets.controls.receipt_controls import StoredDeliveries, data_rows_read
from medallion_assets.lakehouse.checksums import money
from medallion_assets.lakehouse.currencies import added, currency_columns
from medallion_assets.lakehouse.deliveries import Delivery, TrackerState
from medallion_assets.lakehouse.workspace import Workspace
from medallion_assets.semantics.spared_deletes import sparing_readers
from resources import clock
from resources.repository.snapshots import Snapshot

# The checks that `measure` gives. If it can't run, each is recorded as not run.
CHECKS = (
    "structure.schema",
    "structure.required",
    "structure.rules",
    "movement.records",
    "movement.content",
    "fidelity.amounts",
    "operations.idempotency",
)


def measure(
    workspace: Workspace, bronze: Bronze, snapshot: Snapshot, earlier: RunningTotals | None = None
) -> Measurement:
    """Measures this version of the table. With `earlier`, it reads only the new rows where it can."""
    tracker = TrackerState.of(workspace, bronze, snapshot)
    schema = _schema(bronze, snapshot, tracker)
    if not schema.passed:
        return Measurement(dataset=bronze.name, measured_at=clock.now(), controls=(schema,))

    totals = None
    continued_from = None
    readers_mark = f"_readers {readers_hash(workspace.project, bronze)}"
    if earlier and readers_mark in earlier.totals:
        totals = bronze_totals.continued(workspace, bronze, snapshot, tracker, earlier)
        continued_from = earlier.since
    if totals is None:
        totals = bronze_totals.from_scratch(workspace, bronze, snapshot, tracker)
        continued_from = None

    stored_totals = {}
    if is_worth_continuing(snapshot.rows):
        stored_totals = bronze_totals.flattened(totals) | {readers_mark: Decimal(0)}
    types = data_columns(snapshot.columns)
    currencies = currency_columns(bronze.currencies, types)
    quarantine = workspace.quarantine(bronze).snapshot()
    in_quarantine = quarantined_rows.of_deliveries(quarantine, tracker.deliveries.values(), currencies)
    stored = StoredDeliveries(tracker, totals, _quarantine_counts(quarantine), in_quarantine)

    amounts = {}
    for column in money(types):
        amounts[column] = _amount_balance(column, tracker, totals)
        if column in currencies:
            by_receipts = DeliveryMoney({column: currencies[column]}, totals, in_quarantine)
            amounts |= _currency_balances(column, by_receipts, tracker, totals)
    controls = (
        schema,
        *_quality(bronze, tracker, totals),
        stored.records(),
        stored.content(),
        balanced_control(amounts, currencies),
        repeated_deliveries.idempotency(workspace.project, bronze, tracker, totals),
    )
    return Measurement(
        dataset=bronze.name,
        measured_at=clock.now(),
        controls=controls,
        details=tuple(_rule_results(tracker)),
        balance=_row_balance(tracker, totals),
        amounts=amounts,
        notes=tuple(stored.notes()),
        totals=stored_totals,
        files=snapshot.files_signature(),
        continued_from=continued_from,
    )


def readers_hash(project: Project, bronze: Bronze) -> str:
    """Of what `measure` takes from the datasets that read Bronze. That can change while Bronze does not."""
    sparing = [reader.definition for reader in sparing_readers(project, bronze)]
    return digest(sparing, repeated_deliveries.counts_repeated_rows(project, bronze))


def _schema(bronze: Bronze, snapshot: Snapshot, tracker: TrackerState) -> Control:
    """The table needs each column that is declared, or that a live delivery brought. It may have more."""
    declared = {name: column.type for name, column in bronze.contract.columns.items()}
    loaded: dict[str, str] = {}
    for delivery in tracker.live:
        loaded |= delivery.receipts[-1].columns
    expected = {name.lower(): kind for name, kind in (loaded | declared | LINEAGE).items()}
    stored = {name.lower(): kind for name, kind in snapshot.columns.items() if name.lower() in expected}
    # Columns that the contract has dropped since stay in the table, in the type that it last gave them.
    for name in loaded.keys() - declared.keys():
        if name.lower() in stored:
            expected[name.lower()] = stored[name.lower()]
    return schema_control(expected, stored)


def _quality(bronze: Bronze, tracker: TrackerState, totals: DeliveryTotals) -> Iterator[Control]:
    live = tracker.live
    rows = int(sum(total_of(totals, delivery, "_rows") for delivery in live))

    def failing(check: str, total: str, fault: str, parameters: dict[str, str]) -> Control:
        counts = {delivery.id: total_of(totals, delivery, total) for delivery in live}
        # A delivery's rows never change, so under one definition its id says which of them fail.
        failures = tuple(f"{key} {count} {bronze.definition}" for key, count in counts.items() if count)
        control = counted(check, sum(counts.values()), rows, fault)
        # Rows that were sound when they loaded can only fail under a stricter contract. That is for the
        # certificate to judge: Bronze cannot take them back, and new rows should not wait for it.
        return warning(control).model_copy(update={"failures": failures, "parameters": parameters})

    required = {"columns": ", ".join(bronze.contract.required)}
    yield failing("structure.required", "_nulls", "Keys or mandatory columns hold NULLs.", required)
    rules = {"rules": ", ".join(rule.label for rule in bronze_totals.judged_again(bronze))}
    yield failing("structure.rules", "_broken", "Loaded rows break a quality rule.", rules)


def _rule_results(tracker: TrackerState) -> Iterator[Control]:
    """How each rule judged the live deliveries when they loaded."""
    failed = Counter[str]()
    examined = Counter[str]()
    for delivery in tracker.live:
        rows = data_rows_read([delivery])
        for label, failures in delivery.receipts[0].rules.items():
            failed[label] += failures
            examined[label] += rows
    for label, rows in examined.items():
        yield warning(counted(f"rule.{label}", failed[label], rows, f"Rows broke the rule {label}."))


def _row_balance(tracker: TrackerState, totals: DeliveryTotals) -> Balance:
    live = tracker.live
    retired = _retired(tracker)
    repeats = _repeats(tracker)
    still_quarantined = sum(delivery.entry.rows_quarantined - len(delivery.replayed) for delivery in live)
    return Balance(
        incoming=_rows_read([*live, *retired, *repeats]),
        published=Decimal(sum(sums["_rows"] for sums in _not_retired(tracker, totals))),
        quarantined=Decimal(still_quarantined),
        repeated=_rows_read(repeats),
        superseded=_rows_read(retired),
        filtered=Decimal(sum(delivery.entry.rows_skipped for delivery in live)),
    )


def _amount_balance(column: str, tracker: TrackerState, totals: DeliveryTotals) -> Balance:
    """`incoming` is the reader's sum, which Spark had no part in."""
    live = []
    without_receipt = Decimal(0)
    for delivery in tracker.live:
        if delivery.has_sums_of(column):
            live.append(delivery.receipts[-1])
        else:
            # It came before the column was a decimal, and has no sum to be held to.
            without_receipt += total_of(totals, delivery, column)
    retired = [delivery.receipts[-1] for delivery in _retired(tracker)]
    repeats = [delivery.receipts[-1] for delivery in _repeats(tracker)]
    return Balance(
        incoming=_sum_of(column, (receipt.read for receipt in (*live, *retired, *repeats))) + without_receipt,
        published=_sum_of(column, _not_retired(tracker, totals)),
        quarantined=_sum_of(column, (receipt.quarantined for receipt in live)),
        repeated=_sum_of(column, (receipt.read for receipt in repeats)),
        superseded=_sum_of(column, (receipt.read for receipt in retired)),
        filtered=_sum_of(column, (receipt.skipped for receipt in live)),
    )


def _currency_balances(
    column: str, money: DeliveryMoney, tracker: TrackerState, totals: DeliveryTotals
) -> dict[str, Balance]:
    """The balance of one amount in each currency that came in, or that the table holds."""
    live = tracker.live
    repeated = added(map(money.read, _repeats(tracker)))
    superseded = added(map(money.read, _retired(tracker)))
    sums = {
        "incoming": added([*map(money.read, live), repeated, superseded]),
        "published": of_column(column, added(_not_retired(tracker, totals))),
        "quarantined": added(map(money.quarantined, live)),
        "repeated": repeated,
        "superseded": superseded,
        "filtered": added(map(money.skipped, live)),
    }
    return {
        name: Balance(**{part: amounts.get(name, Decimal(0)) for part, amounts in sums.items()})
        for name in sorted({*sums["incoming"], *sums["published"]})
    }


def _not_retired(tracker: TrackerState, totals: DeliveryTotals) -> list[Mapping[str, Decimal]]:
    """The totals of the rows that count, those of no known delivery included."""
    retired = set(tracker.retired)
    return [sums for delivery_id, sums in totals.items() if delivery_id not in retired]


def _sum_of(column: str, receipt_sums: Iterable[Mapping[str, Decimal]]) -> Decimal:
    return sum((sums.get(column, Decimal(0)) for sums in receipt_sums), Decimal(0))


def _rows_read(deliveries: Iterable[Delivery]) -> Decimal:
    return Decimal(sum(delivery.entry.rows_read for delivery in deliveries))


def _quarantine_counts(snapshot: Snapshot | None) -> Counter[str]:
    """The rows in the quarantine table, by delivery id."""
    if not snapshot:
        return Counter()
    counts = snapshot.arrow(["_delivery_id"])["_delivery_id"].value_counts().to_pylist()
    return Counter({row["values"]: row["counts"] for row in counts})


def _retired(tracker: TrackerState) -> list[Delivery]:
    return [tracker.deliveries[delivery_id] for delivery_id in tracker.retired]


def _repeats(tracker: TrackerState) -> list[Delivery]:
    """For each file that was skipped as a repeat, the delivery that it repeats."""
    by_content = {delivery.entry.sha256: delivery for delivery in tracker.deliveries.values()}
    return [
        by_content[entry.sha256]
        for entry in tracker.set_aside.values()
        if entry.status == "repeat" and entry.sha256 in by_content
    ]
