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
)
from medallion_assets.cli.signing import Key, Yes
from resources.errors import UsageError

if TYPE_CHECKING:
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
    from medallion_assets.assurance.periods.product_periods import ProductPeriods, has_no_period
    from medallion_assets.cli import period_text

    workspace = open_workspace(directory)
    definition = workspace.project.product(product)
    found = ProductPeriods.read(workspace, definition)
    outcomes = found.outcomes()
    if not outcomes and definition.period is None:
        raise has_no_period(definition)

    links = workspace.evidence.links(product)
    decision = links[-1].sequence if links else None
    if as_json:
        listed = [period_json(outcome, found) for outcome in outcomes]
        print_json({"product": product, "decision": decision, "periods": listed})
    elif outcomes:
        period_text.print_periods(product, outcomes, found)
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
    from medallion_assets.cli import period_text

    def begin() -> PeriodClose:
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
        period_text.print_draft(closing)
        with nullcontext() if yes else period_text.files_to_look_at(workspace, record):
            signing.confirm(record, "You are signing these figures and files:", yes)
        # No decision is made between the last look and the signature.
        with workspace.storage.lock(f"product.{name}"):
            begin().require_unchanged(record)
            path = add_record(workspace, record, private_key).relative_to(workspace.project.root)
        out.print(f"Signed: {path.as_posix()}")
    _report_standing(workspace, name, closing.period, as_json)


def _report_standing(workspace: "Workspace", product: str, period: str, as_json: bool) -> None:
    """Has the product decided again, so that its pages show the signature and the close is settled."""
    from certification.narrative import period_in_words
    from medallion_assets.assurance.governance.keys import has_host_key
    from medallion_assets.assurance.periods.period_listing import period_json
    from medallion_assets.assurance.periods.product_periods import ProductPeriods
    from medallion_assets.cli.run_commands import launch

    definition = workspace.project.product(product)
    ProductPeriods.read(workspace, definition).write_frozen_files()
    decided = []
    if has_host_key(workspace):
        decided = launch(workspace.project, build=set(), products=[product]).decisions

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
