"""Brings one dataset or report up to date: lock, check the inputs, build if there is work, audit. Private."""

import getpass
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from decimal import localcontext
from typing import Any

from certification.values import quantity
from medallion_assets.arrivals import Inbox
from medallion_assets.contracts.lineage import Bronze, Dataset, Gold, Silver
from medallion_assets.contracts.product import Product
from medallion_assets.controls import gold as gold_controls
from medallion_assets.controls import memory, promotion
from medallion_assets.controls.measurement import Measurement
from medallion_assets.controls.operations import last_step
from medallion_assets.inputs import Inputs
from medallion_assets.reports import Report
from medallion_assets.sql.semantic import Bound
from medallion_assets.stages import bronze, gold, loads, report, silver
from medallion_assets.stages.outcome import Outcome
from medallion_assets.workspace import Workspace
from resources.engine import cached, explained
from resources.errors import RefusedError
from resources.ops import AuditEntry, now


def materialize(workspace: Workspace, dataset: Dataset, *, rebuild: bool = False) -> Outcome:
    with _Job(workspace, dataset.name, rebuild).running() as job:
        if isinstance(dataset, Bronze):
            return _load(job, dataset)
        inputs = Inputs.latest(workspace, (*dataset.inputs, *dataset.looks_up))
        if unbuilt := [name for name in dataset.inputs if name not in inputs.versions]:
            return Outcome(f"waiting for {unbuilt[0]}")
        promotion.require(inputs, now())
        version = workspace.version(dataset.name)
        stamp = version.stamp if version else None
        outcome = Outcome()
        if rebuild or not stamp or (stamp.definition, stamp.inputs) != (dataset.definition, inputs.pins):
            job.start()
            outcome = (
                silver.build(dataset, inputs, rebuild=rebuild)
                if isinstance(dataset, Silver)
                else _audit_and_publish(dataset, inputs, rebuild)
            )
        workspace.table(dataset).set_properties(workspace.retention)
        return outcome


def publish(workspace: Workspace, product: Product, *, rebuild: bool = False) -> Outcome:
    target = Report(workspace, product)
    with _Job(workspace, target.name, rebuild).running() as job:
        inputs = Inputs.latest(workspace, [product.mart])
        if not product.consumer.managed:
            return Outcome("written by another tool")
        if not inputs.versions:
            return Outcome(f"waiting for {product.mart}")
        promotion.require(inputs, now())
        if target.is_current and not rebuild:
            return Outcome()
        job.start()
        return report.publish(target, inputs)


def correct(
    workspace: Workspace, dataset: Bronze, event: str, reason: str, action: Callable[[Inbox], str]
) -> str:
    """Runs what a person asked for under the table's lock, and audits it with their reason."""
    job = _Job(workspace, dataset.name, rebuild=False)
    with job.locked():
        loads.recover(workspace, dataset)
        if event in ("replace", "replay"):
            loads.evolve(workspace, dataset)
        done = action(Inbox(workspace, dataset, with_spark=event == "replace"))
        job.note(event, actor=getpass.getuser(), detail=f"{done}. Reason: {reason}")
        return done


def _load(job: "_Job", dataset: Bronze) -> Outcome:
    workspace = job.workspace
    loads.recover(workspace, dataset, rebuild=job.rebuild)
    loads.evolve(workspace, dataset)
    promotion.require(Inputs.latest(workspace, (*dataset.inputs, *dataset.looks_up)), now())
    inbox, outcome = Inbox(workspace, dataset, with_spark=True), Outcome()
    if inbox.pending:
        job.start()
        outcome = bronze.load(inbox, inbox.pending)
        inbox = Inbox(workspace, dataset)
    elif not inbox.ledger.entries:
        inbox.adapter.require_source()
        outcome = Outcome("waiting for its first delivery")
    warnings = [f"{arrival.name} waits for its ready marker or sidecar." for arrival in inbox.waiting]
    if count := inbox.ledger.open_rows:
        warnings.append(
            f"{quantity(count, 'row is', 'rows are')} open in quarantine: see `assay quarantine list`."
        )
    problems = [f"{entry.file} is {entry.status}. {entry.reason}" for entry in inbox.problems]
    return replace(outcome, warnings=[*outcome.warnings, *warnings], problems=problems)


def _audit_and_publish(dataset: Gold, inputs: Inputs, rebuild: bool) -> Outcome:
    workspace = inputs.workspace
    if not rebuild and (audit := promotion.refused_candidate(dataset, inputs, now())):
        raise _not_published(audit)
    bound = Bound(dataset.spec, inputs)
    with cached(workspace.engine.sql(gold.query(bound))) as candidate:
        audit = gold_controls.measure(dataset, bound, candidate)
        if audit.blockers:
            promotion.keep_refused(dataset, inputs, audit)
            raise _not_published(audit)
        gold.publish(dataset, bound, candidate, int(audit.totals["rows"]))
    # The audit stands for the published version only if that holds the very rows that were audited.
    version = workspace.version(dataset.name)
    if version and gold_controls.content(workspace.frame(version)) == audit.totals:
        promotion.keep(dataset, version, inputs, audit)
    failed = [each for each in audit.details if each.check.startswith("control.") and not each.passed]
    return Outcome(
        "audited and published", [f"{each.check} is {each.observed}: {each.detail}" for each in failed]
    )


def _not_published(audit: Measurement) -> RefusedError:
    return promotion.refusal("The candidate failed its audit, and was not published.", None, audit.blockers)


class _Job:
    """One turn at a dataset, and its trace in the audit table."""

    def __init__(self, workspace: Workspace, name: str, rebuild: bool) -> None:
        self.workspace, self.name, self.rebuild = workspace, name, rebuild
        self._began: float | None = None

    def start(self) -> None:
        if self._began is None:
            self._began = time.monotonic()
            self.note("started")

    def note(self, event: Any, detail: str = "", **more: Any) -> None:
        workspace = self.workspace
        entry = AuditEntry(
            dataset=self.name,
            run_id=workspace.run_id,
            event=event,
            attempt=workspace.attempt,
            rebuild=self.rebuild,
            detail=workspace.project.redact(detail),
        )
        workspace.ops.audit.append([replace(entry, **more)])

    @contextmanager
    def locked(self) -> Iterator[None]:
        try:
            with self.workspace.storage.lock(self.name), localcontext(prec=memory.DIGITS):
                self._note_commit()
                yield
                self._note_commit()
        except Exception as error:
            if (known := explained(error, "It could not be built")) in (None, error):
                raise
            raise known from error

    @contextmanager
    def running(self) -> Iterator["_Job"]:
        try:
            with self.locked():
                yield self
                # Finding nothing to do mends a failure too.
                if self._began is not None or last_step(self.workspace, self.name) not in (None, "succeeded"):
                    self._end("succeeded")
        except Exception as error:
            # A full disk that failed the work may fail this entry too, and must not hide the cause.
            with suppress(Exception):
                self._end(
                    "refused" if isinstance(error, RefusedError) else "failed", detail=str(error)[:2000]
                )
            raise

    def _end(self, event: str, **more: Any) -> None:
        self.start()
        self.note(event, seconds=time.monotonic() - (self._began or 0), **more)

    def _note_commit(self) -> None:
        """Before the work as well as after it, for a run that was killed between its commit and its entry."""
        version = self.workspace.version(self.name) if self.name in self.workspace.project.datasets else None
        if version and version.stamped:
            number, stamp = version.stamped
            if not self.workspace.ops.audit.of(
                self.name, event="committed", table_id=version.pin.id, version=number
            ):
                facts = {"table_id": version.pin.id, "version": number, "rows": version.rows}
                self.note("committed", run_id=stamp.run_id, detail=stamp.note, **facts)
