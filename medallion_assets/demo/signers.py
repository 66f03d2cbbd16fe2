"""The demo's keys and signed records. Each key belongs to a role, not a person, and is marked synthetic."""

from datetime import datetime, timedelta
from decimal import Decimal
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from certification.governance import ANY_DOMAIN, Authority, PolicyException, Role
from certification.signatures import public_key
from fixtures.feeds import FAULTS
from medallion_assets.assurance.governance import approvals
from medallion_assets.assurance.governance.authorities import enrol
from medallion_assets.assurance.governance.keys import default_path, load_key
from medallion_assets.assurance.governance.signed_files import add_record, register
from medallion_assets.lakehouse.workspace import Workspace

_POLICY_AUTHORITY = "role:synthetic_policy_authority"
_ROLES_AND_DOMAINS = {
    _POLICY_AUTHORITY: (Role.POLICY_AUTHORITY, ANY_DOMAIN),
    "role:synthetic_product_owner": (Role.OWNER, ANY_DOMAIN),
}
_SIGNATORIES = ("role:synthetic_controller", "role:synthetic_head_of_risk")
_APPROVAL_LENGTH = timedelta(days=365)
EXCEPTION_LENGTH = timedelta(days=30)


def _expert_in(domain: str) -> str:
    return f"role:synthetic_{domain}_expert"


def enrol_and_register(root: Path, expert_domain: str) -> Workspace:
    """Makes and lists the keys, and registers the products."""
    signers = {_expert_in(expert_domain): (Role.SME, expert_domain)} | _ROLES_AND_DOMAINS
    if any(product.period for product in Workspace.open(root).project.products.values()):
        signers |= dict.fromkeys(_SIGNATORIES, (Role.SIGNATORY, expert_domain))
    for identity, (role, domain) in signers.items():
        key = Ed25519PrivateKey.generate()
        authority = Authority(
            identity=identity,
            kind="human",
            public_key=public_key(key),
            roles=(role,),
            domain=domain,
            synthetic=True,
        )
        enrol(root, authority, key, default_path(root, identity))
    workspace = Workspace.open(root)
    register(workspace.project)
    return workspace


def approve_deposits(workspace: Workspace, at: datetime) -> None:
    """Signs an approval of the deposits' metric contract, which lifts its report to T3."""
    _approve(workspace, "deposits@2", _expert_in("deposits"), at)


def approve_exposure(workspace: Workspace, at: datetime) -> None:
    """Signs an approval of the loan book's exposure, and so of the models behind it."""
    _approve(workspace, "exposure@1", _expert_in("credit"), at)


def _approve(workspace: Workspace, metric_contract: str, expert: str, at: datetime) -> None:
    project = workspace.project
    contract = project.metrics[metric_contract]
    approval = approvals.draft_approval(workspace, contract, expert, at, at + _APPROVAL_LENGTH)
    add_record(workspace, approval, load_key(default_path(project.root, expert)))


def except_quarantined_payments(workspace: Workspace, at: datetime) -> None:
    """Signs an exception for exactly as many bad rows as the payment files hold."""
    project = workspace.project
    exception = PolicyException(
        product="payments_report",
        gate="landing_to_transactions_bronze",
        check="structure.quarantine",
        bound=Decimal(len(FAULTS)),
        owner="team:payments",
        reason="The payments hub sent a few bookings with malformed fields.",
        remediation="Have the hub correct its files, and load them with `assay files replace`.",
        policy_id=project.policy.id,
        policy_version=project.policy.version,
        approver=_POLICY_AUTHORITY,
        approved_at=at,
        expires_at=at + EXCEPTION_LENGTH,
    )
    add_record(workspace, exception, load_key(default_path(project.root, _POLICY_AUTHORITY)))
