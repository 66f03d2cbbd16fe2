"""Stores measurements, and finds them again while what they measured is unchanged."""

import re
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from decimal import localcontext

from certification.records import Subject
from certification.values import plain
from medallion_assets.contracts.base import digest
from medallion_assets.contracts.datasets import Dataset
from medallion_assets.controls.measurement import (
    DIGITS,
    Control,
    Measurement,
    RunningTotals,
    is_worth_continuing,
)
from medallion_assets.lakehouse.compaction import lasting_signature
from medallion_assets.lakehouse.workspace import Version, Workspace
from resources import clock, revision
from resources.engine import explained
from resources.errors import AssayError, UnavailableError
from resources.evidence import EvidenceError
from resources.ops.reconciliation import ReconciliationEntry
from resources.repository.snapshots import Snapshot
from resources.repository.stamps import Pin

_FOLDERS = re.compile(r"(?<![\w.])/[^:,]*/")
_ERROR_CLASS = re.compile(r"\[([A-Z_.]+)\]")


def key(definition: str, versions: Iterable[Version | None], *more: object) -> str:
    """Changes with anything that could change the result, the code that measures included."""
    states = [(version.pin, version.files_signature()) if version else None for version in versions]
    return digest(revision.running_code(), definition, states, more)


def stored_state(workspace: Workspace, versions: Iterable[Version | None], *more: object) -> str:
    """Changes with each version, and when a data file is lost or written over, but not with maintenance."""
    states = [(each.pin, lasting_signature(workspace, each)) if each else None for each in versions]
    return digest(states, more)


def recorded(workspace: Workspace, measure: Callable[[], Measurement]) -> Measurement:
    """The measurement, with the hashes of the code and of the queries that made it."""
    with workspace.engine.recording() as queries:
        found = measure()
    # Sorted, since some run side by side.
    query_hash = digest(sorted(queries)) if queries else None
    return found.model_copy(update={"code": revision.running_code(), "query_hash": query_hash})


def recall(workspace: Workspace, name: str, cache_key: str, now: datetime) -> Measurement | None:
    """The measurement that was stored under this key, unless it is older than the policy allows."""
    found = _latest(workspace, name, subject=cache_key)
    # The ops table is only an index: the artifact itself says what it measured.
    if found is None or found.key != cache_key:
        return None
    return found if _is_recent(workspace, found.measured_at, now) else None


def running_totals(
    workspace: Workspace, dataset: Dataset, version: Snapshot, now: datetime
) -> RunningTotals | None:
    """As `last_totals`, but None for a small table."""
    return last_totals(workspace, dataset, version, now) if is_worth_continuing(version.rows) else None


def last_totals(
    workspace: Workspace, dataset: Dataset, version: Snapshot, now: datetime
) -> RunningTotals | None:
    """Those of the table's last measurement. None when it is time to start anew."""
    last = _latest(workspace, dataset.name, definition=dataset.definition, table_id=version.pin.id)
    if not last or last.blockers or not last.totals or last.subjects[0].definition_hash != dataset.definition:
        return None
    since = last.continued_from or last.measured_at
    if last.code != revision.running_code() or not _is_recent(workspace, since, now):
        return None
    pins = {each.name: Pin(str(each.table_id), each.version or 0) for each in last.subjects}
    return RunningTotals(pins, last.totals, last.files, since)


def store(
    workspace: Workspace, found: Measurement, cache_key: str, subjects: Sequence[Subject]
) -> Measurement:
    """Keeps the artifact, then a row for each control. `subjects` starts with the dataset's own."""
    found = found.model_copy(update={"key": cache_key, "subjects": tuple(subjects)})
    if workspace.read_only:
        return found
    artifact = workspace.evidence.put_artifact(
        found.dumps(), kind=found.kind, producer="assay", observed_at=found.measured_at
    )
    controls = (*found.controls, *found.details)
    workspace.ops.reconciliation.append(
        [_entry(workspace, found, each, artifact.sha256) for each in controls]
    )
    return found


def attempt(
    name: str, checks: Iterable[str], now: datetime, measure: Callable[[], Measurement], *, strict: bool
) -> Measurement:
    """A control that can't run proves nothing, and says why. If `strict`, no engine is an error."""
    try:
        with localcontext(prec=DIGITS):
            return measure()
    except Exception as error:
        known = explained(error, name)
        if known is None or (strict and isinstance(known, UnavailableError)):
            raise
        # Spark's own words can hold row values, and ours can hold paths. Neither belongs in a bundle.
        cause = _FOLDERS.sub("…/", known.cause) if known is error else _without_values(known)
        controls = tuple(Control(check=check, observed=None, detail=cause) for check in checks)
        return Measurement(dataset=name, measured_at=now, controls=controls)


def _latest(workspace: Workspace, name: str, **index: object) -> Measurement | None:
    """None also where the artifact is lost or damaged, so that it is measured again."""
    artifact = workspace.ops.reconciliation.last_artifact(name, **index)
    if artifact is None:
        return None
    try:
        return Measurement.model_validate_json(workspace.evidence.artifact(artifact))
    except (EvidenceError, ValueError):
        return None


def _is_recent(workspace: Workspace, measured_at: datetime, now: datetime) -> bool:
    """A measurement from the future was made while the clock ran fast, and no evaluator would take it."""
    # `now` is when the caller began, or the time of a what-if, and so may lie before a sound measurement.
    has_happened = measured_at <= clock.now()
    return has_happened and now < measured_at + workspace.project.policy.evidence_max_age


def _entry(workspace: Workspace, found: Measurement, control: Control, artifact: str) -> ReconciliationEntry:
    own = found.subjects[0]
    return ReconciliationEntry(
        dataset=found.dataset,
        run_id=workspace.run_id,
        table_id=own.table_id,
        version=own.version,
        definition=own.definition_hash or "",
        subject=found.key,
        control=control.check,
        upstream=control.upstream,
        status=control.status,
        observed=None if control.observed is None else plain(control.observed),
        tolerance=plain(control.tolerance),
        examined=control.examined,
        detail=control.detail,
        samples="\n".join(control.samples),
        artifact=artifact,
    )


def _without_values(error: AssayError) -> str:
    error_class = _ERROR_CLASS.search(error.cause)
    return f"The table could not be read ({error_class[1] if error_class else 'a storage error'})."
