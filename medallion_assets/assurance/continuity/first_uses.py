"""Binds the records that do not say what they cover to what they were first used for.

Those are the approvals and registry entries of format 1, and exceptions that name only a bound. A binding is
handed from each decision to the next for good, so that taking a record away for a while frees nothing.
"""

from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import cached_property

from certification.decision import STATE_APPLIED
from certification.governance import Approval, Definitions, PolicyException
from certification.records import CheckResult, FirstUse, Product, TriggerKind
from certification.values import digest
from medallion_assets.assurance.continuity import released_decisions as released
from medallion_assets.assurance.continuity.witness import Predecessor, all_witnesses
from medallion_assets.assurance.facts.governance_facts import REGISTRY_SUBJECT, registration_hash
from medallion_assets.assurance.governance.signed_files import Governance
from medallion_assets.lakehouse.workspace import Workspace
from resources.evidence import StoredDecision


class FirstUses:
    """Works out one product's bindings, for its next decision."""

    def __init__(
        self, workspace: Workspace, product: Product, governance: Governance, predecessor: Predecessor
    ) -> None:
        self._workspace = workspace
        self._product = product
        self._governance = governance
        self._predecessor = predecessor
        self._known = predecessor.witness.first_uses if predecessor.witness else {}

    def all(self, results: Sequence[CheckResult], now: datetime) -> dict[str, FirstUse]:
        return {
            **self._known,
            **dict(self._approvals()),
            **dict(self._registry()),
            **dict(self._exceptions(results, now)),
        }

    def _approvals(self) -> Iterator[tuple[str, FirstUse]]:
        contract = self._product.metric_contract
        for approval in self._governance.statements(Approval):
            if (
                approval.record.calculation
                or not contract
                or approval.record.contract_version != contract.version
            ):
                continue
            if approval.id in self._known:
                bound = self._known[approval.id].definitions
            else:
                bound = self._first_calculation(approval.id)
            yield (
                approval.id,
                FirstUse(
                    definitions=released.with_text(self._workspace.project, bound, self._product.calculation)
                ),
            )

    def _first_calculation(self, approval_id: str) -> Definitions:
        """Another product may have used the approval before this one did."""
        bound = dict(self._product.calculation)
        for witness in all_witnesses(self._workspace):
            if approval_id in witness.first_uses:
                bound |= witness.first_uses[approval_id].definitions
        users = [
            each
            for each in self._released
            if each.decision.approval and each.decision.approval.id == approval_id
        ]
        return bound | released.definitions_seen(self._workspace.project, users)

    def _registry(self) -> Iterator[tuple[str, FirstUse]]:
        registry = self._governance.registry
        entry = registry.products.get(self._product.id) if registry else None
        if registry is None or entry is None or entry.rules:
            return
        if digest(entry) in self._known:
            bound = self._known[digest(entry)].definitions
        else:
            pinned = registration_hash(registry, self._product.id)
            users = [
                each
                for each in self._released
                if each.run.fingerprint.get(TriggerKind.LINEAGE, {}).get(REGISTRY_SUBJECT) == pinned
            ]
            bound = self._product.rules | released.rules_seen(self._workspace.project, users)
        yield (
            digest(entry),
            FirstUse(definitions=released.with_text(self._workspace.project, bound, self._product.rules)),
        )

    def _exceptions(self, results: Sequence[CheckResult], now: datetime) -> Iterator[tuple[str, FirstUse]]:
        results_by_place = {(result.gate, result.check): result for result in results}
        for exception in self._governance.statements(PolicyException):
            record = exception.record
            known = self._known.get(exception.id) or FirstUse(
                under_evaluator_1=exception.id in self._applied_by_evaluator_1
            )
            if record.failures or known.failures:
                continue
            result = results_by_place.get((record.gate, record.check))
            is_in_force = record.approved_at <= now < record.expires_at
            rule = self._workspace.project.policy.checks.get(record.check)
            if is_in_force and result and rule and rule.tolerance < (result.observed or 0) <= record.bound:
                known = known.model_copy(update={"failures": result.failures})
            if known != FirstUse():
                yield exception.id, known

    @cached_property
    def _released(self) -> list[StoredDecision]:
        return released.decisions(self._workspace.evidence, self._product.id)

    @property
    def _applied_by_evaluator_1(self) -> set[str]:
        stored = self._predecessor.stored
        if stored is None or stored.run.evaluator_version is not None:
            return set()
        return {exception.id for exception in stored.decision.exceptions if exception.state == STATE_APPLIED}


def last_approved(workspace: Workspace, contract_id: str) -> Definitions | None:
    """What the latest approval of this contract binds, in force or not. None if that is not known."""
    approvals = [each for each in Governance.read(workspace).statements(Approval) if each.signer]
    of_contract = [each for each in approvals if each.record.contract_id == contract_id]
    if not of_contract:
        return None
    latest = max(of_contract, key=lambda approval: approval.record.approved_at)
    if latest.record.calculation:
        return latest.record.calculation
    for witness in all_witnesses(workspace):
        if latest.id in witness.first_uses:
            return witness.first_uses[latest.id].definitions
    return None
