"""The one projection for the UI, the certificate page, alerts and the agent.

It holds no personal identities, absolute paths, addresses or query text. The bundle keeps the originals.
"""

import re
from collections.abc import Iterator
from typing import Any

from certification.bundles import Bundle
from certification.decision import Decision
from certification.values import document, sha256

_IDENTITY_FIELDS = {"owner", "steward", "approver"}
# These hold the text of SQL.
_DEFINITION_FIELDS = {"calculation", "rules"}
_PROSE_FIELDS = {
    "message",
    "detail",
    "cause",
    "reason",
    "comment",
    "remediation",
    "remedy",
    "purpose",
    "before",
    "after",
}
# A team, a role, a pseudonym that was given earlier, or nobody.
_IMPERSONAL = re.compile(r"(team|role):[^@]+|person-[0-9a-f]{8}|unassigned|\s*")

_ADDRESS = re.compile(r"\b[a-z][a-z0-9+]{0,20}://\S+", re.IGNORECASE)
_EMAIL = re.compile(r"[\w.+'-]{1,64}@[\w-]+(?:\.[\w-]+)*\.[^\W\d_]{2,}")
# The folders of an absolute path, up to its last separator. The file's name stays.
_FOLDERS = re.compile(
    r"(?<![\w.}*/\\…])"  # Not within a relative path, a pattern, or a path that is redacted already.
    r"(?:[A-Za-z]:[\\/]|~?/|\\\\)"  # A drive, the root, the home folder or a network share.
    r"(?=\S)(?!\w+>)"  # Neither a division nor a closing tag.
    r"""(?:[^\\/\n"'<>|:;,]*[^\s\\/][\\/])*"""  # Folders, whose names may hold spaces.
)
_NOTHING = re.compile(r"(?!)")
# Lower-case `select` is also English, so it counts only with a `from` after it.
_QUERY = re.compile(r"(?:\b(?:SELECT|WHERE|MERGE INTO)\s|(?i:\bselect\s(?=.*\sfrom\s))|== SQL).*", re.DOTALL)


def pseudonym(identity: str) -> str:
    """Teams and roles keep their names. A person gets a stable tag, which the bundle resolves."""
    if _IMPERSONAL.fullmatch(identity):
        return identity
    return f"person-{sha256(identity.strip().casefold().encode())[:8]}"


def redact_text(text: str) -> str:
    """Removes addresses, e-mail addresses and folders, and all from the start of a query on."""
    return _scrub(_QUERY.sub("[query]", text))


def redact(decision: Decision) -> Decision:
    """The decision with pseudonyms for people, and its text redacted."""
    return Decision.model_validate(_redact_document(document(decision)))


def redact_bundle(bundle: Bundle) -> dict[str, Any]:
    """The bundle for display. Keys, signed records and parameters are left out, so it can't be replayed."""
    given = bundle.input
    shown = {
        "redacted": True,
        "sequence": bundle.sequence,
        "previous": bundle.previous,
        "host_key": bundle.host_key,
        "product": document(given.product),
        "decision": document(bundle.decision),
        "artifacts": [document(artifact) for artifact in given.artifacts],
    }
    return _redact_document(shown)


def _scrub(text: str) -> str:
    """Removes what must not show in any field, prose or not."""
    text = _ADDRESS.sub("[address]", text)
    text = _EMAIL.sub(lambda match: pseudonym(match[0]), text)
    return _FOLDERS.sub("…/", text)


def _redact_document(data: dict[str, Any]) -> dict[str, Any]:
    mentions = _mentions_of_people(data)
    return {field: _redact_value(value, field, mentions) for field, value in data.items()}


def _redact_value(value: Any, field: str, mentions: re.Pattern[str]) -> Any:
    """Redacts JSON data of any depth. `field` is the nearest key above the value."""
    if isinstance(value, dict):
        shown = {key: item for key, item in value.items() if key not in _DEFINITION_FIELDS}
        return {key: _redact_value(item, key, mentions) for key, item in shown.items()}
    if isinstance(value, list):
        return [_redact_value(item, field, mentions) for item in value]
    if not isinstance(value, str):
        return value
    if field in _IDENTITY_FIELDS:
        return pseudonym(value)
    if field in _PROSE_FIELDS:
        return redact_text(mentions.sub(lambda match: pseudonym(match[0]), value))
    return _scrub(value)


def _mentions_of_people(data: dict[str, Any]) -> re.Pattern[str]:
    """Matches, in prose, any person whom an identity field of the document names."""
    people = {name for name in _identities(data) if pseudonym(name) != name}
    if not people:
        return _NOTHING
    # The longest first, so that `Ann Lee` is not taken for `Ann`.
    names = sorted(people, key=len, reverse=True)
    whole_names = [rf"(?<![\w.@:]){re.escape(name)}(?![\w@])" for name in names]
    return re.compile("|".join(whole_names))


def _identities(value: Any, field: str = "") -> Iterator[str]:
    """The values of all identity fields, at any depth."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _identities(item, key)
    elif isinstance(value, list):
        for item in value:
            yield from _identities(item, field)
    elif field in _IDENTITY_FIELDS and isinstance(value, str):
        yield value
