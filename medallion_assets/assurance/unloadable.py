"""Decides about a project whose YAML does not load, so that its last PASS does not stand in the meantime."""

from dataclasses import replace
from pathlib import Path

from certification.records import EvaluationInput, Fingerprint, Gap, TriggerKind
from certification.redaction import redact_text
from certification.signatures import public_key
from certification.triggers import compare
from medallion_assets.assurance.alerts.announcements import announce
from medallion_assets.assurance.alerts.outbox import Outbox
from medallion_assets.assurance.continuity.witness import Predecessor, record_witness
from medallion_assets.assurance.governance.keys import host_key
from medallion_assets.assurance.governance.signed_files import Governance
from medallion_assets.assurance.pages.publishing import refresh_pages_without_project
from medallion_assets.assurance.short_hashes import short_hash
from medallion_assets.contracts.project import Project, load_remains
from medallion_assets.contracts.storage_settings import StorageSettings
from medallion_assets.lakehouse.ownership import recorded_places
from medallion_assets.lakehouse.workspace import Workspace
from resources import clock
from resources.errors import AssayError
from resources.evidence import StoredDecision
from resources.locations import Location, local_path

_SUBJECT = "the project's files"
_LONGEST_CAUSE = 600


def decide_without_project(directory: Path, error: AssayError) -> None:
    """Stores a NOT_PROVEN for each registered product that has a decision, once for the same faults."""
    root = local_path(directory).resolve()
    if recorded_places(Location.of(root)) is None:
        return  # Nothing was ever decided.
    workspace = Workspace(remains_of(root))

    registry = Governance.read(workspace).registry
    cause = redact_text(error.cause.replace(f"{root}/", ""))[:_LONGEST_CAUSE]
    for product in workspace.evidence.products():
        if registry is None or product in registry.products:
            _decide(workspace, product, f"The project's files do not load. {cause}")
    refresh_pages_without_project(workspace.evidence, workspace.root)
    Outbox(workspace).deliver()


def remains_of(root: Path) -> Project:
    """A project with no datasets and no products, on the lakehouse that its decisions are about."""
    project = load_remains(root)
    places = recorded_places(Location.of(root))
    if places is None or project.settings.storage != StorageSettings():
        return project
    # assay.yaml may be the file that does not load.
    storage = StorageSettings(root=str(places.lakehouse), evidence=str(places.evidence))
    settings = project.settings.model_copy(update={"storage": storage})
    return replace(project, settings=settings)


def _decide(workspace: Workspace, product: str, cause: str) -> None:
    key = host_key(workspace)
    with workspace.storage.lock(f"product.{product}"):
        predecessor = Predecessor.of(workspace, product)
        last = predecessor.stored
        if last is None or last.run.fingerprint == _fingerprint(last, cause):
            return
        given = _input_with_gap(workspace, last, cause)
        notes = tuple(predecessor.notes(public_key(key)))
        given = given.model_copy(update={"notes": notes, "settled": predecessor.settled})
        stored = workspace.evidence.append(given, clock.now(), key, predecessor.lost)
        record_witness(workspace, stored)
        announce(workspace, stored)


def _fingerprint(last: StoredDecision, cause: str) -> Fingerprint:
    """The last one, and the faults. Once they are mended, that reopens the decision."""
    configuration = last.run.fingerprint.get(TriggerKind.CONFIGURATION, {}) | {_SUBJECT: short_hash(cause)}
    return last.run.fingerprint | {TriggerKind.CONFIGURATION: configuration}


def _input_with_gap(workspace: Workspace, last: StoredDecision, cause: str) -> EvaluationInput:
    """Nothing can be measured, so this is the last decision's input, under a new run."""
    given = workspace.evidence.bundle(last).input
    now = clock.now()
    fingerprint = _fingerprint(last, cause)
    run = given.run.model_copy(
        update={
            "id": workspace.run_id,
            "started_at": now,
            "fingerprint": fingerprint,
            "triggers": compare(last.run.fingerprint, fingerprint, now),
        }
    )
    return given.model_copy(update={"run": run, "gaps": (Gap(cause=cause),)})
