"""What a Bronze table holds of each live delivery: counts, a digest and sums, from one pass over its rows."""

from collections import defaultdict
from collections.abc import Mapping
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from medallion_assets.contracts.datasets import Bronze, data_columns
from medallion_assets.contracts.quality import Expression, NotNull, References, Rule
from medallion_assets.contracts.sql.expressions import reads_clock
from medallion_assets.contracts.sql.quoting import among, any_of, quote
from medallion_assets.controls.measurement import RunningTotals
from medallion_assets.lakehouse.checksums import comparable, hash_sum, money, row_hash, total, values_hash
from medallion_assets.lakehouse.deliveries import Delivery, Receipt, TrackerState
from medallion_assets.lakehouse.inputs import Inputs
from medallion_assets.lakehouse.workspace import Workspace
from medallion_assets.semantics.quality_policy import QualityPolicy
from medallion_assets.sources.casts import collected
from resources.engine import rows
from resources.locations import Location
from resources.repository.snapshots import Snapshot

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

# By delivery id: `_rows`, `_digest`, the rows with `_nulls` in a mandatory column, the rows that have
# `_broken` another rule, and the sum of each amount under its column's name.
DeliveryTotals = Mapping[str, Mapping[str, Any]]


def from_scratch(
    workspace: Workspace, bronze: Bronze, snapshot: Snapshot, tracker: TrackerState
) -> DeliveryTotals:
    return _aggregate(workspace, bronze, snapshot, tracker, workspace.table(bronze).read(snapshot))


def continued(
    workspace: Workspace, bronze: Bronze, snapshot: Snapshot, tracker: TrackerState, earlier: RunningTotals
) -> DeliveryTotals | None:
    """Reads only the data files that are new. None if the table has changed in any other way."""
    new_files = _appended_files(workspace, bronze, snapshot, earlier)
    if new_files is None:
        return None
    new_rows = workspace.table(bronze).read(snapshot, new_files)
    totals: dict[str, dict[str, Any]] = {}
    for delivery_id, sums in _aggregate(workspace, bronze, snapshot, tracker, new_rows).items():
        totals[delivery_id] = defaultdict(int, sums)
    retired = set(tracker.retired)
    for key, value in earlier.totals.items():
        delivery_id, _, name = key.partition(":")
        if delivery_id in retired:
            continue
        sums_so_far = totals.setdefault(delivery_id, defaultdict(int))
        # All totals are stored as decimals, but only the amounts are. No data column starts with `_`.
        sums_so_far[name] += int(value) if name.startswith("_") else value
    return totals


def flattened(totals: DeliveryTotals) -> dict[str, Decimal]:
    """As `Measurement.totals` stores them, under `<delivery id>:<name>`."""
    flat = {}
    for delivery_id, sums in totals.items():
        for name, value in sums.items():
            flat[f"{delivery_id}:{name}"] = value
    return flat


def total_of(totals: DeliveryTotals, delivery: Delivery, name: str) -> Any:
    """One total of one delivery: 0 if the table has no row of it."""
    if delivery.id not in totals:
        return 0
    return totals[delivery.id][name]


def _appended_files(
    workspace: Workspace, bronze: Bronze, snapshot: Snapshot, earlier: RunningTotals
) -> list[Location] | None:
    """The data files that are new; None unless all that were measured before are still there, untouched."""
    before = workspace.table(bronze).snapshot(earlier.pins[bronze.name].version)
    if not before or not snapshot.is_plain or before.columns != snapshot.columns:
        return None
    old_files = set(before.files)
    files = set(snapshot.files)
    if not old_files <= files or before.files_signature() != earlier.files:
        return None
    return sorted(files - old_files)


def _aggregate(
    workspace: Workspace, bronze: Bronze, snapshot: Snapshot, tracker: TrackerState, frame: "DataFrame"
) -> DeliveryTotals:
    types = data_columns(snapshot.columns)
    contract = bronze.contract
    rules = [rule for rule in contract.quality if rule.on_failure != "warn" and _can_be_judged_again(rule)]
    quality = QualityPolicy.of(rules, contract.required, types)

    # Each row that is not retired, with its hash and the columns that the quality policy needs.
    is_retired = f"coalesce({among('_delivery_id', tracker.retired)}, false)"
    added = f"{collected([])} AS _reasons, _delivery_id AS _batch, {_hash_as_loaded(types, tracker)} AS _hash"
    hashed = f"SELECT *, {added} FROM bronze WHERE NOT {is_retired}"
    # The result of each rule. None of them looks in another table.
    checked = quality.apply(hashed, Inputs(workspace, {}))

    null_failures = []
    other_failures = []
    for index, rule in enumerate(quality.rules):
        if isinstance(rule, NotNull):
            null_failures.append(f"NOT _ok_{index}")
        else:
            other_failures.append(f"NOT _ok_{index}")
    select = [
        "_delivery_id",
        "count(*) AS _rows",
        f"{hash_sum('_hash')} AS _digest",
        f"count_if({any_of(null_failures)}) AS _nulls",
        f"count_if({any_of(other_failures)}) AS _broken",
    ]
    select += [f"{total(quote(name))} AS {quote(name)}" for name in money(types)]
    query = f"SELECT {', '.join(select)} FROM ({checked}) GROUP BY _delivery_id"
    return {row.pop("_delivery_id"): row for row in rows(workspace.engine.sql(query, bronze=frame))}


def _can_be_judged_again(rule: Rule) -> bool:
    """Another table and the clock move on. A rule that reads them is judged only when its row loads."""
    if isinstance(rule, References):
        return False
    return not (isinstance(rule, Expression) and reads_clock(rule.sql))


def _hash_as_loaded(types: Mapping[str, str], tracker: TrackerState) -> str:
    """SQL for a row's hash in the types that it was loaded in, since its receipt was made in those."""
    conditions_by_hash: dict[str, list[str]] = defaultdict(list)
    for delivery in tracker.live:
        for receipt in reversed(delivery.receipts):
            casts = _casts_to_loaded_types(types, receipt)
            if casts:
                old_hash = values_hash(comparable(types) | casts)
                conditions_by_hash[old_hash].append(_is_row_of(delivery, receipt))
    if not conditions_by_hash:
        return row_hash(types)
    cases = [f"WHEN {any_of(conditions)} THEN {sql}" for sql, conditions in conditions_by_hash.items()]
    return f"CASE {' '.join(cases)} ELSE {row_hash(types)} END"


def _casts_to_loaded_types(types: Mapping[str, str], receipt: Receipt) -> dict[str, str]:
    """A cast back, for each column whose type has changed since this receipt."""
    loaded_types = {name.lower(): kind for name, kind in receipt.columns.items()}
    casts = {}
    for name, kind in types.items():
        loaded_type = loaded_types.get(name.lower(), kind)
        if loaded_type != kind:
            casts[name] = f"try_cast({quote(name)} AS {loaded_type})"
    return casts


def _is_row_of(delivery: Delivery, receipt: Receipt) -> str:
    """A replay's receipt names its rows. The load's receipt is for all the others."""
    if receipt.rows:
        in_receipt = among("_source_row", receipt.rows)
    else:
        replayed = [row for replay in delivery.receipts[1:] for row in replay.rows]
        in_receipt = f"NOT {among('_source_row', replayed)}"
    return f"({among('_delivery_id', [delivery.id])} AND {in_receipt})"
