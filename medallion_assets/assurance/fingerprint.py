"""All that a decision depends on, in short strings.

It is taken at each `assay status` and each sensor tick, so it must stay cheap: no Spark, and no rows.
"""

from collections.abc import Iterator
from datetime import datetime
from functools import cached_property

from certification.governance import PolicyException
from certification.records import Fingerprint, TriggerKind
from medallion_assets.assurance.alerts.outbox import Outbox
from medallion_assets.assurance.continuity.ops_marks import OpsReview, review
from medallion_assets.assurance.continuity.witness import Predecessor
from medallion_assets.assurance.facts.definition_facts import product_facts, project_facts
from medallion_assets.assurance.facts.fact import Fact
from medallion_assets.assurance.facts.governance_facts import record_facts, registration_facts
from medallion_assets.assurance.facts.operation_facts import AssetState, breach_fact, read_asset_state
from medallion_assets.assurance.governance.incident_response import incident_timelines
from medallion_assets.assurance.governance.signed_files import Governance
from medallion_assets.assurance.monitors import recent_ticks
from medallion_assets.assurance.periods.product_periods import ProductPeriods
from medallion_assets.assurance.short_hashes import shortened
from medallion_assets.contracts.product import ProductSpec
from medallion_assets.controls import assurance_controls
from medallion_assets.lakehouse.remedies import damaged_ops_tables
from medallion_assets.lakehouse.workspace import Workspace
from medallion_assets.semantics.report import report_name
from resources import revision
from resources.errors import DataError


class ProjectState:
    """The project at one moment. What several products share is read once."""

    def __init__(self, workspace: Workspace, now: datetime) -> None:
        self.workspace = workspace
        self.project = workspace.project
        self.now = now
        self.governance = Governance.read(workspace)
        self.ticks = recent_ticks(workspace)
        self.waiting_since = Outbox(workspace).waiting_since()
        self._asset_states: dict[str, AssetState] = {}
        self._fingerprints: dict[str, Fingerprint] = {}
        self._predecessors: dict[str, Predecessor] = {}
        self._ops_reviews: dict[str, OpsReview] = {}

    def fingerprint(self, product: ProductSpec) -> Fingerprint:
        """The state of each subject that the product's decision depends on, by kind of trigger."""
        if product.product not in self._fingerprints:
            self._fingerprints[product.product] = self._take_fingerprint(product)
        return self._fingerprints[product.product]

    def _take_fingerprint(self, product: ProductSpec) -> Fingerprint:
        governance = self.governance.about(self.project, product)
        facts = [
            *self._shared_facts,
            *product_facts(self.project, product),
            *registration_facts(product, governance),
            *record_facts(self.workspace, product, governance),
            *self._asset_facts(product, governance),
            self._routing_fact(product),
            *self._lost_entry_facts(product),
            *self._frozen_file_facts(product),
        ]
        fingerprint: Fingerprint = {}
        for fact in facts:
            states = fingerprint.setdefault(fact.kind, {})
            states[fact.subject] = fact.state
        return fingerprint

    def predecessor(self, product: ProductSpec) -> Predecessor:
        if product.product not in self._predecessors:
            self._predecessors[product.product] = Predecessor.of(self.workspace, product.product)
        return self._predecessors[product.product]

    def periods(self, product: ProductSpec) -> ProductPeriods:
        return ProductPeriods(self.workspace, product, self.governance, self.predecessor(product), self.now)

    def ops_review(self, product: ProductSpec) -> OpsReview:
        """Whether the ops tables still hold what the product's last decision saw in them."""
        if product.product not in self._ops_reviews:
            incidents = incident_timelines(self.workspace, product, self.governance)
            found = review(self.workspace, product, self.predecessor(product), incidents, self.now)
            self._ops_reviews[product.product] = found
        return self._ops_reviews[product.product]

    @cached_property
    def damaged_ops_tables(self) -> list[DataError]:
        """Their files are searched only if a reading fails, which every decision makes anyway."""
        ops = self.workspace.ops
        try:
            for table in (ops.tracker, ops.audit, ops.reconciliation):
                table.require_readable()
        except DataError as error:
            return [*damaged_ops_tables(self.workspace)] or [error]
        return []

    def _lost_entry_facts(self, product: ProductSpec) -> Iterator[Fact]:
        for mark in self.ops_review(product).lost:
            yield Fact(TriggerKind.DATA_VERSION, f"ops.{mark.table} of {mark.dataset}", "entries lost")

    def _frozen_file_facts(self, product: ProductSpec) -> Iterator[Fact]:
        """Only of a file that is not as it was signed, and that a decision knows of."""
        stored = self.predecessor(product).stored
        if stored is None or not any(period.revisions for period in stored.decision.periods):
            return
        periods = self.periods(product)
        for file in periods.frozen_files():
            found = periods.hash_at(file)
            if found != file.sha256:
                yield Fact(
                    TriggerKind.DATA_VERSION, f"the frozen file {file.path}", shortened(found or "missing")
                )

    @cached_property
    def code_revision(self) -> str:
        """A hash of Assay's own source files.

        Each `ProjectState` reads them anew. After an upgrade, a sensor that kept the old hash would disagree
        with every run that it starts.
        """
        return shortened(revision.source_hash())

    @cached_property
    def _shared_facts(self) -> list[Fact]:
        """The facts that are the same for every product."""
        monitoring = assurance_controls.monitoring(self.ticks, self.project.policy, self.now)
        facts = [Fact(TriggerKind.CODE, "assay", self.code_revision)]
        for package in revision.DEPENDENCIES:
            facts.append(Fact(TriggerKind.PACKAGES, package, revision.installed_version(package)))
        facts.extend(project_facts(self.project))
        facts.append(Fact(TriggerKind.MONITORING, "sensors", "healthy" if monitoring.passed else "stale"))
        return facts

    def _asset_facts(self, product: ProductSpec, governance: Governance) -> Iterator[Fact]:
        """The facts about the product's tables and its report."""
        exceptions = [statement.record for statement in governance.statements(PolicyException)]
        names = [dataset.name for dataset in self.project.lineage_of(product)]
        names.append(report_name(product))
        for name in names:
            asset = self._asset_state(name)
            yield from asset.facts
            for control in asset.timely_controls:
                if breach := breach_fact(self.workspace, name, control, exceptions):
                    yield breach

    def _asset_state(self, name: str) -> AssetState:
        if name not in self._asset_states:
            self._asset_states[name] = read_asset_state(self.workspace, name, self.now)
        return self._asset_states[name]

    def _routing_fact(self, product: ProductSpec) -> Fact:
        routing = assurance_controls.alert_routing(self.project, product, self.waiting_since, self.now)
        state = "working" if routing.passed else f"{routing.observed} not working"
        return Fact(TriggerKind.MONITORING, "alert routes", state)
