"""The landing sensor and the recertification sensor. A tick never starts Spark."""

import json
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from dagster import (
    DefaultSensorStatus,
    RunRequest,
    SensorDefinition,
    SensorEvaluationContext,
    SkipReason,
    sensor,
)

from medallion_assets.assurance.alerts import announcements
from medallion_assets.assurance.monitors import record_tick
from medallion_assets.assurance.recertification import due
from medallion_assets.contracts.base import digest
from medallion_assets.graph import runs
from medallion_assets.graph.asset_keys import ATTEMPT_TAG, IF_DUE_TAG, certificate_key, selected_keys
from medallion_assets.graph.host import Host
from medallion_assets.lakehouse.workspace import Workspace
from medallion_assets.pipelines import backlog
from resources import clock
from resources.errors import AssayError

Tick = Callable[[SensorEvaluationContext, Workspace], RunRequest | SkipReason]


def landing_sensor(host: Host, job: Any) -> SensorDefinition:
    description = "Loads files once they have settled, and takes up work that a failed run left."
    return _sensor(host, "landing", description, job, _load)


def recertification_sensor(host: Host, job: Any) -> SensorDefinition:
    description = (
        "Certifies a product again when anything that its last decision rests on has changed or run out."
    )
    return _sensor(host, "recertification", description, job, _recertify)


def _sensor(host: Host, name: str, description: str, job: Any, tick: Tick) -> SensorDefinition:
    @sensor(
        name=name,
        job=job,
        description=description,
        minimum_interval_seconds=host.loaded.settings.sensors.interval_seconds,
        default_status=DefaultSensorStatus.RUNNING,
    )
    def evaluate(context: SensorEvaluationContext) -> RunRequest | SkipReason:
        try:
            project = host.project()
            if project.revision != host.loaded.revision and _reload(context, project.revision):
                return SkipReason("The YAML files changed, and the definitions are being reloaded.")
            host.require_same_graph(project)
        except AssayError as error:
            return SkipReason(str(error))
        workspace = Workspace(project)
        record_tick(workspace, name, clock.now())
        return tick(context, workspace)

    return evaluate


def _load(context: SensorEvaluationContext, workspace: Workspace) -> RunRequest | SkipReason:
    if runs.busy(context.instance):
        return SkipReason("A run is under way.")
    project, pending = workspace.project, list(backlog.pending_files(workspace))
    # A source whose files are still coming waits as a whole, so that a burst makes one run.
    restless = {each.dataset for each in pending if each.age < project.settings.sensors.settle_seconds}
    overdue = {each.dataset for each in pending if each.age > _patience(workspace)}
    settled = [each for each in pending if each.dataset not in restless - overdue]
    work = {each.dataset for each in settled} | backlog.unfinished(workspace)
    if not work:
        context.update_cursor(None)
        return SkipReason("Files are still being written." if pending else "Nothing is new.")
    cause = digest([(each.dataset, each.content) for each in settled]) if settled else None
    return _request(context, workspace, cause, selected_keys(project, project.downstream(work)), {})


def _recertify(context: SensorEvaluationContext, workspace: Workspace) -> RunRequest | SkipReason:
    announcements.flush(workspace)
    if runs.busy(context.instance):
        return SkipReason("A run is under way.")
    found = due(workspace, clock.now())
    if not found:
        context.update_cursor(None)
        return SkipReason("Nothing has changed.")
    # A file that is about to be loaded would block a decision that is made a moment too early.
    fresh = {each.dataset for each in backlog.pending_files(workspace) if each.age < _patience(workspace)}
    loading = workspace.project.downstream(
        name for name in fresh if workspace.ops.audit.last_step(name) != "failed"
    )
    found = {name: triggers for name, triggers in found.items() if name not in loading}
    if not found:
        return SkipReason("New files are about to be loaded.")
    last = {name: workspace.evidence.links(name)[-1:] for name in found}
    cause = digest(last, {name: [(t.kind, t.subject) for t in triggers] for name, triggers in found.items()})
    tags = {IF_DUE_TAG: "true"} | {
        f"assay/trigger.{t.kind.value}": "true" for triggers in found.values() for t in triggers
    }
    return _request(context, workspace, cause, [certificate_key(name) for name in found], tags)


def _patience(workspace: Workspace) -> int:
    settings = workspace.project.settings.sensors
    return settings.settle_seconds + 3 * settings.interval_seconds + 60


def _request(
    context: SensorEvaluationContext,
    workspace: Workspace,
    cause: str | None,
    keys: list[Any],
    tags: dict[str, str],
) -> RunRequest | SkipReason:
    """The cursor counts attempts at one cause, as a run key cannot. No cause continues the last."""
    before, attempts = json.loads(context.cursor or "[null, 0]")
    attempt = attempts + 1 if cause in (None, before) else 1
    if attempt > workspace.project.settings.sensors.retries + 1:
        return SkipReason("No retry is left. See why the last run failed, then use `assay run`.")
    context.update_cursor(json.dumps([cause or before, attempt]))
    return RunRequest(asset_selection=keys, tags=tags | {ATTEMPT_TAG: str(attempt)})


_reloaded: set[str] = set()


def _reload(context: SensorEvaluationContext, revision: str) -> bool:
    """Asks the code server of `dagster dev`, once for each revision. Other servers are reloaded by hand."""
    connect = getattr(context.code_location_origin, "create_client", None)
    if not connect or revision in _reloaded:
        return False
    _reloaded.add(revision)

    def ask() -> None:
        with suppress(Exception):
            connect().reload_code(timeout=180)

    threading.Thread(target=ask, daemon=True).start()
    return True
