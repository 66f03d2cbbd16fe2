"""Whether a feed's recent deliveries have about as many rows as those before them. It needs no Spark."""

from collections.abc import Sequence
from datetime import date, datetime
from decimal import Decimal
from statistics import median

from certification.values import plain, quantity, span
from medallion_assets.contracts.datasets import Bronze
from medallion_assets.controls.feed_history import TimedDelivery, timed_deliveries
from medallion_assets.controls.measurement import Control, counted, some, warning
from medallion_assets.lakehouse.deliveries import Delivery, TrackerState
from medallion_assets.lakehouse.workspace import Workspace

_USUAL_DELIVERIES = 10
_FEWEST_USUAL_DELIVERIES = 3
# In a tiny feed, this many rows more or less are a large share and mean nothing.
_A_FEW_ROWS = Decimal(5)


def volume(workspace: Workspace, bronze: Bronze, tracker: TrackerState, now: datetime) -> Control:
    """Judges each live delivery of the policy's window, and always the latest."""
    policy = workspace.project.policy.operations
    history = _with_rows_in_order(timed_deliveries(workspace, bronze, tracker))
    sizes = [_size(timed.delivery) for timed in history]

    examined = 0
    unusual: dict[Delivery, Decimal] = {}
    for place, timed in enumerate(history):
        is_recent = timed.loaded_at > now - policy.window or timed is history[-1]
        if place < _FEWEST_USUAL_DELIVERIES or not is_recent or timed.is_overtaken:
            continue
        examined += 1
        usual = Decimal(median(sizes[max(0, place - _USUAL_DELIVERIES) : place]))
        if abs(sizes[place] - usual) > max(usual * policy.anomaly_threshold, _A_FEW_ROWS):
            unusual[timed.delivery] = usual

    faults = [
        f"{delivery.file} has {quantity(_size(delivery), 'row')} where {usual:,.0f} are usual"
        for delivery, usual in reversed(unusual.items())
    ]
    facts = {
        "failures": tuple(f"{delivery.file} {delivery.entry.sha256}" for delivery in unusual),
        "parameters": {
            "anomaly_threshold": plain(policy.anomaly_threshold),
            "median_of": f"the {_FEWEST_USUAL_DELIVERIES} to {_USUAL_DELIVERIES} deliveries before",
            "rows_always_allowed": str(_A_FEW_ROWS),
        },
        "window": f"{span(policy.window)}, and the latest delivery",
    }
    found = counted("operations.volume", len(unusual), examined, f"{some(faults)}.")
    return warning(found).model_copy(update=facts)


def _with_rows_in_order(history: Sequence[TimedDelivery]) -> list[TimedDelivery]:
    """Empty deliveries are left to freshness. Overtaken ones are kept, since they show what is usual."""
    counting = [timed for timed in history if timed.delivery.state == "live" or timed.is_overtaken]
    with_rows = [timed for timed in counting if _size(timed.delivery)]
    return sorted(with_rows, key=lambda timed: (timed.delivery.business_date or date.min, timed.news_at))


def _size(delivery: Delivery) -> int:
    """Quarantined rows count, since they were delivered."""
    return delivery.entry.rows_read - delivery.entry.rows_skipped
