"""One turn at a dataset or a report: its lock, and its trace in the audit table."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from decimal import localcontext
from typing import Any

from medallion_assets.contracts.model_datasets import ExternalModel
from medallion_assets.controls.measurement import DIGITS
from medallion_assets.lakehouse.clock_corrections import note_future_entries
from medallion_assets.lakehouse.remedies import DamagedOpsTableError, damage_behind
from medallion_assets.lakehouse.workspace import Workspace
from resources.engine import explained
from resources.errors import AssayError, RefusedError
from resources.ops.audit import AuditEntry, AuditEvent
from resources.repository.damage import DamagedTableError
from resources.repository.snapshots import Snapshot
from resources.repository.stamps import Pin

_LONGEST_CAUSE = 2000


class AuditedStep:
    """Call `start` once there is work to do. A step that finds none leaves no entry."""

    def __init__(self, workspace: Workspace, name: str, *, rebuild: bool = False) -> None:
        self.rebuild = rebuild
        self._workspace = workspace
        self._name = name
        self._audit = workspace.ops.audit
        self._began: float | None = None

    def start(self) -> None:
        if self._began is None:
            self._began = time.monotonic()
            self.log("started")

    def log(self, event: AuditEvent, detail: str = "", **fields: Any) -> None:
        entry = AuditEntry(
            dataset=self._name,
            run_id=self._workspace.run_id,
            event=event,
            attempt=self._workspace.attempt,
            rebuild=self.rebuild,
            detail=self._workspace.project.redact(detail),
        )
        self._audit.log(replace(entry, **fields))

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Holds the lock, records the table's commits, and puts a failure of Spark or the disk into words."""
        try:
            with self._workspace.storage.lock(self._name), localcontext(prec=DIGITS):
                # Before the work too, for a run that was killed between its commit and its entry.
                self._log_earlier_commit()
                yield
                self._log_commit()
        except Exception as error:
            known: AssayError | None = damage_behind(self._workspace, self._name, error)
            known = known or explained(error, "It could not be built")
            if known is None or known is error:
                raise
            raise known from error

    @contextmanager
    def running(self) -> Iterator[None]:
        """As `locked`, and records how the work ended."""
        try:
            with self.locked():
                yield
                # Record a success even with no work, so that an earlier failure counts as recovered.
                if self._began is not None or self._audit.last_step(self._name) not in (None, "succeeded"):
                    self._end("succeeded")
                note_future_entries(self._workspace, self._name)
        except DamagedOpsTableError:
            raise  # No failure is logged. As after a kill, the next run finishes the work.
        except Exception as error:
            event: AuditEvent = "refused" if isinstance(error, RefusedError) else "failed"
            # A full disk that failed the work may fail this entry too, and must not hide the cause.
            with suppress(Exception):
                self._end(event, str(error)[:_LONGEST_CAUSE])
                note_future_entries(self._workspace, self._name)
            raise

    def _end(self, event: AuditEvent, detail: str = "") -> None:
        self.start()
        self.log(event, detail, seconds=time.monotonic() - (self._began or 0))

    def _log_earlier_commit(self) -> None:
        try:
            self._log_commit()
        except DamagedTableError:
            if not self.rebuild:  # A rebuild is about to mend it.
                raise

    def _log_commit(self) -> None:
        if self._name not in self._workspace.project.datasets:
            return  # A report has no table.
        version = self._workspace.version(self._name)
        if not version or not version.own_commit:
            return
        is_external = isinstance(self._workspace.project.datasets[self._name], ExternalModel)
        if isinstance(version, Snapshot) and not is_external:
            version.keep_stamp()
        pin = Pin(version.pin.id, version.own_commit.version)
        stamp = version.own_commit.stamp
        if not self._audit.has_commit(self._name, pin):
            table = {"table_id": pin.id, "version": pin.version, "rows": version.rows}
            self.log("committed", stamp.note, run_id=stamp.run_id, **table)
