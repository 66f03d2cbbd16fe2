"""The commands that launch Dagster's jobs: demo, run and certify."""

from collections.abc import Collection, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from medallion_assets.cli.console import HERE, Directory, Json, err, open_workspace, print_json
from resources import clock
from resources.errors import UsageError

if TYPE_CHECKING:
    from certification.decision import Decision
    from medallion_assets.cli.progress import Progress
    from medallion_assets.contracts.project import Project
    from resources.evidence import StoredDecision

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
    project = open_workspace(directory).project
    names = project.select(selection or ())
    touched = [name for name in project.products if name in project.downstream(names)]
    progress = _launch(project, names, touched, rebuild=rebuild)
    _show(list(progress.decisions.values()), as_json, datasets=list(progress.datasets.values()))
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
    workspace = open_workspace(directory)
    names = [workspace.project.product(product).product] if product else list(workspace.project.products)
    if not names:
        raise UsageError("The project has no product to certify.", "Describe one in products/NAME.yaml.")
    if as_of:
        from medallion_assets.assurance.certify import what_if

        at = _instant(as_of)
        decisions = [what_if(workspace, name, at) for name in names]
        _show(decisions, as_json, at)
        raise typer.Exit(int(not all(decision.verdict.acceptable for decision in decisions)))
    progress = _launch(workspace.project, set(), names)
    _show(list(progress.decisions.values()), as_json)
    raise typer.Exit(progress.exit_code)


def demo(
    folder: Annotated[
        Path | None, typer.Argument(metavar="[DIR]", help="Default: demo.", show_default=False)
    ] = None,
    scenario: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            help="One of lost-records, fan-out, missing-approval, tampered-report or expired-exception.",
        ),
    ] = "healthy",
    directory: Annotated[Path | None, typer.Option("-C", metavar="DIR", help="The same as DIR.")] = None,
    as_json: Json = False,
) -> None:
    """Create a synthetic bank, run it, and certify its reports."""
    from medallion_assets.demo import prepare, scenario_named

    story, place = scenario_named(scenario), folder or directory or Path("demo")
    prepared = prepare(place, story)
    err.print(f"A synthetic bank in {place}. {story.story}\n")
    if prepared.moved_to:
        err.print(f"The demo that was there is now in {prepared.moved_to}.\n")
    project = open_workspace(prepared.root).project
    progress = _launch(project, project.select(()), () if story.after else project.products)
    if story.after and not progress.exit_code:
        story.after(prepared.root)
        project = open_workspace(prepared.root).project
        progress = _launch(project, project.select(()) if story.run_again else set(), project.products)
    _show(list(progress.decisions.values()), as_json, datasets=list(progress.datasets.values()))
    if not story.shown_by(stored.decision for stored in progress.decisions.values()):
        raise typer.Exit(progress.exit_code or 1)
    err.print(f"Certificates: {place / 'reports' / 'certificates'}")
    err.print(f"Next: assay status -C {place}, assay ui -C {place}")


def _launch(
    project: "Project", names: set[str], products: Collection[str], *, rebuild: bool = False
) -> "Progress":
    from medallion_assets.cli.progress import Progress
    from medallion_assets.lakehouse.workspace import Workspace
    from medallion_assets.pipelines.backlog import has_new_rows
    from medallion_assets.semantics.report import report_name
    from resources.spark import start_early

    if has_new_rows(workspace := Workspace(project), names):
        start_early(workspace.engine.options)
    # Importing Dagster takes about as long as the JVM takes to start.
    from medallion_assets.graph.launch import launcher

    progress = Progress(project)
    try:
        with launcher(project, progress) as jobs:
            jobs.materialize(names, rebuild=rebuild, certifies_next=bool(products))
            every = {name: name for name in project.datasets} | {
                name: report_name(name) for name in project.products
            }
            progress.skipped([asset for name, asset in every.items() if name in names])
            jobs.certify(() if progress.could_not_run else products)
    finally:
        progress.stop()
    if names:
        err.print()
    progress.decisions = {name: progress.decisions[name] for name in products if name in progress.decisions}
    return progress


def _show(
    decisions: Sequence["StoredDecision | Decision"],
    as_json: bool,
    at: datetime | None = None,
    **more: object,
) -> None:
    from medallion_assets.cli.summary import decision_json, print_decision

    now = at or clock.now()
    if as_json:
        print_json({"decisions": [decision_json(each, now) for each in decisions], **more})
    for each in () if as_json else decisions:
        print_decision(each, now)


def _instant(text: str) -> datetime:
    try:
        moment = datetime.fromisoformat(text)
        if not 1900 <= moment.year < 9000:
            raise ValueError
    except ValueError:
        raise UsageError(
            f"--as-of {text} is not a time.", "Write it as 2027-01-31 or 2027-01-31T07:00:00Z."
        ) from None
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
