"""The commands of governance: register, keygen, approve, exception and revoke."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal, InvalidOperation
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from medallion_assets.cli import signing
from medallion_assets.cli.console import HERE, Directory, Json, Reason, open_workspace, out, print_json
from medallion_assets.cli.signing import Key, Yes
from resources import clock
from resources.errors import UsageError

Length = Annotated[
    str | None, typer.Option("--for", metavar="LENGTH", help="How long it lasts, such as 30d or 12h.")
]
Until = Annotated[
    str | None,
    typer.Option("--until", metavar="TIME", help="When it ends, such as 2027-03-31; UTC unless stated."),
]


class Kind(StrEnum):
    HUMAN = "human"
    AGENT = "agent"
    HOST = "host"


def register(
    key: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Sign the registry with this root key.")
    ] = None,
    yes: Yes = False,
    directory: Directory = HERE,
    as_json: Json = False,
) -> None:
    """Pin each product's lineage, criticality and audiences, with the policy and the authorities."""
    from certification.values import document
    from medallion_assets.assurance.governance import signed_files

    workspace = open_workspace(directory)
    project, before = workspace.project, signed_files.Governance.read(workspace)
    if not project.products:
        raise UsageError("There is no product to register.", "Describe one in a file under products/.")
    if key and as_json:
        raise UsageError("--json would hide what you are about to sign.", "Leave it out when you pass --key.")
    registry = signed_files.registry_of(project)
    changes = list(signed_files.registry_changes(before.registry, registry))
    if not as_json:
        out.print("\n".join(changes) or "Nothing changed since the last registration.")
    root_key = signing.unlock(key) if key else None
    if root_key:
        signing.show_yaml(
            "The registry makes these keys trusted:", document(project.authorities)["authorities"]
        )
        signing.confirm(registry, "You are signing this registry as the trust root:", yes)
    signed_files.register(project, root_key)
    if as_json:
        print_json({"registry": document(registry), "changes": changes})
        return
    out.print(f"Registered in {signed_files.REGISTRY}{', and signed' if root_key else ''}. Have it reviewed.")
    if before.trust_root and not (project.root / signed_files.REGISTRY_SIGNATURE).exists():
        out.print("ASSAY_TRUST_ROOT is set, so nothing is proven until `assay register --key FILE` signs it.")


def keygen(
    identity: Annotated[str, typer.Argument(help="Who holds the key, such as an email address.")],
    role: Annotated[
        list[str] | None,
        typer.Option("--role", metavar="ROLE", help="sme, policy_authority or owner; repeat it for several."),
    ] = None,
    domain: Annotated[str, typer.Option(help="The domain whose products the roles apply to.")] = "*",
    kind: Annotated[Kind, typer.Option(help="Only a human can approve.")] = Kind.HUMAN,
    output: Annotated[
        Path | None,
        typer.Option("--out", metavar="FILE", help="Where to keep it. Default: in .keys, which git ignores."),
    ] = None,
    passphrase: Annotated[bool, typer.Option("--passphrase", help="Encrypt it with a passphrase.")] = False,
    root: Annotated[bool, typer.Option("--root", help="Make a trust root, which no project lists.")] = False,
    directory: Directory = HERE,
) -> None:
    """Make a signing key, and add its public half to governance/authorities.yaml."""
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

    from certification.governance import Authority, Role
    from certification.signatures import public_key
    from medallion_assets.assurance.governance import authorities, keys

    _require_text(identity=identity, domain=domain)
    if unknown := [name for name in role or () if name not in list(Role)]:
        raise UsageError(f"There is no role {unknown[0]}.", f"The roles are {', '.join(Role)}.")
    key = Ed25519PrivateKey.generate()
    secret = signing.ask_passphrase("Passphrase", twice=True) if passphrase else ""
    if root:
        if output is None or role:
            raise UsageError("A root key has no role and lives outside the project.", "Give only --out FILE.")
        keys.save_key(output, key, secret)
        out.print(f"Saved {output}. On the host that certifies, set:\nASSAY_TRUST_ROOT={public_key(key)}")
        return
    project = open_workspace(directory).project
    path = output or keys.default_path(project.root, identity)
    if path == keys.default_path(project.root, "host"):
        raise UsageError("That name is kept for the key that signs bundles.", "Choose another identity.")
    authority = Authority(
        identity=identity,
        kind=kind.value,
        public_key=public_key(key),
        roles=tuple(map(Role, role or ())),
        domain=domain,
        synthetic=project.settings.synthetic,
    )
    authorities.enrol(project.root, authority, key, path, secret)
    out.print(f"Saved {path}, and listed {authority.public_key} in {authorities.AUTHORITIES}.")
    out.print("Run `assay register` to pin the new list.")


def approve(
    contract: Annotated[
        str, typer.Argument(help="A metric contract, as id@version, or a product bound to one.")
    ],
    length: Length = None,
    until: Until = None,
    key: Key = None,
    yes: Yes = False,
    directory: Directory = HERE,
) -> None:
    """As a subject-matter expert, approve one exact metric contract; by default for as long as allowed."""
    from certification.governance import Role
    from medallion_assets.assurance.governance import approvals

    workspace = open_workspace(directory)
    project, now = workspace.project, _now()
    metric = approvals.contract_named(project, contract)
    domains = [one.domain for one in project.products.values() if one.metric_contract == metric.reference]
    unbound = [authority.domain for authority in project.authorities.authorities]
    private, holder = signing.signer(workspace, key, Role.SME, domains or unbound)
    end = _end(now, length, until, project.policy.approval_max_length)
    record = approvals.approval(project, metric, holder.identity, now, end)
    definition = {"metric_contract": metric.metric_contract, "version": metric.version} | metric.meaning()
    signing.show_yaml(f"The metric contract {metric.reference}:", definition)
    signing.sign(workspace, record, private, "You are signing this approval of it:", yes)


def exception(
    product: Annotated[str, typer.Argument(help="The product's name.")],
    check: Annotated[str, typer.Option(help="The check that fails, such as structure.quarantine.")],
    reason: Reason,
    remediation: Annotated[str, typer.Option(help="How the failure will be mended.")],
    gate: Annotated[
        str | None, typer.Option(help="The gate's id. Default: the one that fails the check.")
    ] = None,
    bound: Annotated[
        str | None,
        typer.Option(metavar="NUMBER", help="The most that it covers. Default: what was last observed."),
    ] = None,
    owner: Annotated[str | None, typer.Option(help="Who will mend it. Default: the gate's owner.")] = None,
    length: Length = None,
    until: Until = None,
    key: Key = None,
    yes: Yes = False,
    directory: Directory = HERE,
) -> None:
    """As a policy authority, accept one failed check up to a bound; by default for 14 days."""
    from certification.governance import PolicyException, Role
    from medallion_assets.assurance.governance import approvals

    _require_text(reason=reason, remediation=remediation)
    workspace = open_workspace(directory)
    project, now = workspace.project, _now()
    chosen, stored = project.product(product), workspace.evidence.latest(product)
    latest = stored.decision if stored else None
    gate, gate_owner = approvals.exception_gate(project, chosen, check, gate, latest)
    limit = approvals.observed_failure(latest, check, gate) if bound is None else _quantity(bound)
    private, holder = signing.signer(workspace, key, Role.POLICY_AUTHORITY, [chosen.domain])
    record = PolicyException(
        product=product,
        gate=gate,
        check=check,
        bound=limit,
        owner=(owner or "").strip() or gate_owner,
        reason=project.redact(reason),
        remediation=project.redact(remediation),
        policy_id=project.policy.id,
        policy_version=project.policy.version,
        approver=holder.identity,
        approved_at=now,
        expires_at=_end(now, length, until, min(timedelta(days=14), project.policy.exceptions.max_length)),
    )
    approvals.check_exception(project, record)
    heading = f"You are signing this exception. Its bound is in {project.policy.checks[check].counts}:"
    signing.sign(workspace, record, private, heading, yes)


def revoke(
    record: Annotated[
        str, typer.Argument(help="The start of a record's id, or id@version for its approvals.")
    ],
    reason: Reason,
    key: Key = None,
    yes: Yes = False,
    directory: Directory = HERE,
) -> None:
    """Withdraw an approval or an exception for good."""
    from certification.governance import Revocation
    from medallion_assets.assurance.governance import approvals, authorities, keys
    from medallion_assets.assurance.governance.signed_files import Governance

    _require_text(reason=reason)
    workspace = open_workspace(directory)
    project, now = workspace.project, _now()
    named = approvals.grants_named(Governance.read(workspace), record, now)
    approvers = keys.default_path(project.root, named[0].record.approver)
    if key is None and not approvers.exists():
        raise UsageError(
            "The approver's key is not here.", "Name yours with --key; any listed key can revoke."
        )
    private = signing.unlock(key or approvers)
    holder = authorities.holder(project, private)
    for grant in named:
        out.print(approvals.describe(grant))
        revocation = Revocation(
            record=grant.id, reason=project.redact(reason), revoked_by=holder.identity, revoked_at=now
        )
        signing.sign(
            workspace, revocation, private, "You are signing its revocation, which can't be undone:", yes
        )


def _now() -> datetime:
    return clock.now().replace(microsecond=0)


def _require_text(**given: str) -> None:
    for name, text in given.items():
        if not text.strip():
            raise UsageError(f"The {name} can't be empty.")


def _quantity(text: str) -> Decimal:
    try:
        if 0 <= (number := Decimal(text)) < 10**30 and number.adjusted() > -30:
            return number
    except InvalidOperation:
        pass
    raise UsageError(f"{text!r} is not a bound.", "Give a number that is not negative, such as 3.")


def _end(now: datetime, length: str | None, until: str | None, default: timedelta) -> datetime:
    from pydantic import TypeAdapter

    from certification.values import Duration, Timestamp

    if length and until:
        raise UsageError("Give --for or --until, not both.")
    try:
        if until:
            end = datetime.fromisoformat(until)
            return TypeAdapter(Timestamp).validate_python(end if end.tzinfo else end.replace(tzinfo=UTC))
        return now + (TypeAdapter(Duration).validate_python(length) if length else default)
    except ValueError:
        examples = "2027-03-31 or 2027-03-31T17:00+01:00" if until else "30d, 12h, 15m or 30s"
        raise UsageError(f"{until or length!r} can't be read.", f"Write it as {examples}.") from None
