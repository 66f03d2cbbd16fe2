"""`fidelity.filters` in Silver: whether the filter has dropped the rows that it should, and no others.

The writer and `expected_silver` both go by the disposition that `Events` gives a row. This puts the
condition to Bronze's rows itself, and `stored_silver` puts it to the table's.
"""

from collections.abc import Collection, Mapping
from decimal import Decimal

from certification.disclosures import RemovalKind
from certification.records import Balance
from certification.values import quantity
from medallion_assets.contracts.sql.quoting import all_of, enclose, quote
from medallion_assets.controls.expected_silver import ORIGIN, Totals
from medallion_assets.controls.measurement import Control, RemovedRows, counted
from medallion_assets.controls.silver_continuation import Continued
from medallion_assets.lakehouse.checksums import hash_sum
from medallion_assets.lakehouse.currencies import added, negated
from medallion_assets.semantics import row_errors
from medallion_assets.semantics.events import Events
from medallion_assets.semantics.row_shaping import columns_read
from resources.engine import rows


def rejected(events: Events, continued: Continued | None) -> Totals:
    """The count and digest of the live rows that the condition rejects."""
    if not events.target.filter:
        return {"_rejected": Decimal(0), "_rejected_origins": Decimal(0)}
    if continued is None:
        return _rejected_among(events, None)
    came = _rejected_among(events, continued.change.added)
    parts = [came, {name: continued.earlier.totals[name] for name in came}]
    if continued.change.retired:
        parts.append(negated(_rejected_among(events, continued.change.retired)))
    return added(parts)


def control(events: Events, expected: Totals, stored: Totals, rejected: Totals, examined: int) -> Control:
    miscounted = int(abs(expected["_rows:filtered"] - rejected["_rejected"]))
    if not miscounted and expected["filtered_origins"] != rejected["_rejected_origins"]:
        miscounted = 1  # As many rows, but other ones.
    faults = []
    if stored["_unwanted"]:
        faults.append(f"{quantity(int(stored['_unwanted']), 'row fails', 'rows fail')} the filter.")
    if miscounted:
        faults.append("The rows counted as filtered are not those that the filter rejects.")
    found = counted("fidelity.filters", stored["_unwanted"] + miscounted, examined, " ".join(faults))
    return found.model_copy(update={"parameters": {"filter": _as_written(events) or "none"}})


def removals(events: Events, balance: Balance, amounts: Mapping[str, Balance]) -> tuple[RemovedRows, ...]:
    if not balance.filtered:
        return ()
    filtered = RemovedRows(
        kind=RemovalKind.FILTERED,
        rows=int(balance.filtered),
        reason=f"The filter keeps only rows where {_as_written(events)}.",
        amounts={name: amount.filtered for name, amount in amounts.items()},
    )
    return (filtered,)


def _as_written(events: Events) -> str:
    return events.inputs.workspace.project.redact(events.target.filter or "").strip()


def _rejected_among(events: Events, deliveries: Collection[str] | None) -> Totals:
    condition = str(events.target.filter)
    delete_when = events.target.delete_when or "false"
    derived = events.target.derived
    read = columns_read(condition, derived) | columns_read(delete_when, derived)
    query = events.typed_rows(deliveries)
    for name, sql in derived.items():
        if name.lower() in read:
            flagged = row_errors.with_outcomes(query, {f"_failed_{name}": row_errors.raises(sql)})
            query = f"SELECT *, if(_failed_{name}, NULL, {enclose(sql)}) AS {quote(name)} FROM {flagged}"
    is_rejected = _is_known_to_be(events, condition, "FALSE")
    is_delete = _is_known_to_be(events, delete_when, "TRUE")
    # A row with a value that could not be cast is quarantined, whatever the condition says.
    query = f"""SELECT count(*) AS _rejected, {hash_sum(ORIGIN)} AS _rejected_origins FROM ({query})
        WHERE size(_reasons) = 0 AND {is_rejected} AND NOT {is_delete}"""
    return {name: Decimal(value) for name, value in rows(events.engine.sql(query))[0].items()}


def _is_known_to_be(events: Events, condition: str, result: str) -> str:
    """SQL for whether the condition has this result, with no error in it or in a column that it reads."""
    derived = events.target.derived
    read = columns_read(condition, derived)
    has_inputs = [f"NOT _failed_{name}" for name in derived if name.lower() in read]
    return all_of([*has_inputs, f"{row_errors.holds(condition)} IS {result}"])
