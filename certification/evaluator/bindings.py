"""Whether a signed record or the registry is about what is there now: these definitions, these failures."""

from collections.abc import Iterator

from certification import definitions
from certification.decision import Finding
from certification.evaluator.case import Case, Defect
from certification.evaluator.checks import Check
from certification.evaluator.codes import Code
from certification.evaluator.grants import Flaw
from certification.governance import Approval, PolicyException
from certification.signatures import Statement
from certification.values import Tier, digest, quantity


def calculation_flaws(case: Case, statement: Statement[Approval]) -> Iterator[Flaw]:
    approved = statement.record.calculation or case.first_use(statement.id).definitions
    if changes := definitions.changes(approved, case.product.calculation):
        reason = f"is for another calculation. Since then, {definitions.in_brief(changes)}"
        yield Flaw("MISMATCH", reason, "the approved definitions", quantity(len(changes), "change"))


def unregistered_rules(case: Case) -> Iterator[Finding]:
    """A product that aims lower may change its rules freely, unless a trust root vouches for them."""
    registry = case.given.registry
    if registry is None or case.product.id not in registry.products:
        return
    if case.target < Tier.T3 and case.given.trust_root is None:
        return
    entry = registry.products[case.product.id]
    registered = entry.rules or case.first_use(digest(entry)).definitions
    if changes := definitions.changes(registered, case.product.rules):
        message = f"The rules changed since they were registered: {definitions.in_brief(changes)}."
        defect = Defect(Code.REGISTRY_MISMATCH, message, "as registered", quantity(len(changes), "change"))
        yield case.finding("registration.registry", defect, tier=Tier.T1)


def failure_flaws(case: Case, check: Check, statement: Statement[PolicyException]) -> Iterator[Flaw]:
    """A result that names nothing, such as a rate, is covered by the bound alone."""
    assert check.result, "Only a measured failure can be excepted."
    covered = statement.record.failures or case.first_use(statement.id).failures
    if uncovered := set(check.result.failures) - set(covered):
        observed = f"{len(uncovered)} of {len(check.result.failures)} are others"
        yield Flaw("EXCEEDED", "was granted for other failures", "only those that it names", observed)
