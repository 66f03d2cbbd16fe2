"""The commands that launch Dagster's jobs: demo, run and certify."""

import shlex
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from medallion_assets.cli.console import HERE, Directory, Json, err, open_workspace, print_json
from resources import clock
from resources.errors import AssayError, DataError, UsageError
from resources.locations import local_path

if TYPE_CHECKING:
    from certification.narrative import RemovedMoney
    from medallion_assets.cli.progress import Progress
    from medallion_assets.cli.summary import Shown
    from medallion_assets.contracts.project import Project
    from medallion_assets.demo.scenarios import Scenario
    from medallion_assets.lakehouse.workspace import Workspace

# Far enough from the ends of `datetime` that time zones and validity periods cannot overflow it.
_AS_OF_YEARS = range(1900, 9000)

Selection = Annotated[
    list[str] | None,
    typer.Argument(
        help="Datasets or products; default: all. A product brings what it needs. "
        "+NAME adds what is upstream, NAME+ what is downstream, and * matches any text.",
        show_default=False,
    ),
]


def run(
    selection: Selection = None,
    rebuild: Annotated[
        bool, typer.Option("--rebuild", help="Build Silver, Gold and reports again from Bronze.")
    ] = False,
    directory: Directory = HERE,
    as_json: Json = False,
) -> None:
    """Bring datasets and reports up to date, then certify the products that they belong to."""
    project = _open_or_decide_without(directory).project
    names = project.select(selection or ())
    downstream = project.downstream(names)
    products = [name for name in project.products if name in downstream]
    progress = launch(project, build=names, products=products, rebuild=rebuild)
    _report_run(progress, as_json)
    raise typer.Exit(progress.exit_code)


def certify(
    product: Annotated[str | None, typer.Argument(help="Default: every product.", show_default=False)] = None,
    as_of: Annotated[
        str | None,
        typer.Option("--as-of", metavar="TIME", help="A what-if at this ISO time. It stores nothing."),
    ] = None,
    directory: Directory = HERE,
    as_json: Json = False,
) -> None:
    """Collect the evidence as it is now, and decide."""
    workspace = open_workspace(directory) if as_of else _open_or_decide_without(directory)
    project = workspace.project
    products = [project.product(product).product] if product else list(project.products)
    if not products:
        raise UsageError("The project has no product to certify.", "Describe one in products/NAME.yaml.")
    if as_of:
        from medallion_assets.assurance.certify import what_if

        moment = _parse_as_of(as_of)
        decisions = [what_if(workspace, name, moment) for name in products]
        _report_decisions(decisions, moment, {}, as_json)
        all_acceptable = all(decision.verdict.acceptable for decision in decisions)
        raise typer.Exit(0 if all_acceptable else DataError.exit_code)
    progress = launch(project, build=set(), products=products)
    _report_stored(progress, as_json)
    raise typer.Exit(progress.exit_code)


def demo(
    folder: Annotated[
        Path | None, typer.Argument(metavar="[DIR]", help="Default: demo.", show_default=False)
    ] = None,
    scenario: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            help="A fault: lost-records, fan-out, missing-approval, tampered-report or expired-exception. "
            "Or month-end, a loan book with models, a reconciliation and report layouts.",
        ),
    ] = "healthy",
    directory: Annotated[Path | None, typer.Option("-C", metavar="DIR", help="The same as DIR.")] = None,
    as_json: Json = False,
) -> None:
    """Create a synthetic bank, run it, and certify its reports."""
    from medallion_assets.demo import prepare, scenario_named

    chosen = scenario_named(scenario)
    place = local_path(folder or directory or "demo")
    prepared = prepare(place, chosen)
    err.print(f"A synthetic bank in {place}. {chosen.story}\n")
    if prepared.moved_to:
        err.print(f"The demo that was there is now in {prepared.moved_to}.\n")
    progress = _play(chosen, prepared.root)
    _report_run(progress, as_json)
    # A scenario succeeds if it shows the verdict that it is about, even a bad one.
    if not chosen.is_met_by(stored.decision for stored in progress.decisions):
        raise typer.Exit(progress.exit_code or DataError.exit_code)
    err.print(f"Certificates: {place / 'reports' / 'certificates'}")
    argument = shlex.quote(str(place))
    err.print(f"Next: assay status -C {argument}, assay ui -C {argument}")


def _open_or_decide_without(directory: Path) -> "Workspace":
    """If the YAML has faults, the last PASS must not stand. The command still ends with those faults."""
    from medallion_assets.contracts.faults import ProjectError

    try:
        return open_workspace(directory)
    except ProjectError as faults:
        from medallion_assets.assurance.unloadable import decide_without_project

        try:
            decide_without_project(directory, faults)
        except (AssayError, OSError) as error:
            err.print(f"No decision could be stored about the faults below: {error}")
        raise


def _play(scenario: "Scenario", root: Path) -> "Progress":
    """Builds and certifies the demo. Some scenarios do their damage between the two."""
    project = open_workspace(root).project
    if not scenario.after:
        return launch(project, build=project.select(()), products=project.products)

    progress = launch(project, build=project.select(()), products=())
    if progress.exit_code:
        return progress
    scenario.after(root)
    project = open_workspace(root).project
    names = project.select(()) if scenario.run_again else set()
    return launch(project, build=names, products=project.products)


def launch(
    project: "Project", *, build: set[str], products: Collection[str], rebuild: bool = False
) -> "Progress":
    """Builds the datasets and reports that `build` names, then certifies the products."""
    from medallion_assets.lakehouse.workspace import Workspace
    from medallion_assets.pipelines.backlog import has_new_rows
    from resources.spark import start_early

    workspace = Workspace(project)
    if has_new_rows(workspace, build):
        start_early(workspace.engine.options)
    # These two import Dagster, which takes about as long as the JVM takes to start.
    from medallion_assets.cli.progress import Progress
    from medallion_assets.graph.launch import job_runner

    progress = Progress(project)
    try:
        with job_runner(project, progress) as runner:
            runner.materialize(build, rebuild=rebuild, certifies_next=bool(products))
            progress.record_skipped(build)
            if not progress.could_not_run:
                runner.certify(products)
    finally:
        progress.stop_spinner()
    if build:
        err.print()
    return progress


def _report_run(progress: "Progress", as_json: bool) -> None:
    datasets = [asdict(result) for result in progress.results.values()]
    _report_stored(progress, as_json, datasets=datasets)


def _report_stored(progress: "Progress", as_json: bool, **more_json: object) -> None:
    """The decisions were made a moment ago, and are not checked again."""
    from medallion_assets.assurance.standing import Standing
    from medallion_assets.lakehouse.workspace import Workspace

    now = clock.now()
    standings = [Standing(stored, now) for stored in progress.decisions]
    evidence = Workspace(progress.project).evidence
    money = {}
    for stored in progress.decisions:
        money.update(evidence.removed_money(stored.decision))
    _report_decisions(standings, now, money, as_json, **more_json)


def _report_decisions(
    decisions: Sequence["Shown"], now: datetime, money: "RemovedMoney", as_json: bool, **more_json: object
) -> None:
    from medallion_assets.cli.summary import decision_json, print_decision

    if as_json:
        print_json(
            {"decisions": [decision_json(decision, now, money) for decision in decisions], **more_json}
        )
        return
    for decision in decisions:
        print_decision(decision, now, money)


def _parse_as_of(text: str) -> datetime:
    """A time with no zone is in UTC."""
    with suppress(ValueError):
        moment = datetime.fromisoformat(text)
        if moment.year in _AS_OF_YEARS:
            return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    raise UsageError(f"--as-of {text} is not a time.", "Write it as 2027-01-31 or 2027-01-31T07:00:00Z.")
