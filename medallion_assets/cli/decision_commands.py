"""The commands that read decisions: verify, history, diff and explain. None of them writes."""

import shlex
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from medallion_assets.cli.console import (
    DECISION_REFERENCE,
    HERE,
    Directory,
    Json,
    PastReference,
    naming_failures,
    open_workspace,
    out,
    print_json,
)
from resources import clock
from resources.errors import DataError, UsageError
from resources.locations import Location, local_path

if TYPE_CHECKING:
    from medallion_assets.assurance.standing import Standing
    from medallion_assets.lakehouse.workspace import Workspace
    from resources.evidence import EvidenceReader, StoredDecision

OptionalProduct = Annotated[str | None, typer.Argument(help="A product's name; all products if left out.")]


def verify(
    bundle: Annotated[Path, typer.Argument(help="A bundle file, or the zip file of `assay export`.")],
    evidence: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Also check artifacts and chain against this evidence folder."),
    ] = None,
    host: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY", help="A host's public key that you trust, or a file of them."),
    ] = None,
    approver: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY", help="An approver's or a trust root's public key, or a file of them."),
    ] = None,
    directory: Directory = HERE,
    as_json: Json = False,
) -> None:
    """Replay a stored decision from its bundle or its export alone, and say what could be checked."""
    from medallion_assets.cli import bundle_verification
    from medallion_assets.cli.places import place_of

    path = place_of(bundle, directory)
    if path.is_local and not path.exists():
        path = Location.of(directory) / str(local_path(bundle))
    folder = place_of(evidence, directory) if evidence else None
    result, revision = bundle_verification.verify_file(path, folder, host or [], approver or [])
    now = clock.now()
    if as_json:
        print_json(bundle_verification.verification_json(result, revision, path, now))
    else:
        bundle_verification.print_verification(result, revision, now)
    if not result.ok:
        remedy = "Do not rely on it. Ask its issuer for the original, or for a new decision."
        raise DataError(f"{path} does not verify.", remedy)


def history(
    product: OptionalProduct = None,
    limit: Annotated[int | None, typer.Option(min=1, help="Only this many of each product's latest.")] = None,
    directory: Directory = HERE,
    as_json: Json = False,
) -> None:
    """List stored decisions, newest first, with what caused each."""
    from medallion_assets.assurance.standing import standings_of
    from medallion_assets.cli.summary import decision_json

    workspace, products = _workspace_and_products(directory, product)
    now = clock.now()
    damage: list[DataError] = []
    chains = {}
    for name in products:
        chains[name] = standings_of(
            workspace, _readable_history(workspace.evidence, name, limit, damage), now
        )
    causes = [error.cause for error in damage]
    if as_json:
        decisions: list[dict[str, object]] = []
        for chain in chains.values():
            for standing in chain:
                money = workspace.evidence.removed_money(standing.stored.decision)
                decisions.append(decision_json(standing, now, money))
        print_json({"decisions": decisions, "damage": causes})
    else:
        for name, chain in chains.items():
            _print_history(name, chain)
    if damage:
        raise DataError("\n".join(causes), damage[0].remedy)


def diff(
    product: OptionalProduct = None,
    older: Annotated[
        str | None,
        typer.Option("--from", metavar="DECISION", help=f"The earlier decision: {DECISION_REFERENCE}."),
    ] = None,
    newer: Annotated[
        str | None,
        typer.Option("--to", metavar="DECISION", help="The later decision; by default the latest."),
    ] = None,
    figures: Annotated[
        bool,
        typer.Option(
            "--figures", help="Show the figures that moved, and the files and definitions that changed."
        ),
    ] = False,
    period: Annotated[
        str | None,
        typer.Option("--period", metavar="PERIOD", help="Only its figures, since its last revision."),
    ] = None,
    directory: Directory = HERE,
    as_json: Json = False,
) -> None:
    """Show what changed between two decisions; by default, the last two."""
    from medallion_assets.assurance.comparison import compare
    from medallion_assets.assurance.standing import standings_of

    workspace, products = _workspace_and_products(directory, product)
    if figures or period:
        _diff_figures(workspace, products, older, newer, period, as_json)
        return
    judge = partial(standings_of, workspace, now=clock.now())
    decided = _products_with_decisions(workspace, products)
    comparisons = [compare(workspace.evidence, judge, name, older, newer) for name in decided]
    if as_json:
        print_json({"diffs": [comparison.report() for comparison in comparisons]})
    else:
        out.print("\n\n".join(comparison.text() for comparison in comparisons))


def _diff_figures(
    workspace: "Workspace",
    products: list[str],
    older: str | None,
    newer: str | None,
    period: str | None,
    as_json: bool,
) -> None:
    from medallion_assets.assurance.inquiry.figure_diff import FigureDiff
    from medallion_assets.cli.figure_text import print_diff

    if len(products) != 1:
        raise UsageError("--figures is about one product.", f"Name one of: {', '.join(products) or 'none'}.")
    with naming_failures(workspace, "The figures could not be read"):
        moved = FigureDiff.of(workspace, products[0], older, newer, period)
        if as_json:
            print_json(moved.report())
        else:
            print_diff(moved)


def explain(
    product: OptionalProduct = None,
    decision: PastReference = None,
    directory: Directory = HERE,
    as_json: Json = False,
) -> None:
    """Say in words what a decision is, why, and who should do what."""
    from medallion_assets.assurance.explanation import explain_standing
    from medallion_assets.assurance.standing import standings_of
    from medallion_assets.cli.break_listing import groups_text, with_groups_json
    from medallion_assets.cli.summary import decision_json

    workspace, products = _workspace_and_products(directory, product)
    evidence = workspace.evidence
    now = clock.now()
    chosen = [evidence.find(name, decision) for name in _products_with_decisions(workspace, products)]
    documents = []
    texts = []
    for standing in standings_of(workspace, chosen, now):
        money = evidence.removed_money(standing.stored.decision)
        explanation = explain_standing(standing, money)
        decided = standing.stored.decision
        details = {"narrative": explanation, "reconciliations": with_groups_json(decided, evidence)}
        documents.append(decision_json(standing, now, money) | details)
        bundle = shlex.quote(str(standing.stored.location))
        blocks = [explanation, *groups_text(decided, evidence), f"To replay it\n  assay verify {bundle}"]
        texts.append("\n\n".join(blocks))
    if as_json:
        print_json({"decisions": documents})
    else:
        out.print("\n\n\n".join(texts))


def _workspace_and_products(directory: Path, product: str | None) -> tuple["Workspace", list[str]]:
    """A product that has left the project can still be asked for by name: its decisions remain."""
    workspace = open_workspace(directory)
    if product is None:
        return workspace, sorted(workspace.project.products)
    known = sorted({*workspace.project.products, *workspace.evidence.products()})
    if product not in known:
        listed = ", ".join(known) or "none"
        raise UsageError(f"There is no product named {product}.", f"The products are: {listed}.")
    return workspace, [product]


def _products_with_decisions(workspace: "Workspace", products: list[str]) -> list[str]:
    """Raises if there is none."""
    from medallion_assets.assurance.standing import loss_of_decisions

    if decided := [name for name in products if workspace.evidence.links(name)]:
        return decided
    if losses := [loss for name in products if (loss := loss_of_decisions(workspace, name))]:
        raise DataError("\n".join(losses), "Restore the folder from a backup, or run `assay run`.")
    listed = ", ".join(products) or "any product"
    raise DataError(f"There is no decision about {listed} yet.", "Run `assay run`.")


def _readable_history(
    evidence: "EvidenceReader", product: str, limit: int | None, damage: list[DataError]
) -> list["StoredDecision"]:
    """One lost bundle must not hide the others, so errors are added to `damage` and not raised."""
    links = evidence.links(product)
    newest_first = list(reversed(range(len(links))))
    chain = []
    for index in newest_first[:limit]:
        try:
            chain.append(evidence.read_in_chain(links, index))
        except DataError as error:
            damage.append(error)
    return chain


def _print_history(product: str, chain: list["Standing"]) -> None:
    from rich.text import Text

    from medallion_assets.cli.summary import minute, verdict_text

    heading = Text.assemble((product, "bold"))
    if not chain:
        heading.append(" has no decision to show.")
    out.print(heading)
    for standing in chain:
        stored = standing.stored
        decision = stored.decision
        verdict = verdict_text(standing.verdict)
        if standing.verdict is not decision.verdict:
            verdict.append(f" (was {decision.verdict})", style="not bold dim")
        elif standing.replaced_by:
            verdict = Text(f"{decision.verdict} (replaced)", style="dim")
        identity = f"{stored.sequence:5}  {minute(decision.evaluated_at)}  {stored.sha256[:12]}"
        line = Text.assemble(f"{identity}  {decision.tier} ", verdict)
        trigger_kinds = dict.fromkeys(trigger.kind.value for trigger in decision.triggers)
        if trigger_kinds:
            line.append(f"  after: {', '.join(trigger_kinds)}", style="dim")
        out.print(line)
        for reason in standing.reasons:
            out.print(f"       reopened: {reason}")
