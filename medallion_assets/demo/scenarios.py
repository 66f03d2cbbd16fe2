"""What the demo can show. Most scenarios break one fact of the bank, and each says which verdicts follow."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from itertools import chain
from pathlib import Path

import fixtures
from certification.decision import Decision
from certification.values import Tier, Verdict
from fixtures import month_end
from medallion_assets.contracts.faults import nearest
from medallion_assets.demo.signers import (
    EXCEPTION_LENGTH,
    approve_deposits,
    approve_exposure,
    except_quarantined_payments,
)
from medallion_assets.lakehouse.workspace import Workspace
from resources.errors import DataError, UsageError

TierAndVerdict = tuple[Tier, Verdict]

_HEALTHY = {"deposits_report": (Tier.T3, Verdict.PASS), "payments_report": (Tier.T2, Verdict.CONDITIONAL)}


def _sign_approval_and_exception(workspace: Workspace, now: datetime) -> None:
    approve_deposits(workspace, now)
    except_quarantined_payments(workspace, now)


@dataclass(frozen=True)
class Scenario:
    """One course of the demo. The user is told its `story`."""

    name: str
    story: str
    shows: Mapping[str, TierAndVerdict]
    """The tier and verdict that each product is meant to get."""
    create: Callable[[Path, date], None] = fixtures.create
    """Writes the project into a folder, with its landing files up to that day."""
    domain: str = "deposits"
    """What the project's expert may approve."""
    before: Callable[[Workspace, datetime], None] = _sign_approval_and_exception
    """What is signed before the first run. `prepare` calls it."""
    after: Callable[[Path], None] | None = None
    """What happens to the project's folder after the first run. It needs no Spark."""
    run_again: bool = False
    """Whether the pipeline runs once more, on the YAML as `after` left it, before certification."""

    def is_met_by(self, decisions: Iterable[Decision]) -> bool:
        """Whether these decisions are the ones that the scenario is meant to end in."""
        actual = {decision.product: (decision.tier, decision.verdict) for decision in decisions}
        return actual == self.shows


def _sign_with_a_lapsed_exception(workspace: Workspace, now: datetime) -> None:
    approve_deposits(workspace, now)
    except_quarantined_payments(workspace, now - EXCEPTION_LENGTH - timedelta(days=1))


def _lose_a_record(root: Path) -> None:
    workspace = Workspace.open(root)
    table = workspace.table(workspace.project.dataset("branches_bronze"))
    snapshot = table.snapshot()
    if snapshot is None:
        raise DataError("The first run did not build branches_bronze.")
    # Bronze refuses deletes, so this takes what an administrator would have to do.
    table.set_properties({"delta.appendOnly": "false"})
    table.overwrite_arrow(snapshot.arrow().slice(1))
    table.set_properties({"delta.appendOnly": "true"})


def _join_every_version(root: Path) -> None:
    file = root / "datasets" / "payments.yaml"
    text = file.read_text(encoding="utf-8")
    file.write_text(text.replace("as_of: t.value_date", "history: all"), encoding="utf-8")


def _raise_a_figure(root: Path) -> None:
    from openpyxl import load_workbook

    file = root / "reports" / "deposits" / "board.xlsx"
    if not file.exists():
        raise DataError("The first run did not publish the board's report.")
    workbook = load_workbook(file)
    cells = chain.from_iterable(workbook.worksheets[0].iter_rows())
    # Counts are integers, so the first float is the first balance.
    figure = next(cell for cell in cells if isinstance(cell.value, float))
    figure.value = round(float(str(figure.value)) + 100_000, 2)
    workbook.save(file)


DEFAULT = Scenario(
    "healthy",
    "Five days of files become two reports: one approved, and one under an exception for four bad rows.",
    _HEALTHY,
)
SCENARIOS = {
    scenario.name: scenario
    for scenario in (
        DEFAULT,
        Scenario(
            "lost-records",
            "A row is deleted from a Bronze table after the report was built, and the mart still adds up.",
            _HEALTHY | {"deposits_report": (Tier.T1, Verdict.BLOCKED)},
            after=_lose_a_record,
        ),
        Scenario(
            "fan-out",
            "A join is changed to match every version of a customer, so some payments would count twice.",
            _HEALTHY | {"payments_report": (Tier.T1, Verdict.BLOCKED)},
            after=_join_every_version,
            run_again=True,
        ),
        Scenario(
            "missing-approval",
            "Every check on the data passes, but no expert has approved what the deposit figures mean.",
            _HEALTHY | {"deposits_report": (Tier.T2, Verdict.NOT_PROVEN)},
            before=except_quarantined_payments,
        ),
        Scenario(
            "tampered-report",
            "After publication, a balance in the board's workbook is raised by 100,000.",
            _HEALTHY | {"deposits_report": (Tier.T2, Verdict.BLOCKED)},
            after=_raise_a_figure,
        ),
        Scenario(
            "expired-exception",
            "The exception for the quarantined payments ran out yesterday, and the rows are still open.",
            _HEALTHY | {"payments_report": (Tier.T1, Verdict.BLOCKED)},
            before=_sign_with_a_lapsed_exception,
        ),
        Scenario(
            "month-end",
            "The loans of two core systems become four month-end reports, and are reconciled to the ledger.",
            {
                "cr1_return": (Tier.T2, Verdict.PASS),
                "exposure_report": (Tier.T3, Verdict.PASS),
                "movement_report": (Tier.T2, Verdict.PASS),
                "top_20_report": (Tier.T2, Verdict.PASS),
            },
            create=month_end.create,
            domain="credit",
            before=approve_exposure,
        ),
    )
}


def scenario_named(name: str) -> Scenario:
    """Case does not matter, and an underscore may stand for a hyphen."""
    normalised = name.lower().replace("_", "-")
    if normalised in SCENARIOS:
        return SCENARIOS[normalised]
    raise UsageError(f"There is no scenario {name}.", nearest(name, SCENARIOS))
