"""A decision in brief, as JSON and for the terminal. Every command that reports one uses these."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

from rich.console import RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from certification.breaks import BreaksOutcome
from certification.decision import Decision, Finding, GateDecision, Status
from certification.disclosures import RemovalOutcome
from certification.narrative import (
    TIER_NAMES,
    RemovedMoney,
    age_in_days,
    breaks_in_words,
    check_names,
    grouped,
    period_counts,
)
from certification.values import GateRole, Verdict, document, plain, quantity, stamp
from medallion_assets.assurance.comparison import BREAK_CODES
from medallion_assets.assurance.escapes import printable
from medallion_assets.assurance.explanation import removal_in_words
from medallion_assets.assurance.standing import Standing
from medallion_assets.cli.console import out
from resources.evidence import StoredDecision

WIDTH = 100
FINDINGS_SHOWN = 6
NEEDS_SHOWN = 3
NOTES_SHOWN = 3
REMOVALS_SHOWN = 2
_INDENT = (0, 0, 0, 2)  # Top, right, bottom, left.
COLORS = {
    Verdict.PASS: "green",
    Verdict.CONDITIONAL: "yellow",
    Verdict.EXPIRED: "magenta",
    Verdict.NOT_PROVEN: "cyan",
    Verdict.BLOCKED: "red",
}


Shown = Standing | Decision
"""A bare `Decision` is a what-if, or comes from a bundle outside the store. Only time can outdate it."""


def decision_json(subject: Shown, now: datetime, money: RemovedMoney | None = None) -> dict[str, Any]:
    """Without `money`, each removal's `amounts` is null."""
    decision, stored = _unpack(subject)
    weakest = decision.weakest_gate
    return {
        "product": decision.product,
        "tier": decision.tier.value,
        "verdict": _reading(subject, decision.verdict, now).value,
        "decided_verdict": decision.verdict.value,
        **_standing_json(subject),
        "target_tier": decision.target_tier.value,
        "tier_without_exceptions": decision.tier_without_exceptions.value,
        "labels": [label.value for label in decision.labels],
        "run_id": decision.run_id,
        "evaluated_at": stamp(decision.evaluated_at),
        "valid_until": stamp(decision.valid_until),
        **_bundle_json(stored),
        "weakest_gate": weakest.id if weakest else None,
        "gates": [_gate_json(gate, _reading(subject, gate.verdict, now)) for gate in decision.gates],
        "findings": [finding.model_dump(mode="json") for finding in decision.findings],
        "next_tier_needs": [finding.model_dump(mode="json") for finding in decision.next_tier_needs],
        "notes": [note.model_dump(mode="json") for note in decision.notes],
        "removals": [_removal_json(removal, money or {}) for removal in decision.removals],
        "reconciliations": [reconciliation_json(each, decision) for each in decision.reconciliations],
        "periods": [
            {"period": each.period, "state": each.state, "revision": each.revision}
            for each in decision.periods
        ],
        "signoffs": [document(delivery) for delivery in decision.signoffs],
        "triggers": [document(trigger) for trigger in decision.triggers],
    }


def reconciliation_json(outcome: BreaksOutcome, decision: Decision) -> dict[str, Any]:
    return {
        "dataset": outcome.dataset,
        "gate": outcome.gate,
        "breaks": outcome.count,
        "covered": len(outcome.covered),
        "sums": {currency: plain(total) for currency, total in outcome.sums.items()},
        "since": stamp(outcome.since) if outcome.since else None,
        "age_days": age_in_days(outcome, decision),
    }


def _reading(subject: Shown, decided: Verdict, now: datetime) -> Verdict:
    if isinstance(subject, Standing):
        return subject.reading(decided)
    if subject.lapsed(now):
        return Verdict.EXPIRED
    return decided


def _standing_json(subject: Shown) -> dict[str, object]:
    if isinstance(subject, Standing):
        return subject.report()
    return {"standing": None, "reopened_by": [], "replaced_by": None}


def _removal_json(removal: RemovalOutcome, money: RemovedMoney) -> dict[str, Any]:
    amounts = None
    if removal.id in money:
        amounts = {name: format(amount, "f") for name, amount in money[removal.id].items()}
    return removal.model_dump(mode="json") | {"amounts": amounts}


def _bundle_json(stored: StoredDecision | None) -> dict[str, Any]:
    if stored is None:
        return {"sequence": None, "bundle": None, "bundle_sha256": None}
    return {"sequence": stored.sequence, "bundle": str(stored.location), "bundle_sha256": stored.sha256}


def _gate_json(gate: GateDecision, verdict: Verdict) -> dict[str, Any]:
    fields = gate.model_dump(mode="json", exclude={"upstream_subject", "downstream_subject", "amounts"})
    return fields | {"verdict": verdict.value}


def print_decision(subject: Shown, now: datetime, money: RemovedMoney | None = None) -> None:
    decision, stored = _unpack(subject)
    _print_wrapped(_headline(decision, _reading(subject, decision.verdict, now)))
    parts: list[RenderableType] = [_validity(decision, now)]
    if isinstance(subject, Standing):
        parts += [Text(f"reopened: {printable(reason)}") for reason in subject.reasons]
    parts.append(_gate_table(subject, now))
    parts += _findings(decision)
    parts += _reconciliations(decision)
    if decision.periods:
        counts = period_counts(decision.periods)
        parts.append(Text(f"Periods: {counts}. See: assay periods {decision.product}", style="dim"))
    parts += _notes(decision)
    parts += _removals(decision, money or {})
    parts += _footer(decision, stored)
    for part in parts:
        _print_wrapped(Padding(part, _INDENT))
    out.print()


def _print_wrapped(renderable: RenderableType) -> None:
    """Wrapped to the terminal or to 100 columns, with no trailing blanks to spoil a log."""
    width = min(out.width, WIDTH) if out.is_terminal else WIDTH
    options = out.options.update_width(width)
    for segments in out.render_lines(renderable, options, pad=False):
        line = Text()
        for segment in segments:
            line.append(segment.text, segment.style)
        line.rstrip()
        out.print(line)


def verdict_text(verdict: Verdict) -> Text:
    return Text(verdict.value, style=f"bold {COLORS[verdict]}")


def minute(moment: datetime) -> str:
    """A time in UTC, shown to the minute."""
    return f"{moment:%Y-%m-%d %H:%M} UTC"


def _unpack(subject: Shown) -> tuple[Decision, StoredDecision | None]:
    if isinstance(subject, Decision):
        return subject, None
    return subject.stored.decision, subject.stored


def _headline(decision: Decision, verdict: Verdict) -> Text:
    return Text.assemble(
        (f"{decision.product}  {decision.tier} ", "bold"),
        verdict_text(verdict),
        (f"  {TIER_NAMES[decision.tier]}; target {decision.target_tier}", "dim"),
    )


def _validity(decision: Decision, now: datetime) -> Text:
    until = minute(decision.valid_until)
    state = f"valid until {until}"
    if decision.lapsed(now):
        state = f"was {decision.verdict} until {until}"
    return Text("  ".join([state, *decision.labels]), style="dim")


def _gate_table(subject: Shown, now: datetime) -> Table:
    """A line for each gate, from the sources to the report."""
    decision, _ = _unpack(subject)
    table = Table.grid(padding=(0, 1))
    for column in ("from", "arrow", "to"):
        table.add_column(column, overflow="fold")
    table.add_column("checks", no_wrap=True, justify="right")
    for column in ("tier", "verdict", "mark"):
        table.add_column(column, no_wrap=True)
    names = decision.short_names
    weakest = decision.weakest_gate
    for gate in decision.gates:
        statuses = [check.status for check in decision.checks if check.gate == gate.id]
        start = names[gate.upstream]
        if gate.role is GateRole.RECONCILIATION_BREAKS:
            start += " (breaks)"
        table.add_row(
            Text(start),
            Text("->", style=COLORS[gate.own_verdict]),
            Text(names[gate.downstream]),
            Text(f" {statuses.count(Status.PASSED)}/{len(statuses)} ", style="dim"),
            gate.tier.value,
            verdict_text(_reading(subject, gate.verdict, now)),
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
    code = (first.code, f"bold {COLORS[first.verdict]}")
    yield Text.assemble(code, f" {check_names(group)}", (place, "dim"))
    advice = Text.assemble(
        printable(first.message), "\n", (f"For {first.owner}: ", "dim"), printable(first.remedy)
    )
    yield Padding(advice, _INDENT, expand=False)


def _reconciliations(decision: Decision) -> Iterator[Text]:
    for outcome in decision.reconciliations:
        yield Text(breaks_in_words(outcome, decision), style="yellow" if outcome.count else "dim")
    if any(outcome.count for outcome in decision.reconciliations):
        yield Text(f"The groups that break: assay explain {decision.product}", style="dim")


def _notes(decision: Decision) -> Iterator[Text]:
    """Those about a break in the evidence come first, and are never left out."""
    breaks = [note for note in decision.notes if note.code in BREAK_CODES]
    others = [note for note in decision.notes if note.code not in BREAK_CODES]
    shown = [*breaks, *others][: max(NOTES_SHOWN, len(breaks))]
    for note in shown:
        place = f" on {note.gate}" if note.gate else ""
        yield Text(f"Warning{place}: {printable(note.message)}", style="yellow")
    if hidden := len(decision.notes) - len(shown):
        yield Text(f"{quantity(hidden, 'more note')}: assay explain {decision.product}", style="yellow")


def _removals(decision: Decision, money: RemovedMoney) -> Iterator[Text]:
    """Rows that a person took out come first."""
    removals = sorted(decision.removals, key=lambda removal: not removal.needs_signature)
    for removal in removals[:REMOVALS_SHOWN]:
        line = f"{removal.gate}: {removal_in_words(removal, money.get(removal.id, {}))}"
        yield Text(printable(line), style="" if removal.needs_signature else "dim")
    if hidden := len(removals[REMOVALS_SHOWN:]):
        yield Text(f"{quantity(hidden, 'more removal')}: assay explain {decision.product}", style="dim")


def _footer(decision: Decision, stored: StoredDecision | None) -> Iterator[Text]:
    if decision.verdict.acceptable and decision.next_tier_needs:
        yield Text(f"{decision.tier.above} needs {_first_checks(decision.next_tier_needs)}", style="dim")
    if stored:
        yield Text(f"bundle {stored.sha256[:12]}, number {stored.sequence}", style="dim")
    else:
        yield Text("a what-if; nothing was stored", style="dim")


def _first_checks(findings: Sequence[Finding]) -> str:
    """The names of the first few checks, and how many more there are."""
    checks = list(dict.fromkeys(finding.check for finding in findings))
    text = ", ".join(checks[:NEEDS_SHOWN])
    if len(checks) > NEEDS_SHOWN:
        text += f" and {len(checks) - NEEDS_SHOWN} more"
    return text
