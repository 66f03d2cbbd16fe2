"""The controls between a source and Bronze: the table's rows against the receipts of their deliveries."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from certification.records import Balance
from medallion_assets.contracts.datasets import LINEAGE, Bronze, data_columns
from medallion_assets.contracts.quality import Expression, NotNull, References, Rule
from medallion_assets.contracts.sql.expressions import reads_clock
from medallion_assets.contracts.sql.quoting import among, any_of, quote
from medallion_assets.controls.measurement import (
    Control,
    Measurement,
    RunningTotals,
    counted,
    is_worth_continuing,
    schema_control,
    some,
    unaccounted,
    warning,
)
from medallion_assets.lakehouse.checksums import comparable, hash_sum, money, row_hash, total, values_hash
from medallion_assets.lakehouse.deliveries import Delivery, TrackerState
from medallion_assets.lakehouse.inputs import Inputs
from medallion_assets.lakehouse.workspace import Workspace
from medallion_assets.semantics.quality_policy import QualityPolicy
from medallion_assets.sources.casts import collected
from resources import clock
from resources.engine import rows
from resources.locations import Location
from resources.repository.snapshots import Snapshot

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

CHECKS = (
    "structure.schema",
    "structure.required",
    "structure.rules",
    "movement.records",
    "movement.content",
    "fidelity.amounts",
    "operations.idempotency",
)
Found = Mapping[str, Mapping[str, Any]]
_NOTHING: Mapping[str, Any] = defaultdict(int)


def measure(
    workspace: Workspace, bronze: Bronze, snapshot: Snapshot, earlier: RunningTotals | None = None
) -> Measurement:
    tracker = TrackerState.of(workspace, bronze, snapshot)
    declared = {name: column.type for name, column in bronze.contract.columns.items()}
    loaded = {name: kind for delivery in tracker.live for name, kind in delivery.receipts[-1].columns.items()}
    wanted = {name.lower(): kind for name, kind in (loaded | declared | LINEAGE).items()}
    # Columns that the contract has dropped since stay in the table, in the type that it last gave them.
    stored = {name.lower(): kind for name, kind in snapshot.columns.items() if name.lower() in wanted}
    wanted |= {
        name.lower(): stored[name.lower()]
        for name in loaded.keys() - declared.keys()
        if name.lower() in stored
    }
    schema = schema_control(wanted, stored)
    if not schema.passed:
        return Measurement(dataset=bronze.name, measured_at=clock.now(), controls=(schema,))
    appended = _appended(workspace, bronze, snapshot, earlier) if earlier else None
    if earlier and appended is not None:
        rows_added = workspace.table(bronze).read(snapshot, appended)
        found = _added_up(_found(workspace, bronze, snapshot, tracker, rows_added), earlier.totals, tracker)
    else:
        found, earlier = (
            _found(workspace, bronze, snapshot, tracker, workspace.table(bronze).read(snapshot)),
            None,
        )
    totals = {f"{key}:{name}": value for key, row in found.items() for name, value in row.items()}
    amounts = {name: _money(name, tracker, found) for name in money(data_columns(snapshot.columns))}
    return Measurement(
        dataset=bronze.name,
        measured_at=clock.now(),
        controls=(schema, *_controls(tracker, found, _quarantined(workspace, bronze), amounts)),
        details=tuple(_rule_results(tracker)),
        balance=_rows(tracker, found),
        amounts=amounts,
        totals=totals if is_worth_continuing(snapshot.rows) else {},
        files=snapshot.files_signature(),
        continued_from=earlier.since if earlier else None,
    )


def _appended(
    workspace: Workspace, bronze: Bronze, snapshot: Snapshot, earlier: RunningTotals
) -> list[Location] | None:
    """The data files that are new; None unless all that were measured before are still there, untouched."""
    before = workspace.table(bronze).snapshot(earlier.pins[bronze.name].version)
    if not before or not snapshot.is_plain or before.columns != snapshot.columns:
        return None
    kept = set(before.files) <= set(snapshot.files) and before.files_signature() == earlier.files
    return sorted(set(snapshot.files) - set(before.files)) if kept else None


def _added_up(found: Found, totals: Mapping[str, Decimal], tracker: TrackerState) -> Found:
    summed, retired = (
        {key: defaultdict[str, Any](int, row) for key, row in found.items()},
        set(tracker.retired),
    )
    for label, value in totals.items():
        key, _, name = label.partition(":")
        if key not in retired:
            summed.setdefault(key, defaultdict(int))[name] += int(value) if name.startswith("_") else value
    return summed


def _controls(
    tracker: TrackerState, found: Found, aside: Counter[str], amounts: Mapping[str, Balance]
) -> Iterator[Control]:
    live = [(delivery, found.get(delivery.id, _NOTHING)) for delivery in tracker.live]
    held, read = (
        sum(row["_rows"] for _, row in live),
        sum(d.entry.rows_read - d.entry.rows_skipped for d, _ in live),
    )
    off = {delivery.file: _miscount(delivery, row["_rows"], aside[delivery.id]) for delivery, row in live}
    strangers = sum(row["_rows"] for key, row in found.items() if key not in tracker.deliveries)
    changed = [d.file for d, row in live if row["_digest"] != sum(receipt.digest for receipt in d.receipts)]
    doubled = [d.file for d, row in live if d.rows and row["_rows"] >= 2 * d.rows]
    uneven = [name for name, balance in amounts.items() if unaccounted(balance)]
    # Rows that were sound when they loaded can only fail these under a stricter contract. That is for the
    # certificate to judge: Bronze cannot take them back, and new rows should not wait for it.
    yield warning(
        counted(
            "structure.required",
            sum(row["_nulls"] for _, row in live),
            held,
            "Keys or mandatory columns hold NULLs.",
        )
    )
    yield warning(
        counted(
            "structure.rules",
            sum(row["_broken"] for _, row in live),
            held,
            "Loaded rows break a quality rule.",
        )
    )
    wrong = [file for file, count in off.items() if count]
    places = some([*wrong, *["no delivery at all"] * bool(strangers)])
    yield counted(
        "movement.records", sum(off.values()) + strangers, read, f"Rows are missing or extra, in {places}."
    )
    yield counted(
        "movement.content", len(changed), read, f"Rows differ from their receipt, in {some(changed)}."
    )
    yield counted(
        "fidelity.amounts", len(uneven), len(amounts), f"The sums of {', '.join(uneven)} do not balance."
    )
    yield warning(
        counted(
            "operations.idempotency", len(doubled), len(live), f"Applied more than once: {some(doubled)}."
        )
    )


def _miscount(delivery: Delivery, held: int, quarantined: int) -> int:
    entry = delivery.entry
    counted_apart = (
        delivery.receipts[0].recount - entry.rows_skipped - entry.rows_quarantined + len(delivery.replayed)
    )
    return max(abs(held - delivery.rows), abs(held - counted_apart)) + abs(
        quarantined - entry.rows_quarantined
    )


def _found(
    workspace: Workspace, bronze: Bronze, snapshot: Snapshot, tracker: TrackerState, frame: "DataFrame"
) -> Found:
    """One pass over the table, by delivery."""
    types, contract = data_columns(snapshot.columns), bronze.contract
    rules = [rule for rule in contract.quality if rule.on_failure != "warn" and _holds_for_good(rule)]
    quality = QualityPolicy.of(rules, contract.required, types)
    source = f"""SELECT *, {collected([])} AS _reasons, _delivery_id AS _batch,
        {_hash(types, tracker)} AS _hash
        FROM bronze WHERE NOT coalesce({among("_delivery_id", tracker.retired)}, false)"""
    broken = {f"NOT _ok_{index}": isinstance(rule, NotNull) for index, rule in enumerate(quality.rules)}
    select = [
        f"_delivery_id, count(*) AS _rows, {hash_sum('_hash')} AS _digest",
        f"count_if({any_of(sql for sql, is_null in broken.items() if is_null)}) AS _nulls",
        f"count_if({any_of(sql for sql, is_null in broken.items() if not is_null)}) AS _broken",
        *(f"{total(quote(name))} AS {quote(name)}" for name in money(types)),
    ]
    screened = quality.apply(source, Inputs(workspace, {}))
    query = f"SELECT {', '.join(select)} FROM ({screened}) GROUP BY _delivery_id"
    return {row.pop("_delivery_id"): row for row in rows(workspace.engine.sql(query, bronze=frame))}


def _holds_for_good(rule: Rule) -> bool:
    """Another table and the clock move on. A rule that reads them is judged when its row loads."""
    return not isinstance(rule, References) and not (isinstance(rule, Expression) and reads_clock(rule.sql))


def _hash(types: Mapping[str, str], tracker: TrackerState) -> str:
    """Each row is hashed in the types that it was loaded in."""
    retyped: dict[str, list[str]] = defaultdict(list)
    for delivery in tracker.live:
        for receipt in reversed(delivery.receipts):
            then = {name.lower(): kind for name, kind in receipt.columns.items()}
            casts = {
                n: f"try_cast({quote(n)} AS {then[n.lower()]})"
                for n, k in types.items()
                if then.get(n.lower(), k) != k
            }
            if casts:
                later = [row for each in delivery.receipts[1:] for row in each.rows]
                rows_of = (
                    among("_source_row", receipt.rows)
                    if receipt.rows
                    else f"NOT {among('_source_row', later)}"
                )
                hashed = values_hash(comparable(types) | casts)
                retyped[hashed].append(f"({among('_delivery_id', [delivery.id])} AND {rows_of})")
    cases = "".join(f" WHEN {any_of(where)} THEN {hashed}" for hashed, where in retyped.items())
    return f"CASE{cases} ELSE {row_hash(types)} END" if cases else row_hash(types)


def _quarantined(workspace: Workspace, bronze: Bronze) -> Counter[str]:
    snapshot = workspace.quarantine(bronze).snapshot()
    counts = snapshot.arrow(["_delivery_id"])["_delivery_id"].value_counts().to_pylist() if snapshot else []
    return Counter({each["values"]: each["counts"] for each in counts})


def _rule_results(tracker: TrackerState) -> Iterator[Control]:
    """How each rule judged the live deliveries when they loaded."""
    failed, examined = Counter[str](), Counter[str]()
    for delivery in tracker.live:
        failed.update(delivery.receipts[0].rules)
        examined.update(
            dict.fromkeys(delivery.receipts[0].rules, delivery.entry.rows_read - delivery.entry.rows_skipped)
        )
    for label, count in examined.items():
        yield warning(counted(f"rule.{label}", failed[label], count, f"Rows broke the rule {label}."))


def _rows(tracker: TrackerState, found: Found) -> Balance:
    live, retired = tracker.live, [tracker.deliveries[key] for key in tracker.retired]
    repeats = _repeats(tracker)
    return Balance(
        incoming=Decimal(sum(d.entry.rows_read for d in (*live, *retired, *repeats))),
        published=Decimal(sum(row["_rows"] for row in found.values())),
        quarantined=Decimal(sum(d.entry.rows_quarantined - len(d.replayed) for d in live)),
        repeated=Decimal(sum(d.entry.rows_read for d in repeats)),
        superseded=Decimal(sum(d.entry.rows_read for d in retired)),
        filtered=Decimal(sum(d.entry.rows_skipped for d in live)),
    )


def _money(name: str, tracker: TrackerState, found: Found) -> Balance:
    """`incoming` is the reader's sum, which Spark had no part in."""

    def summed(deliveries: list[Delivery], part: str) -> Decimal:
        return sum((getattr(d.receipts[-1], part).get(name, Decimal(0)) for d in deliveries), Decimal(0))

    # Deliveries from before the column was a decimal have no sum to be held to.
    live = [d for d in tracker.live if all(name in receipt.read for receipt in d.receipts)]
    unsummed = sum(found.get(d.id, _NOTHING)[name] for d in tracker.live if d not in live)
    retired, repeats = [tracker.deliveries[key] for key in tracker.retired], _repeats(tracker)
    return Balance(
        incoming=summed([*live, *retired, *repeats], "read") + unsummed,
        published=sum((row[name] for row in found.values()), Decimal(0)),
        quarantined=summed(live, "quarantined"),
        repeated=summed(repeats, "read"),
        superseded=summed(retired, "read"),
        filtered=summed(live, "skipped"),
    )


def _repeats(tracker: TrackerState) -> list[Delivery]:
    """For each file that was skipped as a repeat, the delivery that it repeats."""
    twins = {delivery.entry.sha256: delivery for delivery in tracker.deliveries.values()}
    return [twins[e.sha256] for e in tracker.set_aside.values() if e.status == "repeat" and e.sha256 in twins]
