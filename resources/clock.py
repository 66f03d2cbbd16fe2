"""The one clock that Assay reads. Call it as `clock.now()`, so that a test can put its own in place."""

from datetime import UTC, datetime


def now() -> datetime:
    return datetime.now(UTC)


def now_in_seconds() -> datetime:
    """As a signed record states it."""
    return now().replace(microsecond=0)
