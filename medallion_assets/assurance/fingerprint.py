"""All that a decision depends on, in short strings that are cheap to take: no Spark, and no rows."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from decimal import Decimal
from functools import cached_property
from importlib import metadata
from pathlib import Path

from certification import values
from certification.governance import Approval, PolicyException
from certification.records import Fingerprint, TriggerKind
from certification.topology import topology_hash
from medallion_assets.assurance.alerts.outbox import Outbox
from medallion_assets.assurance.gate_chain import contract_record, gates_of, product_record
from medallion_assets.assurance.governance.incident_response import exercises
from medallion_assets.assurance.governance.signed_files import Governance
from medallion_assets.assurance.monitors import recent_ticks
from medallion_assets.contracts.base import digest
from medallion_assets.contracts.datasets import Dataset
from medallion_assets.contracts.product import Product
from medallion_assets.controls import assurance_controls
from medallion_assets.controls.governance_controls import owners_of
from medallion_assets.controls.measurement import Control
from medallion_assets.lakehouse.workspace import Workspace
from medallion_assets.pipelines.kinds import dataset_pipeline, pipeline_of
from medallion_assets.semantics.report import report_name
from resources.errors import DataError

Fact = tuple[TriggerKind, str, str]
"""A kind of trigger, a subject, and the subject's state."""

_PACKAGES = ("pyspark", "delta-spark", "deltalake", "pyarrow", "openpyxl", "sqlglot")
_SOURCES = ("certification", "resources", "medallion_assets")


class ProjectState:
    """The project at one moment. What several products share is looked at once."""

    def __init__(self, workspace: Workspace, now: datetime) -> None:
        self.workspace = workspace
        self.project = workspace.project
        self.now = now
        self.governance = Governance.read(workspace)
        self.ticks = recent_ticks(workspace)
        self.waiting_since = Outbox(workspace).waiting_since()
        self._stored: dict[str, tuple[list[Fact], list[Control]]] = {}

    def fingerprint(self, product: Product) -> Fingerprint:
        governance = self.governance.about(product)
        facts = [
            *self._host,
            *self._product(product),
            *self._registration(product),
            *self._records(product, governance),
            *self._operation(product, governance),
        ]
        found: Fingerprint = defaultdict(dict)
        for kind, subject, state in facts:
            found[kind][subject] = state
        return dict(found)

    @cached_property
    def code_revision(self) -> str:
        """From the disk each time. A sensor that remembered it would disagree with every run it starts."""
        root, hashed = Path(__file__).parents[2], hashlib.sha256()
        for file in sorted(file for package in _SOURCES for file in (root / package).rglob("*.py")):
            hashed.update(file.read_bytes())
        return hashed.hexdigest()[:16]

    @cached_property
    def _host(self) -> list[Fact]:
        policy, settings = self.project.policy, self.project.settings
        healthy = assurance_controls.monitoring(self.ticks, policy, self.now).passed
        return [
            (TriggerKind.CODE, "assay", self.code_revision),
            *((TriggerKind.PACKAGES, name, installed(name)) for name in _PACKAGES),
            (TriggerKind.CONFIGURATION, "assay.yaml", _hash(self.project.redact(str(settings.meaning())))),
            (
                TriggerKind.POLICY,
                policy.id,
                _hash(policy.model_dump(mode="json", exclude={"source_revisions"})),
            ),
            *((TriggerKind.SOURCE_REVISION, *revision) for revision in policy.source_revisions.items()),
            (TriggerKind.SECURITY, "authorities", values.digest(self.project.authorities)[:16]),
            (TriggerKind.MONITORING, "sensors", "healthy" if healthy else "stale"),
        ]

    def _product(self, product: Product) -> Iterator[Fact]:
        name, fields = product.product, self.project.shown_by(product)
        chain = gates_of(self.project, product)
        record = product_record(self.project, product, chain)
        rest = product.meaning("owner", "steward", "classification", "consumer", "metric_contract", "mart")
        yield TriggerKind.CONFIGURATION, name, _hash(rest, product.consumer.meaning("audiences"))
        yield TriggerKind.LINEAGE, name, topology_hash(record, chain)[:16]
        yield (
            TriggerKind.SEMANTIC_MODEL,
            name,
            _hash([one.meaning() for one in (*fields.dimensions, *fields.measures)]),
        )
        yield TriggerKind.SECURITY, "classification", record.classification
        yield from (
            (TriggerKind.SECURITY, f"audience {who}", rules) for who, rules in record.audiences.items()
        )
        yield TriggerKind.OWNER, name, _hash(product.owner, product.steward)
        yield (
            TriggerKind.OWNER,
            "alert routes",
            _hash([self._route(o) for o in owners_of(self.project, product)]),
        )
        if contract := self.project.metric_of(product):
            yield TriggerKind.METRIC_CONTRACT, contract.reference, contract_record(contract).content_hash[:16]
        for dataset in self.project.upstream(product.mart):
            yield from _definition(dataset)

    def _route(self, owner: str) -> list[object]:
        """Not the webhook's address, which is a secret, and may differ between a shell and the daemon."""
        route = self.project.owners.route(owner)
        return [route and list(route.channels), bool(self.project.owners.declared(owner))]

    def _registration(self, product: Product) -> Iterator[Fact]:
        governance, registry = self.governance, self.governance.registry
        if registry and (entry := registry.products.get(product.product)):
            pinned = _hash(values.digest(entry), registry.policy_hash, registry.authorities_hash)
            yield TriggerKind.LINEAGE, "registry", pinned
        if governance.trust_root:
            yield (
                TriggerKind.SECURITY,
                "trust root",
                _hash(governance.trust_root, governance.registry_envelope, registry),
            )
        if governance.gaps:
            yield TriggerKind.CONFIGURATION, "unreadable input", _hash([gap.cause for gap in governance.gaps])

    def _records(self, product: Product, governance: Governance) -> Iterator[Fact]:
        revoked = governance.revoked
        for kind, model in ((TriggerKind.APPROVAL, Approval), (TriggerKind.EXCEPTION, PolicyException)):
            for grant in governance.statements(model):
                yield kind, grant.id[:12], "revoked" if grant.id in revoked else "signed"
        if governance.damaged:
            yield TriggerKind.APPROVAL, "damaged records", str(governance.damaged)
        for exercise in exercises(self.workspace, product, governance):
            yield TriggerKind.INCIDENT, exercise.id, ", ".join(exercise.steps)

    def _operation(self, product: Product, governance: Governance) -> Iterator[Fact]:
        bounds = [(one.record.check, one.record.bound) for one in governance.statements(PolicyException)]
        for name in (
            *(dataset.name for dataset in self.project.upstream(product.mart)),
            report_name(product),
        ):
            if name not in self._stored:
                self._stored[name] = self._look_at(name)
            facts, controls = self._stored[name]
            yield from facts
            for control in controls:
                yield from self._breach(
                    name, control, [bound for check, bound in bounds if check == control.check]
                )
        routing = assurance_controls.alert_routing(self.project, product, self.waiting_since, self.now)
        yield (
            TriggerKind.MONITORING,
            "alert routes",
            "working" if routing.passed else f"{routing.observed} not working",
        )

    def _look_at(self, name: str) -> tuple[list[Fact], list[Control]]:
        pipeline = pipeline_of(self.workspace, name)
        try:
            facts = [(TriggerKind.DATA_VERSION, name, pipeline.state_hash()[:16])]
            if name in self.project.datasets:
                facts += self._table_facts(name)
            return facts, pipeline.timely_controls(self.now)
        except DataError:
            return [(TriggerKind.DATA_VERSION, name, "unreadable")], []

    def _table_facts(self, name: str) -> Iterator[Fact]:
        pipeline = dataset_pipeline(self.workspace, name)
        if version := pipeline.latest_version():
            yield TriggerKind.SCHEMA, name, _hash(version.columns)
        if anomaly := pipeline.anomaly():
            yield TriggerKind.ANOMALY, name, anomaly

    def _breach(self, name: str, control: Control, bounds: list[Decimal]) -> Iterator[Fact]:
        """Names the highest limit passed and not the observed value, since lateness grows every second."""
        rule = self.project.policy.checks.get(control.check)
        if rule is None or control.observed is None or control.observed <= rule.tolerance:
            return
        state = f"past {max(limit for limit in (rule.tolerance, *bounds) if control.observed > limit)}"
        if control.check == "operations.recovery":
            started = self.workspace.ops.audit.of(name, event="started")
            rebuilding = bool(started) and started[-1].rebuild
            yield TriggerKind.FAILED_BACKFILL if rebuilding else TriggerKind.FAILED_RUN, name, state
        else:
            yield TriggerKind.SLO_BREACH, f"{control.check} on {name}", state


def installed(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return "not installed"


def _definition(dataset: Dataset) -> Iterator[Fact]:
    name = dataset.name
    kind = TriggerKind.SEMANTIC_MODEL if dataset.stage == "gold" else TriggerKind.CODE
    yield kind, name, dataset.definition[:16]
    yield (
        TriggerKind.CONFIGURATION,
        name,
        _hash(dataset.delivery_settings, dataset.description, dataset.allow_empty),
    )
    yield TriggerKind.OWNER, name, _hash(dataset.owner)


def _hash(*parts: object) -> str:
    return digest(*parts)[:16]
