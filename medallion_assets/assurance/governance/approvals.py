"""Drafts the records that people sign, and refuses those that could never count."""

from datetime import datetime, timedelta
from decimal import Decimal

from certification.decision import CheckOutcome, Decision
from certification.governance import Approval, PolicyException
from certification.policy import Failure
from certification.signatures import Statement
from certification.values import Tier, span
from medallion_assets.assurance.gate_chain import contract_record, gates_of
from medallion_assets.assurance.governance.signed_files import Governance
from medallion_assets.contracts.faults import nearest
from medallion_assets.contracts.product import Product
from medallion_assets.contracts.project import Project
from medallion_assets.contracts.semantic_spec import MetricContract
from resources.errors import UsageError

Grant = Statement[Approval] | Statement[PolicyException]


def contract_named(project: Project, word: str) -> MetricContract:
    """By `id@version`, by an id with one version, or by a product that is bound to it."""
    bound = project.products[word].metric_contract if word in project.products else None
    found = [one for name, one in project.metrics.items() if word in (name, one.metric_contract)]
    found = found or [one for name, one in project.metrics.items() if name == bound]
    if len(found) > 1:
        raise UsageError(
            f"{word} has several versions.", f"Name one: {', '.join(one.reference for one in found)}."
        )
    if not found:
        remedy = nearest(word, project.metrics) if project.metrics else "Write one under metrics/."
        raise UsageError(f"There is no metric contract {word}.", remedy)
    return found[0]


def approval(
    project: Project, contract: MetricContract, approver: str, start: datetime, end: datetime
) -> Approval:
    _check_length("an approval", start, end, project.policy.approval_max_length)
    record = contract_record(contract)
    return Approval(
        contract_id=record.id,
        contract_version=record.version,
        contract_hash=record.content_hash,
        approver=approver,
        approved_at=start,
        expires_at=end,
    )


def exception_gate(
    project: Project, product: Product, check: str, gate: str | None, latest: Decision | None
) -> tuple[str | None, str]:
    """The gate and its owner. Left out, it is the only gate that has the check, or that fails it."""
    rule = project.policy.checks.get(check)
    if rule is None:
        raise UsageError(f"The policy has no check {check}.", nearest(check, project.policy.checks))
    if rule.tier is Tier.T1 or rule.failure is Failure.UNPROVEN:
        raise UsageError(f"No exception can cover {check}: it would stand in for missing proof.", rule.remedy)
    if not rule.gates:
        if gate:
            raise UsageError(f"{check} is made once for the product.", "Leave out --gate.")
        return None, product.owner
    owners = {one.id: one.owner for one in gates_of(project, product) if one.kind in rule.gates}
    failing = [outcome.gate for outcome in _failures(latest, check) if outcome.gate in owners]
    candidates = [gate] if gate else failing or list(owners)
    if len(candidates) != 1 or candidates[0] not in owners:
        cause = (
            f"{product.product} has no gate {gate} with {check}." if gate else f"Several gates have {check}."
        )
        raise UsageError(cause, f"Name one with --gate: {', '.join(owners)}.")
    return candidates[0], owners[candidates[0]]


def observed_failure(latest: Decision | None, check: str, gate: str | None) -> Decimal:
    for outcome in _failures(latest, check):
        if outcome.gate == gate and outcome.observed is not None:
            return outcome.observed
    raise UsageError(
        f"The latest decision shows no failure of {check} there.", "State the limit with --bound."
    )


def check_exception(project: Project, exception: PolicyException) -> None:
    _check_length(
        "an exception", exception.approved_at, exception.expires_at, project.policy.exceptions.max_length
    )
    if exception.approver.strip().casefold() == exception.owner.strip().casefold():
        raise UsageError(
            "The owner of an exception can't approve it.", "Have another policy authority sign it."
        )


def in_force(governance: Governance, now: datetime) -> list[Grant]:
    grants: list[Grant] = [*governance.statements(Approval), *governance.statements(PolicyException)]
    revoked = governance.revoked
    return [grant for grant in grants if grant.id not in revoked and now < grant.record.expires_at]


def describe(grant: Grant) -> str:
    record = grant.record
    if isinstance(record, Approval):
        what = f"approval of {record.contract_id}@{record.contract_version}"
    else:
        what = f"exception for {record.check} on {record.gate or 'all'} of {record.product}"
    return f"{grant.id[:12]}  {what}, by {record.approver}, until {record.expires_at:%Y-%m-%d %H:%M} UTC"


def grants_named(governance: Governance, word: str, now: datetime) -> list[Grant]:
    """One grant by the start of its id, or every approval of a contract by `id@version`."""
    grants = in_force(governance, now)
    by_id = [grant for grant in grants if len(word) >= 8 and grant.id.startswith(word)]
    by_contract: list[Grant] = [
        grant
        for grant in grants
        if isinstance(grant.record, Approval)
        and word == f"{grant.record.contract_id}@{grant.record.contract_version}"
    ]
    if found := by_id if len(by_id) == 1 else by_contract:
        return found
    listing = "\n  ".join(["In force are:", *map(describe, grants)]) if grants else "None is in force."
    raise UsageError(f"{word} does not name one approval or exception in force.", listing)


def _failures(latest: Decision | None, check: str) -> list[CheckOutcome]:
    outcomes = latest.checks if latest else ()
    return [one for one in outcomes if one.check == check and (one.observed or 0) > one.tolerance]


def _check_length(what: str, start: datetime, end: datetime, longest: timedelta) -> None:
    if end <= start:
        raise UsageError(f"The end of {what} must lie in the future.")
    if end - start > longest:
        raise UsageError(
            f"The policy allows {what} to last at most {span(longest)}.", "Choose a shorter time."
        )
