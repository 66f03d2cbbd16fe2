"""`Arrival`: what a source offers, before anything has been read or decided."""

from dataclasses import dataclass
from datetime import date

from resources.locations import Location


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
    """Why it is rejected unread."""
    ready: bool = True
    """Its ready marker and its sidecar, where the contract asks for them, have arrived."""
    sidecar: str = ""
    """The hash of its control totals, where they stand in a file of their own."""
