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
from medallion_assets.assurance.fingerprint import ProjectState, installed
from medallion_assets.assurance.gate_chain import contract_record, gates_of, product_record
from medallion_assets.assurance.governance.incident_response import exercises
from medallion_assets.assurance.recertification import triggers_since
from medallion_assets.contracts.base import digest
from medallion_assets.contracts.product import Product
from medallion_assets.controls import assurance_controls
from medallion_assets.controls.governance_controls import governance_controls
from medallion_assets.controls.measurement import Control, GateEvidence, Kind, Measurement
from medallion_assets.pipelines.kinds import pipeline_of
from resources.errors import DataError

AGENT = "assay"


def collect(
    survey: ProjectState, product: Product, triggers: Sequence[RecertificationTrigger] = ()
) -> EvaluationInput:
    """Stores the artifacts that it refers to, unless the workspace is read-only."""
    return _Collector(survey, product).collect(triggers)


class _Collector:
    def __init__(self, survey: ProjectState, product: Product) -> None:
        self.survey = survey
        self.workspace, self.project, self.now = survey.workspace, survey.project, survey.now
        self.product = product
        self.governance = survey.governance.about(product)
        self.artifacts: dict[str, Artifact] = {}
        self.gaps = list(self.governance.gaps)

    def collect(self, triggers: Sequence[RecertificationTrigger]) -> EvaluationInput:
        project, product, governance = self.project, self.product, self.governance
        # The fingerprint comes first, so that a change made while measuring reopens the decision.
        run = self._run(triggers)
        chain = gates_of(project, product)
        record, contract = product_record(project, product, chain), project.metric_of(product)
        evidence = {name: self._evidence(name) for name in dict.fromkeys(gate.downstream for gate in chain)}
        pinned = [self._pinned(gate, evidence) for gate in chain]
        results = [result for gate in chain for result in self._gate_results(gate, evidence[gate.downstream])]
        results += self._product_results(record.subject)
        self._archive_reports()
        return EvaluationInput(
            run=run,
            product=record,
            gates=tuple(pinned),
            results=tuple(results),
            artifacts=tuple(self.artifacts.values()),
            metric_contract=contract_record(contract) if contract else None,
            policy=project.policy,
            authorities=project.authorities,
            registry=governance.registry,
            registry_envelope=governance.registry_envelope,
            trust_root=governance.trust_root,
            records=governance.envelopes,
            gaps=tuple(Gap(cause=self._safe(gap.cause), tier=gap.tier) for gap in self.gaps),
        )

    def _run(self, triggers: Sequence[RecertificationTrigger]) -> Run:
        project, product = self.project, self.product
        fingerprint = self.survey.fingerprint(product)
        return Run(
            id=self.workspace.run_id,
            started_at=self.now,
            policy_id=project.policy.id,
            policy_version=project.policy.version,
            agent_id=AGENT,
            agent_version=installed("medallion-assay"),
            code_revision=self.survey.code_revision,
            manifest_hash=digest(
                {dataset.name: dataset.definition for dataset in project.upstream(product.mart)}
            ),
            semantic_model_version=digest(project.shown_by(product).meaning(), product.consumer.meaning())[
                :16
            ],
            fingerprint=fingerprint,
            triggers=tuple(triggers)
            or triggers_since(self.workspace, product.product, fingerprint, self.now),
        )

    def _evidence(self, name: str) -> GateEvidence:
        try:
            return pipeline_of(self.workspace, name).evidence(self.now)
        except DataError as error:
            # A damaged table must end in a decision too, or the last PASS would stand.
            self.gaps.append(Gap(cause=f"{name}: {error.cause}"))
            return GateEvidence(name, None, {}, ())

    def _pinned(self, gate: Gate, evidence: dict[str, GateEvidence]) -> Gate:
        own, upstream = evidence[gate.downstream], evidence.get(gate.upstream)
        update: dict[str, object] = {
            "upstream_subject": upstream.subject if upstream else own.inputs.get(gate.upstream),
            "downstream_subject": own.subject,
        }
        dataset = self.project.datasets.get(gate.downstream)
        if own.balanced and (dataset is None or dataset.balances(gate.upstream)):
            update["balance"] = own.balanced.balance
            if own.balanced.amounts:
                amounts = canonical(Amounts(columns=own.balanced.amounts))
                update["amounts"] = self._keep(amounts, "amounts", own.balanced.measured_at)
        return gate.model_copy(update=update)

    def _gate_results(self, gate: Gate, evidence: GateEvidence) -> Iterator[CheckResult]:
        required = self.project.policy.checks_for(gate.kind)
        for measurement in evidence.measurements:
            controls = [
                control
                for control in measurement.controls
                if control.check in required and control.upstream in (None, gate.upstream)
            ]
            for result in self._results(measurement, controls, gate.id):
                across = gate.upstream if required[result.check].both_ends else None
                subjects = tuple(_subjects(result.subjects, evidence.inputs, across))
                yield result.model_copy(update={"subjects": subjects})

    def _product_results(self, subject: Subject) -> Iterator[CheckResult]:
        workspace, product, policy, now = self.workspace, self.product, self.project.policy, self.now
        duties: dict[Kind, list[Control]] = {
            "definition": governance_controls(workspace, product),
            "run_history": [assurance_controls.run_history(workspace, product, now)],
            "monitor_results": [assurance_controls.monitoring(self.survey.ticks, policy, now)],
            "routing_policy": [
                assurance_controls.alert_routing(self.project, product, self.survey.waiting_since, now)
            ],
            "incident_record": [
                assurance_controls.incident(exercises(workspace, product, self.governance), policy, now)
            ],
        }
        for kind, controls in duties.items():
            safe = tuple(one.model_copy(update={"detail": self._safe(one.detail)}) for one in controls)
            measurement = Measurement(
                kind=kind, dataset=subject.name, subjects=(subject,), measured_at=now, controls=safe
            )
            yield from self._results(measurement, safe, None)

    def _results(
        self, measurement: Measurement, controls: Sequence[Control], gate: str | None
    ) -> Iterator[CheckResult]:
        if not controls:
            return
        artifact = self._keep(measurement.dumps(), measurement.kind, measurement.measured_at)
        definitions = [subject.definition_hash for subject in measurement.subjects]
        window = span(self.project.policy.operations.window) if measurement.kind == "run_history" else ""
        for control in controls:
            said, ran = self._safe(control.detail), control.observed is not None
            yield CheckResult(
                check=control.check,
                gate=gate,
                observed=control.observed,
                cause="" if ran else said,
                examined=control.examined,
                detail=said if ran else "",
                observed_at=measurement.measured_at,
                valid_until=control.valid_until,
                subjects=measurement.subjects,
                control_hash=digest(control.check, measurement.format, definitions)[:16],
                window=window,
                artifacts=(artifact,),
            )

    def _archive_reports(self) -> None:
        """Also those that another tool wrote. A file that is absent is the consumer gate's finding."""
        for name in self.product.consumer.files.values():
            try:
                content = self.workspace.root.locate(name).read_bytes()
            except OSError:
                continue
            self._keep(content, "report", self.now)

    def _keep(self, content: bytes, kind: str, observed_at: datetime) -> str:
        name = sha256(content)
        if name not in self.artifacts:
            self.artifacts[name] = (
                Artifact(sha256=name, kind=kind, uri="unstored", producer=AGENT, observed_at=observed_at)
                if self.workspace.read_only
                else self.workspace.evidence.put_artifact(
                    content, kind=kind, producer=AGENT, observed_at=observed_at
                )
            )
        return name

    def _safe(self, text: str) -> str:
        """With no secret and no absolute path."""
        relative = text.replace(f"{self.project.root}/", "")
        return redact_text(self.project.redact(relative)) if text else ""


def _subjects(
    measured: Sequence[Subject], inputs: Mapping[str, Subject], across: str | None
) -> Iterator[Subject]:
    """Of the inputs, only the one that the check looks `across` to binds it.

    So an input that has moved on unbinds the checks on its own edge, and hides no other fault.
    """
    for subject in measured:
        if subject.name not in inputs:
            yield subject
        elif subject.name == across:
            # The check read the input's rows. The input's definition is for its own gate to prove.
            yield subject.model_copy(update={"definition_hash": inputs[across].definition_hash})
