"""Drafts the records that people sign, and refuses those that could never count."""

from datetime import datetime, timedelta
from decimal import Decimal

from certification.bundles import Bundle
from certification.closings import DeliverySignature, PeriodSignature
from certification.decision import CheckOutcome, Decision
from certification.governance import Approval, PolicyException, RemovalConsent, same_person
from certification.policy import Failure
from certification.records import CheckResult
from certification.signatures import Statement
from certification.values import Tier, span
from medallion_assets.assurance.earlier_readings import earlier_readings, name_in_approval
from medallion_assets.assurance.gate_chain import contract_record, gates_of
from medallion_assets.assurance.governance.signed_files import SHORT_ID_LENGTH, Governance
from medallion_assets.contracts import bound_definitions
from medallion_assets.contracts.faults import nearest
from medallion_assets.contracts.product import ProductSpec
from medallion_assets.contracts.project import Project
from medallion_assets.contracts.semantic_spec import MetricContractSpec
from medallion_assets.lakehouse.workspace import Workspace
from resources.errors import UsageError

SignOff = (
    Statement[Approval]
    | Statement[PolicyException]
    | Statement[RemovalConsent]
    | Statement[DeliverySignature]
    | Statement[PeriodSignature]
)
"""A signed record that gives something. It holds until it expires or is revoked."""

_SHORTEST_ID_PREFIX = 8


def contract_named(project: Project, name: str) -> MetricContractSpec:
    """By `id@version`, by an id with one version, or by a product that is bound to it."""
    matches = _contracts_matching(project, name)
    if len(matches) == 1:
        return matches[0]
    if matches:
        references = ", ".join(contract.reference for contract in matches)
        raise UsageError(f"{name} has several versions.", f"Name one: {references}.")
    remedy = "Write one under metrics/."
    if project.metrics:
        remedy = nearest(name, project.metrics)
    raise UsageError(f"There is no metric contract {name}.", remedy)


def draft_approval(
    workspace: Workspace, contract: MetricContractSpec, approver: str, start: datetime, end: datetime
) -> Approval:
    """An approval of the contract and all upstream of it as they read now, ready to be signed."""
    project = workspace.project
    products = [
        product for product in project.products.values() if product.metric_contract == contract.reference
    ]
    owned = [product.product for product in products if same_person(product.owner, approver)]
    if owned and project.policy.self_approval == "forbid":
        cause = f"{approver} owns {owned[0]}, and the policy forbids an owner to approve their own product."
        raise UsageError(cause, "Have another expert sign it.")
    _check_length("an approval", start, end, project.policy.approval_max_length)
    record = contract_record(contract)
    ends = [name for product in products for name in project.ends_of(product)]
    calculation = bound_definitions.calculation(project, contract, ends)
    for reading in earlier_readings(workspace, calculation):
        calculation[name_in_approval(reading)] = reading.definition
    return Approval(
        contract_id=record.id,
        contract_version=record.version,
        contract_hash=record.content_hash,
        calculation=calculation,
        approver=approver,
        approved_at=start,
        expires_at=end,
    )


def exception_gate(
    project: Project, product: ProductSpec, check: str, gate: str | None, latest: Decision | None
) -> tuple[str | None, str]:
    """The gate that an exception is for, and its owner. A check of the whole product has no gate.

    If `gate` is left out, it is the only gate that fails the check, or else the only one that has it.
    """
    rule = project.policy.checks.get(check)
    if rule is None:
        raise UsageError(f"The policy has no check {check}.", nearest(check, project.policy.checks))
    if rule.tier is Tier.T1 or rule.failure is Failure.UNPROVEN:
        raise UsageError(f"No exception can cover {check}: it would stand in for missing proof.", rule.remedy)
    if not rule.gates:
        if gate:
            raise UsageError(f"{check} is made once for the product.", "Leave out --gate.")
        return None, product.owner

    gates = gates_of(project, product)
    owners = {candidate.id: candidate.owner for candidate in gates if candidate.checked_as in rule.gates}
    remedy = f"Name one with --gate: {', '.join(owners)}."
    if gate:
        if gate not in owners:
            raise UsageError(f"{product.product} has no gate {gate} with {check}.", remedy)
        return gate, owners[gate]

    failing = [outcome.gate for outcome in _failures(latest, check) if outcome.gate in owners]
    candidates = failing or list(owners)
    if not candidates:
        raise UsageError(f"{product.product} has no gate with {check}.")
    if len(candidates) > 1:
        raise UsageError(f"Several gates have {check}.", remedy)
    return candidates[0], owners[candidates[0]]


def observed_failure(latest: Decision | None, check: str, gate: str | None) -> Decimal:
    """The value with which the check failed in the latest decision: an exception's default bound."""
    for outcome in _failures(latest, check):
        if outcome.gate == gate and outcome.observed is not None:
            return outcome.observed
    cause = f"The latest decision shows no failure of {check} there."
    raise UsageError(cause, "State the limit with --bound.")


def failing_result(latest: Bundle | None, check: str, gate: str | None) -> CheckResult | None:
    """The result with which the check failed in the latest decision. An exception covers what that names."""
    if latest is None or not any(outcome.gate == gate for outcome in _failures(latest.decision, check)):
        return None
    return next(result for result in latest.input.results if (result.check, result.gate) == (check, gate))


def check_exception(project: Project, exception: PolicyException, gate_owner: str) -> None:
    """Refuses an exception that lasts too long, or that its own owner or the gate's approves."""
    longest = project.policy.exceptions.max_length
    _check_length("an exception", exception.approved_at, exception.expires_at, longest)
    remedy = "Have another policy authority sign it."
    if same_person(exception.approver, exception.owner):
        raise UsageError("The owner of an exception can't approve it.", remedy)
    if same_person(exception.approver, gate_owner):
        raise UsageError(f"{gate_owner} owns what fails, and so can't approve an exception for it.", remedy)


def in_force(governance: Governance, now: datetime) -> list[SignOff]:
    """Those that have neither expired nor been revoked."""
    signed: list[SignOff] = [
        *(approval for approval in governance.statements(Approval) if now < approval.record.expires_at),
        *(each for each in governance.statements(PolicyException) if now < each.record.expires_at),
        *governance.statements(RemovalConsent),
        *governance.statements(DeliverySignature),
        *governance.statements(PeriodSignature),
    ]
    revoked = governance.revoked
    return [sign_off for sign_off in signed if sign_off.id not in revoked]


def describe(sign_off: SignOff) -> str:
    """One line, which starts with the id by which it can be revoked."""
    record = sign_off.record
    short_id = sign_off.id[:SHORT_ID_LENGTH]
    if isinstance(record, RemovalConsent):
        return f"{short_id}  rows of {record.file} {record.kind}, by {record.approver}"
    if isinstance(record, DeliverySignature):
        return f"{short_id}  signature on {record.file}, by {record.approver}"
    if isinstance(record, PeriodSignature):
        revision = record.revision
        return f"{short_id}  signature on {revision.period} of {revision.product}, by {record.approver}"
    if isinstance(record, Approval):
        subject = f"approval of {contract_reference(record)}"
    else:
        subject = f"exception for {record.check} on {record.gate or 'all'} of {record.product}"
    return f"{short_id}  {subject}, by {record.approver}, until {record.expires_at:%Y-%m-%d %H:%M} UTC"


def sign_offs_named(governance: Governance, name: str, now: datetime) -> list[SignOff]:
    """One approval or exception by the start of its id, or every approval of a contract by `id@version`."""
    current = in_force(governance, now)
    if len(name) >= _SHORTEST_ID_PREFIX:
        by_id = [sign_off for sign_off in current if sign_off.id.startswith(name)]
        if len(by_id) == 1:
            return by_id

    by_contract = [sign_off for sign_off in current if _approves(sign_off, name)]
    if by_contract:
        return by_contract

    listing = "None is in force."
    if current:
        lines = [describe(sign_off) for sign_off in current]
        listing = "\n  ".join(["In force are:", *lines])
    raise UsageError(f"{name} does not name one approval or exception in force.", listing)


def _contracts_matching(project: Project, name: str) -> list[MetricContractSpec]:
    """A contract's own name wins over a product of the same name."""
    matches = []
    for reference, contract in project.metrics.items():
        if name in (reference, contract.metric_contract):
            matches.append(contract)
    if matches:
        return matches

    product = project.products.get(name)
    if product is None:
        return []
    bound_to = product.metric_contract
    return [contract for reference, contract in project.metrics.items() if reference == bound_to]


def _approves(sign_off: SignOff, reference: str) -> bool:
    record = sign_off.record
    return isinstance(record, Approval) and contract_reference(record) == reference


def contract_reference(record: Approval) -> str:
    return f"{record.contract_id}@{record.contract_version}"


def _failures(latest: Decision | None, check: str) -> list[CheckOutcome]:
    """Where the check exceeded its tolerance, whether or not an exception covered it."""
    if latest is None:
        return []
    outcomes = [outcome for outcome in latest.checks if outcome.check == check]
    return [outcome for outcome in outcomes if (outcome.observed or 0) > outcome.tolerance]


def _check_length(what: str, start: datetime, end: datetime, longest: timedelta) -> None:
    if end <= start:
        raise UsageError(f"The end of {what} must lie in the future.")
    if end - start > longest:
        cause = f"The policy allows {what} to last at most {span(longest)}."
        raise UsageError(cause, "Choose a shorter time.")
