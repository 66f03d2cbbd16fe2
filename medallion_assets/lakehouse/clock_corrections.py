"""When entries of the ops tables were really made, after a clock that ran fast.

The times in an ops table never go back. So after one run under a fast clock, all entries bear a time in the
future until the clock has caught up. Each run that finds such entries notes that they had been made by then.
"""

from datetime import datetime, timedelta
from typing import Literal

from medallion_assets.contracts.base import Model
from medallion_assets.lakehouse.workspace import Workspace
from resources import clock
from resources.locations import Location

# The clocks of two sound machines differ by less than this.
_SKEW = timedelta(minutes=5)


class ClockCorrection(Model):
    recorded_up_to: datetime
    made_by: datetime


class ClockCorrections(Model):
    """Those of one dataset or report."""

    format: Literal[1] = 1
    corrections: tuple[ClockCorrection, ...] = ()

    @classmethod
    def of(cls, workspace: Workspace, name: str) -> "ClockCorrections":
        try:
            return cls.model_validate_json(_file(workspace, name).read_bytes())
        except (FileNotFoundError, ValueError):
            return cls()

    def true_time(self, recorded_at: datetime) -> datetime:
        """The latest time at which an entry that bears this one can have been made."""
        bounds = [each.made_by for each in self.corrections if recorded_at <= each.recorded_up_to]
        return min(recorded_at, clock.now(), *bounds)


def note_future_entries(workspace: Workspace, name: str) -> None:
    """Writes only if an entry lies in the future that no correction covers yet."""
    if workspace.read_only:
        return
    now = clock.now()
    last_entries = [workspace.ops.audit.last(name), workspace.ops.tracker.last(name)]
    latest = max((entry.recorded_at for entry in last_entries if entry), default=now)
    if latest <= now + _SKEW:
        return
    known = ClockCorrections.of(workspace, name).corrections
    if any(latest <= each.recorded_up_to for each in known):
        return
    noted = ClockCorrections(corrections=(*known, ClockCorrection(recorded_up_to=latest, made_by=now)))
    _file(workspace, name).replace(noted.model_dump_json().encode())


def _file(workspace: Workspace, name: str) -> Location:
    return workspace.storage.root / f"_clock/{name}.json"
