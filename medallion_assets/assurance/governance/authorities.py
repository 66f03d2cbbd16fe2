"""Who holds which key: looking a signer up in `governance/authorities.yaml`, and adding one."""

import re
import textwrap
from collections.abc import Iterable
from pathlib import Path

import yaml
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from certification.governance import ANY_DOMAIN, Authority, Role
from certification.signatures import public_key
from medallion_assets.assurance.governance.keys import default_path, save_key
from medallion_assets.contracts.project import Project
from resources.errors import UsageError
from resources.locations import Location

AUTHORITIES = "governance/authorities.yaml"
_HEADING = "# The public keys that this project trusts. After a change, run `assay register`.\n"


def may(authority: Authority, role: Role, domain: str | None) -> bool:
    return authority.kind == "human" and role in authority.roles and authority.domain in (ANY_DOMAIN, domain)


def holder(project: Project, key: Ed25519PrivateKey) -> Authority:
    for authority in project.authorities.authorities:
        if authority.public_key == public_key(key):
            return authority
    raise UsageError(f"This key is not listed in {AUTHORITIES}.", "Make and list one with `assay keygen`.")


def require(authority: Authority, role: Role, domains: Iterable[str | None]) -> None:
    """Refuses early what the evaluator would refuse later. One of the `domains` is enough."""
    domains = list(domains)
    if authority.kind != "human":
        raise UsageError(
            f"The key of {authority.identity} is of kind {authority.kind}; only a human can sign this."
        )
    if role not in authority.roles:
        raise UsageError(
            f"{authority.identity} does not have the role {role}.", "Sign with a key that has it."
        )
    if not any(may(authority, role, domain) for domain in domains):
        wanted = " or ".join(sorted({domain or ANY_DOMAIN for domain in domains}))
        raise UsageError(
            f"The key of {authority.identity} is for the domain {authority.domain}.",
            f"Sign with a key for the domain {wanted}.",
        )


def local_key(project: Project, role: Role, domains: Iterable[str | None]) -> Path:
    """The one key in the project's key folder that may sign in this role."""
    domains = list(domains)
    paths = {
        default_path(project.root, authority.identity)
        for authority in project.authorities.authorities
        if any(may(authority, role, domain) for domain in domains)
    }
    found = [path for path in paths if path.exists()]
    if len(found) != 1:
        raise UsageError(
            f"{'Several keys here have' if found else 'No key here has'} the role {role}.",
            f"Name yours with --key, or make one with `assay keygen NAME --role {role}`.",
        )
    return found[0]


def enrol(root: Path, authority: Authority, key: Ed25519PrivateKey, path: Path, passphrase: str = "") -> None:
    """Saves the private key and lists the public one, or does neither."""
    file = root / AUTHORITIES
    text = _with_entry(file.read_text(encoding="utf-8-sig") if file.exists() else _HEADING, authority)
    save_key(path, key, passphrase)
    Location.of(file).replace(text.encode())


def _with_entry(text: str, authority: Authority) -> str:
    """Adds lines rather than writing the file anew, so that its comments stay."""
    entry = authority.model_dump(mode="json", exclude_defaults=True)
    text = re.sub(r"(?m)^authorities:[ \t]*\[[ \t]*\]", "authorities:", text.rstrip("\n") + "\n")
    before = (yaml.safe_load(text) or {}).get("authorities") or []
    text += "" if re.search(r"(?m)^authorities:", text) else "authorities:\n"
    indent = match[1] if (match := re.search(r"(?m)^( *)- ", text)) else "  "
    text += textwrap.indent(yaml.safe_dump([entry], sort_keys=False, default_flow_style=None), indent)
    try:
        if yaml.safe_load(text)["authorities"] == [*before, entry]:
            return text
    except yaml.YAMLError:
        pass
    raise UsageError(
        f"No entry can be added at the end of {AUTHORITIES}.",
        "Make `authorities:` its last key, and start each entry on a line of its own with `- `.",
    )
