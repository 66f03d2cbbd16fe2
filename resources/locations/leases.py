"""A lock in S3 itself, which holds among hosts.

A lease is an object that changes only by conditional writes. Its holder renews it in the background, and
anyone may take it once it has lain unchanged for its term. That is told by the store's clock alone.

A holder may be paused at any moment, also between its last check and its commit. So it writes a `Claim` on
the commit's file into its leases, which is that check. Whoever takes one of them over first settles the
claim, by creating the file. From then on the old holder's commit is either there or can never be made.
"""

import json
import os
import socket
import sys
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime, timedelta
from functools import cache
from pathlib import Path
from typing import NamedTuple

from resources.errors import UsageError
from resources.locations import recent_listings
from resources.locations.s3_client import S3Client, Stored, StoreError

_FORMAT = 1
_RENEWALS_PER_TERM = 4
_SILENT_SECONDS = 3


class LeaseLostError(StoreError):
    """Another process has taken the lease over."""


@dataclass(frozen=True)
class Claim:
    """A file that a holder is about to create."""

    address: str
    stand_in: str
    """What the next holder writes there, unless the file has come."""
    follows: str | None = None
    """The address of a file without which no stand-in is written, since all was deleted or put back."""


@dataclass(frozen=True)
class LeaseRecord:
    token: str = ""
    """Tells one holding from all others. Empty while the lease is free."""
    holder: str = ""
    """For people only."""
    seconds: int = 0
    claims: tuple[Claim, ...] = ()
    nonce: str = field(default_factory=lambda: uuid.uuid4().hex)
    """An ETag may be a hash of the content, so no two records may be alike."""

    def dumps(self) -> bytes:
        return json.dumps({"format": _FORMAT} | asdict(self)).encode()

    @classmethod
    def loads(cls, data: bytes, address: str) -> "LeaseRecord":
        if not data:  # A lock file that was copied from a disk.
            return cls()
        try:
            stored = json.loads(data)
            if stored.pop("format") > _FORMAT:
                raise UsageError(f"The lease {address} is from a later Assay.", "Upgrade Assay on this host.")
            return cls(**stored | {"claims": tuple(Claim(**claim) for claim in stored["claims"])})
        except (ValueError, KeyError, TypeError, AttributeError):
            remedy = "Delete it while no run is under way on any host."
            raise StoreError(f"The lease {address} is damaged.", remedy) from None


class LeaseState(NamedTuple):
    holder: str
    """Empty while it is free."""
    runs_out_at: datetime


class Lease:
    def __init__(self, client: S3Client, path: Path, seconds: int) -> None:
        self.address = client.address(path)
        self.claims: list[Claim] = []
        self._client = client
        self._path = path
        self._record = LeaseRecord(
            uuid.uuid4().hex, f"process {os.getpid()} on {socket.gethostname()}", seconds
        )
        self._etag: str | None = None
        self._renewed_at = 0.0
        self._writing = threading.Lock()
        self._is_over = threading.Event()

    def take(self) -> None:
        """Waits until it is free or has run out. The claims that it held become this holder's."""
        began = time.monotonic()
        has_said_so = False
        store_clock = _StoreClock(self._client, self._path.parent / ".clock")
        while True:
            record, stored = self._read()
            if stored and record.token and store_clock.now() < _end_of(record, stored):
                waited = time.monotonic() - began
                if waited > _SILENT_SECONDS and not has_said_so:
                    print(f"Waiting for {self._path.stem}, which {record.holder!r} holds.", file=sys.stderr)
                    has_said_so = True
                time.sleep(min(0.02 + waited / 4, 1))
                continue
            self._etag = stored.etag if stored else None
            self.claims = list(record.claims)
            with suppress(FileExistsError):
                self._write(self._record)
                break
        threading.Thread(target=self._keep_renewing, daemon=True).start()

    def renew(self) -> None:
        """Succeeds only if nobody else has held the lease since it was taken."""
        with self._writing:
            if not self._is_over.is_set():
                with suppress(FileExistsError):
                    self._write_as_holder(self._record)
                    return
                self._is_over.set()
        raise LeaseLostError(
            f"Another process has taken over the lease {self.address}, since this one did not renew it for "
            f"{self._record.seconds} seconds.",
            "Nothing is lost, and the next run finishes the work. If this host is often that slow, raise "
            "storage.lease_seconds in assay.yaml.",
        )

    def require_held(self) -> None:
        """Asks the store only when the last renewal is no longer recent."""
        if self._is_over.is_set() or time.monotonic() - self._renewed_at > self._record.seconds / 2:
            self.renew()

    def release(self) -> None:
        """If the store can't be reached, the lease runs out instead."""
        with self._writing, suppress(FileExistsError, StoreError):
            if not self._is_over.is_set():
                self._is_over.set()
                self._write_as_holder(LeaseRecord())

    def _keep_renewing(self) -> None:
        while not self._is_over.wait(self._record.seconds / _RENEWALS_PER_TERM):
            with suppress(StoreError):
                self.renew()

    def _write_as_holder(self, record: LeaseRecord) -> None:
        try:
            self._write(record)
        except FileExistsError:
            # A renewal that seemed to fail may have arrived after all.
            found, stored = self._read()
            if not stored or found.token != self._record.token:
                raise
            self._etag = stored.etag
            self._write(record)

    def _write(self, record: LeaseRecord) -> None:
        began = time.monotonic()
        record = replace(record, claims=tuple(self.claims), nonce=uuid.uuid4().hex)
        self._etag = self._client.put_if(self._path, record.dumps(), over=self._etag)
        self._renewed_at = began

    def _read(self) -> tuple[LeaseRecord, Stored | None]:
        try:
            data, stored = self._client.get(self._path)
        except FileNotFoundError:
            return LeaseRecord(), None
        return LeaseRecord.loads(data, self.address), stored


class _StoreClock:
    """Reads the store's time off a file that it has just written. It may be a second slow."""

    def __init__(self, client: S3Client, path: Path) -> None:
        self._client = client
        self._path = path
        self._reading: tuple[datetime, float] | None = None

    def now(self) -> datetime:
        if self._reading is None:
            self._client.put(self._path, b"")
            self._reading = (self._client.head(self._path).modified, time.monotonic())
        then, read_at = self._reading
        return then + timedelta(seconds=time.monotonic() - read_at)


_held: ContextVar[tuple[Lease, ...]] = ContextVar("leases", default=())


@contextmanager
def holding(client: S3Client, path: Path, seconds: int, settle: Callable[[Claim], None]) -> Iterator[None]:
    if any(lease.address == client.address(path) for lease in _held.get()):
        yield
        return
    _require_conditional_writes(client, path.parent / ".clock")
    lease = Lease(client, path, seconds)
    lease.take()
    before = _held.set((*_held.get(), lease))
    try:
        for claim in lease.claims:
            settle(claim)
        lease.claims = []
        recent_listings.forget()
        yield
    finally:
        _held.reset(before)
        lease.release()


@contextmanager
def claiming(claim: Claim) -> Iterator[None]:
    """If the block fails, its request may still be on its way. Then the claim stays for the next holder."""
    held = _held.get()
    for lease in held:
        lease.claims.append(claim)
        try:
            lease.renew()
        except StoreError:
            # The file will not be asked for, and a stand-in must not appear on the word of a former holder.
            for each in held:
                each.claims = [other for other in each.claims if other is not claim]
            raise
    try:
        yield
    finally:
        recent_listings.forget()
    for lease in held:
        lease.claims.remove(claim)


def require_held() -> None:
    for lease in _held.get():
        lease.require_held()


def state_of(client: S3Client, path: Path) -> LeaseState:
    data, stored = client.get(path)
    record = LeaseRecord.loads(data, client.address(path))
    return LeaseState(record.holder, _end_of(record, stored))


def _end_of(record: LeaseRecord, stored: Stored) -> datetime:
    """The store's times leave out fractions of a second."""
    return stored.modified + timedelta(seconds=record.seconds + 1)


@cache
def _require_conditional_writes(client: S3Client, path: Path) -> None:
    """Some stores ignore the conditions, and would give one lease to everybody."""
    client.put(path, b"")
    for over in (None, f'"{uuid.uuid4().hex}"'):
        with suppress(FileExistsError):
            client.put_if(path, uuid.uuid4().bytes, over=over)
            raise StoreError(
                f"The store of the bucket {client.bucket} ignores conditional writes, so two writers could "
                "corrupt the lakehouse.",
                "Use a store, or a version of it, that honours If-None-Match and If-Match.",
            )
