"""The commands periods, close and restate."""

import sys
from contextlib import nullcontext, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from medallion_assets.cli import signing
from medallion_assets.cli.console import (
    HERE,
    Directory,
    Json,
    Reason,
    naming_failures,
    open_workspace,
    out,
    print_json,
    print_table,
)
from medallion_assets.cli.signing import Key, Yes
from resources.errors import DataError, UsageError

if TYPE_CHECKING:
    from certification.closings import PeriodOutcome, PeriodSignature
    from medallion_assets.assurance.closing.period_close import PeriodClose
    from medallion_assets.assurance.periods.product_periods import ProductPeriods
    from medallion_assets.lakehouse.workspace import Workspace

ProductName = Annotated[str, typer.Argument(help="The product's name.", show_default=False)]
PeriodName = Annotated[
    str,
    typer.Option(
        "--period", metavar="PERIOD", help="As `assay periods` lists it, or a month such as 2026-10."
    ),
]
Comment = Annotated[str, typer.Option(help="It is kept with your signature. A large variance needs one.")]


def periods(product: ProductName, directory: Directory = HERE, as_json: Json = False) -> None:
    """List a report's periods: open, signing, closed, or due for restatement."""
    from medallion_assets.assurance.periods.period_listing import period_json
    from medallion_assets.assurance.periods.product_periods import ProductPeriods

    workspace = open_workspace(directory)
    definition = workspace.project.product(product)
    found = ProductPeriods.read(workspace, definition)
    outcomes = found.outcomes()
    if not outcomes and definition.period is None:
        remedy = "Name one of its dimensions in its file, as in `period: month_end`."
        raise UsageError(f"{product} has no period.", remedy)

    links = workspace.evidence.links(product)
    decision = links[-1].sequence if links else None
    if as_json:
        listed = [period_json(outcome, found) for outcome in outcomes]
        print_json({"product": product, "decision": decision, "periods": listed})
    elif outcomes:
        _print_periods(product, outcomes, found)
        out.print(
            f"\nBy the figures of decision {decision}. Files that came since count from the next `assay run`."
        )
    else:
        out.print(f"No decision about {product} has found a period yet. Run `assay run`.")


def close(
    product: ProductName,
    period: PeriodName,
    comment: Comment = "",
    key: Key = None,
    yes: Yes = False,
    directory: Directory = HERE,
    as_json: Json = False,
) -> None:
    """As a signatory, sign a period's figures. With all its signatures, its files are frozen."""
    _sign_period(directory, product, period, key, yes, as_json, reason=None, comment=comment)


def restate(
    product: ProductName,
    period: PeriodName,
    reason: Reason,
    comment: Comment = "",
    key: Key = None,
    yes: Yes = False,
    directory: Directory = HERE,
    as_json: Json = False,
) -> None:
    """As a signatory, sign the changed figures of a closed period as its next revision."""
    if not reason.strip():
        raise UsageError("The reason is empty.", "Say why the period is restated, with --reason.")
    _sign_period(directory, product, period, key, yes, as_json, reason=reason, comment=comment)


def _sign_period(
    directory: Path,
    name: str,
    period: str,
    key: Path | None,
    yes: bool,
    as_json: bool,
    *,
    reason: str | None,
    comment: str,
) -> None:
    """A `reason` makes it a restatement."""
    from certification.governance import Role
    from medallion_assets.assurance.closing.period_close import PeriodClose
    from medallion_assets.assurance.governance.signed_files import add_record

    def begin() -> "PeriodClose":
        workspace = open_workspace(directory)
        return PeriodClose(workspace, workspace.project.product(name), period, restates=reason is not None)

    closing = begin()
    workspace = closing.past.present
    private_key, holder = signing.signer(
        workspace, key, Role.SIGNATORY, [workspace.project.product(name).domain]
    )
    with naming_failures(workspace, "The period's files could not be made"):
        record = closing.draft(holder.identity, (reason or "").strip(), comment.strip())

    # What is shown for signing goes to standard error, so that --json prints one document.
    with redirect_stdout(sys.stderr) if as_json else nullcontext():
        _show(closing, record)
        signing.confirm(record, "You are signing these figures and files:", yes)
        # No decision is made between the last look and the signature.
        with workspace.storage.lock(f"product.{name}"):
            begin().require_unchanged(record)
            path = add_record(workspace, record, private_key).relative_to(workspace.project.root)
        out.print(f"Signed: {path.as_posix()}")
    _report_standing(workspace, name, closing.period, as_json)


def _show(closing: "PeriodClose", record: "PeriodSignature") -> None:
    from certification.narrative import signers
    from medallion_assets.assurance.inquiry.figure_diff import FigureDiff
    from medallion_assets.cli import figure_text

    past = closing.past
    workspace = past.present
    decision = past.stored.decision
    heading = f"{decision.product}, {closing.period}, by decision {past.stored.sequence}"
    out.print(f"{heading} ({decision.tier} {decision.verdict})\n", style="bold")
    figure_text.print_figures(past.figures, closing.period)
    out.print()
    if closing.outcome.revisions:
        try:
            figure_text.print_diff(FigureDiff.of(workspace, decision.product, None, None, closing.period))
        except DataError as error:
            out.print(f"What has moved since the last revision can't be shown. {error.cause}")
        out.print()
    for finding in decision.findings:
        if finding.verdict.acceptable:
            out.print(f"Under an exception: {finding.message}")
    for move in closing.large_moves():
        out.print(move)

    if closing.joined:
        out.print(f"Signed so far by {signers(closing.joined.outcome().signatures)}.")
        for each in closing.joined.signatures:
            for text in filter(None, (each.record.reason, each.record.comment)):
                out.print(f"  {each.record.approver}: {text}")
    for file in record.revision.files:
        copy = (
            workspace.private_folder
            / "to_sign"
            / decision.product
            / file.audience
            / file.path.rpartition("/")[2]
        )
        copy.replace(workspace.evidence.artifact(file.sha256))
        out.print(f"To look at the file first: {copy}")


def _report_standing(workspace: "Workspace", product: str, period: str, as_json: bool) -> None:
    """Has the product decided again, so that its pages show the signature and the close is settled."""
    from certification.narrative import period_in_words
    from medallion_assets.assurance.governance.keys import has_host_key
    from medallion_assets.assurance.periods.period_listing import period_json
    from medallion_assets.assurance.periods.product_periods import ProductPeriods
    from medallion_assets.cli.run_commands import launch

    definition = workspace.project.product(product)
    ProductPeriods.read(workspace, definition).write_frozen_files()
    decided = (
        launch(workspace.project, build=set(), products=[product]).decisions
        if has_host_key(workspace)
        else []
    )

    found = ProductPeriods.read(workspace, definition)
    outcome = next(each for each in found.outcomes() if each.period == period)
    listed = period_json(outcome, found)
    if as_json:
        print_json({"product": product, "decision": decided[0].sequence if decided else None} | listed)
        return
    out.print(period_in_words(outcome))
    if not outcome.waiting:
        for file in listed["files"]:
            out.print(f"  {file}")
    if decided:
        out.print(
            f"Decision {decided[0].sequence} is {decided[0].decision.tier} {decided[0].decision.verdict}."
        )
    else:
        out.print("The certificate shows it from the next `assay certify`.")


def _print_periods(product: str, outcomes: tuple["PeriodOutcome", ...], found: "ProductPeriods") -> None:
    import shlex

    from certification.narrative import signers

    lines = []
    advice = []
    for outcome in outcomes:
        last = outcome.revisions[-1] if outcome.revisions else None
        files = ", ".join(file.path for file in last.files) if last else ""
        lines.append(
            [
                outcome.period,
                outcome.state,
                outcome.revision or None,
                last and signers(last.signatures),
                files,
            ]
        )

        options = f"{product} --period {shlex.quote(outcome.period)}"
        command = f"assay restate {options} --reason …" if last else f"assay close {options}"
        if outcome.waiting:
            advice.append(
                f"{outcome.period} is signed by {signers(outcome.waiting)}. Another signatory: {command}"
            )
        elif outcome.changed:
            advice.append(f"{outcome.period} has moved. See: assay diff {options} --figures. Then: {command}")
    for file in found.frozen_files():
        if found.hash_at(file) != file.sha256:
            advice.append(
                f"{file.path} is missing or changed. Once nothing lies there, `assay certify` puts it back."
            )

    print_table(["Period", "State", "Revision", "Signed by", "Files"], lines)
    if advice:
        out.print("\n" + "\n".join(advice))
