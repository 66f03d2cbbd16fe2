"""Whether what a project keeps beside its tables is whole: evidence, locks, engine and Dagster's home."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from datetime import datetime
from functools import partial
from pathlib import Path

import yaml

from certification.signatures import public_key
from certification.values import quantity
from medallion_assets.assurance.continuity.witness import Predecessor
from medallion_assets.assurance.doctor.diagnoses import Diagnosis, caution, checked, ok, problem
from medallion_assets.assurance.fingerprint import ProjectState
from medallion_assets.assurance.governance.keys import default_path, load_key
from medallion_assets.contracts.base import period
from medallion_assets.contracts.datasets import Bronze
from medallion_assets.controls.measurement import some
from medallion_assets.lakehouse.warm_spark import engine_status
from medallion_assets.lakehouse.workspace import Workspace
from medallion_assets.sources.landing import fixed_part
from resources import clock
from resources.errors import AssayError, DataError, UnavailableError
from resources.evidence import EvidenceError
from resources.locations import Location

_RUNS = "history/runs.db"
_DATABASES = (_RUNS, "history/runs/index.db", "schedules/schedules.db")
# Maintenance keeps the old runs that the UI still shows, so a few are no reason for it.
_MANY_OLD_RUNS = 100


def evidence(workspace: Workspace) -> Iterator[Diagnosis]:
    store = workspace.evidence
    for product in sorted({*store.products(), *workspace.project.products}):
        yield from checked("Evidence", partial(_decisions, workspace, product))
    changed = [file for file in store.root.glob("artifacts/*/[0-9a-f]*") if file.sha256() != file.name]
    if changed:
        files = some([str(file) for file in changed])
        yield problem("Evidence", EvidenceError(f"These no longer have the hash in their name: {files}."))
    store.remembered()


def lost_entries(workspace: Workspace) -> Iterator[Diagnosis]:
    """The ops tables against what each product's last decision saw in them."""
    state = ProjectState(workspace, clock.now())
    for name, product in workspace.project.products.items():
        for cause in state.ops_review(product).causes(name):
            finding, _, remedy = cause.partition(" Restore ")
            yield problem(name, DataError(finding, f"Restore {remedy}" if remedy else ""))


def stored_times(workspace: Workspace) -> Iterator[datetime]:
    """The last of each dataset's and each product's. Whatever is damaged has a finding of its own."""
    with suppress(AssayError):
        for name in workspace.project.datasets:
            yield from (entry.recorded_at for entry in workspace.ops.audit.of(name)[-1:])
    with suppress(AssayError):
        for product in workspace.evidence.products():
            if stored := workspace.evidence.latest(product):
                yield stored.decision.evaluated_at


def locks(workspace: Workspace) -> Iterator[Diagnosis]:
    """A lock dies with its process, so a file that is left over does no harm."""
    lock_files = workspace.storage.lock_file("any").parent.glob("*.lock")
    if not workspace.storage.root.is_local:
        yield from _leases(lock_files)
        return
    files = [Path(str(file)) for file in lock_files]
    unusable = [file for file in files if not file.is_file() or not os.access(file, os.R_OK | os.W_OK)]
    for file in unusable:
        remedy = "Delete it while no run is under way."
        yield problem("Locks", UnavailableError(f"This user can't take {file}.", remedy))
    if held := [file.stem for file in files if file not in unusable and _is_held(file)]:
        yield caution(
            "Locks",
            f"Another process is at work on {some(held)}, so findings about that may pass by themselves.",
            "Wait for it to end. If it hangs, end it: the next run finishes its work.",
        )


def _leases(files: list[Location]) -> Iterator[Diagnosis]:
    for file in files:
        holder, runs_out_at = file.lease()
        if holder and clock.now() < runs_out_at:
            yield caution(
                "Locks",
                f"{holder!r} is at work on {file.name.removesuffix('.lock')}, so findings about that may "
                "pass by themselves.",
                f"Wait for it to end. If it has died, its lease runs out at {runs_out_at:%H:%M:%S} UTC.",
            )


def buckets(workspace: Workspace) -> Iterator[Diagnosis]:
    """It lists, and tries no write."""
    landing_paths = [bronze.contract.landing_path for bronze in workspace.project.of_kind(Bronze)]
    landing_folders = [fixed_part(workspace.root, path) for path in landing_paths if path]
    places = [*workspace.places, *landing_folders]
    places += [
        workspace.root.locate(path).parent
        for product in workspace.project.products.values()
        for path in product.consumer.files.values()
    ]
    if in_s3 := {place for place in places if not place.is_local}:
        for place in sorted(in_s3):
            place.names()
        yield ok("S3", f"The keys may list the project's {quantity(len(in_s3), 'folder')} there.")
    for folder in dict.fromkeys(landing_folders):
        if not folder.is_local and not folder.exists():
            remedy = "Check landing_path. If it is right, an empty file named .keep there ends this warning."
            yield caution("S3", f"Nothing lies under {folder}.", remedy)


def warm_engine(workspace: Workspace) -> Iterator[Diagnosis]:
    status = engine_status(workspace)
    if status.state == "not answering":
        finding = f"The warm engine, process {status.pid}, does not answer. Its log is {status.log}."
        yield caution("Engine", finding, "`assay engine start` replaces it.")
    elif status.state == "outdated":
        yield ok("Engine", "The warm engine has older settings. The next run that needs Spark replaces it.")
    else:
        yield ok("Engine", f"The warm engine is {status.state}.")


def dagster_home(workspace: Workspace) -> Iterator[Diagnosis]:
    subject = "Dagster's home"
    home = workspace.project.root / ".assay"
    damaged = [home / name for name in _DATABASES if _is_damaged(home / name)]
    for file in damaged:
        remedy = "Stop `assay ui`, move that file away, and run again. It holds no decision and no receipt."
        yield problem(subject, UnavailableError(f"{file} is damaged.", remedy))

    settings = home / "dagster.yaml"
    if settings.exists() and not _is_mapping(settings):
        remedy = "Correct it, or delete it: the next run writes it anew."
        yield problem(subject, UnavailableError(f"{settings} holds no settings in YAML.", remedy))

    if (home / _RUNS).is_file() and not damaged:
        cutoff = clock.now() - period(workspace.project.settings.maintenance.keep_runs)
        query = f"SELECT count(*) FROM runs WHERE update_timestamp < '{cutoff:%Y-%m-%d %H:%M:%S}'"
        with suppress(sqlite3.DatabaseError):  # Dagster has not made its tables yet, or is writing.
            [(old,)] = _ask(home / _RUNS, query)
            if isinstance(old, int) and old >= _MANY_OLD_RUNS:
                yield caution(subject, f"{old:,} runs are past their retention.", "Run `assay maintain`.")


def _decisions(workspace: Workspace, product: str) -> Iterator[Diagnosis]:
    store = workspace.evidence
    predecessor = Predecessor.of(workspace, product)
    if predecessor.lost:
        raise DataError(
            f"Decision {predecessor.lost.sequence} about {product} is no longer in the evidence folder.",
            "Restore the folder from a backup. Or go on with `assay run`, whose decision notes the break.",
        )
    history = store.history(product)
    if not history:
        return
    named = {artifact.sha256 for artifact in store.bundle(history[0]).input.artifacts}
    if lost := [name for name in named if not store.has_artifact(name)]:
        raise EvidenceError(
            f"{quantity(len(lost), 'artifact')} of the last decision about {product} can't be found whole.",
            "Restore the evidence folder from a backup, or decide anew with `assay certify`.",
        )
    key_file = Path(os.environ.get("ASSAY_HOST_KEY") or default_path(workspace.project.root, "host"))
    if not key_file.exists() or public_key(load_key(key_file)) != history[0].host_key:
        yield caution(
            "Evidence",
            f"The key that signed the last decision about {product} is not at {key_file}.",
            "Put it back. Or go on with another, and give auditors its public key.",
        )
    else:
        yield ok("Evidence", f"{product} has {quantity(len(history), 'decision')}, each with its hash.")


def _is_held(file: Path) -> bool:
    if os.name != "posix":
        return False
    import fcntl

    with file.open("rb") as opened:
        try:
            fcntl.flock(opened, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def _is_damaged(database: Path) -> bool:
    if not database.is_file():
        return False
    # While its write-ahead log has content, the file alone may be halfway through a change.
    log = database.with_name(f"{database.name}-wal")
    mode = "mode=ro" if log.exists() and log.stat().st_size else "immutable=1"
    try:
        return _ask(database, "PRAGMA quick_check", mode) != [("ok",)]
    except sqlite3.OperationalError:
        return False  # Locked or out of reach, which is no damage.
    except sqlite3.DatabaseError:
        return True


def _ask(database: Path, query: str, mode: str = "immutable=1") -> list[tuple[object, ...]]:
    """Even a read-only connection makes files beside the database. An immutable one does not."""
    with closing(sqlite3.connect(f"{database.as_uri()}?{mode}", uri=True)) as connection:
        return connection.execute(query).fetchall()


def _is_mapping(file: Path) -> bool:
    try:
        return isinstance(yaml.safe_load(file.read_bytes()), dict | None)
    except yaml.YAMLError:
        return False
