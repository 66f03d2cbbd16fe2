"""Whether a signed record or the registry is about what is there now: these definitions, these failures."""

from collections.abc import Iterator

from certification import definitions
from certification.decision import Finding
from certification.evaluator import grants
from certification.evaluator.case import Case, Defect
from certification.evaluator.checks import Check
from certification.evaluator.codes import Code
from certification.evaluator.grants import Flaw
from certification.governance import Approval, Definition, Definitions, PolicyException, Role, same_person
from certification.signatures import Statement
from certification.values import Tier, digest, quantity

_SIGNING_DUTIES = ("contract.signoff", "product.variance")


def calculation_flaws(case: Case, statement: Statement[Approval]) -> Iterator[Flaw]:
    if changes := definitions.changes(_approved_by(case, statement), case.product.calculation):
        reason = f"is for another calculation. Since then, {definitions.in_brief(changes)}"
        yield Flaw("MISMATCH", reason, "the approved definitions", quantity(len(changes), "change"))


def reading_flaws(case: Case) -> Iterator[Flaw]:
    """Putting a contract back does not put back the rows that it read in the meantime."""
    for reading in case.given.earlier_readings:
        if reading.definition.hash not in _ever_approved(case):
            changes = definitions.changes(case.product.calculation, {reading.dataset: reading.definition})
            reason = (
                f"does not cover the contract under which {reading.files} loaded, where "
                f"{definitions.in_brief(changes)}. `assay files replace` reads a file again"
            )
            yield Flaw("MISMATCH", reason, "rows that were read as approved", "rows that were not")


def unregistered_rules(case: Case) -> Iterator[Finding]:
    """Below T3, and with no trust root, only what people must sign or explain is held to the registry."""
    registry = case.given.registry
    if registry is None or case.product.id not in registry.products:
        return
    entry = registry.products[case.product.id]
    registered = entry.rules or case.first_use(digest(entry)).definitions
    rules = case.product.rules
    if case.target < Tier.T3 and case.given.trust_root is None:
        rules = {name: rules[name] for name in rules if _drops_a_duty(registered.get(name), rules[name])}
    if changes := definitions.changes(registered, rules):
        message = f"The rules changed since they were registered: {definitions.in_brief(changes)}."
        defect = Defect(Code.REGISTRY_MISMATCH, message, "as registered", quantity(len(changes), "change"))
        yield case.finding("registration.registry", defect, tier=Tier.T1)


def signer_and_policy_flaws(
    case: Case, check: Check, statement: Statement[PolicyException]
) -> Iterator[Flaw]:
    exception = statement.record
    yield from grants.authority_flaws(case, statement)
    is_own = same_person(exception.approver, case.owner(check.gate))
    if is_own and not case.first_use(statement.id).under_evaluator_1:
        yield Flaw("UNAUTHORIZED", "was approved by the owner of what fails", "two people", "one")
    if f"{exception.policy_id}@{exception.policy_version}" != case.policy.continues:
        yield from grants.policy_flaws(case, exception)


def failure_flaws(case: Case, check: Check, statement: Statement[PolicyException]) -> Iterator[Flaw]:
    """A result that names nothing, such as a rate, is covered by the bound alone."""
    assert check.result  # Only a measured failure can be excepted.
    covered = statement.record.failures or case.first_use(statement.id).failures
    if uncovered := set(check.result.failures) - set(covered):
        observed = f"{len(uncovered)} of {len(check.result.failures)} are others"
        yield Flaw("EXCEEDED", "was granted for other failures", "only those that it names", observed)


def _drops_a_duty(registered: Definition | None, present: Definition) -> bool:
    keys = registered.text if registered else {}
    return any(key.startswith(_SIGNING_DUTIES) and present.text.get(key) != keys[key] for key in keys)


def _approved_by(case: Case, statement: Statement[Approval]) -> Definitions:
    return statement.record.calculation or case.first_use(statement.id).definitions


def _ever_approved(case: Case) -> set[str]:
    """The hashes of the definitions in each approval that was not revoked, also if it has expired."""
    hashes = set()
    for statement in case.statements(Approval):
        is_genuine = case.authorizes(statement.signer, statement.record.approver, Role.SME)
        if is_genuine and statement.id not in case.revoked:
            hashes |= {definition.hash for definition in _approved_by(case, statement).values()}
    return hashes
