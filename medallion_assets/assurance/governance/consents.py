"""Finds the rows that a person took out of a dataset, and that no policy authority has signed for."""

from datetime import datetime

from certification.governance import RemovalConsent, Role
from certification.values import Criticality, Tier
from medallion_assets.assurance.governance.authorities import may_sign
from medallion_assets.assurance.governance.signed_files import Governance
from medallion_assets.contracts.datasets import Bronze
from medallion_assets.contracts.project import Project
from medallion_assets.controls import removed_deliveries
from medallion_assets.controls.measurement import RemovedRows
from medallion_assets.lakehouse.deliveries import TrackerState
from medallion_assets.lakehouse.workspace import Workspace


def domains_of_t3(project: Project, bronze: Bronze) -> list[str | None]:
    """Those of the products that it feeds and that need a signature to reach their target."""
    downstream = project.downstream([bronze.name])
    products = [product for name, product in project.products.items() if name in downstream]
    return [
        each.domain for each in products if project.policy.targets[Criticality(each.criticality)] >= Tier.T3
    ]


def unsigned_removals(workspace: Workspace, bronze: Bronze, domains: list[str | None]) -> list[RemovedRows]:
    """Those that lack a signature for one of these domains, oldest first."""
    tracker = TrackerState.of(workspace, bronze)
    governance = Governance.read(workspace)
    signed = [_signed_for(workspace.project, governance, bronze, domain) for domain in domains]
    return [
        removal
        for removal in removed_deliveries.by_people(workspace, bronze, tracker)
        if removal.needs_signature and any(removal.identity not in each for each in signed)
    ]


def draft_consent(
    project: Project, bronze: Bronze, removal: RemovedRows, approver: str, now: datetime
) -> RemovalConsent:
    assert removal.identity and removal.file, "Only what a person did can be signed for."
    return RemovalConsent(
        removal=removal.identity,
        dataset=bronze.name,
        kind=removal.kind,
        file=removal.file,
        rows=removal.rows,
        reason=project.redact(removal.reason),
        approver=approver,
        approved_at=now,
    )


def _signed_for(project: Project, governance: Governance, bronze: Bronze, domain: str | None) -> set[str]:
    """The identities of the dataset's removals that have a signature which counts in this domain."""
    keys = {
        authority.public_key
        for authority in project.authorities.authorities
        if may_sign(authority, Role.POLICY_AUTHORITY, domain)
    }
    revoked = governance.revoked
    return {
        consent.record.removal
        for consent in governance.statements(RemovalConsent)
        if consent.record.dataset == bronze.name and consent.signer in keys and consent.id not in revoked
    }
