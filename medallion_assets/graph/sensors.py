"""The landing sensor and the recertification sensor. A tick never starts Spark."""

import json
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from dagster import (
    AssetKey,
    DefaultSensorStatus,
    RunRequest,
    SensorDefinition,
    SensorEvaluationContext,
    SkipReason,
    sensor,
)

from medallion_assets.assurance.alerts import announcements
from medallion_assets.assurance.monitors import record_tick
from medallion_assets.assurance.pages.publishing import (
    listed_products,
    refresh_stale_pages,
)
from medallion_assets.assurance.recertification import due
from medallion_assets.assurance.standing import (
    PROJECT_DOES_NOT_LOAD,
    Standing,
    Undecided,
    latest_standings,
    unconfirmed,
)
from medallion_assets.assurance.unloadable import decide_without_project
from medallion_assets.contracts.base import digest
from medallion_assets.contracts.faults import ProjectError
from medallion_assets.graph import host_runs, overview, runs
from medallion_assets.graph.asset_keys import (
    ATTEMPT_TAG,
    TRIGGER_TAG_PREFIX,
    certificate_key,
    prefixed,
    selected_keys,
)
from medallion_assets.graph.certificate_view import CertificateView
from medallion_assets.graph.loaded_project import LoadedProject
from medallion_assets.lakehouse.workspace import Workspace
from medallion_assets.pipelines import backlog
from resources import clock
from resources.errors import AssayError


@dataclass(frozen=True)
class _Work:
    """A run that a sensor wants."""

    cause: str | None
    """A hash of what calls for it. None stands for the same cause as last time."""
    keys: list[AssetKey]
    tags: dict[str, str]


# What a sensor finds in a project with this prefix. It says why there is nothing to run, if so.
Look = Callable[[SensorEvaluationContext, Workspace, str | None], _Work | SkipReason]

_NOTHING_IS_NEW = SkipReason("Nothing is new.")
_STILL_WRITTEN = SkipReason("Files are still being written.")
_NOTHING_HAS_CHANGED = SkipReason("Nothing has changed.")
_RELOAD_TIMEOUT_SECONDS = 180
_reloaded_revisions: set[str] = set()


def landing_sensor(loaded: LoadedProject, job: Any) -> SensorDefinition:
    description = "Loads files once they have settled, and takes up work that a failed run left."
    return _sensor(loaded, "landing", description, job, _look_at_landing)


def recertification_sensor(loaded: LoadedProject, job: Any) -> SensorDefinition:
    description = (
        "Certifies a product again when anything that its last decision rests on has changed or run out."
    )
    return _sensor(loaded, "recertification", description, job, _look_at_certificates)


def _sensor(loaded: LoadedProject, name: str, description: str, job: Any, look: Look) -> SensorDefinition:
    """A sensor that calls `look` on the project as it is on disk, unless its graph has changed."""

    @sensor(
        name=prefixed(name, loaded.prefix),
        job=job,
        description=description,
        minimum_interval_seconds=loaded.project.settings.sensors.interval_seconds,
        default_status=DefaultSensorStatus.RUNNING,
    )
    def evaluate(context: SensorEvaluationContext) -> RunRequest | SkipReason:
        try:
            latest = loaded.latest()
            if loaded.is_alone and latest.revision != loaded.project.revision:
                is_reloading = _request_reload(context, latest.revision)
                if is_reloading:
                    return SkipReason("The YAML files changed, and the definitions are being reloaded.")
            loaded.require_same_graph(latest)
        except ProjectError as error:
            decide_without_project(loaded.project.root, error)
            _show_unconfirmed(context, loaded, PROJECT_DOES_NOT_LOAD)
            return SkipReason(str(error))
        except AssayError as error:
            _show_unconfirmed(context, loaded, error.cause.removesuffix("."))
            return SkipReason(str(error))
        return _tick(context, Workspace(latest), loaded.prefix, name, look)

    return evaluate


def _tick(
    context: SensorEvaluationContext, workspace: Workspace, prefix: str | None, name: str, look: Look
) -> RunRequest | SkipReason:
    """A tick is evidence of monitoring only if it ran to its end, and no run kept it from its work."""
    project = workspace.project
    keys = selected_keys(project, [*project.datasets, *project.products], prefix)
    is_busy = runs.is_busy(context.instance, project) or host_runs.is_building(context.instance, keys)
    found = look(context, workspace, prefix)
    is_starved = is_busy and isinstance(found, _Work)
    if not is_starved:
        record_tick(workspace, name, clock.now())
    if is_busy:
        return SkipReason("A run is under way.")
    if isinstance(found, _Work):
        return _request_run(context, workspace, found)
    # The retries start afresh once their cause is gone.
    if found in (_NOTHING_IS_NEW, _STILL_WRITTEN, _NOTHING_HAS_CHANGED):
        context.update_cursor(None)
    return found


def _show_unconfirmed(context: SensorEvaluationContext, loaded: LoadedProject, reason: str) -> None:
    """For a tick that can't follow the YAML on disk."""
    project = loaded.project
    workspace = Workspace(project)
    now = clock.now()
    standings = {name: unconfirmed(workspace.evidence, name, now, reason) for name in project.products}
    _show_in_dagster(context, workspace, standings, loaded.prefix)


def _show_in_dagster(
    context: SensorEvaluationContext,
    workspace: Workspace,
    standings: Mapping[str, Standing | Undecided],
    prefix: str | None,
) -> None:
    for name in workspace.project.products:
        view = CertificateView(workspace, standings[name], prefix)
        if not overview.is_shown(context.instance, view):
            overview.show(context.instance, workspace.project, view)


def _look_at_landing(
    context: SensorEvaluationContext, workspace: Workspace, prefix: str | None
) -> _Work | SkipReason:
    pending = list(backlog.pending_files(workspace))
    settled = _settled_files(workspace, pending)
    names = {file.dataset for file in settled} | backlog.unfinished(workspace)
    if not names:
        return _STILL_WRITTEN if pending else _NOTHING_IS_NEW

    cause = None
    if settled:
        cause = digest([(file.dataset, file.content) for file in settled])
    keys = selected_keys(workspace.project, workspace.project.downstream(names), prefix)
    return _Work(cause, keys, tags={})


def _settled_files(workspace: Workspace, pending: list[backlog.PendingFile]) -> list[backlog.PendingFile]:
    """A source whose files are still coming waits as a whole, so that a burst makes one run."""
    settle_seconds = workspace.project.settings.sensors.settle_seconds
    still_arriving = {file.dataset for file in pending if file.age < settle_seconds}
    # A steady stream of files must not put the load off for ever.
    overdue = {file.dataset for file in pending if file.age > _longest_wait_seconds(workspace)}
    waiting = still_arriving - overdue
    return [file for file in pending if file.dataset not in waiting]


def _look_at_certificates(
    context: SensorEvaluationContext, workspace: Workspace, prefix: str | None
) -> _Work | SkipReason:
    announcements.flush(workspace)
    # The next decision may have to wait, and no reader may see a stale PASS until then.
    standings = latest_standings(workspace, clock.now(), listed_products(workspace))
    refresh_stale_pages(workspace, standings)
    _show_in_dagster(context, workspace, standings, prefix)

    triggers_of = due(workspace, clock.now())
    if not triggers_of:
        return _NOTHING_HAS_CHANGED
    # A file that is about to be loaded would block a decision that is made a moment too early.
    awaiting_load = _awaiting_load(workspace)
    products = [name for name in triggers_of if name not in awaiting_load]
    if not products:
        return SkipReason("New files are about to be loaded.")

    last_links = {}
    changes = {}
    tags = {}
    for name in products:
        last_links[name] = workspace.evidence.links(name)[-1:]
        changes[name] = [(trigger.kind, trigger.subject) for trigger in triggers_of[name]]
        for trigger in triggers_of[name]:
            tags[f"{TRIGGER_TAG_PREFIX}{trigger.kind.value}"] = "true"
    keys = [certificate_key(name, prefix) for name in products]
    return _Work(digest(last_links, changes), keys, tags)


def _awaiting_load(workspace: Workspace) -> set[str]:
    """The datasets and products that the landing sensor is about to bring up to date."""
    longest_wait = _longest_wait_seconds(workspace)
    with_new_files = {file.dataset for file in backlog.pending_files(workspace) if file.age < longest_wait}
    loadable = [name for name in with_new_files if workspace.ops.audit.last_step(name) != "failed"]
    return workspace.project.downstream(loadable)


def _longest_wait_seconds(workspace: Workspace) -> int:
    """By this age a file should have been loaded: it has settled, and had three ticks and a minute."""
    settings = workspace.project.settings.sensors
    return settings.settle_seconds + 3 * settings.interval_seconds + 60


def _request_run(
    context: SensorEvaluationContext, workspace: Workspace, work: _Work
) -> RunRequest | SkipReason:
    """Requests a run, unless its cause has used up the retries.

    The cursor holds the last cause and the attempts at it. A run key would allow only one attempt.
    """
    last_cause, attempts = json.loads(context.cursor or "[null, 0]")
    cause = work.cause or last_cause
    attempt = attempts + 1 if cause == last_cause else 1
    if attempt > workspace.project.settings.sensors.retries + 1:
        return SkipReason("No retry is left. See why the last run failed, then use `assay run`.")
    context.update_cursor(json.dumps([cause, attempt]))
    return RunRequest(asset_selection=work.keys, tags=work.tags | {ATTEMPT_TAG: str(attempt)})


def _request_reload(context: SensorEvaluationContext, revision: str) -> bool:
    """Asks the code server of `dagster dev` to reload, once for each revision. Returns whether it asked.

    Other servers are reloaded by hand.
    """
    # Not public: the public way is the webserver's GraphQL API, whose address a sensor does not know.
    create_client = getattr(context.code_location_origin, "create_client", None)
    if not create_client or revision in _reloaded_revisions:
        return False
    _reloaded_revisions.add(revision)

    def reload() -> None:
        # If this fails, the next tick tells the user to reload.
        with suppress(Exception):
            create_client().reload_code(timeout=_RELOAD_TIMEOUT_SECONDS)

    # In the background, since the reload replaces the process that runs this tick.
    threading.Thread(target=reload, daemon=True).start()
    return True
