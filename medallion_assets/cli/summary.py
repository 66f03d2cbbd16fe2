"""A decision in brief, as JSON and for the terminal. Every command that reports one uses these."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

from rich.console import RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from certification.decision import Decision, Finding, Status
from certification.narrative import TIER_NAMES, check_names, grouped
from certification.values import Verdict, document, stamp
from medallion_assets.cli.console import out
from resources.evidence import StoredDecision

WIDTH = 100
FINDINGS_SHOWN = 6
COLORS = {
    Verdict.PASS: "green",
    Verdict.CONDITIONAL: "yellow",
    Verdict.EXPIRED: "magenta",
    Verdict.NOT_PROVEN: "cyan",
    Verdict.BLOCKED: "red",
}


def decision_json(stored: StoredDecision | Decision, now: datetime) -> dict[str, Any]:
    """A bare `Decision` is a what-if, and has no bundle."""
    decision, kept = _unpack(stored)
    weakest = decision.weakest_gate
    return {
        "product": decision.product,
        "tier": decision.tier.value,
        "verdict": decision.verdict_at(now).value,
        "decided_verdict": decision.verdict.value,
        "target_tier": decision.target_tier.value,
        "tier_without_exceptions": decision.tier_without_exceptions.value,
        "labels": [label.value for label in decision.labels],
        "run_id": decision.run_id,
        "evaluated_at": stamp(decision.evaluated_at),
        "valid_until": stamp(decision.valid_until),
        "sequence": kept.sequence if kept else None,
        "bundle": str(kept.location) if kept else None,
        "bundle_sha256": kept.sha256 if kept else None,
        "weakest_gate": weakest.id if weakest else None,
        "gates": [
            gate.model_dump(mode="json", exclude={"upstream_subject", "downstream_subject", "amounts"})
            | {"verdict": decision.gate_verdict_at(gate, now).value}
            for gate in decision.gates
        ],
        "findings": [finding.model_dump(mode="json") for finding in decision.findings],
        "next_tier_needs": [finding.model_dump(mode="json") for finding in decision.next_tier_needs],
        "triggers": [document(trigger) for trigger in decision.triggers],
    }


def print_decision(stored: StoredDecision | Decision, now: datetime) -> None:
    decision, kept = _unpack(stored)
    _show(_headline(decision, now))
    for part in (
        _validity(decision, now),
        _chain(decision, now),
        *_findings(decision),
        *_footer(decision, kept),
    ):
        _show(Padding(part, (0, 0, 0, 2)))
    out.print()


def _show(renderable: RenderableType) -> None:
    """Wrapped to the terminal or to 100 columns, with no trailing blanks to spoil a log."""
    options = out.options.update_width(min(out.width, WIDTH) if out.is_terminal else WIDTH)
    for segments in out.render_lines(renderable, options, pad=False):
        line = Text.assemble(*((segment.text, segment.style or "") for segment in segments))
        line.rstrip()
        out.print(line)


def verdict_text(verdict: Verdict) -> Text:
    return Text(verdict.value, style=f"bold {COLORS[verdict]}")


def minute(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M} UTC"


def _unpack(stored: StoredDecision | Decision) -> tuple[Decision, StoredDecision | None]:
    return (stored, None) if isinstance(stored, Decision) else (stored.decision, stored)


def _headline(decision: Decision, now: datetime) -> Text:
    return Text.assemble(
        (f"{decision.product}  {decision.tier} ", "bold"),
        verdict_text(decision.verdict_at(now)),
        (f"  {TIER_NAMES[decision.tier]}; target {decision.target_tier}", "dim"),
    )


def _validity(decision: Decision, now: datetime) -> Text:
    until = minute(decision.valid_until)
    state = f"was {decision.verdict} until {until}" if decision.lapsed(now) else f"valid until {until}"
    return Text("  ".join([state, *decision.labels]), style="dim")


def _chain(decision: Decision, now: datetime) -> Table:
    table = Table.grid(padding=(0, 1))
    for column in ("from", "arrow", "to"):
        table.add_column(column, overflow="fold")
    for column in ("checks", "tier", "verdict", "mark"):
        table.add_column(column, no_wrap=True, justify="right" if column == "checks" else "left")
    names, weakest = decision.short_names, decision.weakest_gate
    for gate in decision.gates:
        statuses = [check.status for check in decision.checks if check.gate == gate.id]
        table.add_row(
            Text(names[gate.upstream]),
            Text("->", style=COLORS[gate.own_verdict]),
            Text(names[gate.downstream]),
            Text(f" {statuses.count(Status.PASSED)}/{len(statuses)} ", style="dim"),
            gate.tier.value,
            verdict_text(decision.gate_verdict_at(gate, now)),
            Text("<- weakest" if gate is weakest else "", style=COLORS[gate.own_verdict]),
        )
    return table


def _findings(decision: Decision) -> Iterator[RenderableType]:
    groups = grouped(decision.findings)
    for group in groups[:FINDINGS_SHOWN]:
        yield from _finding(group)
    if len(groups) > FINDINGS_SHOWN:
        yield Text(f"{len(groups) - FINDINGS_SHOWN} more findings: assay explain {decision.product}")


def _finding(group: list[Finding]) -> Iterator[RenderableType]:
    first = group[0]
    place = f" on {first.gate}" if first.gate else ""
    yield Text.assemble(
        (first.code, f"bold {COLORS[first.verdict]}"), f" {check_names(group)}", (place, "dim")
    )
    advice = Text.assemble(first.message, "\n", (f"For {first.owner}: ", "dim"), first.remedy)
    yield Padding(advice, (0, 0, 0, 2), expand=False)


def _footer(decision: Decision, kept: StoredDecision | None) -> Iterator[Text]:
    if decision.verdict.acceptable and decision.next_tier_needs:
        yield Text(f"{decision.tier.above} needs {_few(decision.next_tier_needs)}", style="dim")
    yield Text(
        f"bundle {kept.sha256[:12]}, number {kept.sequence}" if kept else "a what-if; nothing was stored",
        "dim",
    )


def _few(findings: Sequence[Finding], shown: int = 3) -> str:
    checks = list(dict.fromkeys(finding.check for finding in findings))
    return ", ".join(checks[:shown]) + (f" and {len(checks) - shown} more" if len(checks) > shown else "")
