"""A synthetic host whose product is fully proven, at T4. Each test breaks one fact."""

import copy
import hashlib
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import yaml
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from certification import Decision, EvaluationInput, Policy, evaluate, seal
from certification.breaks import BREAKS_CHECK, Break, Breaks
from certification.disclosures import Removal
from certification.evaluator import VERSION
from certification.governance import (
    Approval,
    Authorities,
    Authority,
    Definition,
    Envelope,
    Incident,
    PolicyException,
    RemovalConsent,
    Revocation,
    Role,
)
from certification.records import (
    Artifact,
    Balance,
    CheckResult,
    FirstUse,
    Gate,
    MetricContract,
    Product,
    Run,
    Subject,
)
from certification.signatures import open_envelope, public_key, sign
from certification.topology import register
from certification.values import GateKind, GateRole, document, sha256

NOW = datetime(2031, 3, 4, 9, 0, tzinfo=UTC)
TICK = timedelta(microseconds=1)
MINUTE = timedelta(minutes=1)
HOUR = timedelta(hours=1)
DAY = timedelta(days=1)

# The holders of keys.
SME = "sme@synthetic.example"
AUTHORITY = "policy@synthetic.example"
OWNER = "owner@synthetic.example"
AGENT = "agent:synthetic"
HOST = "host:synthetic"
ROOT = "root:synthetic"
# Each is made from its name, so that a signed record has the same bytes in every run.
KEYS = {
    name: Ed25519PrivateKey.from_private_bytes(hashlib.sha256(name.encode()).digest())
    for name in (SME, AUTHORITY, OWNER, AGENT, HOST, ROOT)
}

PRODUCT = "deposits_report"
REPORT = "reports/deposits"
BRONZE = "main.banking.accounts_bronze"
SILVER = "main.banking.accounts_silver"
GOLD = "main.banking.deposits_gold"
RECONCILED = "main.banking.books_gold"

# The ids of the gates.
SOURCE = "landing.accounts->accounts_bronze"
STAGING = "accounts_bronze->accounts_silver"
MART = "accounts_silver->deposits_gold"
CONSUMER = "deposits_gold->reports/deposits"
BREAKS = "books_gold->reports/deposits"

# What `outcome` gives for a host that is proven.
PASS = ("T4", "PASS", set())


def hashed(text: str) -> str:
    return sha256(text.encode())


@cache
def default_policy() -> Policy:
    text = files("medallion_assets.contracts").joinpath("default_policy.yaml").read_text("utf-8")
    return Policy.model_validate(yaml.safe_load(text))


@cache
def small_policy() -> Policy:
    text = Path(__file__).with_name("small_policy.yaml").read_text("utf-8")
    return Policy.model_validate(yaml.safe_load(text))


def definition(**text: str) -> Definition:
    return Definition(hash=hashed(repr(sorted(text.items()))), text=text)


CALCULATION = {"accounts_silver": definition(filter="open"), "deposits": definition(measure="sum(balance)")}
RULES = {"accounts_bronze": definition(calendar="weekdays", not_null="currency")}
DISMISSAL = Removal(
    id=hashed("three rows"),
    gate=STAGING,
    kind="dismissed",
    rows=3,
    reason="They are synthetic.",
    file="accounts.csv",
    needs_signature=True,
)


def merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """`base` with the changes laid over it, at any depth."""
    result = dict(base)
    for key, value in changes.items():
        if isinstance(base.get(key), dict):
            result[key] = merged(base[key], value)
        else:
            result[key] = value
    return result


def changed(record: Any, **changes: Any) -> Any:
    """A copy of the record with other values, validated again."""
    return type(record).model_validate(dict(record) | changes)


def id_of(envelope: Envelope) -> str:
    return open_envelope(envelope).id


def forged(envelope: Envelope) -> Envelope:
    """The same record, under a signature that does not hold."""
    signature = changed(envelope.signatures[0], sig="AAAA")
    return changed(envelope, signatures=[signature])


def subject(name: str, version: int = 7) -> Subject:
    """The state of a table if the name is in the catalog `main`, and otherwise of a file."""
    if name.startswith("main."):
        return Subject(name=name, table_id=hashed(name)[:32], version=version, definition_hash=hashed(name))
    return Subject(name=name, file_hash=hashed(f"{name}{version}"))


def gate(kind: GateKind, upstream: str, downstream: str) -> Gate:
    return Gate(
        id=f"{upstream}->{downstream}".replace("main.banking.", ""),
        kind=kind,
        upstream=upstream,
        downstream=downstream,
        owner="team:ingestion" if kind is GateKind.SOURCE_TO_STAGING else "team:analytics",
        upstream_subject=subject(upstream),
        downstream_subject=subject(downstream),
        balance=Balance(incoming=1250, published=1200, repeated=50),
    )


def branch(source: str) -> list[Gate]:
    """The three gates from one source to Gold."""
    bronze, silver = f"main.banking.{source}_bronze", f"main.banking.{source}_silver"
    return [
        gate(GateKind.SOURCE_TO_STAGING, f"landing.{source}", bronze),
        gate(GateKind.STAGING_TO_INTERMEDIATE, bronze, silver),
        gate(GateKind.INTERMEDIATE_TO_MART, silver, GOLD),
    ]


class Simulator:
    """Holds the parts of an `EvaluationInput` as attributes, for a test to change before it decides."""

    def __init__(
        self,
        criticality: str = "high",
        sources: tuple[str, ...] = ("accounts",),
        now: datetime = NOW,
        policy: Policy | None = None,
    ) -> None:
        self.now = now
        self.policy = policy or default_policy()
        self.gates: list[Gate] = []
        for source in sources:
            self.gates += branch(source)
        self.gates.append(gate(GateKind.MART_TO_CONSUMER, GOLD, REPORT))
        self.contract = MetricContract(
            id="deposits",
            version="2",
            grain=("region",),
            measures=("balance",),
            definition_hash=hashed("sum"),
        )
        self.product = self._product(criticality, sources)
        self.authorities = self._authorities()
        self.run = self._run()
        # Fields of the input that are set outright.
        self.extra: dict[str, Any] = {}
        self.blobs: dict[str, bytes] = {}
        self.artifacts: dict[str, Artifact] = {}
        self.results: dict[tuple[str | None, str], CheckResult] = {}
        self.duplicates: list[CheckResult] = []
        self.measure_all()
        self.approvals = [self.approval()]
        self.drill = [self.incident(event) for event in ("opened", "acknowledged", "resolved")]
        self.records: list[Envelope] = []
        self.register()
        self._last_decided: tuple[EvaluationInput, datetime, Decision] | None = None

    def copy(self) -> "Simulator":
        """One that can be changed by itself. The records are frozen, so only their containers are copied."""
        other = copy.copy(self)
        for name, value in vars(self).items():
            if isinstance(value, list | dict):
                setattr(other, name, value.copy())
        return other

    def _product(self, criticality: str, sources: tuple[str, ...]) -> Product:
        return Product(
            id=PRODUCT,
            purpose="Synthetic deposit balances by region",
            owner="team:finance",
            steward="steward@synthetic.example",
            domain="deposits",
            criticality=criticality,
            grain=("region",),
            sources=tuple(f"landing.{source}" for source in sources),
            consumer=REPORT,
            required_gates=tuple(edge.id for edge in self.gates),
            audiences={"board": hashed("all"), "north": hashed("north only")},
            metric_contract=self.contract.ref,
            definition_hash=hashed("product"),
            synthetic=True,
        )

    def _authorities(self) -> Authorities:
        # The agent and the host hold the roles of all three, so that only their kind stands in their way.
        holders = {
            SME: ("human", [Role.SME]),
            AUTHORITY: ("human", [Role.POLICY_AUTHORITY]),
            OWNER: ("human", [Role.OWNER]),
            AGENT: ("agent", [Role.SME, Role.POLICY_AUTHORITY, Role.OWNER]),
            HOST: ("host", [Role.SME, Role.POLICY_AUTHORITY, Role.OWNER]),
        }
        return Authorities(
            authorities=[
                Authority(
                    identity=name,
                    kind=kind,
                    roles=roles,
                    public_key=public_key(KEYS[name]),
                    domain="deposits",
                )
                for name, (kind, roles) in holders.items()
            ]
        )

    def _run(self) -> Run:
        return Run(
            id="synthetic-run",
            started_at=self.now - MINUTE,
            evaluator_version=VERSION,
            policy_id=self.policy.id,
            policy_version=self.policy.version,
            agent_id="simulator",
            agent_version="1",
            code_revision="synthetic",
            manifest_hash=hashed("manifest"),
            semantic_model_version=hashed("model")[:12],
        )

    def measure_all(self) -> None:
        """Gives every required check a passing result, for the gates as they are now."""
        self.results.clear()
        for edge in self.gates:
            self._measure(edge.id, edge.checked_as, edge.subjects)
        self._measure(None, None, [self.product.subject])

    def _measure(self, place: str | None, kind: GateKind | GateRole | None, subjects: list[Subject]) -> None:
        for check, rule in self.policy.checks_for(kind).items():
            artifact_kind = rule.artifacts[0]
            self.results[place, check] = CheckResult(
                check=check,
                gate=place,
                observed=0,
                examined=1200,
                observed_at=self.now - MINUTE,
                subjects=subjects,
                control_hash=hashed(check)[:12],
                artifacts=(self.artifact(f"{place} {artifact_kind}", artifact_kind),),
            )

    def artifact(self, content: str, kind: str) -> str:
        """Adds an artifact, and returns its hash."""
        name = hashed(content)
        self.blobs[name] = content.encode()
        self.artifacts[name] = Artifact(
            sha256=name,
            kind=kind,
            uri=f"evidence:{name}",
            producer="simulator",
            observed_at=self.now - MINUTE,
        )
        return name

    def register(self) -> None:
        self.registry = register([(self.product, self.gates)], self.policy, self.authorities)

    def use_evaluator(self, version: str | None) -> None:
        self.run = changed(self.run, evaluator_version=version)

    def define(self) -> None:
        """Gives the product a calculation and rules, approved and registered. Format 1 had neither."""
        self.set_product(calculation=CALCULATION, rules=RULES)
        self.approvals = [self.approval()]
        self.register()

    def redeclare(self, gates: list[Gate]) -> None:
        """Makes another lineage the registered and measured one, so that only its shape is at fault."""
        self.gates = gates
        self.set_product(required_gates=[edge.id for edge in gates])
        self.register()
        self.measure_all()

    def add_gates_with_roles(self) -> None:
        """A model that feeds the mart, and a reconciliation of that model with Silver."""
        model = "main.banking.book_silver"
        edges = [
            (GateKind.STAGING_TO_INTERMEDIATE, GateRole.MODEL_INPUT, SILVER, model),
            (GateKind.STAGING_TO_INTERMEDIATE, GateRole.MODEL_LOOKUP, BRONZE, model),
            (GateKind.INTERMEDIATE_TO_MART, None, model, GOLD),
            (GateKind.INTERMEDIATE_TO_MART, GateRole.RECONCILIATION_SIDE, model, RECONCILED),
            (GateKind.INTERMEDIATE_TO_MART, GateRole.RECONCILIATION_SIDE, SILVER, RECONCILED),
            (GateKind.MART_TO_CONSUMER, GateRole.RECONCILIATION_BREAKS, RECONCILED, REPORT),
        ]
        added = [changed(gate(kind, start, end), role=role) for kind, role, start, end in edges]
        self.redeclare([*self.gates, *added])

    def set_breaks(self, **differences: Any) -> None:
        """The reconciliation's breaks, by their groups."""
        self.set_result(BREAKS, BREAKS_CHECK, observed=len(differences))
        listed = [Break(group=group, difference=amount) for group, amount in differences.items()]
        found = Breaks(
            dataset=RECONCILED,
            gate=BREAKS,
            count=len(listed),
            sums={"EUR": sum(abs(each.difference) for each in listed)} if listed else {},
            since=self.now - 3 * DAY - HOUR if listed else None,
            artifact=self.results[BREAKS, BREAKS_CHECK].artifacts[0],
            listed=listed,
        )
        self.extra["breaks"] = [found]

    def trust_root(self) -> None:
        """Has the trust root sign the registry as it is now."""
        self.extra["trust_root"] = public_key(KEYS[ROOT])
        self.extra["registry_envelope"] = sign(self.registry, KEYS[ROOT])

    def first_use(self, record_id: str, **use: Any) -> None:
        self.extra["first_uses"] = self.extra.get("first_uses", {}) | {record_id: FirstUse(**use)}

    def add_advisory_check(self, name: str, **result: Any) -> None:
        """Adds a check of the source gate that does not block. All results are measured anew."""
        rule = document(self.policy.checks["movement.records"]) | {"counts": "oddities", "blocking": False}
        self.set_policy(checks={name: rule})
        self.measure_all()
        self.set_result(SOURCE, name, **result)

    def set_product(self, **changes: Any) -> None:
        self.product = changed(self.product, **changes)

    def set_authority(self, identity: str, /, **changes: Any) -> None:
        holders = {holder.identity: holder for holder in self.authorities.authorities}
        holders[identity] = changed(holders[identity], **changes)
        self.authorities = changed(self.authorities, authorities=list(holders.values()))
        self.register()

    def set_policy(self, **changes: Any) -> None:
        self.policy = Policy.model_validate(merged(document(self.policy), changes))
        self.run = changed(self.run, policy_version=self.policy.version)
        self.register()

    def set_result(self, place: str | None, check: str, /, **changes: Any) -> None:
        """`place` is a gate's id, or None for a check of the whole product."""
        self.results[place, check] = changed(self.results[place, check], **changes)

    def set_gate(self, gate_id: str, **changes: Any) -> None:
        for index, edge in enumerate(self.gates):
            if edge.id == gate_id:
                self.gates[index] = changed(edge, **changes)

    def approval(self, signer: str = SME, **changes: Any) -> Envelope:
        record = Approval(
            contract_id=self.contract.id,
            contract_version=self.contract.version,
            contract_hash=self.contract.content_hash,
            calculation=self.product.calculation,
            approver=signer,
            approved_at=self.now - 10 * DAY,
            expires_at=self.now + 80 * DAY,
        )
        return sign(changed(record, **changes), KEYS[signer])

    def exception(self, signer: str = AUTHORITY, **changes: Any) -> Envelope:
        record = PolicyException(
            product=PRODUCT,
            gate=STAGING,
            check="structure.quarantine",
            bound=3,
            owner="team:ingestion",
            reason="Three synthetic rows have no currency.",
            remediation="The source sends them again.",
            policy_id=self.policy.id,
            policy_version=self.policy.version,
            approver=signer,
            approved_at=self.now - DAY,
            expires_at=self.now + 6 * HOUR,
        )
        return sign(changed(record, **changes), KEYS[signer])

    def quarantine(self, rows: int = 3, signer: str = AUTHORITY, **exception: Any) -> Envelope:
        """Quarantine some rows under an exception."""
        self.set_result(STAGING, "structure.quarantine", observed=rows)
        self.records.append(self.exception(signer, **exception))
        return self.records[-1]

    def consent(self, covered: Removal = DISMISSAL, signer: str = AUTHORITY, **changes: Any) -> Envelope:
        record = RemovalConsent(
            removal=covered.id,
            dataset="accounts_silver",
            kind=covered.kind,
            file=covered.file,
            rows=covered.rows,
            reason=covered.reason,
            approver=signer,
            approved_at=self.now - HOUR,
        )
        return sign(changed(record, **changes), KEYS[signer])

    def revocation(self, envelope: Envelope, signer: str = SME) -> Envelope:
        record = Revocation(
            record=id_of(envelope),
            reason="Synthetic.",
            revoked_by=signer,
            revoked_at=self.now - HOUR,
        )
        return sign(record, KEYS[signer])

    def incident(self, event: str, signer: str | None = None, **changes: Any) -> Envelope:
        if signer is None:
            signer = HOST if event == "opened" else OWNER
        record = Incident(
            id="drill-1", product=PRODUCT, event=event, drill=True, by=signer, at=self.now - DAY
        )
        return sign(changed(record, **changes), KEYS[signer])

    def input(self) -> EvaluationInput:
        facts = {
            "run": self.run,
            "product": self.product,
            "gates": self.gates,
            "results": [*self.results.values(), *self.duplicates],
            "artifacts": list(self.artifacts.values()),
            "metric_contract": self.contract,
            "policy": self.policy,
            "authorities": self.authorities,
            "registry": self.registry,
            "records": [*self.approvals, *self.drill, *self.records],
        }
        return EvaluationInput(**facts | self.extra)

    def decide(self, at: datetime | None = None) -> Decision:
        """Asking again with nothing changed gives the last decision, as evaluating takes most of the time."""
        given = self.input()
        at = at or self.now
        if self._last_decided:
            last_given, last_at, last_decision = self._last_decided
            if given == last_given and at == last_at:
                return last_decision
        decision = evaluate(given, at)
        self._last_decided = (given, at, decision)
        return decision

    def outcome(self, at: datetime | None = None) -> tuple[str, str, set[str]]:
        """The tier, the verdict, and the codes of the findings that decide it."""
        decision = self.decide(at)
        return decision.tier, decision.verdict, {finding.code for finding in decision.findings}

    def seal(self) -> bytes:
        return seal(self.input(), self.now, KEYS[HOST])

    def store_in(self, store: Any) -> Any:
        """Puts the artifacts and a bundle into an evidence store."""
        for name, artifact in self.artifacts.items():
            store.put_artifact(
                self.blobs[name], kind=artifact.kind, producer="simulator", observed_at=self.now
            )
        return store.append(self.input(), self.now, KEYS[HOST])


@cache
def _template(criticality: str, policy: Callable[[], Policy]) -> Simulator:
    return Simulator(criticality, policy=policy())


def proven(criticality: str = "high", policy: Callable[[], Policy] = small_policy) -> Simulator:
    """A new simulator, without measuring and signing everything again."""
    return _template(criticality, policy).copy()


def with_verdict(verdict: str, **options: Any) -> Simulator:
    """One way to reach each verdict."""
    host = Simulator(**options)
    match verdict:
        case "BLOCKED":
            host.set_result(SOURCE, "movement.records", observed=1, detail="One delivery is a row short.")
        case "NOT_PROVEN":
            host.approvals.clear()
        case "EXPIRED":
            host.approvals = [host.approval(expires_at=host.now - DAY)]
        case "CONDITIONAL":
            host.quarantine()
    return host
