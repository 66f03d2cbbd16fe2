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
_PROSE_FIELDS = {
    "message",
    "detail",
    "cause",
    "reason",
    "remediation",
    "remedy",
    "purpose",
    "before",
    "after",
}
_IMPERSONAL = re.compile(r"(team|role):[^@]+|person-[0-9a-f]{8}|unassigned|\s*")

_ADDRESS = re.compile(r"\b[a-z][a-z0-9+]{0,20}://\S+", re.IGNORECASE)
_EMAIL = re.compile(r"[\w.+'-]{1,64}@[\w-]+(?:\.[\w-]+)*\.[^\W\d_]{2,}")
_FOLDERS = re.compile(
    r"""(?<![\w.}*/\\…])(?:[A-Za-z]:[\\/]|~?/|\\\\)(?=\S)(?!\w+>)(?:[^\\/\n"'<>|:;,]*[^\s\\/][\\/])*"""
)
# Lower-case `select` is also English, so it counts only with a `from` after it.
_QUERY = re.compile(r"(?:\b(?:SELECT|WHERE|MERGE INTO)\s|(?i:\bselect\s(?=.*\sfrom\s))|== SQL).*", re.DOTALL)


def pseudonym(identity: str) -> str:
    """Teams and roles keep their names. A person gets a stable tag, which the bundle resolves."""
    if _IMPERSONAL.fullmatch(identity):
        return identity
    return f"person-{sha256(identity.strip().casefold().encode())[:8]}"


def redact_text(text: str) -> str:
    return _scrub(_QUERY.sub("[query]", text))


def redact(decision: Decision) -> Decision:
    return Decision.model_validate(_project(document(decision)))


def redact_bundle(bundle: Bundle) -> dict[str, Any]:
    """The bundle for display. Keys, signed records and parameters are left out, so it can't be replayed."""
    given = bundle.input
    shown: dict[str, Any] = _project(
        {
            "redacted": True,
            "sequence": bundle.sequence,
            "previous": bundle.previous,
            "host_key": bundle.host_key,
            "product": document(given.product),
            "decision": document(bundle.decision),
            "artifacts": [document(artifact) for artifact in given.artifacts],
        }
    )
    return shown


def _scrub(text: str) -> str:
    text = _ADDRESS.sub("[address]", text)
    text = _EMAIL.sub(lambda match: pseudonym(match[0]), text)
    return _FOLDERS.sub("…/", text)


def _project(data: dict[str, Any]) -> Any:
    people = sorted({name for name in _identities(data) if pseudonym(name) != name}, key=len, reverse=True)
    mentions = re.compile("|".join(rf"(?<![\w.@:]){re.escape(name)}(?![\w@])" for name in people) or r"(?!)")

    def walk(value: Any, field: str) -> Any:
        if isinstance(value, dict):
            return {key: walk(item, key) for key, item in value.items()}
        if isinstance(value, list):
            return [walk(item, field) for item in value]
        if not isinstance(value, str):
            return value
        if field in _IDENTITY_FIELDS:
            return pseudonym(value)
        if field in _PROSE_FIELDS:
            return redact_text(mentions.sub(lambda match: pseudonym(match[0]), value))
        return _scrub(value)

    return walk(data, "")


def _identities(value: Any, field: str = "") -> Iterator[str]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _identities(item, key)
    elif isinstance(value, list):
        for item in value:
            yield from _identities(item, field)
    elif field in _IDENTITY_FIELDS and isinstance(value, str):
        yield value
