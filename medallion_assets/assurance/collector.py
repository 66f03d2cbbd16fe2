"""Gathers a product's evidence, and binds it to its gates, as the evaluator's input. It judges nothing."""

from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal

from certification import evaluator
from certification.breaks import BREAKS_CHECK, Breaks
from certification.closings import PeriodFacts
from certification.disclosures import Note, NoteCode, Removal
from certification.records import (
    Amounts,
    CheckResult,
    EvaluationInput,
    Gap,
    Gate,
    RecertificationTrigger,
    Run,
    Subject,
)
from certification.redaction import redact_text
from certification.values import GateRole, Tier, canonical
from medallion_assets.assurance.artifact_list import AGENT, ArtifactList
from medallion_assets.assurance.check_results import check_result
from medallion_assets.assurance.continuity.first_uses import FirstUses
from medallion_assets.assurance.continuity.ops_marks import next_marks
from medallion_assets.assurance.disclosures import gate_disclosures, source_files
from medallion_assets.assurance.disclosures.break_disclosures import breaks_record
from medallion_assets.assurance.disclosures.policy_notes import policy_notes
from medallion_assets.assurance.earlier_readings import earlier_readings
from medallion_assets.assurance.fingerprint import ProjectState
from medallion_assets.assurance.gate_chain import contract_record, gates_of, product_record
from medallion_assets.assurance.governance.incident_response import incident_timelines
from medallion_assets.assurance.periods.period_evidence import guarded_deliveries, period_notes
from medallion_assets.assurance.periods.product_periods import ProductPeriods
from medallion_assets.assurance.recertification import triggers_since
from medallion_assets.assurance.short_hashes import short_hash
from medallion_assets.contracts.base import digest
from medallion_assets.contracts.product import ProductSpec
from medallion_assets.contracts.reconcile_validation import unrelated
from medallion_assets.controls import assurance_controls
from medallion_assets.controls.governance_controls import governance_controls
from medallion_assets.controls.measurement import ArtifactKind, Control, GateEvidence, Measurement
from medallion_assets.lakehouse.deliveries import TrackerState
from medallion_assets.pipelines.kinds import pipeline_of
from medallion_assets.semantics.figures import FigureSummary
from resources.errors import DataError
from resources.revision import installed_version


def collect(
    state: ProjectState,
    product: ProductSpec,
    triggers: Sequence[RecertificationTrigger] = (),
    host_key: str | None = None,
) -> EvaluationInput:
    """Also stores the artifacts that the input refers to, unless the workspace is read-only.

    `host_key` is the public key that will sign the decision, if one will.
    """
    return _Collector(state, product, host_key).collect(triggers)


class _Collector:
    """Builds one input, and gathers its artifacts and gaps on the way."""

    def __init__(self, state: ProjectState, product: ProductSpec, host_key: str | None) -> None:
        self.state = state
        self.workspace = state.workspace
        self.project = state.project
        self.now = state.now
        self.product = product
        self.host_key = host_key
        self.governance = state.governance.about(state.project, product)
        self.predecessor = state.predecessor(product)
        self.ops_review = state.ops_review(product)
        self.artifacts = ArtifactList(self.workspace, product, self.now)
        self.removals: list[Removal] = []
        self.gaps = list(self.governance.gaps)
        self.gaps += [Gap(cause=f"{damage.cause} {damage.remedy}") for damage in state.damaged_ops_tables]
        if not state.damaged_ops_tables:  # It is too early to tell what they have lost.
            causes = self.ops_review.causes(product.product)
            self.gaps += [Gap(cause=cause, tier=Tier.T2) for cause in causes]

    def collect(self, triggers: Sequence[RecertificationTrigger]) -> EvaluationInput:
        periods = self.state.periods(self.product)
        lost_files = [] if self.workspace.read_only else periods.write_frozen_files()
        # The fingerprint comes first, so that a change made while measuring reopens the decision.
        run = self._run_record(triggers)
        gates = gates_of(self.project, self.product)
        record = product_record(self.project, self.product, gates)
        contract = self.project.metric_of(self.product)

        # A dataset with several inputs has several gates, and is measured once for all of them.
        evidence: dict[str, GateEvidence] = {}
        for gate in gates:
            if gate.downstream not in evidence:
                evidence[gate.downstream] = self._measure(gate.downstream)
        pinned_gates = [self._pinned(gate, evidence) for gate in gates]

        results: list[CheckResult] = []
        for gate in gates:
            if gate.role is GateRole.RECONCILIATION_BREAKS:
                results.extend(self._breaks_results(gate, evidence))
            else:
                results.extend(self._gate_results(gate, evidence[gate.downstream]))
        breaks = tuple(self._breaks(gates, evidence))
        results.extend(self._product_results(record.subject))
        figures = evidence[record.consumer].figures
        self.artifacts.add_report(figures)
        self.artifacts.add_definitions()
        trackers = self.artifacts.add_source_files()
        period_facts = self._period_facts(periods, figures)
        notes = (*self._notes(gates, evidence, trackers), *period_notes(self.product, figures, lost_files))
        first_uses = FirstUses(self.workspace, record, self.governance, self.predecessor)

        return EvaluationInput(
            run=run,
            product=record,
            gates=tuple(pinned_gates),
            results=tuple(results),
            artifacts=self.artifacts.listed,
            metric_contract=contract_record(contract) if contract else None,
            policy=self.project.policy,
            authorities=self.project.authorities,
            registry=self.governance.registry,
            registry_envelope=self.governance.registry_envelope,
            trust_root=self.governance.trust_root,
            records=self.governance.envelopes,
            gaps=tuple(Gap(cause=self._redacted(gap.cause), tier=gap.tier) for gap in self.gaps),
            removals=tuple(self.removals),
            notes=notes,
            breaks=breaks,
            earlier_readings=tuple(earlier_readings(self.workspace, record.calculation)),
            first_uses=first_uses.all(results, self.now),
            periods=period_facts,
            signoffs=tuple(guarded_deliveries(self.project, gates, trackers)),
            settled=self.predecessor.settled,
        )

    def _run_record(self, triggers: Sequence[RecertificationTrigger]) -> Run:
        project = self.project
        product = self.product
        fingerprint = self.state.fingerprint(product)
        if not triggers:
            triggers = triggers_since(self.state, product)
        definitions = {dataset.name: dataset.definition for dataset in project.lineage_of(product)}
        semantic_model = short_hash(project.shown_by(product).meaning(), product.consumer.meaning())
        return Run(
            id=self.workspace.run_id,
            started_at=self.now,
            policy_id=project.policy.id,
            policy_version=project.policy.version,
            agent_id=AGENT,
            agent_version=installed_version("medallion-assay"),
            code_revision=self.state.code_revision,
            manifest_hash=digest(definitions),
            semantic_model_version=semantic_model,
            evaluator_version=evaluator.VERSION,
            fingerprint=fingerprint,
            triggers=tuple(triggers),
            ops_marks=tuple(next_marks(self.workspace, product, self.ops_review.lost, self.now)),
        )

    def _measure(self, name: str) -> GateEvidence:
        try:
            return pipeline_of(self.workspace, name).evidence(self.now)
        except DataError as error:
            # A damaged table must end in a decision too, or the last PASS would stand.
            if not self.state.damaged_ops_tables:  # Their own gaps say it once for all datasets.
                self.gaps.append(Gap(cause=f"{name}: {error.cause}"))
            return GateEvidence(name, None, {}, ())

    def _pinned(self, gate: Gate, evidence: Mapping[str, GateEvidence]) -> Gate:
        """The gate with the versions at its two ends, and its balance of rows and money."""
        downstream = evidence[gate.downstream]
        if gate.upstream in evidence:
            upstream_subject = evidence[gate.upstream].subject
        else:
            # A feed has no evidence of its own. It is known only as an input of the table that it loads.
            upstream_subject = downstream.inputs.get(gate.upstream)
        update: dict[str, object] = {
            "upstream_subject": upstream_subject,
            "downstream_subject": downstream.subject,
        }

        balanced = downstream.balanced
        columns = {}
        if balanced and (totals := balanced.by_input.get(gate.upstream)):
            update["balance"] = totals.balance
            columns = totals.amounts
        elif balanced and self._carries_balance(gate):
            update["balance"] = balanced.balance
            columns = balanced.amounts
        removed_money = self._add_removals(gate, downstream)
        if columns or removed_money:
            amounts = canonical(Amounts(columns=columns, removals=removed_money))
            update["amounts"] = self.artifacts.add(amounts, "amounts", self.now)
        return gate.model_copy(update=update)

    def _add_removals(self, gate: Gate, evidence: GateEvidence) -> dict[str, dict[str, Decimal]]:
        """Gives the money of the gate's removals, by their ids."""
        money = {}
        for removal, amounts in gate_disclosures.removals(
            gate, evidence, is_main_gate=self._carries_balance(gate)
        ):
            self.removals.append(removal.model_copy(update={"reason": self._redacted(removal.reason)}))
            if amounts:
                money[removal.id] = amounts
        return money

    def _carries_balance(self, gate: Gate) -> bool:
        dataset = self.project.datasets.get(gate.downstream)
        if dataset is None:
            return gate.role is None  # Of the edges into a report, that is the one from its mart.
        return dataset.balances(gate.upstream)

    def _gate_results(self, gate: Gate, evidence: GateEvidence) -> Iterator[CheckResult]:
        """The results of the controls that the policy requires of this gate, and that are about its edge."""
        required = self.project.policy.checks_for(gate.checked_as)
        for measurement in evidence.measurements:
            controls = [
                control
                for control in measurement.controls
                if control.check in required and control.upstream in (None, gate.upstream)
            ]
            for result in self._results(measurement, controls, gate.id):
                compared_input = gate.upstream if required[result.check].both_ends else None
                subjects = tuple(_binding_subjects(result.subjects, evidence.inputs, compared_input))
                yield result.model_copy(update={"subjects": subjects})

    def _breaks_results(self, gate: Gate, evidence: Mapping[str, GateEvidence]) -> Iterator[CheckResult]:
        """Breaks are measured with their reconciliation, and count against the report as it is now."""
        reconciliation = evidence[gate.upstream]
        ends = tuple(filter(None, (reconciliation.subject, evidence[gate.downstream].subject)))
        for result in self._gate_results(gate, reconciliation):
            yield result.model_copy(update={"subjects": ends})

    def _breaks(self, gates: Sequence[Gate], evidence: Mapping[str, GateEvidence]) -> Iterator[Breaks]:
        """Those of each reconciliation in the lineage, also of one that the product does not list."""
        gate_ids = _breaks_gates(gates)
        for name, found in evidence.items():
            for measurement in found.measurements:
                if measurement.breaks:
                    content = measurement.dumps()
                    artifact = self.artifacts.add(content, measurement.kind, measurement.measured_at)
                    yield breaks_record(name, measurement.breaks, gate_ids.get(name), artifact)

    def _product_results(self, subject: Subject) -> Iterator[CheckResult]:
        """The results of the controls that belong to no gate."""
        for kind, controls in self._product_controls().items():
            redacted = tuple(self._with_redacted_text(control) for control in controls)
            measurement = Measurement(
                kind=kind, dataset=subject.name, subjects=(subject,), measured_at=self.now, controls=redacted
            )
            yield from self._results(measurement, redacted, gate_id=None)

    def _product_controls(self) -> dict[ArtifactKind, list[Control]]:
        """By the kind of artifact that holds their evidence."""
        product = self.product
        policy = self.project.policy
        now = self.now
        timelines = incident_timelines(self.workspace, product, self.governance)
        routing = assurance_controls.alert_routing(self.project, product, self.state.waiting_since, now)
        run_history = []
        if not self.state.damaged_ops_tables:
            run_history.append(assurance_controls.run_history(self.workspace, product, now))
        return {
            "definition": governance_controls(self.workspace, product),
            "run_history": run_history,
            "monitor_results": [assurance_controls.monitoring(self.state.ticks, policy, now)],
            "routing_policy": [routing],
            "incident_record": [assurance_controls.incident(timelines, policy, now)],
        }

    def _results(
        self, measurement: Measurement, controls: Sequence[Control], gate_id: str | None
    ) -> Iterator[CheckResult]:
        """A result for each of these controls, with the whole measurement as its artifact."""
        if not controls:
            return
        artifact = self.artifacts.add(measurement.dumps(), measurement.kind, measurement.measured_at)
        for control in controls:
            yield check_result(self._with_redacted_text(control), measurement, gate_id, artifact)

    def _period_facts(self, periods: ProductPeriods, figures: FigureSummary | None) -> PeriodFacts | None:
        is_signed = bool(periods.book.signed_periods)
        if is_signed and figures is None:
            cause = (
                "The report's figures could not be worked out, and so not held against its signed periods."
            )
            self.gaps.append(Gap(cause=cause, tier=Tier.T2))
        return periods.facts(figures) if is_signed or self.product.period else None

    def _notes(
        self,
        gates: Sequence[Gate],
        evidence: Mapping[str, GateEvidence],
        trackers: Mapping[str, TrackerState],
    ) -> Iterator[Note]:
        notes = [
            *self.predecessor.notes(self.host_key),
            *self.ops_review.notes,
            *policy_notes(self.project),
            *source_files.date_notes(trackers),
        ]
        for message in unrelated(self.project, self.product):
            notes.append(Note(code=NoteCode.WARNING, message=message))
        policy = self.project.policy
        listed = _breaks_gates(gates)
        for gate in filter(self._carries_balance, gates):
            required = set(policy.checks_for(gate.checked_as))
            if gate.downstream in listed:
                required.add(BREAKS_CHECK)  # On its edge into the report.
            notes.extend(gate_disclosures.notes(gate, evidence[gate.downstream], required))
        for note in notes:
            yield note.model_copy(update={"message": self._redacted(note.message)})

    def _with_redacted_text(self, control: Control) -> Control:
        parameters = {name: self._redacted(value) for name, value in control.parameters.items()}
        return control.model_copy(update={"detail": self._redacted(control.detail), "parameters": parameters})

    def _redacted(self, text: str) -> str:
        """With no secret and no absolute path."""
        if not text:
            return ""
        relative = text.replace(f"{self.project.root}/", "")
        return redact_text(self.project.redact(relative))


def _breaks_gates(gates: Sequence[Gate]) -> dict[str, str]:
    """For each reconciliation that the product lists, the id of its gate into the report."""
    return {gate.upstream: gate.id for gate in gates if gate.role is GateRole.RECONCILIATION_BREAKS}


def _binding_subjects(
    measured: Sequence[Subject], inputs: Mapping[str, Subject], compared_input: str | None
) -> Iterator[Subject]:
    """The versions that a result holds for. Of the inputs, that is only the one that the check compares.

    So an input with a newer version invalidates the checks on its own edge, and hides no other fault.
    """
    for subject in measured:
        if subject.name not in inputs:
            yield subject
        elif subject.name == compared_input:
            # The check read the input's rows. The input's definition is for its own gate to prove.
            yield subject.model_copy(update={"definition_hash": inputs[subject.name].definition_hash})
