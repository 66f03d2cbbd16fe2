"""Periods for a terminal: their list, and what a signatory is shown."""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from certification.closings import PeriodOutcome, PeriodSignature
from certification.narrative import signers
from medallion_assets.assurance.closing.period_close import PeriodClose
from medallion_assets.assurance.inquiry.figure_diff import FigureDiff
from medallion_assets.assurance.periods.product_periods import ProductPeriods
from medallion_assets.cli import figure_text
from medallion_assets.cli.console import out, print_table
from medallion_assets.lakehouse.workspace import Workspace
from resources.errors import DataError
from resources.locations import Location


def print_periods(product: str, outcomes: Sequence[PeriodOutcome], periods: ProductPeriods) -> None:
    print_table(["Period", "State", "Revision", "Signed by", "Files"], map(_line, outcomes))
    advice = [line for outcome in outcomes if (line := _next_step(product, outcome))]
    for file in periods.frozen_files():
        found = periods.hash_at(file)
        if found is None:
            advice.append(f"{file.path} is missing. `assay certify` puts it back.")
        elif found != file.sha256:
            advice.append(f"{file.path} was changed. Move it away, and `assay certify` puts it back.")
    if advice:
        out.print("\n" + "\n".join(advice))


def _line(outcome: PeriodOutcome) -> list[object]:
    if not outcome.revisions:
        return [
            outcome.period,
            outcome.state,
            None,
            signers(outcome.waiting) if outcome.waiting else None,
            None,
        ]
    last = outcome.revisions[-1]
    files = ", ".join(file.path for file in last.files)
    return [outcome.period, outcome.state, last.number, signers(last.signatures), files]


def _next_step(product: str, outcome: PeriodOutcome) -> str:
    options = f"{product} --period {shlex.quote(outcome.period)}"
    command = f"assay restate {options} --reason …" if outcome.revisions else f"assay close {options}"
    command += " --key …"
    if outcome.waiting:
        return f"{outcome.period} is signed by {signers(outcome.waiting)}. Another signatory: {command}"
    if outcome.changed:
        return f"{outcome.period} has moved. See: assay diff {options} --figures. Then: {command}"
    return ""


def print_draft(closing: PeriodClose) -> None:
    """The figures, what has moved, and what others have said of them."""
    past = closing.past
    decision = past.stored.decision
    heading = f"{decision.product}, {closing.period}, by decision {past.stored.sequence}"
    out.print(f"{heading} ({decision.tier} {decision.verdict})\n", style="bold")
    figure_text.print_figures(past.figures, closing.period)
    out.print()
    if closing.outcome.revisions:
        try:
            figure_text.print_diff(FigureDiff.of(past.present, decision.product, None, None, closing.period))
        except DataError as error:
            out.print(f"What has moved since the last revision can't be shown. {error.cause}")
        out.print()

    for finding in decision.findings:
        if finding.verdict.acceptable:
            out.print(f"Under an exception: {finding.message}")
    for move in closing.large_moves():
        out.print(move)
    for signature in closing.joined.outcome().signatures if closing.joined else ():
        out.print(" ".join([f"Signed by {signature.approver}.", signature.reason, signature.comment]).strip())


@contextmanager
def files_to_look_at(workspace: Workspace, record: PeriodSignature) -> Iterator[None]:
    """The copies are there while the question stands."""
    with TemporaryDirectory(prefix="assay-to-sign-") as folder:
        for file in record.revision.files:
            copy = Location.of(folder) / file.audience / Path(file.path).name
            copy.replace(workspace.evidence.artifact(file.sha256))
            out.print(f"To look at the file first: {copy}")
        yield
