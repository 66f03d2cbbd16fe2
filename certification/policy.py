"""The policy: which checks each gate needs for each tier, and how much deviation they allow."""

from decimal import Decimal
from enum import StrEnum
from itertools import combinations
from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from certification.values import (
    Count,
    Criticality,
    Duration,
    GateKind,
    GateRole,
    Name,
    Quantity,
    Record,
    Tier,
    Unordered,
    Value,
    Version,
)

CheckName = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]*\.[a-z][a-z0-9_]*$")]
# Run history, monitoring, alert routing and incident response: T4 needs separate proof of each.
ASSURANCE_DUTIES = 4

_SIGNATORIES = {Criticality.LOW: 1, Criticality.MEDIUM: 1, Criticality.HIGH: 2, Criticality.CRITICAL: 2}


def family(check: str) -> str:
    """The part of a check's name before the dot: `movement` for `movement.records`."""
    return check.partition(".")[0]


class Failure(StrEnum):
    """What it means when a check's observed value is over its tolerance."""

    FAULT = "fault"
    BREACH = "breach"
    UNPROVEN = "unproven"


# What the policy asks of one check.
class CheckRule(Value):
    tier: Tier = Field(description="The lowest tier that needs this check.")
    gates: Unordered[GateKind | GateRole] = Field(
        default=(),
        description="The kinds and roles of gate that need it. With none, it is made once for the product.",
    )
    counts: Name = Field(description="What the observed value counts.")
    tolerance: Quantity = Field(default=Decimal(0), description="The largest observed value that passes.")
    contract_tolerance: bool = Field(
        default=False, description="Whether an approved metric contract may set the tolerance instead."
    )
    failure: Failure = Field(
        description="fault: the data or access is wrong, which blocks at any target tier. "
        "breach: blocks up to the target tier. unproven: shows only that proof is lacking."
    )
    artifacts: Unordered[Name] = Field(min_length=1, description="The artifact kinds that may prove it.")
    needs_rows: bool = Field(default=False, description="Whether examining nothing proves nothing.")
    both_ends: bool = Field(
        default=False, description="Whether it must have measured the gate's upstream as well."
    )
    blocking: bool = Field(
        default=True,
        exclude_if=lambda blocking: blocking,
        description="If false, a failure is only a note on the decision.",
    )
    remedy: Name = Field(description="What the owner should do when it fails.")


class Operations(Value):
    window: Duration = Field(description="How far back the run history is judged.")
    min_runs: Count = Field(
        ge=1, description="Rates divide by at least this many runs, so one early mishap is not a trend."
    )
    max_runtime: Duration = Field(description="A run that takes longer counts as slow.")
    freshness: Duration = Field(description="How old the last delivery may be, unless its contract says.")
    anomaly_threshold: Quantity = Field(
        description="A delivery is an anomaly when its size is off the recent median by more than this share."
    )


class Assurance(Value):
    monitor_recency: Duration = Field(description="Monitoring counts while its last result is this recent.")
    drill_max_age: Duration = Field(description="How long an exercised incident counts.")
    open_incident_withholds: Tier = Field(description="The tier that is not proven during an incident.")


class Exceptions(Value):
    max_tier: Tier = Field(description="The highest tier that can rest on an exception.")
    max_length: Duration = Field(description="The longest time for which an exception can be approved.")
    on_expiry: Literal["block", "downgrade"] = Field(
        description="Whether a failure whose exception ran out is BLOCKED or EXPIRED."
    )


class Policy(Record):
    """The rules under which products are certified."""

    id: Name = Field(description="The policy's name.")
    version: Version = Field(description="Exceptions are bound to this; raise it when the rules change.")
    continues: Name | None = Field(
        default=None, description="An earlier policy, as `id@version`, whose exceptions count under this one."
    )
    targets: dict[Criticality, Tier] = Field(description="The tier that each criticality must reach.")
    required_gates: Unordered[GateKind] = Field(
        min_length=1, description="The kinds of gate that every path from a source must pass."
    )
    blocked: dict[str, Name] = Field(default={}, description="Products blocked by name, with the reason.")
    decision_max_age: Duration = Field(description="How long a decision is valid at most.")
    evidence_max_age: Duration = Field(description="How long a measurement of unchanged data is reused.")
    approval_max_length: Duration = Field(description="The longest time for which an SME can approve.")
    self_approval: Literal["label", "forbid"] | None = Field(
        default=None,
        description="Whether an approval by the product's owner is labelled SELF-APPROVED, or refused.",
    )
    # Left out while it is the default, since registries pin the bytes of policies that had no such key.
    signatories: dict[Criticality, Annotated[int, Field(ge=1, le=20)]] = Field(
        default=_SIGNATORIES,
        exclude_if=lambda signatories: signatories == _SIGNATORIES,
        description="How many people close a period, for each criticality.",
    )
    exceptions: Exceptions = Field(description="The limits on exceptions.")
    operations: Operations = Field(description="How runs and deliveries are judged.")
    assurance: Assurance = Field(description="How monitoring and incidents are judged.")
    source_revisions: dict[str, str] = Field(
        default={}, description="Named revisions of source systems; a change to one reopens certification."
    )
    checks: dict[CheckName, CheckRule] = Field(description="The required checks, by `family.name`.")

    def checks_for(self, kind: GateKind | GateRole | None) -> dict[str, CheckRule]:
        """The checks that a kind or role of gate needs or, for None, those made once for the product."""
        rules = sorted(self.checks.items())
        if kind is None:
            return {name: rule for name, rule in rules if not rule.gates}
        return {name: rule for name, rule in rules if kind in rule.gates}

    @field_validator("signatories")
    @classmethod
    def _over_the_defaults(cls, signatories: dict[Criticality, int]) -> dict[Criticality, int]:
        return _SIGNATORIES | signatories

    @model_validator(mode="after")
    def _every_criticality_has_a_target(self) -> Self:
        for criticality in Criticality:
            if self.targets.get(criticality, Tier.T0) is Tier.T0:
                raise ValueError(f"targets: {criticality} needs a tier from T1 to T4")
        return self

    @model_validator(mode="after")
    def _no_tier_is_free(self) -> Self:
        tiers = {rule.tier for rule in self.checks.values() if rule.blocking}
        if tiers != set(Tier) - {Tier.T0}:
            raise ValueError("checks: each tier from T1 to T4 needs a check, and T0 can have none")
        for kind in GateKind:
            if not any(rule.tier is Tier.T2 and rule.blocking for rule in self.checks_for(kind).values()):
                raise ValueError(f"checks: {kind} needs at least one T2 check")
        return self

    @model_validator(mode="after")
    def _assurance_duties_are_separate(self) -> Self:
        blocking = {name: rule for name, rule in self.checks.items() if rule.blocking}
        duties = [set(rule.artifacts) for name, rule in blocking.items() if family(name) == "assurance"]
        share_a_kind = any(first & second for first, second in combinations(duties, 2))
        if len(duties) < ASSURANCE_DUTIES or share_a_kind:
            raise ValueError("checks: four assurance checks are needed, each with its own artifact kind")
        return self
