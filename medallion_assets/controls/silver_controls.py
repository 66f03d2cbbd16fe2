"""The controls between Bronze and Silver: the table's totals against those that its events give."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from decimal import Decimal
from functools import partial

from certification.records import Balance
from medallion_assets.contracts.quality import NotNull
from medallion_assets.controls import (
    expected_silver,
    silver_balances,
    silver_filter,
    silver_lineage,
    silver_overlap,
    silver_quarantine,
    stored_silver,
)
from medallion_assets.controls.currency_sums import balanced_control
from medallion_assets.controls.expected_silver import Totals
from medallion_assets.controls.measurement import (
    Control,
    Measurement,
    RunningTotals,
    counted,
    schema_control,
    unaccounted,
    warning,
)
from medallion_assets.controls.silver_continuation import Continued, continued_from, currencies_mark
from medallion_assets.controls.stated_order import Misplaced, StatedOrder
from medallion_assets.controls.stored_silver import SilverMismatch
from medallion_assets.lakehouse.currencies import added, negated
from medallion_assets.semantics.events import Events
from resources import clock
from resources.concurrency import side_by_side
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
    "movement.ordering",
    "movement.late_arrivals",
    "fidelity.amounts",
    "fidelity.filters",
    "operations.backfill",
)


def measure(events: Events, snapshot: Snapshot, earlier: RunningTotals | None = None) -> Measurement:
    """Measures this version of the table. With `earlier`, it works out only the touched keys where it can."""
    schema = schema_control(events.layout, snapshot.columns)
    if not schema.passed:
        return Measurement(dataset=events.silver.name, measured_at=clock.now(), controls=(schema,))
    # The touched keys' events are picked out of Bronze once, for all controls.
    with events.engine.sharing():
        return _measure(events, snapshot, earlier, schema)


def _measure(
    events: Events, snapshot: Snapshot, earlier: RunningTotals | None, schema: Control
) -> Measurement:
    continued = continued_from(events, earlier)
    if continued:
        stored, expected = _continued_totals(events, snapshot, continued)
    # Running totals can pass a table, but only totals from scratch can fail one.
    if not continued or not _may_pass(events, expected, stored):
        continued = None
        stored, *parts = side_by_side([_sums_of_table(events, snapshot), *_sums_of_events(events)])
        expected = defaultdict(Decimal, added(parts))
    mismatch = SilverMismatch()
    if not _agree(events, expected, stored):
        mismatch = stored_silver.mismatch(events, snapshot)
    rejected = silver_filter.rejected(events, continued)
    untraced = silver_lineage.untraced_rows(events, snapshot, expected, stored, continued)

    shared = silver_overlap.shared_rows(events, snapshot, continued)
    order = StatedOrder(events)

    totals = {**expected, **rejected, **shared, currencies_mark(events): Decimal(0)}
    totals[silver_lineage.TRACED] = stored["origins"]
    if untraced:
        del totals[silver_lineage.TRACED]

    balance = silver_balances.of_rows(events, expected, stored)
    amounts = silver_balances.of_amounts(events, expected, stored)
    fault = "Rows name a row of Bronze that is retired or unknown, or that says something else."
    controls = (
        schema,
        *_controls(events, stored, mismatch, balance),
        *_order_controls(events, order, snapshot, expected, stored, mismatch, int(balance.incoming)),
        balanced_control(amounts, expected_silver.currencies(events)),
        silver_filter.control(events, expected, stored, rejected, int(balance.incoming)),
        warning(counted("operations.backfill", untraced, int(stored["_rows"]), fault)),
    )
    return Measurement(
        dataset=events.silver.name,
        measured_at=clock.now(),
        controls=controls,
        details=tuple(_rule_results(events, stored)),
        balance=balance,
        amounts=amounts,
        removals=(
            *silver_filter.removals(events, balance, amounts),
            *silver_balances.quarantined(balance, amounts),
        ),
        notes=(*silver_overlap.notes(events, shared), *order.snapshots.notes()),
        totals=totals,
        continued_from=continued.earlier.since if continued else None,
    )


def _sums_of_table(events: Events, snapshot: Snapshot) -> Callable[[], Totals]:
    return partial(stored_silver.totals, events, snapshot)


def _sums_of_events(events: Events) -> list[Callable[[], Totals]]:
    """The work that gives the expected totals. Each part is a sum over the keys."""
    work: list[Callable[[], Totals]] = [partial(expected_silver.totals, events)]
    if events.silver.deletes_absent_keys:
        work.append(StatedOrder(events).totals)
    return work


def _continued_totals(events: Events, snapshot: Snapshot, continued: Continued) -> tuple[Totals, Totals]:
    """The table's totals, and the earlier ones with what the changed parts give now, in place of then."""
    then = [work for part in continued.change.parts for work in _sums_of_events(part.before)]
    now = [work for part in continued.change.parts for work in _sums_of_events(part.after)]
    stored, *sums = side_by_side([_sums_of_table(events, snapshot), *then, *now])
    parts = [continued.earlier.totals, *map(negated, sums[: len(then)]), *sums[len(then) :]]
    return stored, defaultdict(Decimal, added(parts))


def _may_pass(events: Events, expected: Totals, stored: Totals) -> bool:
    is_quarantined = expected["_rows:quarantined"] == silver_quarantine.stored_rows(events).num_rows
    return _agree(events, expected, stored) and is_quarantined and expected["_stated"] == stored["_stated"]


def _agree(events: Events, expected: Totals, stored: Totals) -> bool:
    if expected["_rows:published"] != stored["_rows"]:
        return False
    return all(expected[digest] == stored[digest] for digest in expected_silver.digests(events))


def _controls(
    events: Events, stored: Totals, mismatch: SilverMismatch, balance: Balance
) -> Iterator[Control]:
    table_rows = int(stored["_rows"])
    bronze_rows = int(balance.incoming)
    keys = ", ".join(events.keys) or "none"
    rules = stored_silver.row_rules(events)
    enforced = [rule for rule in rules if rule.on_failure != "warn"]

    required = counted(
        "structure.required", stored["_nulls"], table_rows, "Keys or mandatory columns hold NULLs."
    )
    columns = [name for rule in enforced if isinstance(rule, NotNull) for name in rule.subject]
    yield _going_by(required, columns=", ".join(columns))

    broken = counted("structure.rules", stored["_broken"], table_rows, "Published rows break a quality rule.")
    yield _going_by(broken, rules=", ".join(rule.label for rule in enforced if not isinstance(rule, NotNull)))

    yield _going_by(
        counted("structure.keys", mismatch.duplicates, table_rows, "Keys occur more than once."), keys=keys
    )

    quarantined = silver_quarantine.stored_rows(events)
    yield silver_quarantine.control(events, quarantined, int(balance.quarantined), bronze_rows)

    fault = "Keys are in Silver and not in Bronze, or the reverse."
    yield _going_by(counted("movement.keys", mismatch.keys, bronze_rows, fault), keys=keys)

    content = counted(
        "movement.content", mismatch.rows, bronze_rows, "Rows differ from what the live Bronze rows give."
    )
    yield _going_by(content, state_model=events.target.state_model, delivery=events.silver.contract.delivery)

    fault = "Intervals are empty, overlap or are marked wrongly."
    yield counted("movement.intervals", int(stored["_malformed"]) + mismatch.overlaps, table_rows, fault)

    off_in_quarantine = abs(int(balance.quarantined) - quarantined.num_rows)
    unaccounted_rows = abs(unaccounted(balance)) + off_in_quarantine
    yield counted("movement.balance", unaccounted_rows, bronze_rows, "Rows are not accounted for.")


def _order_controls(
    events: Events,
    order: StatedOrder,
    snapshot: Snapshot,
    expected: Totals,
    stored: Totals,
    mismatch: SilverMismatch,
    bronze_rows: int,
) -> Iterator[Control]:
    # A table that is what the shared order gives is right, if that order was in step with the stated one.
    misplaced = Misplaced(keys=0, late_events=0, all_late_events=max(int(expected["_late"]), 0))
    if events.keys and (
        mismatch.rows or expected["_out_of_step"] or expected["_stated"] != stored["_stated"]
    ):
        misplaced = order.misplaced(snapshot)
    ordered_by = order.in_words if events.keys else "nothing, as there are no keys"

    fault = "The rows of some keys are not what their events give in the stated order."
    examined = bronze_rows if events.keys else 0
    yield _going_by(counted("movement.ordering", misplaced.keys, examined, fault), ordered_by=ordered_by)

    fault = "Events that were delivered late have not taken their place."
    late = counted("movement.late_arrivals", misplaced.late_events, misplaced.all_late_events, fault)
    yield _going_by(late, ordered_by=ordered_by, allowed_lateness="any")


def _going_by(control: Control, **parameters: str) -> Control:
    return control.model_copy(update={"parameters": parameters})


def _rule_results(events: Events, stored: Totals) -> Iterator[Control]:
    table_rows = int(stored["_rows"])
    for index, rule in enumerate(stored_silver.row_rules(events)):
        fault = f"Rows break the rule {rule.label}."
        yield warning(counted(f"rule.{rule.label}", stored[f"_rule_{index}"], table_rows, fault))
