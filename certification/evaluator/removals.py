"""The rows that left on the way. Those that a person took out need a signature for T3."""

from collections.abc import Iterator

from certification.decision import Finding
from certification.disclosures import Removal, RemovalOutcome
from certification.evaluator.case import Case, Defect
from certification.evaluator.codes import Code
from certification.governance import RemovalConsent, Role
from certification.signatures import Statement
from certification.values import Tier, quantity


def outcomes(case: Case) -> tuple[RemovalOutcome, ...]:
    """Each removal with its signer, in the order of the gates."""
    places = {gate.id: place for place, gate in enumerate(case.gates)}
    consents = _valid_consents(case)
    stated = []
    for removal in sorted(case.given.removals, key=lambda each: (places.get(each.gate, -1), each.file or "")):
        outcome = RemovalOutcome(**dict(removal))
        if consent := consents.get((removal.id, removal.rows)):
            outcome = outcome.model_copy(update={"approver": consent.record.approver, "record": consent.id})
        stated.append(outcome)
    return tuple(stated)


def unsigned(case: Case) -> Iterator[Finding]:
    gates = {gate.id: gate for gate in case.gates}
    for removal in outcomes(case):
        if removal.needs_signature and removal.approver is None:
            defect = Defect(Code.REMOVAL_UNSIGNED, _unsigned_message(removal), "a signature", "none")
            yield case.finding("governance.removals", defect, tier=Tier.T3, gate=gates.get(removal.gate))


def _unsigned_message(removal: Removal) -> str:
    rows = quantity(removal.rows, f"row of {removal.file} was", f"rows of {removal.file} were")
    return f"{rows} {removal.kind}, and no policy authority has signed for that."


def _valid_consents(case: Case) -> dict[tuple[str, int], Statement[RemovalConsent]]:
    """By the removal and the number of rows that the signer was shown."""
    consents = {}
    for statement in case.statements(RemovalConsent):
        consent = statement.record
        is_in_force = statement.id not in case.revoked and consent.approved_at <= case.at
        if is_in_force and case.authorizes(statement.signer, consent.approver, Role.POLICY_AUTHORITY):
            consents[consent.removal, consent.rows] = statement
    return consents
