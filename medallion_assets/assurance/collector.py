"""Gathers a product's evidence, and binds it to its gates, as the evaluator's input. It judges nothing."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime

from certification.records import (
    Amounts,
    Artifact,
    CheckResult,
    EvaluationInput,
    Gap,
    Gate,
    RecertificationTrigger,
    Run,
    Subject,
)
from certification.redaction import redact_text
from certification.values import canonical, sha256, span
from medallion_assets.assurance.fingerprint import ProjectState
from medallion_assets.assurance.gate_chain import contract_record, gates_of, product_record
from medallion_assets.assurance.governance.incident_response import incident_timelines
from medallion_assets.assurance.recertification import triggers_since
from medallion_assets.assurance.short_hashes import short_hash
from medallion_assets.contracts.base import digest
from medallion_assets.contracts.product import ProductSpec
from medallion_assets.controls import assurance_controls
from medallion_assets.controls.governance_controls import governance_controls
from medallion_assets.controls.measurement import ArtifactKind, Control, GateEvidence, Measurement
from medallion_assets.pipelines.kinds import pipeline_of
from resources.errors import DataError
from resources.revision import installed_version

AGENT = "assay"


def collect(
    state: ProjectState, product: ProductSpec, triggers: Sequence[RecertificationTrigger] = ()
) -> EvaluationInput:
    """Also stores the artifacts that the input refers to, unless the workspace is read-only."""
    return _Collector(state, product).collect(triggers)


class _Collector:
    """Builds one input, and gathers its artifacts and gaps on the way."""

    def __init__(self, state: ProjectState, product: ProductSpec) -> None:
        self.state = state
        self.workspace = state.workspace
        self.project = state.project
        self.now = state.now
        self.product = product
        self.governance = state.governance.about(product)
        self.artifacts: dict[str, Artifact] = {}
        self.gaps = list(self.governance.gaps)

    def collect(self, triggers: Sequence[RecertificationTrigger]) -> EvaluationInput:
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
            results.extend(self._gate_results(gate, evidence[gate.downstream]))
        results.extend(self._product_results(record.subject))
        self._archive_reports()

        return EvaluationInput(
            run=run,
            product=record,
            gates=tuple(pinned_gates),
            results=tuple(results),
            artifacts=tuple(self.artifacts.values()),
            metric_contract=contract_record(contract) if contract else None,
            policy=self.project.policy,
            authorities=self.project.authorities,
            registry=self.governance.registry,
            registry_envelope=self.governance.registry_envelope,
            trust_root=self.governance.trust_root,
            records=self.governance.envelopes,
            gaps=tuple(Gap(cause=self._redacted(gap.cause), tier=gap.tier) for gap in self.gaps),
        )

    def _run_record(self, triggers: Sequence[RecertificationTrigger]) -> Run:
        project = self.project
        product = self.product
        fingerprint = self.state.fingerprint(product)
        if not triggers:
            triggers = triggers_since(self.workspace, product.product, fingerprint, self.now)
        definitions = {dataset.name: dataset.definition for dataset in project.upstream(product.mart)}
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
            fingerprint=fingerprint,
            triggers=tuple(triggers),
        )

    def _measure(self, name: str) -> GateEvidence:
        try:
            return pipeline_of(self.workspace, name).evidence(self.now)
        except DataError as error:
            # A damaged table must end in a decision too, or the last PASS would stand.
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
        if balanced and self._carries_balance(gate):
            update["balance"] = balanced.balance
            if balanced.amounts:
                amounts = canonical(Amounts(columns=balanced.amounts))
                update["amounts"] = self._add_artifact(amounts, "amounts", balanced.measured_at)
        return gate.model_copy(update=update)

    def _carries_balance(self, gate: Gate) -> bool:
        dataset = self.project.datasets.get(gate.downstream)
        if dataset is None:
            return True  # A report has only one gate.
        return dataset.balances(gate.upstream)

    def _gate_results(self, gate: Gate, evidence: GateEvidence) -> Iterator[CheckResult]:
        """The results of the controls that the policy requires of this gate, and that are about its edge."""
        required = self.project.policy.checks_for(gate.kind)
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

    def _product_results(self, subject: Subject) -> Iterator[CheckResult]:
        """The results of the controls that belong to no gate."""
        for kind, controls in self._product_controls().items():
            redacted = tuple(self._with_redacted_detail(control) for control in controls)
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
        return {
            "definition": governance_controls(self.workspace, product),
            "run_history": [assurance_controls.run_history(self.workspace, product, now)],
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
        artifact = self._add_artifact(measurement.dumps(), measurement.kind, measurement.measured_at)
        definitions = [subject.definition_hash for subject in measurement.subjects]
        window = ""
        if measurement.kind == "run_history":
            window = span(self.project.policy.operations.window)

        for control in controls:
            detail = self._redacted(control.detail)
            cause = ""
            if control.observed is None:
                # The control could not run, and its detail says why.
                cause = detail
                detail = ""
            yield CheckResult(
                check=control.check,
                gate=gate_id,
                observed=control.observed,
                cause=cause,
                examined=control.examined,
                detail=detail,
                observed_at=measurement.measured_at,
                valid_until=control.valid_until,
                subjects=measurement.subjects,
                control_hash=short_hash(control.check, measurement.format, definitions),
                window=window,
                artifacts=(artifact,),
            )

    def _archive_reports(self) -> None:
        """Keeps the report's files as artifacts, also those that another tool wrote."""
        for address in self.product.consumer.files.values():
            try:
                content = self.workspace.root.locate(address).read_bytes()
            except OSError:
                continue  # The report's gate finds that the file is missing.
            self._add_artifact(content, "report", self.now)

    def _add_artifact(self, content: bytes, kind: str, observed_at: datetime) -> str:
        """Returns the hash by which results and gates refer to it."""
        content_hash = sha256(content)
        if content_hash in self.artifacts:
            return content_hash
        if self.workspace.read_only:
            artifact = Artifact(
                sha256=content_hash, kind=kind, uri="unstored", producer=AGENT, observed_at=observed_at
            )
        else:
            store = self.workspace.evidence
            artifact = store.put_artifact(content, kind=kind, producer=AGENT, observed_at=observed_at)
        self.artifacts[content_hash] = artifact
        return content_hash

    def _with_redacted_detail(self, control: Control) -> Control:
        return control.model_copy(update={"detail": self._redacted(control.detail)})

    def _redacted(self, text: str) -> str:
        """With no secret and no absolute path."""
        if not text:
            return ""
        relative = text.replace(f"{self.project.root}/", "")
        return redact_text(self.project.redact(relative))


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
