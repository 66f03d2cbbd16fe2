"""The commands of governance: register, keygen, approve, exception and revoke."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from decimal import Decimal, InvalidOperation
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from medallion_assets.cli import signing
from medallion_assets.cli.console import HERE, Directory, Json, Reason, err, open_workspace, out, print_json
from medallion_assets.cli.signing import Key, Yes
from resources import clock
from resources.errors import UsageError

_DEFAULT_EXCEPTION_LENGTH = timedelta(days=14)
# A bound must be below ten to this power, and above ten to its negative.
_BOUND_DIGITS = 30

Length = Annotated[
    str | None, typer.Option("--for", metavar="LENGTH", help="How long it lasts, such as 30d or 12h.")
]
Until = Annotated[
    str | None,
    typer.Option("--until", metavar="TIME", help="When it ends, such as 2027-03-31; UTC unless stated."),
]


class KeyHolderKind(StrEnum):
    """The choices of `keygen --kind`."""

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
    """Pin each product's lineage, audiences, calendars and rules, with the policy and the authorities."""
    from certification.closings import PeriodSignature
    from certification.values import document
    from medallion_assets.assurance.governance import signed_files
    from medallion_assets.contracts.policies import REGISTRY

    workspace = open_workspace(directory)
    project = workspace.project
    before = signed_files.Governance.read(workspace)
    if not project.products:
        raise UsageError("There is no product to register.", "Describe one in a file under products/.")
    if key and as_json:
        raise UsageError("--json would hide what you are about to sign.", "Leave it out when you pass --key.")
    registry = signed_files.registry_of(project)
    changes = list(signed_files.registry_changes(before.registry, registry))
    if not as_json:
        out.print("\n".join(changes) or "Nothing changed since the last registration.")
    signed = {each.record.revision.product for each in before.statements(PeriodSignature)}
    for name in sorted(signed - project.products.keys()):
        if before.registry and name in before.registry.products:
            err.print(f"Warning: {name} has signed periods. Under another name, all its periods are open.")
    root_key = None
    if key:
        root_key = signing.unlock(key)
        trusted_keys = document(project.authorities)["authorities"]
        signing.show_yaml("The registry makes these keys trusted:", trusted_keys)
        signing.confirm(registry, "You are signing this registry as the trust root:", yes)
    signed_files.register(project, root_key)
    signing.refresh_pages(open_workspace(directory))
    if as_json:
        print_json({"registry": document(registry), "changes": changes})
        return
    if root_key:
        out.print(f"Registered in {REGISTRY}, and signed. Have it reviewed.")
    else:
        out.print(f"Registered in {REGISTRY}. Have it reviewed.")
    if before.trust_root and not (project.root / signed_files.REGISTRY_SIGNATURE).exists():
        out.print("ASSAY_TRUST_ROOT is set, so nothing is proven until `assay register --key FILE` signs it.")


def keygen(
    identity: Annotated[str, typer.Argument(help="Who holds the key, such as an email address.")],
    role: Annotated[
        list[str] | None,
        typer.Option(
            "--role", metavar="ROLE", help="sme, policy_authority, owner or signatory; repeat it for several."
        ),
    ] = None,
    domain: Annotated[str, typer.Option(help="The domain whose products the roles apply to.")] = "*",
    kind: Annotated[KeyHolderKind, typer.Option(help="Only a human can approve.")] = KeyHolderKind.HUMAN,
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
    role_names = role or []
    for name in role_names:
        if name not in list(Role):
            raise UsageError(f"There is no role {name}.", f"The roles are {', '.join(Role)}.")
    key = Ed25519PrivateKey.generate()
    secret = signing.ask_passphrase("Passphrase", twice=True) if passphrase else ""
    if root:
        if output is None or role_names:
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
        roles=tuple(Role(name) for name in role_names),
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
    """As a subject-matter expert, approve a metric contract and all that it is calculated from."""
    from certification.governance import Role
    from medallion_assets.assurance.continuity.first_uses import last_approved
    from medallion_assets.assurance.governance import approvals

    workspace = open_workspace(directory)
    project = workspace.project
    now = clock.now_in_seconds()
    metric = approvals.contract_named(project, contract)
    domains = [
        product.domain for product in project.products.values() if product.metric_contract == metric.reference
    ]
    if not domains:
        # No product is bound to the contract yet, so an expert of any listed domain may approve it.
        domains = [authority.domain for authority in project.authorities.authorities]
    private_key, holder = signing.signer(workspace, key, Role.SME, domains)
    expires_at = _expiry(now, length, until, project.policy.approval_max_length)
    record = approvals.draft_approval(workspace, metric, holder.identity, now, expires_at)
    definition = {"metric_contract": metric.metric_contract, "version": metric.version} | metric.meaning()
    signing.show_yaml(f"The metric contract {metric.reference}:", definition)
    signing.show_calculation(record.calculation, last_approved(workspace, metric.metric_contract))
    signing.sign(workspace, record, private_key, "You are signing this approval of all of it:", yes)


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
    """As a policy authority, accept what fails in one check, up to a bound; by default for 14 days."""
    from certification.breaks import BREAKS_CHECK
    from certification.governance import PolicyException, Role
    from medallion_assets.assurance.governance import approvals, break_exceptions

    _require_text(reason=reason, remediation=remediation)
    workspace = open_workspace(directory)
    project = workspace.project
    now = clock.now_in_seconds()
    definition = project.product(product)
    stored = workspace.evidence.latest(product)
    last_decision = stored.decision if stored else None
    gate, gate_owner = approvals.exception_gate(project, definition, check, gate, last_decision)
    limit = None if bound is None else _parse_bound(bound)
    breaks = []
    if check == BREAKS_CHECK:
        breaks = break_exceptions.breaks_to_cover(last_decision, gate, workspace.evidence)
        limit = break_exceptions.bound_for(breaks, limit)
    elif limit is None:
        limit = approvals.observed_failure(last_decision, check, gate)
    failing = approvals.failing_result(workspace.evidence.bundle(stored) if stored else None, check, gate)
    private_key, holder = signing.signer(workspace, key, Role.POLICY_AUTHORITY, [definition.domain])
    default_length = min(_DEFAULT_EXCEPTION_LENGTH, project.policy.exceptions.max_length)
    record = PolicyException(
        product=product,
        gate=gate,
        check=check,
        bound=limit,
        failures=failing.failures if failing else (),
        breaks={each.group: each.difference for each in breaks},
        owner=(owner or "").strip() or gate_owner,
        reason=project.redact(reason),
        remediation=project.redact(remediation),
        policy_id=project.policy.id,
        policy_version=project.policy.version,
        approver=holder.identity,
        approved_at=now,
        expires_at=_expiry(now, length, until, default_length),
    )
    approvals.check_exception(project, record, gate_owner)

    if breaks:
        heading = "It covers each of these breaks up to its difference, and no other:"
        signing.show_yaml(heading, [each.in_words for each in breaks])
    elif failing:
        signing.show_yaml("It covers what failed in the latest decision, and nothing else:", [failing.detail])
    else:
        out.print(
            "The check does not fail now. This will cover the first failure within its bound, and no other."
        )
    heading = f"You are signing this exception. Its bound is in {project.policy.checks[check].counts}:"
    signing.sign(workspace, record, private_key, heading, yes)


def revoke(
    record: Annotated[
        str, typer.Argument(help="The start of a record's id, or id@version for its approvals.")
    ],
    reason: Reason,
    key: Key = None,
    yes: Yes = False,
    directory: Directory = HERE,
) -> None:
    """Withdraw an approval, an exception or another signature, for good. A close can't be withdrawn."""
    from certification.closings import PeriodSignature
    from certification.governance import Revocation
    from medallion_assets.assurance.governance import approvals, authorities, keys
    from medallion_assets.assurance.governance.signed_files import Governance
    from medallion_assets.assurance.periods.product_periods import require_revocable

    _require_text(reason=reason)
    workspace = open_workspace(directory)
    project = workspace.project
    now = clock.now_in_seconds()
    grants = approvals.sign_offs_named(Governance.read(workspace), record, now)
    if isinstance(grants[0].record, PeriodSignature):
        require_revocable(workspace, grants[0].id, grants[0].record.revision)
    approvers_key = keys.default_path(project.root, grants[0].record.approver)
    if key is None and not approvers_key.exists():
        remedy = "Name yours with --key; any listed key can revoke."
        raise UsageError("The approver's key is not here.", remedy)
    private_key = signing.unlock(key or approvers_key)
    holder = authorities.holder(project, private_key)
    heading = "You are signing its revocation, which can't be undone:"
    for grant in grants:
        out.print(approvals.describe(grant))
        revocation = Revocation(
            record=grant.id, reason=project.redact(reason), revoked_by=holder.identity, revoked_at=now
        )
        signing.sign(workspace, revocation, private_key, heading, yes)


def _require_text(**options: str) -> None:
    for name, text in options.items():
        if not text.strip():
            raise UsageError(f"The {name} can't be empty.")


def _parse_bound(text: str) -> Decimal:
    # Both what is not a number and a comparison with NaN raise InvalidOperation.
    with suppress(InvalidOperation):
        number = Decimal(text)
        if 0 <= number < 10**_BOUND_DIGITS and number.adjusted() > -_BOUND_DIGITS:
            return number
    raise UsageError(f"{text!r} is not a bound.", "Give a number that is not negative, such as 3.")


def _expiry(now: datetime, length: str | None, until: str | None, default: timedelta) -> datetime:
    """When a record ends, by --for or by --until."""
    if length and until:
        raise UsageError("Give --for or --until, not both.")
    if until:
        return _parse_until(until)
    if length:
        return now + _parse_length(length)
    return now + default


def _parse_until(text: str) -> datetime:
    from pydantic import TypeAdapter

    from certification.values import Timestamp

    try:
        moment = datetime.fromisoformat(text)
        if moment.tzinfo is None:
            moment = moment.replace(tzinfo=UTC)
        return TypeAdapter(Timestamp).validate_python(moment)
    except ValueError:
        remedy = "Write it as 2027-03-31 or 2027-03-31T17:00+01:00."
        raise UsageError(f"{text!r} can't be read.", remedy) from None


def _parse_length(text: str) -> timedelta:
    from pydantic import TypeAdapter

    from certification.values import Duration

    try:
        return TypeAdapter(Duration).validate_python(text)
    except ValueError:
        raise UsageError(f"{text!r} can't be read.", "Write it as 30d, 12h, 15m or 30s.") from None
