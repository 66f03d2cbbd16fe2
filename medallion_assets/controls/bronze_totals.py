"""What a Bronze table holds of each delivery: counts, a digest and sums, from one pass over its rows."""

from collections import defaultdict
from collections.abc import Mapping
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from medallion_assets.contracts.datasets import Bronze, data_columns
from medallion_assets.contracts.quality import Expression, NotNull, References, Rule
from medallion_assets.contracts.sql.expressions import reads_clock
from medallion_assets.contracts.sql.quoting import among, any_of, names, quote
from medallion_assets.controls.measurement import RunningTotals, by_currency
from medallion_assets.lakehouse.checksums import comparable, hash_sum, money, row_hash, total, values_hash
from medallion_assets.lakehouse.currencies import currency_alias, currency_columns, currency_values
from medallion_assets.lakehouse.deliveries import Delivery, Receipt, TrackerState, numbered_hash
from medallion_assets.lakehouse.inputs import Inputs
from medallion_assets.lakehouse.workspace import Workspace
from medallion_assets.semantics.spared_deletes import SparedDeletes
from medallion_assets.sources.casts import collected
from resources.engine import rows
from resources.errors import DataError
from resources.locations import Location
from resources.repository.snapshots import Snapshot

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

# By delivery id, retired ones included:
#   `_rows`, `_digest`, `_numbering`   as in its receipts
#   `_nulls`, `_broken`                the rows with a NULL in a mandatory column, or that break another rule
#   `_misdated`                        the rows whose business date is not the delivery's
#   `_doubled`                         the rows that have the number of another
# and the sum of each amount, under its column's name and by currency. A total that is missing is 0.
DeliveryTotals = dict[str, defaultdict[str, Any]]


def from_scratch(
    workspace: Workspace, bronze: Bronze, snapshot: Snapshot, tracker: TrackerState
) -> DeliveryTotals:
    totals = _aggregate(workspace, bronze, snapshot, tracker, workspace.table(bronze).read(snapshot))
    _count_doubled_rows(workspace, snapshot, tracker, totals)
    return totals


def continued(
    workspace: Workspace, bronze: Bronze, snapshot: Snapshot, tracker: TrackerState, earlier: RunningTotals
) -> DeliveryTotals | None:
    """Reads only the data files that are new. None if the table has changed in any other way."""
    new_files = _appended_files(workspace, bronze, snapshot, earlier)
    if new_files is None:
        return None
    new_rows = workspace.table(bronze).read(snapshot, new_files)
    totals = _aggregate(workspace, bronze, snapshot, tracker, new_rows)
    for key, value in earlier.totals.items():
        delivery_id, _, name = key.partition(":")
        if not name:
            continue  # It is no delivery's total, but says what the measurement went by.
        sums_so_far = totals.setdefault(delivery_id, defaultdict(Decimal))
        sums_so_far[name] += value
    _count_doubled_rows(workspace, snapshot, tracker, totals)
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
    return totals[delivery.id].get(name, 0)


def _count_doubled_rows(
    workspace: Workspace, snapshot: Snapshot, tracker: TrackerState, totals: DeliveryTotals
) -> None:
    """Sets `_doubled`. That takes a shuffle, and so is only for deliveries that no receipt vouches for."""
    suspects = []
    for delivery in tracker.live:
        if delivery.id not in totals:
            continue
        if delivery.numbering is None:
            is_vouched_for = "_doubled" in totals[delivery.id]  # An earlier measurement has counted them.
        else:
            is_vouched_for = delivery.numbering == total_of(totals, delivery, "_numbering")
        if not is_vouched_for:
            suspects.append(delivery.id)
    if not suspects:
        return
    query = f"""SELECT _delivery_id, count(*) - count(DISTINCT _source_row) AS doubled
        FROM {workspace.relation(snapshot)} WHERE {among("_delivery_id", suspects)} GROUP BY _delivery_id"""
    for row in rows(workspace.engine.sql(query)):
        totals[row["_delivery_id"]]["_doubled"] = Decimal(row["doubled"])


def _appended_files(
    workspace: Workspace, bronze: Bronze, snapshot: Snapshot, earlier: RunningTotals
) -> list[Location] | None:
    """The data files that are new; None unless all that were measured before are still there, untouched."""
    try:
        before = workspace.table(bronze).snapshot(earlier.pins[bronze.name].version)
    except DataError:  # A checkpoint has cleaned that version out of the log.
        return None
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
    deletes = SparedDeletes(workspace, bronze, types)
    quality = deletes.quality(judged_again(bronze))
    currencies = currency_columns(bronze.currencies, types)
    currency_groups = currency_values(currencies)

    # Each row with its hash, and the columns that the quality policy needs. No rule judges a retired row.
    further = {
        "_reasons": collected([]),
        "_batch": f"if({among('_delivery_id', tracker.retired)}, NULL, _delivery_id)",
        "_hash": hash_as_loaded(types, tracker),
        **currency_groups,
    }
    hashed = f"SELECT *, {', '.join(f'{sql} AS {name}' for name, sql in further.items())} FROM bronze"
    # The result of each rule. None of them looks in another table.
    checked = quality.apply(deletes.marked(hashed), Inputs(workspace, {}))

    null_failures = []
    other_failures = []
    for index, rule in enumerate(quality.rules):
        if isinstance(rule, NotNull):
            null_failures.append(f"NOT _ok_{index}")
        else:
            other_failures.append(f"NOT _ok_{index}")
    aggregates = {
        "_rows": "count(*)",
        "_digest": hash_sum("_hash"),
        "_numbering": hash_sum(numbered_hash("_hash")),
        "_nulls": f"count_if({any_of(null_failures)})",
        "_broken": f"count_if({any_of(other_failures)})",
    }
    aggregates |= {name: total(quote(name)) for name in money(types)}
    select = ", ".join(f"{sql} AS {quote(name)}" for name, sql in aggregates.items())
    grouping = names(["_delivery_id", "_business_date", *currency_groups])
    query = f"SELECT {grouping}, {select} FROM ({checked}) GROUP BY {grouping}"

    totals: DeliveryTotals = {}
    for group in rows(workspace.engine.sql(query, bronze=frame)):
        sums = totals.setdefault(group["_delivery_id"], defaultdict(Decimal))
        for name in aggregates:
            sums[name] += group[name]
        for column in currencies:
            sums[by_currency(column, group[currency_alias(currencies, column)])] += group[column]
        delivery = tracker.deliveries.get(group["_delivery_id"])
        if delivery and group["_business_date"] != delivery.business_date:
            sums["_misdated"] += group["_rows"]
    return totals


def judged_again(bronze: Bronze) -> list[Rule]:
    """The rules that the stored rows are held to."""
    rules = bronze.contract.quality
    return [rule for rule in rules if rule.on_failure != "warn" and _can_be_judged_again(rule)]


def _can_be_judged_again(rule: Rule) -> bool:
    """Another table and the clock move on. A rule that reads them is judged only when its row loads."""
    if isinstance(rule, References):
        return False
    return not (isinstance(rule, Expression) and reads_clock(rule.sql))


def hash_as_loaded(types: Mapping[str, str], tracker: TrackerState) -> str:
    """SQL for a row's hash in the types that it was loaded in, since its receipt was made in those."""
    conditions_by_hash: dict[str, list[str]] = defaultdict(list)
    for delivery in tracker.deliveries.values():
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
