"""The controls between a source and Bronze: the table's rows against the receipts of their deliveries."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal

from certification.records import Balance
from medallion_assets.contracts.datasets import LINEAGE, Bronze, data_columns
from medallion_assets.controls import bronze_totals
from medallion_assets.controls.bronze_totals import DeliveryTotals, total_of
from medallion_assets.controls.measurement import (
    Control,
    Measurement,
    RunningTotals,
    amounts_control,
    counted,
    is_worth_continuing,
    schema_control,
    some,
    warning,
)
from medallion_assets.lakehouse.checksums import money
from medallion_assets.lakehouse.deliveries import Delivery, TrackerState
from medallion_assets.lakehouse.workspace import Workspace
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
    if earlier:
        totals = bronze_totals.continued(workspace, bronze, snapshot, tracker, earlier)
        continued_from = earlier.since
    if totals is None:
        totals = bronze_totals.from_scratch(workspace, bronze, snapshot, tracker)
        continued_from = None

    stored_totals = bronze_totals.flattened(totals) if is_worth_continuing(snapshot.rows) else {}
    amounts = {name: _amount_balance(name, tracker, totals) for name in money(data_columns(snapshot.columns))}
    controls = (
        schema,
        *_quality(tracker, totals),
        _records(tracker, totals, _quarantine_counts(workspace, bronze)),
        _content(tracker, totals),
        amounts_control(amounts),
        _idempotency(tracker, totals),
    )
    return Measurement(
        dataset=bronze.name,
        measured_at=clock.now(),
        controls=controls,
        details=tuple(_rule_results(tracker)),
        balance=_row_balance(tracker, totals),
        amounts=amounts,
        totals=stored_totals,
        files=snapshot.files_signature(),
        continued_from=continued_from,
    )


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


def _quality(tracker: TrackerState, totals: DeliveryTotals) -> Iterator[Control]:
    live = tracker.live
    rows = sum(total_of(totals, delivery, "_rows") for delivery in live)
    with_nulls = sum(total_of(totals, delivery, "_nulls") for delivery in live)
    broken = sum(total_of(totals, delivery, "_broken") for delivery in live)
    # Rows that were sound when they loaded can only fail these under a stricter contract. That is for the
    # certificate to judge: Bronze cannot take them back, and new rows should not wait for it.
    yield warning(counted("structure.required", with_nulls, rows, "Keys or mandatory columns hold NULLs."))
    yield warning(counted("structure.rules", broken, rows, "Loaded rows break a quality rule."))


def _records(tracker: TrackerState, totals: DeliveryTotals, quarantined: Counter[str]) -> Control:
    """Whether Bronze and its quarantine table hold as many rows of each file as they should."""
    miscounts = {
        delivery.file: _miscount(delivery, total_of(totals, delivery, "_rows"), quarantined[delivery.id])
        for delivery in tracker.live
    }
    untracked_rows = sum(
        sums["_rows"] for delivery_id, sums in totals.items() if delivery_id not in tracker.deliveries
    )
    places = [file for file, count in miscounts.items() if count]
    if untracked_rows:
        places.append("no delivery at all")
    violations = sum(miscounts.values()) + untracked_rows
    fault = f"Rows are missing or extra, in {some(places)}."
    return counted("movement.records", violations, _data_rows_read(tracker.live), fault)


def _miscount(delivery: Delivery, in_bronze: int, in_quarantine: int) -> int:
    """The rows too many or too few. Bronze is held both to the parser's count and to the recount."""
    entry = delivery.entry
    not_loaded = entry.rows_skipped + entry.rows_quarantined - len(delivery.replayed)
    by_recount = delivery.receipts[0].recount - not_loaded
    off_in_bronze = max(abs(in_bronze - delivery.rows), abs(in_bronze - by_recount))
    off_in_quarantine = abs(in_quarantine - entry.rows_quarantined)
    return off_in_bronze + off_in_quarantine


def _content(tracker: TrackerState, totals: DeliveryTotals) -> Control:
    """Whether each delivery's rows still have the digest that its receipts state."""
    changed = [
        delivery.file
        for delivery in tracker.live
        if total_of(totals, delivery, "_digest") != sum(receipt.digest for receipt in delivery.receipts)
    ]
    fault = f"Rows differ from their receipt, in {some(changed)}."
    return counted("movement.content", len(changed), _data_rows_read(tracker.live), fault)


def _idempotency(tracker: TrackerState, totals: DeliveryTotals) -> Control:
    """Whether any delivery is in the table twice over."""
    live = tracker.live
    doubled = [
        delivery.file
        for delivery in live
        if delivery.rows and total_of(totals, delivery, "_rows") >= 2 * delivery.rows
    ]
    fault = f"Applied more than once: {some(doubled)}."
    return warning(counted("operations.idempotency", len(doubled), len(live), fault))


def _rule_results(tracker: TrackerState) -> Iterator[Control]:
    """How each rule judged the live deliveries when they loaded."""
    failed = Counter[str]()
    examined = Counter[str]()
    for delivery in tracker.live:
        rows = _data_rows_read([delivery])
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
        published=Decimal(sum(sums["_rows"] for sums in totals.values())),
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
        if all(column in receipt.read for receipt in delivery.receipts):
            live.append(delivery.receipts[-1])
        else:
            # It came before the column was a decimal, and has no sum to be held to.
            without_receipt += total_of(totals, delivery, column)
    retired = [delivery.receipts[-1] for delivery in _retired(tracker)]
    repeats = [delivery.receipts[-1] for delivery in _repeats(tracker)]
    return Balance(
        incoming=_sum_of(column, (receipt.read for receipt in (*live, *retired, *repeats))) + without_receipt,
        published=sum((sums[column] for sums in totals.values()), Decimal(0)),
        quarantined=_sum_of(column, (receipt.quarantined for receipt in live)),
        repeated=_sum_of(column, (receipt.read for receipt in repeats)),
        superseded=_sum_of(column, (receipt.read for receipt in retired)),
        filtered=_sum_of(column, (receipt.skipped for receipt in live)),
    )


def _sum_of(column: str, receipt_sums: Iterable[Mapping[str, Decimal]]) -> Decimal:
    return sum((sums.get(column, Decimal(0)) for sums in receipt_sums), Decimal(0))


def _rows_read(deliveries: Iterable[Delivery]) -> Decimal:
    return Decimal(sum(delivery.entry.rows_read for delivery in deliveries))


def _data_rows_read(deliveries: Iterable[Delivery]) -> int:
    """Without the rows that the contract says to skip."""
    return sum(delivery.entry.rows_read - delivery.entry.rows_skipped for delivery in deliveries)


def _quarantine_counts(workspace: Workspace, bronze: Bronze) -> Counter[str]:
    """The rows in the quarantine table, by delivery id."""
    snapshot = workspace.quarantine(bronze).snapshot()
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
