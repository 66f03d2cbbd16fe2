"""Which version of a Delta table outside the project stands for its present rows."""

from medallion_assets.contracts.base import digest
from medallion_assets.lakehouse.deliveries import TrackerState
from resources.errors import DataError
from resources.repository.delta_log import effect_of
from resources.repository.snapshots import Snapshot, open_snapshot
from resources.repository.stamps import Pin


def delivered_version(snapshot: Snapshot, tracker: TrackerState) -> Pin:
    """The version under which the tracker knows these rows, or else the one that brought them.

    So VACUUM, OPTIMIZE, a new property and an empty commit are no delivery.
    """
    table_id = snapshot.pin.id
    first = _last_change(snapshot)
    # The first release took each version for a delivery, and so may have loaded the rows under a later one.
    known = {entry.sha256 for entry in tracker.entries}
    for version in range(snapshot.number, first - 1, -1):
        if digest(Pin(table_id, version)) in known:
            return Pin(table_id, version)

    # Where the log no longer reaches back to the last delivery, the same files still prove the same rows.
    is_log_cut = effect_of(snapshot.location, first) is None
    if is_log_cut and snapshot.is_plain and tracker.live:
        last = tracker.live[-1].receipts[0].dialect
        if last.get("files") == snapshot.listing:
            return Pin(last["id"], last["version"])
    return Pin(table_id, first)


def _last_change(snapshot: Snapshot) -> int:
    """The last commit that changed rows or columns, or that may have since the log has lost it."""
    for version in range(snapshot.number, 0, -1):
        effect = effect_of(snapshot.location, version)
        if effect is None or effect.changes_rows:
            return version
        if effect.changes_metadata and _had_other_columns(snapshot, version - 1):
            return version
    return 0


def _had_other_columns(snapshot: Snapshot, version: int) -> bool:
    try:
        earlier = open_snapshot(snapshot.location, version)
    except DataError:  # The log has been cleaned up to here.
        return True
    return earlier is None or earlier.columns != snapshot.columns
