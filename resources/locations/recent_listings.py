"""Spares S3 the same question many times over. A command looks at each table's log dozens of times.

What is remembered was all true at one moment in the last few seconds, since a listing that shows anything
new makes the older ones void. So does each write of this process, and each lease that it takes.
"""

import threading
import time
from pathlib import Path

from resources.locations.s3_client import Listing, S3Client

_SECONDS = 5

_lock = threading.Lock()
_listings: dict[tuple[S3Client, Path], tuple[Listing, float]] = {}
_void_before = 0.0


def forget(before: float | None = None) -> None:
    global _void_before
    _void_before = max(_void_before, before or time.monotonic())


def listing(client: S3Client, folder: Path) -> Listing:
    with _lock:
        known, listed_at = _listings.get((client, folder), (None, 0.0))
        if known and listed_at >= max(_void_before, time.monotonic() - _SECONDS):
            return known
        began = time.monotonic()
        found = client.list(folder)
        if found != known:
            forget(before=began)
        _listings[client, folder] = (found, began)
        return found
