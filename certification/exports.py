"""The audit file: a zip archive whose signed manifest names every other member, with its hash."""

import io
import json
import stat
from collections.abc import Mapping
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from certification.bundles import Bundle
from certification.closings import PeriodSignature, RevisionOutcome
from certification.signatures import open_envelope, sign_bytes
from certification.values import Count, Name, PublicKey, Record, Sha256, Value, document, sha256

PAYLOAD_TYPE = "application/vnd.assay.export+json"
MANIFEST = "manifest.json"
MANIFEST_SIGNATURE = "manifest.sig"
MAX_UNPACKED_BYTES = 2**30
"""Verification refuses more."""

# The earliest time that a zip can state. A true one would make two exports differ.
_NO_TIME = (1980, 1, 1, 0, 0, 0)
_UNIX = 3


class ExportedRevision(Value):
    period: Name
    number: Count
    signed_on: Sha256
    """The bundle of the decision that its signatories saw."""


class ExportManifest(Record):
    product: Name
    bundle: Sha256
    """Of the exported decision. For a period, that is the first which has its revision closed."""
    revision: ExportedRevision | None = None
    host_key: PublicKey
    files: dict[str, Sha256] = {}


def bundle_member(content_hash: str) -> str:
    return f"bundles/{content_hash}.json"


def artifact_member(content_hash: str) -> str:
    return f"artifacts/{content_hash}"


def pack(manifest: ExportManifest, members: Mapping[str, bytes], key: Ed25519PrivateKey) -> bytes:
    """The same members and key give the same bytes."""
    listed = manifest.model_copy(update={"files": {name: sha256(data) for name, data in members.items()}})
    text = json.dumps(document(listed), indent=2, sort_keys=True).encode()
    signed = {MANIFEST: text, MANIFEST_SIGNATURE: sign_bytes(PAYLOAD_TYPE, text, key).encode()}
    packed = io.BytesIO()
    with ZipFile(packed, "w") as archive:
        for name, data in sorted({**members, **signed}.items()):
            member = ZipInfo(name, _NO_TIME)
            member.create_system = _UNIX
            member.external_attr = (stat.S_IFREG | 0o644) << 16
            archive.writestr(member, data, ZIP_DEFLATED)
    return packed.getvalue()


def closed_revision(bundle: Bundle, period: str, number: int) -> RevisionOutcome | None:
    outcomes = [outcome for outcome in bundle.decision.periods if outcome.period == period]
    return next((each for outcome in outcomes for each in outcome.revisions if each.number == number), None)


def signed_bundle(bundle: Bundle, outcome: RevisionOutcome) -> str | None:
    """The hash of the bundle that a revision's signatures name."""
    for envelope in bundle.input.records:
        statement = open_envelope(envelope)
        if (
            statement
            and statement.id == outcome.signatures[0].id
            and isinstance(statement.record, PeriodSignature)
        ):
            return statement.record.revision.bundle
    return None
