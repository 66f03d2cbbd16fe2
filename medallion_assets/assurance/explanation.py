"""A stored decision in words, as it stands now, for all its readers."""

from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal

from certification import narrative
from certification.decision import CheckOutcome, Status
from certification.disclosures import RemovalOutcome
from certification.values import quantity, stamp
from medallion_assets.assurance.standing import Standing, Validity


def explain_standing(standing: Standing, money: narrative.RemovedMoney | None = None) -> str:
    """The narrative knows only the decision. One that is replaced or reopened gets another opening."""
    decision = standing.stored.decision
    if standing.validity in (Validity.CURRENT, Validity.LAPSED):
        return narrative.explain(decision, standing.checked_at, money)

    gates = [gate.model_copy(update={"verdict": standing.reading(gate.verdict)}) for gate in decision.gates]
    decision = decision.model_copy(update={"gates": tuple(gates)})
    _opening, _, sections = narrative.explain(decision, standing.checked_at, money).partition("\n\n")
    return "\n".join([*_opening_lines(standing), "", sections])


def removal_in_words(removal: RemovalOutcome, amounts: Mapping[str, Decimal]) -> str:
    """One line, such as `1 row dismissed from a.csv (balance 50.00), not signed. Reason: a test`."""
    what = f"{quantity(removal.rows, 'row')} {removal.kind}"
    if removal.file:
        what += f" from {removal.file}"
    if amounts:
        what += f" ({'; '.join(f'{name} {amount:,f}' for name, amount in amounts.items())})"
    if removal.approver:
        what += f", signed by {removal.approver}"
    elif removal.needs_signature:
        what += ", not signed"
    return f"{what}. Reason: {removal.reason}"


def worst_first(checks: Iterable[CheckOutcome]) -> list[CheckOutcome]:
    return sorted(checks, key=lambda check: list(Status).index(check.status))


def _opening_lines(standing: Standing) -> Iterator[str]:
    decision = standing.stored.decision
    tier = f"{decision.tier} ({narrative.TIER_NAMES[decision.tier]})"
    if standing.validity is Validity.REPLACED:
        yield f"{decision.product}: REPLACED by decision {standing.replaced_by}. Do not rely on this one."
        yield f"It was decided {decision.verdict} at {stamp(decision.evaluated_at)}, as {tier}."
    else:
        yield f"{decision.product}: {tier}, {standing.verdict}. Its target is {decision.target_tier}."
        yield f"It was decided {decision.verdict} at {stamp(decision.evaluated_at)}, and is reopened:"
        for reason in standing.reasons:
            yield f"  {reason}"
        yield "Do not rely on it until `assay run` has made a new decision."
    for label in decision.labels:
        yield f"{label}: {narrative.LABEL_MEANINGS[label]}"
    yield "The findings and controls below are as they were then."
