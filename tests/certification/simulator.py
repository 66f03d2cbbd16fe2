"""A synthetic host whose product is fully proven, at T4. Each test breaks one fact."""

from datetime import UTC, datetime, timedelta
from functools import cache
from importlib.resources import files
from typing import Any

import yaml
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from certification import Decision, EvaluationInput, Policy, evaluate, seal
from certification.governance import (
    Approval,
    Authorities,
    Authority,
    Envelope,
    Incident,
    PolicyException,
    Revocation,
    Role,
)
from certification.records import (
    Artifact,
    Balance,
    CheckResult,
    Gate,
    MetricContractRecord,
    ProductRecord,
    Run,
    Subject,
)
from certification.signatures import open_envelope, public_key, sign
from certification.topology import register
from certification.values import GateKind, document, sha256

NOW = datetime(2031, 3, 4, 9, 0, tzinfo=UTC)
MINUTE, HOUR, DAY = timedelta(minutes=1), timedelta(hours=1), timedelta(days=1)

SME, AUTHORITY, OWNER = "sme@synthetic.example", "policy@synthetic.example", "owner@synthetic.example"
AGENT, HOST, ROOT = "agent:synthetic", "host:synthetic", "root:synthetic"
KEYS = {name: Ed25519PrivateKey.generate() for name in (SME, AUTHORITY, OWNER, AGENT, HOST, ROOT)}

PRODUCT, REPORT, GOLD = "deposits_report", "reports/deposits", "main.banking.deposits_gold"
SOURCE, STAGING = "landing.accounts->accounts_bronze", "accounts_bronze->accounts_silver"
MART, CONSUMER = "accounts_silver->deposits_gold", "deposits_gold->reports/deposits"


def hashed(text: str) -> str:
    return sha256(text.encode())


@cache
def default_policy() -> Policy:
    text = files("medallion_assets.contracts").joinpath("default_policy.yaml").read_text("utf-8")
    return Policy.model_validate(yaml.safe_load(text))


def merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    return base | {
        key: merged(base[key], value) if isinstance(base.get(key), dict) else value
        for key, value in changes.items()
    }


def changed(record: Any, **changes: Any) -> Any:
    return type(record).model_validate(dict(record) | changes)


def subject(name: str, version: int = 7) -> Subject:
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
    bronze, silver = f"main.banking.{source}_bronze", f"main.banking.{source}_silver"
    return [
        gate(GateKind.SOURCE_TO_STAGING, f"landing.{source}", bronze),
        gate(GateKind.STAGING_TO_INTERMEDIATE, bronze, silver),
        gate(GateKind.INTERMEDIATE_TO_MART, silver, GOLD),
    ]


class Simulator:
    def __init__(
        self, criticality: str = "high", sources: tuple[str, ...] = ("accounts",), now: datetime = NOW
    ) -> None:
        self.now = now
        self.policy = default_policy()
        self.gates = [one for source in sources for one in branch(source)]
        self.gates.append(gate(GateKind.MART_TO_CONSUMER, GOLD, REPORT))
        self.contract = MetricContractRecord(
            id="deposits",
            version="2",
            grain=("region",),
            measures=("balance",),
            definition_hash=hashed("sum"),
        )
        self.product = self._product(criticality, sources)
        self.authorities = self._authorities()
        self.run = self._run()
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

    def _product(self, criticality: str, sources: tuple[str, ...]) -> ProductRecord:
        return ProductRecord(
            id=PRODUCT,
            purpose="Synthetic deposit balances by region",
            owner="team:finance",
            steward="steward@synthetic.example",
            domain="deposits",
            criticality=criticality,
            grain=("region",),
            sources=tuple(f"landing.{source}" for source in sources),
            consumer=REPORT,
            required_gates=tuple(one.id for one in self.gates),
            audiences={"board": hashed("all"), "north": hashed("north only")},
            metric_contract=self.contract.ref,
            definition_hash=hashed("product"),
            synthetic=True,
        )

    def _authorities(self) -> Authorities:
        # The agent and the host hold every role, so that only their kind stands in their way.
        holders = {
            SME: ("human", [Role.SME]),
            AUTHORITY: ("human", [Role.POLICY_AUTHORITY]),
            OWNER: ("human", [Role.OWNER]),
            AGENT: ("agent", list(Role)),
            HOST: ("host", list(Role)),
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
            policy_id=self.policy.id,
            policy_version=self.policy.version,
            agent_id="simulator",
            agent_version="1",
            code_revision="synthetic",
            manifest_hash=hashed("manifest"),
            semantic_model_version=hashed("model")[:12],
        )

    def measure_all(self) -> None:
        self.results.clear()
        for one in (*self.gates, None):
            ends = (one.upstream_subject, one.downstream_subject) if one else (self.product.subject,)
            for check, rule in self.policy.checks_for(one.kind if one else None).items():
                place = one.id if one else None
                self.results[place, check] = CheckResult(
                    check=check,
                    gate=place,
                    observed=0,
                    examined=1200,
                    observed_at=self.now - MINUTE,
                    subjects=[end for end in ends if end],
                    control_hash=hashed(check)[:12],
                    artifacts=(self.artifact(f"{place} {rule.artifacts[0]}", rule.artifacts[0]),),
                )

    def artifact(self, content: str, kind: str) -> str:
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

    def set_policy(self, **changes: Any) -> None:
        self.policy = Policy.model_validate(merged(document(self.policy), changes))
        self.run = changed(self.run, policy_version=self.policy.version)
        self.register()

    def set_result(self, place: str | None, check: str, /, **changes: Any) -> None:
        self.results[place, check] = changed(self.results[place, check], **changes)

    def set_gate(self, gate_id: str, **changes: Any) -> None:
        self.gates = [changed(one, **changes) if one.id == gate_id else one for one in self.gates]

    def approval(self, signer: str = SME, **changes: Any) -> Envelope:
        record = Approval(
            contract_id=self.contract.id,
            contract_version=self.contract.version,
            contract_hash=self.contract.content_hash,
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

    def revocation(self, envelope: Envelope, signer: str = SME) -> Envelope:
        record = Revocation(
            record=open_envelope(envelope).id,
            reason="Synthetic.",
            revoked_by=signer,
            revoked_at=self.now - HOUR,
        )
        return sign(record, KEYS[signer])

    def incident(self, event: str, signer: str | None = None, **changes: Any) -> Envelope:
        signer = signer or (HOST if event == "opened" else OWNER)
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
        return evaluate(self.input(), at or self.now)

    def outcome(self, at: datetime | None = None) -> tuple[str, str, set[str]]:
        decision = self.decide(at)
        return decision.tier, decision.verdict, {finding.code for finding in decision.findings}

    def seal(self) -> bytes:
        return seal(self.input(), self.now, KEYS[HOST])

    def store_in(self, store: Any) -> Any:
        for name, artifact in self.artifacts.items():
            store.put_artifact(
                self.blobs[name], kind=artifact.kind, producer="simulator", observed_at=self.now
            )
        return store.append(self.input(), self.now, KEYS[HOST])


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
