"""All the checks of `assay doctor`, in the order in which their findings are best mended."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from certification.values import quantity
from medallion_assets.assurance.doctor import machine_checks, record_checks, table_checks
from medallion_assets.assurance.doctor.diagnoses import Diagnosis, caution, checked, ok, problem
from medallion_assets.assurance.unloadable import remains_of
from medallion_assets.contracts.faults import ProjectError
from medallion_assets.contracts.model_datasets import ExternalModel
from medallion_assets.contracts.project import load_project
from medallion_assets.lakehouse.remedies import places_of
from medallion_assets.lakehouse.workspace import OPS_TABLES, Workspace
from resources.errors import AssayError, UsageError
from resources.locations import local_path
from resources.spark import SparkOptions

_PROJECT_FOLDERS = ("reports", ".assay")


def check_up(directory: Path | None) -> Iterator[Diagnosis]:
    """With no `directory`, the project is the current folder, which then need not be one."""
    opening = _Opening(directory)
    about_files = list(checked("Project", opening.open))
    workspace = opening.workspace
    yield from _machine(workspace)
    yield from about_files
    if workspace:
        for diagnosis in _stored_state(workspace, is_loaded=opening.is_loaded):
            redact = workspace.project.redact
            yield replace(diagnosis, finding=redact(diagnosis.finding), remedy=redact(diagnosis.remedy))


class _Opening:
    """Gets as far into a project as its files allow."""

    def __init__(self, directory: Path | None) -> None:
        self._directory = directory
        self.workspace: Workspace | None = None
        """Set only if its lakehouse can be reached."""
        self.is_loaded = False
        """Whether the workspace knows the project's datasets and products."""

    def open(self) -> Iterator[Diagnosis]:
        root = local_path(self._directory or ".").resolve()
        try:
            project = load_project(root)
        except ProjectError as faults:
            yield problem("Project", UsageError(faults.cause, "Correct these. `assay validate` lists them."))
            project = remains_of(root)
        except UsageError as error:
            if self._directory or (root / "assay.yaml").exists() or (root / "lakehouse").exists():
                raise
            yield caution(
                "Project", f"There is none in {root}, so only the machine is checked.", error.remedy
            )
            return
        else:
            self.is_loaded = True
            datasets = quantity(len(project.datasets), "dataset")
            yield ok("Project", f"{root} has {datasets} and {quantity(len(project.products), 'product')}.")
        workspace = Workspace(project, read_only=True)
        workspace.storage  # noqa: B018 - it raises for a lakehouse that is not this project's
        self.workspace = workspace


def _machine(workspace: Workspace | None) -> Iterator[Diagnosis]:
    options = SparkOptions()
    # Not `tempfile.gettempdir`, which tries a write.
    folders = [Path(os.environ.get("TMPDIR") or os.environ.get("TEMP") or "/tmp")]
    if workspace:
        with suppress(AssayError):  # The first run that needs Spark says what is wrong with `engine`.
            options = workspace.engine.options
            folders = [*_written_folders(workspace), *folders]
    yield from checked("Python", machine_checks.python)
    yield from checked("Java", partial(machine_checks.java, options))
    yield from checked("Jars", partial(machine_checks.spark_jars, options))
    yield from checked("Memory", machine_checks.memory)
    yield from checked("Disk", partial(machine_checks.free_disk, folders))
    yield from checked("Storage", partial(machine_checks.writable, folders), "This user may write to it.")
    if workspace:
        yield from checked("S3", partial(record_checks.buckets, workspace))
    yield from checked("Loopback", machine_checks.loopback)
    times = record_checks.stored_times(workspace) if workspace else ()
    yield from checked("Clock", partial(machine_checks.clock_against, times))


def _written_folders(workspace: Workspace) -> list[Path]:
    storage = workspace.storage
    tables = [storage.ops(name) for name in OPS_TABLES]
    for dataset in workspace.project.datasets.values():
        if not isinstance(dataset, ExternalModel):
            tables += places_of(workspace, dataset)
    places = [
        storage.root,
        storage.lock_file("any").parent,
        *tables,
        *(each / "_delta_log" for each in tables),
    ]
    places += [
        workspace.root,
        workspace.places.evidence,
        *(workspace.root / name for name in _PROJECT_FOLDERS),
    ]
    return [Path(str(place)) for place in places if place.is_local]


def _stored_state(workspace: Workspace, *, is_loaded: bool) -> Iterator[Diagnosis]:
    about_ops = list(checked("Ops tables", partial(table_checks.ops_tables, workspace), "They can be read."))
    yield from about_ops
    # What the other checks would say of a dataset follows from such a problem, and has the same remedy.
    has_sound_ops = not _has_problem(about_ops)

    for name, dataset in workspace.project.datasets.items():
        found = list(checked(name, partial(table_checks.files_of, workspace, dataset)))
        if has_sound_ops and not _has_problem(found):
            found += checked(name, partial(table_checks.standing_of, workspace, dataset))
        yield from found or [ok(name, _sound_table(workspace, name, has_sound_ops=has_sound_ops))]
    if not is_loaded:
        yield from checked("Tables", partial(table_checks.tables_on_disk, workspace), "They can be read.")
    elif has_sound_ops:
        yield from checked("Ops tables", partial(record_checks.lost_entries, workspace))
        yield from checked("Orphans", partial(table_checks.orphaned_tables, workspace), "There are none.")
        yield from checked("Upkeep", partial(table_checks.upkeep, workspace), "No table needs any.")
        yield from checked("Upkeep", partial(table_checks.rewritten_whole, workspace))
    yield from checked("Upkeep", partial(table_checks.set_aside, workspace))
    yield from checked("Evidence", partial(record_checks.evidence, workspace), "There is no decision yet.")
    yield from checked("Locks", partial(record_checks.locks, workspace), "None is held.")
    yield from checked("Engine", partial(record_checks.warm_engine, workspace))
    yield from checked("Dagster's home", partial(record_checks.dagster_home, workspace), "No damage shows.")


def _sound_table(workspace: Workspace, name: str, *, has_sound_ops: bool) -> str:
    if not workspace.location(workspace.project.datasets[name]).names():
        return "It has no table yet."
    return "It can be read, and agrees with the ops tables." if has_sound_ops else "It can be read."


def _has_problem(found: list[Diagnosis]) -> bool:
    return any(diagnosis.state == "problem" for diagnosis in found)
