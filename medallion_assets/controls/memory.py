"""Stores measurements, and finds them again while what they measured is unchanged."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal, localcontext

from certification.records import Subject
from certification.values import plain
from medallion_assets.contracts.base import digest
from medallion_assets.contracts.lineage import Dataset
from medallion_assets.controls.measurement import Control, Measurement
from medallion_assets.workspace import Version, Workspace
from resources.engine import explained
from resources.errors import AssayError, UnavailableError
from resources.evidence import EvidenceError
from resources.ops import ReconciliationEntry
from resources.tables import Pin, Snapshot

# Raised when a control changes its meaning, so that older results are not taken for its own.
CONTROLS_VERSION = 1
# Python rounds decimals to 28 digits by default, and Spark keeps 38.
DIGITS = 80
# Below this many rows, one query over everything is quicker than working out what has changed.
WORTH_CONTINUING = 200_000


@dataclass(frozen=True)
class Earlier:
    """A passing measurement of the same table and definition, from whose totals the next can go on."""

    pins: Mapping[str, Pin]
    totals: Mapping[str, Decimal]
    files: str
    since: datetime


def earlier(workspace: Workspace, dataset: Dataset, version: Snapshot, now: datetime) -> Earlier | None:
    """None for a small table, and when it is time to start from nothing again."""
    index = {"definition": dataset.definition, "control": "structure.schema", "table_id": version.pin.id}
    entries = (
        workspace.ops.reconciliation.of(dataset.name, **index) if version.rows >= WORTH_CONTINUING else []
    )
    last = read(workspace, entries[-1].artifact) if entries else None
    if not last or last.blockers or not last.totals or last.subjects[0].definition_hash != dataset.definition:
        return None
    since = last.continued_from or last.measured_at
    pins = {each.name: Pin(str(each.table_id), each.version or 0) for each in last.subjects}
    is_recent = now < since + workspace.project.policy.evidence_max_age
    return Earlier(pins, last.totals, last.files, since) if is_recent else None


def key(definition: str, versions: Iterable[Version | None], *more: object) -> str:
    """Changes with anything that could change the result, a data file lost or written over included."""
    states = [version and (version.pin, version.files_signature()) for version in versions]
    return digest(CONTROLS_VERSION, definition, states, more)


def recall(workspace: Workspace, name: str, subject: str, now: datetime) -> Measurement | None:
    entries = workspace.ops.reconciliation.of(name, subject=subject, control="structure.schema")
    found = entries and read(workspace, entries[-1].artifact)
    # The entry is only an index: the artifact itself says what it measured.
    if (
        not found
        or found.key != subject
        or found.measured_at + workspace.project.policy.evidence_max_age <= now
    ):
        return None
    return found


def read(workspace: Workspace, artifact: str) -> Measurement | None:
    try:
        return Measurement.model_validate_json(workspace.evidence.artifact(artifact))
    except (EvidenceError, ValueError):
        return None


def store(workspace: Workspace, found: Measurement, subject: str, subjects: Sequence[Subject]) -> Measurement:
    """`subjects` starts with the dataset's own."""
    found = found.model_copy(update={"key": subject, "subjects": tuple(subjects)})
    if not workspace.read_only:
        artifact = workspace.evidence.put_artifact(
            found.dumps(), kind=found.kind, producer="assay", observed_at=found.measured_at
        )
        controls = (*found.controls, *found.details)
        workspace.ops.reconciliation.append([_entry(workspace, found, c, artifact.sha256) for c in controls])
    return found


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
        return not_run(name, checks, now, _cause(known, own=known is error))


def _cause(error: AssayError, *, own: bool) -> str:
    """Spark's own words can hold row values, and either can hold paths. Neither belongs in a bundle."""
    if own:
        return re.sub(r"(?<![\w.])/[^:,]*/", "…/", error.cause)
    kind = re.search(r"\[([A-Z_.]+)\]", error.cause)
    return f"The table could not be read ({kind[1] if kind else 'a storage error'})."


def not_run(name: str, checks: Iterable[str], now: datetime, cause: str) -> Measurement:
    controls = tuple(Control(check=check, observed=None, detail=cause) for check in checks)
    return Measurement(dataset=name, measured_at=now, controls=controls)
