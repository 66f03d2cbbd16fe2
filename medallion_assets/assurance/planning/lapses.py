"""The approvals that a change of definitions would end."""

from collections.abc import Iterator
from dataclasses import dataclass

from certification.definitions import changes
from certification.governance import Approval, Definitions
from medallion_assets.assurance.governance.approvals import contract_reference, in_force
from medallion_assets.assurance.governance.signed_files import Governance
from medallion_assets.contracts import bound_definitions
from medallion_assets.contracts.product import ProductSpec
from medallion_assets.contracts.project import Project
from medallion_assets.lakehouse.workspace import Workspace
from resources import clock


@dataclass(frozen=True)
class LapsingApproval:
    product: str
    metric_contract: str
    id: str
    approver: str
    changes: list[str]


def lapsing_approvals(before: Workspace, after: Workspace) -> Iterator[LapsingApproval]:
    """None is listed for a product whose new calculation is approved already, in either project."""
    held = _approvals(before)
    offered = held | _approvals(after)
    for name, product in after.project.products.items():
        old_product = before.project.products.get(name)
        if old_product is None:
            continue
        old = _calculation(before.project, old_product)
        new = _calculation(after.project, product)
        if any(not _flaws(approval, product, new, old) for approval in offered.values()):
            continue
        for record_id, approval in held.items():
            if not _flaws(approval, old_product, old, old):
                flaws = _flaws(approval, product, new, old)
                yield LapsingApproval(
                    name, str(old_product.metric_contract), record_id, approval.approver, flaws
                )


def _approvals(workspace: Workspace) -> dict[str, Approval]:
    signed = in_force(Governance.read(workspace), clock.now())
    return {each.id: each.record for each in signed if each.signer and isinstance(each.record, Approval)}


def _calculation(project: Project, product: ProductSpec) -> Definitions:
    contract = project.metric_of(product)
    return bound_definitions.calculation(project, contract, project.ends_of(product)) if contract else {}


def _flaws(
    approval: Approval, product: ProductSpec, calculation: Definitions, first: Definitions
) -> list[str]:
    """An approval of release 0.1.0 names no calculation, and is taken to be for the `first`."""
    if product.metric_contract != contract_reference(approval):
        return [f"the product is bound to {product.metric_contract or 'no metric contract'}"]
    return changes(approval.calculation or first, calculation)
