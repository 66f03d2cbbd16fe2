"""`Arrival`: what a source offers, before anything has been read or decided."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta

from resources import clock
from resources.locations import Location

# A file server's clock may be ahead of ours, but not by this much.
_CLOCKS_DIFFER_BY = timedelta(hours=1)


@dataclass(frozen=True)
class Arrival:
    """Something that lies in a source: a file, or one state of a table."""

    name: str
    """For a file, its path from the landing folder, with forward slashes."""
    sha256: str = ""
    """Empty for a file that has not been hashed, as one that is not ready."""
    file: Location | None = None
    size: int = 0
    business_date: date | None = None
    problem: str | None = None
    """Why it is refused unread."""
    is_held: bool = False
    """Its `problem` can pass, as a date that has not come does, so it is held and not rejected."""
    ready: bool = True
    """Its ready marker and its sidecar, where the contract asks for them, have arrived."""
    sidecar: str = ""
    """The hash of its control totals, where they stand in a file of their own."""
    commit: Location | None = None
    """For a Delta table, the file in its log that brought this state."""

    def landed_at(self) -> datetime | None:
        """When it last changed. None if nothing tells, or if the clock that stamped it ran fast."""
        stamped = self.file or self.commit
        if stamped is None:
            return None
        try:
            changed = datetime.fromtimestamp(stamped.info().changed_ns / 1e9, UTC)
        except FileNotFoundError:
            return None
        return changed if changed < clock.now() + _CLOCKS_DIFFER_BY else None
