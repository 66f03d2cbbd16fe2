"""What the evaluator concludes."""

import re
from collections import Counter
from datetime import datetime
from enum import StrEnum
from typing import Annotated

from certification.breaks import BreaksOutcome
from certification.closings import DeliveryOutcome, PeriodOutcome, Settled
from certification.disclosures import Note, RemovalOutcome
from certification.governance import Approval, PolicyException
from certification.records import Balance, ContractRef, RecertificationTrigger, Subject
from certification.values import (
    OMITTED_IF_EMPTY,
    Count,
    GateKind,
    GateRole,
    Quantity,
    Record,
    Sha256,
    Tier,
    Timestamp,
    Value,
    Verdict,
)

# Two values of `ExceptionRef.state`. Any other is the code of a finding.
STATE_APPLIED = "applied"
STATE_UNUSED = "unused"

# `catalog.schema.table`. A landing folder has the name of its table, with `landing.` before it.
_QUALIFIED_NAME = re.compile(r"^(?P<landing>landing\.)?\w+\.\w+\.(?P<table>\w+)$")


# Qualifies how far a decision can be trusted. `narrative.LABEL_MEANINGS` explains each.
class Label(StrEnum):
    SELF_ATTESTED = "SELF-ATTESTED"
    ROOT_ATTESTED = "ROOT-ATTESTED"
    SELF_APPROVED = "SELF-APPROVED"
    SYNTHETIC = "SYNTHETIC"


# Of one check, the worst first.
class Status(StrEnum):
    FAILED = "failed"
    NOT_PROVEN = "not_proven"
    EXPIRED = "expired"
    CONDITIONAL = "conditional"
    NOTED = "noted"
    PASSED = "passed"


class Finding(Value):
    """One reason why a product is not simply proven."""

    code: str
    verdict: Verdict
    """The verdict that this finding alone would give."""
    tier: Tier | None = None
    """The tier that it stands in the way of."""
    gate: str | None = None
    check: str
    message: str
    expected: str
    observed: str
    owner: str
    impact: tuple[str, ...]
    remedy: str


class CheckOutcome(Value):
    """A required check, with the status that the evaluator derived for it."""

    check: str
    gate: str | None = None
    tier: Tier
    status: Status
    code: str | None = None
    counts: str
    observed: Quantity | None = None
    tolerance: Quantity
    examined: Count | None = None
    detail: str
    observed_at: Timestamp | None = None
    owner: str
    artifacts: tuple[Sha256, ...]


# One gate, with the tier and the verdict that it reached.
class GateDecision(Value):
    id: str
    kind: GateKind
    role: GateRole | None = None
    upstream: str
    downstream: str
    owner: str
    tier: Tier
    """With the product-wide checks, which count on every gate."""
    verdict: Verdict
    own_tier: Tier
    """From this gate's checks alone; it shows where in the chain a fault lies."""
    own_verdict: Verdict
    upstream_subject: Subject | None = None
    downstream_subject: Subject | None = None
    balance: Balance | None = None
    amounts: Sha256 | None = None


# The approval that a decision rests on, with the id by which it can be revoked.
class ApprovalRef(Value):
    id: Sha256
    record: Approval


# An exception for the product, with what became of it.
class ExceptionRef(Value):
    id: Sha256
    record: PolicyException
    state: str
    """`applied`, `unused`, or the code of the finding that says why it gives no relief."""


# When something that a decision rests on runs out.
class Deadline(Value):
    at: Timestamp
    reason: str


class Decision(Record):
    """A product's tier and verdict, with every reason and the versions that they were derived under."""

    product: str
    purpose: str
    owner: str
    consumer: str
    run_id: str
    evaluated_at: Timestamp
    valid_until: Timestamp
    deadlines: tuple[Deadline, ...]
    """Earliest first; the first one ends the decision's validity."""
    tier: Tier
    tier_without_exceptions: Tier
    target_tier: Tier
    verdict: Verdict
    """As decided. A reader shows `verdict_at(now)`."""
    labels: tuple[Label, ...]
    gates: tuple[GateDecision, ...]
    """From the sources to the consumer."""
    checks: tuple[CheckOutcome, ...]
    findings: tuple[Finding, ...]
    """Those that decide the verdict, worst first."""
    beyond_target: tuple[Finding, ...]
    """Those that only withhold a tier above the target."""
    notes: Annotated[tuple[Note, ...], OMITTED_IF_EMPTY] = ()
    removals: Annotated[tuple[RemovalOutcome, ...], OMITTED_IF_EMPTY] = ()
    """In the order of their gates."""
    reconciliations: Annotated[tuple[BreaksOutcome, ...], OMITTED_IF_EMPTY] = ()
    periods: Annotated[tuple[PeriodOutcome, ...], OMITTED_IF_EMPTY] = ()
    """The earliest first."""
    signoffs: Annotated[tuple[DeliveryOutcome, ...], OMITTED_IF_EMPTY] = ()
    """The live deliveries of the sources that need signatures."""
    settled: Settled | None = None
    metric_contract: ContractRef | None = None
    metric_contract_hash: Sha256 | None = None
    approval: ApprovalRef | None = None
    exceptions: tuple[ExceptionRef, ...]
    triggers: tuple[RecertificationTrigger, ...]
    policy_id: str
    policy_version: str
    policy_hash: Sha256
    evaluator_version: str
    agent_id: str
    agent_version: str
    code_revision: str
    manifest_hash: Sha256
    semantic_model_version: str
    topology_hash: Sha256

    def lapsed(self, now: datetime) -> bool:
        """Whether its validity has ended."""
        return now >= self.valid_until

    def verdict_at(self, now: datetime) -> Verdict:
        """A decision past its validity reads as EXPIRED, whether or not anything ran since."""
        if self.lapsed(now):
            return Verdict.EXPIRED
        return self.verdict

    def gate_verdict_at(self, gate: GateDecision, now: datetime) -> Verdict:
        if self.lapsed(now):
            return Verdict.EXPIRED
        return gate.verdict

    @property
    def short_names(self) -> dict[str, str]:
        """Each end of a gate without its catalog and schema, where that is unambiguous."""
        names = {gate.upstream for gate in self.gates} | {gate.downstream for gate in self.gates}
        short = {name: _QUALIFIED_NAME.sub(r"\g<landing>\g<table>", name) for name in names}
        uses = Counter(short.values())
        ambiguous = {name: name for name in names if uses[short[name]] > 1}
        return short | ambiguous

    @property
    def records_relied_on(self) -> set[str]:
        """The ids of the approval, the applied exceptions, and the signatures on rows, files and periods."""
        record_ids = {exception.id for exception in self.exceptions if exception.state == STATE_APPLIED}
        record_ids |= {removal.record for removal in self.removals if removal.record}
        record_ids |= {signature.id for delivery in self.signoffs for signature in delivery.signatures}
        for period in self.periods:
            record_ids |= {signature.id for each in period.revisions for signature in each.signatures}
        if self.approval:
            record_ids.add(self.approval.id)
        return record_ids

    @property
    def next_tier_needs(self) -> tuple[Finding, ...]:
        """What stands between the product and the tier above its own."""
        next_tier = self.tier.above
        if next_tier is None:
            return ()
        findings = (*self.findings, *self.beyond_target)
        return tuple(finding for finding in findings if finding.tier is next_tier)

    @property
    def weakest_gate(self) -> GateDecision | None:
        """The first gate whose own checks give the verdict. None for a PASS, or if no gate is the cause."""
        if self.verdict is Verdict.PASS:
            return None
        weak = [gate for gate in self.gates if gate.own_verdict is self.verdict]
        return min(weak, key=lambda gate: gate.own_tier, default=None)
