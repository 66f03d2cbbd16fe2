"""The facts and the evidence that a host hands to the evaluator. None of them claims a status."""

from decimal import Decimal
from enum import StrEnum
from typing import Annotated, Literal

from pydantic import Field

from certification.breaks import Breaks
from certification.closings import GuardedDelivery, PeriodFacts, Settled
from certification.disclosures import Note, Removal
from certification.governance import Authorities, Definition, Definitions, Envelope, Registry
from certification.policy import Policy
from certification.values import (
    OMITTED_IF_EMPTY,
    Count,
    Criticality,
    GateKind,
    GateRole,
    Name,
    Number,
    PublicKey,
    Quantity,
    Record,
    Sha256,
    Tier,
    Timestamp,
    Unordered,
    Value,
    Version,
    digest,
    short_hash,
)


class Subject(Value):
    """One exact state of a table (id and version), or of a file or folder (hash)."""

    name: Name
    table_id: Name | None = None
    version: Count | None = None
    file_hash: Name | None = None
    definition_hash: Name | None = None

    @property
    def pinned(self) -> bool:
        """Whether it names one exact state."""
        has_table_version = self.table_id is not None and self.version is not None
        return has_table_version or self.file_hash is not None

    @property
    def state(self) -> str:
        """Short enough to read; a bundle has the whole of each hash."""
        parts = []
        if self.version is not None:
            parts.append(f"version {self.version}")
        hashes = {"table": self.table_id, "content": self.file_hash, "definition": self.definition_hash}
        for name, value in hashes.items():
            if value:
                parts.append(f"{name} {short_hash(value)}")
        return ", ".join(parts)


# Names one version of a metric contract.
class ContractRef(Value):
    id: Name
    version: Version

    def __str__(self) -> str:
        return f"{self.id}@{self.version}"


class MetricContract(Record):
    """The grain, measures and calculation that an SME approves."""

    id: Name
    version: Version
    grain: Unordered[Name]
    measures: Unordered[Name]
    definition_hash: Sha256
    """Of the whole definition: expressions, filters, labels and units. Its SQL stays out of bundles."""
    tolerances: dict[str, Quantity] = Field(default={})
    """By check. They apply once approved, and only where the policy lets a contract set them."""

    @property
    def ref(self) -> ContractRef:
        return ContractRef(id=self.id, version=self.version)

    @property
    def content_hash(self) -> str:
        """What an approval is bound to."""
        return digest(self)


class Product(Record):
    """A consumer asset and who answers for it. Facts that are unknown stay empty, and cost it T1."""

    id: Name
    purpose: str = ""
    owner: str = ""
    steward: str = ""
    domain: str = ""
    criticality: Criticality
    classification: str = ""
    grain: Unordered[Name] = ()
    sources: Unordered[Name] = ()
    """Where the lineage starts: every gate's `upstream` that is no gate's `downstream`."""
    consumer: str = ""
    """Where it ends: the `downstream` of the consumer gate."""
    required_gates: Unordered[Name] = ()
    """The ids of all its gates."""
    audiences: dict[str, str] = Field(default={})
    """Each audience with a hash of its row and column rules."""
    metric_contract: ContractRef | None = None
    definition_hash: Sha256
    synthetic: bool = False
    calculation: Annotated[Definitions, OMITTED_IF_EMPTY] = {}
    """Every definition that can change one of its figures. An approval must cover them all."""
    rules: Annotated[Definitions, OMITTED_IF_EMPTY] = {}
    """Its calendars, quality rules and tolerances, which the registry pins."""

    @property
    def subject(self) -> Subject:
        """What a product-wide check result must name among its subjects."""
        return Subject(name=f"product:{self.id}", definition_hash=self.definition_hash)


class Balance(Value):
    """Where the rows, or the money, that entered an edge went."""

    incoming: Number
    published: Number
    quarantined: Number = Decimal(0)
    repeated: Number = Decimal(0)
    superseded: Number = Decimal(0)
    filtered: Number = Decimal(0)


class Amounts(Record):
    """An edge's balance for each money column. A total can give a row away, so this is an artifact."""

    columns: dict[str, Balance]
    """By column, and as `balance (EUR)` by currency where a column names its currency column."""
    removals: Annotated[dict[Sha256, dict[str, Number]], OMITTED_IF_EMPTY] = {}
    """The money of each of the edge's removals, by its id, under the same names."""


class Gate(Record):
    """One edge of the lineage, with the state of both ends when the run pinned them."""

    id: Name
    kind: GateKind
    role: GateRole | None = None
    """Set on the edges of models and reconciliations, which need other checks than their kind does."""
    upstream: Name
    downstream: Name
    owner: str = ""
    allow_empty: bool = False
    upstream_subject: Subject | None = None
    """Named as `upstream`; absent if it was never built."""
    downstream_subject: Subject | None = None
    """Named as `downstream`; absent if it was never built."""
    balance: Balance | None = None
    """In rows."""
    amounts: Sha256 | None = None
    """The artifact that holds this edge's `Amounts` as JSON."""
    other_consumers: Unordered[Name] = ()
    """Other products that depend on this edge; they are named in a finding's impact."""

    @property
    def checked_as(self) -> GateKind | GateRole:
        """What the policy's checks know it by."""
        return self.role or self.kind

    @property
    def subjects(self) -> list[Subject]:
        """The states of those ends that were built, the upstream first."""
        return [end for end in (self.upstream_subject, self.downstream_subject) if end is not None]


class Artifact(Record):
    """Immutable evidence. A host lists only artifacts whose bytes it has just written or checked."""

    sha256: Sha256
    kind: Name
    uri: Name
    producer: Name
    observed_at: Timestamp


class CheckResult(Record):
    """One measurement. The evaluator adds the tolerance and the status, in a `CheckOutcome`."""

    check: Name
    gate: Name | None = None
    """Absent for a check that is made once for the product."""
    observed: Quantity | None = None
    """Passes when at most the tolerance. Absent when the control could not run."""
    cause: str = ""
    """Why the control could not run."""
    examined: Count = 0
    detail: str = ""
    """A short sentence with no row values."""
    observed_at: Timestamp
    """Not later than the evaluation time."""
    valid_until: Timestamp | None = None
    """When a passing result stops being true by itself, such as the next delivery's deadline."""
    subjects: Unordered[Subject] = ()
    """The gate's downstream subject, and its upstream if the policy says `both_ends`; or the product's."""
    control_hash: Name
    """Of the code that measured it, and of the definitions that it measured."""
    query_hash: Sha256 | None = None
    """Of the SQL that its measurement ran, or of its code where that ran none."""
    parameters: dict[str, str] = Field(default={})
    window: str = ""
    failures: Annotated[Unordered[Name], OMITTED_IF_EMPTY] = ()
    """A short hash of each thing that fails. An exception covers these and no others."""
    awaited_until: Timestamp | None = None
    """Until then, what fails is only a load that has not run yet, and is still in time."""
    owner: str = ""
    """If empty, the gate's owner or the product's."""
    artifacts: Unordered[Sha256] = ()


class TriggerKind(StrEnum):
    CODE = "code"
    PACKAGES = "packages"
    CONFIGURATION = "configuration"
    SOURCE_REVISION = "source_revision"
    SCHEMA = "schema"
    LINEAGE = "lineage"
    DATA_VERSION = "data_version"
    SEMANTIC_MODEL = "semantic_model"
    SECURITY = "security"
    METRIC_CONTRACT = "metric_contract"
    APPROVAL = "approval"
    EXCEPTION = "exception"
    OWNER = "owner"
    POLICY = "policy"
    DEADLINE = "deadline"
    SLO_BREACH = "slo_breach"
    ANOMALY = "anomaly"
    FAILED_RUN = "failed_run"
    FAILED_BACKFILL = "failed_backfill"
    INCIDENT = "incident"
    MONITORING = "monitoring"


Fingerprint = dict[TriggerKind, dict[str, str]]
"""All that a decision depends on: for each kind of trigger, a short string or hash by subject."""


class RecertificationTrigger(Record):
    """A change or an event that reopens a decision."""

    kind: TriggerKind
    subject: str
    before: str | None = None
    after: str | None = None
    detected_at: Timestamp


class OpsMark(Value):
    """What an ops table held of one dataset. The next run looks whether it still does."""

    table: Name
    dataset: Name
    until: Timestamp
    """The time of the last entry that it covers."""
    entries_hash: Sha256 | None = None
    """Absent where all that is known is that there were some."""
    taken_at: Timestamp
    missed_at: Timestamp | None = None
    """When a run first found these entries gone or changed."""


class Run(Record):
    """The versions under which the evidence was collected, and why."""

    id: Name
    started_at: Timestamp
    policy_id: Name
    policy_version: Version
    agent_id: Name
    """The program that collected the evidence."""
    agent_version: Version
    code_revision: Name
    manifest_hash: Sha256
    semantic_model_version: Version
    evaluator_version: Literal["1", "2"] | None = None
    """The evaluator that is to decide. Without it, that is the first."""
    fingerprint: Fingerprint = Field(default={})
    triggers: Unordered[RecertificationTrigger] = ()
    ops_marks: Annotated[Unordered[OpsMark], OMITTED_IF_EMPTY] = ()


class Gap(Value):
    """An input that the host could not resolve, such as a governance file that does not parse."""

    cause: Name
    tier: Tier = Tier.T1
    """The tier that cannot be proven without it."""


class EarlierReading(Value):
    """Live deliveries that another contract than today's loaded. Their rows stay as they were read."""

    dataset: Name
    files: Name
    """The first few, in words."""
    definition: Definition


class FirstUse(Value):
    """What a record that does not say what it covers was first used for. It covers that from then on."""

    definitions: Annotated[Definitions, OMITTED_IF_EMPTY] = {}
    """For an approval or a registry entry of format 1."""
    failures: Annotated[Unordered[Name], OMITTED_IF_EMPTY] = ()
    """For an exception of format 1, or one that was signed before its check failed."""
    under_evaluator_1: Annotated[bool, OMITTED_IF_EMPTY] = False
    """Whether that evaluator applied the exception. It then stands, although its signer owns the gate."""


class EvaluationInput(Record):
    """Everything that a decision rests on, apart from the time."""

    run: Run
    product: Product
    gates: Unordered[Gate]
    results: Unordered[CheckResult] = ()
    artifacts: Unordered[Artifact] = ()
    metric_contract: MetricContract | None = None
    policy: Policy
    authorities: Authorities = Authorities()
    registry: Registry | None = None
    registry_envelope: Envelope | None = None
    """The registry as the trust root signed it."""
    trust_root: PublicKey | None = None
    records: Unordered[Envelope] = ()
    """What people signed. Records about other products are ignored."""
    gaps: Unordered[Gap] = ()
    removals: Annotated[Unordered[Removal], OMITTED_IF_EMPTY] = ()
    notes: Annotated[Unordered[Note], OMITTED_IF_EMPTY] = ()
    breaks: Annotated[Unordered[Breaks], OMITTED_IF_EMPTY] = ()
    """One entry for each reconciliation in the lineage."""
    earlier_readings: Annotated[Unordered[EarlierReading], OMITTED_IF_EMPTY] = ()
    first_uses: Annotated[dict[Sha256, FirstUse], OMITTED_IF_EMPTY] = {}
    """By the id of the record, or the hash of the registry entry."""
    periods: PeriodFacts | None = None
    signoffs: Annotated[Unordered[GuardedDelivery], OMITTED_IF_EMPTY] = ()
    settled: Settled | None = None
    """As the decision before this one has it."""
