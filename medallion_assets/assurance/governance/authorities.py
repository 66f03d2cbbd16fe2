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

_LIST_KEY = re.compile(r"^authorities:", re.MULTILINE)
_EMPTY_INLINE_LIST = re.compile(r"^authorities:[ \t]*\[[ \t]*\]", re.MULTILINE)
_LIST_ENTRY = re.compile(r"^(?P<indent> *)- ", re.MULTILINE)
_DEFAULT_INDENT = "  "


def may_sign(authority: Authority, role: Role, domain: str | None) -> bool:
    return authority.kind == "human" and role in authority.roles and authority.domain in (ANY_DOMAIN, domain)


def holder(project: Project, key: Ed25519PrivateKey) -> Authority:
    """The authority that this key is listed for."""
    for authority in project.authorities.authorities:
        if authority.public_key == public_key(key):
            return authority
    raise UsageError(f"This key is not listed in {AUTHORITIES}.", "Make and list one with `assay keygen`.")


def require_signer(authority: Authority, role: Role, domains: Iterable[str | None]) -> None:
    """Refuses early a signer that the evaluator would refuse later. One of the `domains` is enough."""
    domains = list(domains)
    identity = authority.identity
    if authority.kind != "human":
        raise UsageError(f"The key of {identity} is of kind {authority.kind}; only a human can sign this.")
    if role not in authority.roles:
        raise UsageError(f"{identity} does not have the role {role}.", "Sign with a key that has it.")
    if not any(may_sign(authority, role, domain) for domain in domains):
        wanted = sorted({domain or ANY_DOMAIN for domain in domains})
        raise UsageError(
            f"The key of {identity} is for the domain {authority.domain}.",
            f"Sign with a key for the domain {' or '.join(wanted)}.",
        )


def local_key(project: Project, role: Role, domains: Iterable[str | None]) -> Path:
    """The one key in the project's key folder that may sign in this role."""
    domains = list(domains)
    candidates = set()
    for authority in project.authorities.authorities:
        if any(may_sign(authority, role, domain) for domain in domains):
            candidates.add(default_path(project.root, authority.identity))
    present = [path for path in candidates if path.exists()]

    remedy = f"Name yours with --key, or make one with `assay keygen NAME --role {role}`."
    if not present:
        raise UsageError(f"No key here has the role {role}.", remedy)
    if len(present) > 1:
        raise UsageError(f"Several keys here have the role {role}.", remedy)
    return present[0]


def enrol(root: Path, authority: Authority, key: Ed25519PrivateKey, path: Path, passphrase: str = "") -> None:
    """Saves the private key and lists the public one, or does neither."""
    file = root / AUTHORITIES
    text = _HEADING
    if file.exists():
        text = file.read_text(encoding="utf-8-sig")
    # The new text is made first, so that a file that can't take the entry leaves no key behind.
    new_text = _with_entry(text, authority)
    save_key(path, key, passphrase)
    Location.of(file).replace(new_text.encode())


def _with_entry(text: str, authority: Authority) -> str:
    """Adds lines rather than writing the file anew, so that its comments stay."""
    entry = authority.model_dump(mode="json", exclude_defaults=True)
    text = text.rstrip("\n") + "\n"
    text = _EMPTY_INLINE_LIST.sub("authorities:", text)
    content = yaml.safe_load(text) or {}
    earlier_entries = content.get("authorities") or []

    if not _LIST_KEY.search(text):
        text += "authorities:\n"
    entry_lines = yaml.safe_dump([entry], sort_keys=False, default_flow_style=None)
    text += textwrap.indent(entry_lines, _indent_of_entries(text))

    # The lines only extend the list if it is the last thing in the file, and is written in block style.
    if not _lists_exactly(text, [*earlier_entries, entry]):
        raise UsageError(
            f"No entry can be added at the end of {AUTHORITIES}.",
            "Make `authorities:` its last key, and start each entry on a line of its own with `- `.",
        )
    return text


def _indent_of_entries(text: str) -> str:
    if first_entry := _LIST_ENTRY.search(text):
        return first_entry["indent"]
    return _DEFAULT_INDENT


def _lists_exactly(text: str, entries: list[object]) -> bool:
    try:
        listed: object = yaml.safe_load(text)["authorities"]
    except yaml.YAMLError:
        return False
    return listed == entries
