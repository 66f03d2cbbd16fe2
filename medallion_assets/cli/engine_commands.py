"""The commands that start, show and stop a project's warm engine."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from medallion_assets.cli.console import HERE, Directory, Json, err, open_workspace, out, print_json
from resources.errors import UsageError

if TYPE_CHECKING:
    from resources.warm.control import EngineStatus

_IN_WORDS = {
    "stopped": "No engine is running. `assay engine start` starts one.",
    "starting": "The engine is warming up.",
    "ready": "The engine is ready.",
    "outdated": "The engine started with other settings or code. The next command that needs it replaces it.",
    "not answering": "The engine does not answer. `assay engine start` replaces it.",
}

engine = typer.Typer(help="Keep Spark warm between commands.", no_args_is_help=True)


@engine.command()
def start(
    idle_minutes: Annotated[
        float, typer.Option(min=0.01, metavar="N", help="It ends when nothing has used it for this long.")
    ] = 30,
    directory: Directory = HERE,
    as_json: Json = False,
) -> None:
    """Start a local Spark that this project's runs and queries will use, and wait until it is warm."""
    from medallion_assets.lakehouse.warm_spark import warm_engine
    from resources.jars import java

    workspace = open_workspace(directory)
    if reason := workspace.engine.options.why_not_warm:
        raise UsageError(
            f"This project can't have a warm engine: in assay.yaml, {reason}.",
            "Its commands work without one.",
        )
    java()
    warm = warm_engine(workspace)
    if warm.status().state != "ready":
        err.print("Starting Spark and warming it up, which takes about half a minute.")
    warm.start(idle_minutes * 60)
    _report(warm.status(), as_json)


@engine.command()
def status(directory: Directory = HERE, as_json: Json = False) -> None:
    """Say whether this project's engine is running, and how many commands use it."""
    from medallion_assets.lakehouse.warm_spark import engine_status

    _report(engine_status(open_workspace(directory)), as_json)


@engine.command()
def stop(directory: Directory = HERE, as_json: Json = False) -> None:
    """End this project's engine, after the commands that are using it."""
    from resources.locations import local_path
    from resources.warm.control import EngineStatus, stop_engine

    # The project's files are not read: they may have faults, or be gone.
    root: Path = local_path(directory)
    was_running = stop_engine(
        root, on_wait=lambda: err.print("Waiting for the commands that use the engine.")
    )
    stopped = EngineStatus.stopped(root)
    if as_json:
        print_json(asdict(stopped))
        return
    out.print("The engine has stopped." if was_running else "No engine was running.")
    if stopped.kept_by_ui:
        out.print("While `assay ui` runs, the next command that needs Spark starts another.")


def _report(found: "EngineStatus", as_json: bool) -> None:
    if as_json:
        print_json(asdict(found))
        return
    out.print(_IN_WORDS[found.state])
    if found.idle_minutes is not None:
        out.print(f"Process {found.pid}. Commands that use it now: {found.in_use}; so far: {found.runs}.")
        if found.kept_by_ui:
            out.print("It stays while `assay ui` runs.")
        else:
            out.print(f"It ends when it has been idle for {found.idle_minutes:g} min.")
    if found.log:
        out.print(f"Its log is {found.log}.")
