"""Signed records: in-toto statements in DSSE envelopes, with Ed25519."""

import json
from base64 import b64decode, b64encode
from dataclasses import dataclass
from typing import Generic, TypeVar

import rfc8785
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from certification.closings import DeliverySignature, PeriodSignature
from certification.governance import (
    Approval,
    Envelope,
    Incident,
    PolicyException,
    Registry,
    RemovalConsent,
    Revocation,
    Signature,
)
from certification.values import digest, document, sha256

PAYLOAD_TYPE = "application/vnd.in-toto+json"
KEY_PREFIX = "ed25519:"

Signable = (
    Approval
    | PolicyException
    | Revocation
    | Incident
    | Registry
    | RemovalConsent
    | PeriodSignature
    | DeliverySignature
)
Signed = TypeVar("Signed", bound=Signable, covariant=True)

_PREDICATE_TYPES: dict[type[Signable], str] = {
    Approval: "urn:assay:approval:v1",
    PolicyException: "urn:assay:exception:v1",
    Revocation: "urn:assay:revocation:v1",
    Incident: "urn:assay:incident:v1",
    Registry: "urn:assay:registry:v1",
    RemovalConsent: "urn:assay:removal:v1",
    PeriodSignature: "urn:assay:period:v1",
    DeliverySignature: "urn:assay:delivery:v1",
}
_MODELS = {name: model for model, name in _PREDICATE_TYPES.items()}


@dataclass(frozen=True)
class Statement(Generic[Signed]):
    """An opened envelope. Whether its signer may say this is for the evaluator to judge."""

    id: str
    record: Signed
    signer: str | None
    """The public key that signed it, or None if the signature does not hold."""


def public_key(key: Ed25519PrivateKey) -> str:
    """The public half, as `ed25519:` and the key in hexadecimal."""
    return KEY_PREFIX + key.public_key().public_bytes_raw().hex()


def record_id(record: Signable) -> str:
    """Depends on what was signed and not on the envelope, so rewrapping a record can't unrevoke it."""
    return sha256(_payload(record))


def sign(record: Signable, key: Ed25519PrivateKey) -> Envelope:
    payload = _payload(record)
    signature = Signature(keyid=public_key(key), sig=sign_bytes(PAYLOAD_TYPE, payload, key))
    return Envelope(payloadType=PAYLOAD_TYPE, payload=b64encode(payload).decode(), signatures=(signature,))


def open_envelope(envelope: Envelope) -> Statement[Signable] | None:
    """The statement inside, or None if it is not exactly one that `sign` would write."""
    try:
        payload = _decode(envelope.payload)
        statement = json.loads(payload)
        record = _MODELS[statement["predicateType"]].model_validate(statement["predicate"])
    except (ValueError, KeyError, TypeError, RecursionError):
        return None
    if envelope.payloadType != PAYLOAD_TYPE or payload != _payload(record):
        return None
    return Statement(sha256(payload), record, _signer(envelope, payload))


def sign_bytes(payload_type: str, payload: bytes, key: Ed25519PrivateKey) -> str:
    """The DSSE signature of the payload, in base64."""
    return b64encode(key.sign(_pae(payload_type, payload))).decode()


def signature_holds(payload_type: str, payload: bytes, key: str, signature: str) -> bool:
    """Whether the public key made this DSSE signature. A malformed key or signature does not hold."""
    try:
        raw = bytes.fromhex(key.removeprefix(KEY_PREFIX))
        Ed25519PublicKey.from_public_bytes(raw).verify(_decode(signature), _pae(payload_type, payload))
    except (ValueError, InvalidSignature):
        return False
    # `fromhex` also takes capitals and spaces, but a key must have only one spelling.
    return key == KEY_PREFIX + raw.hex()


def _signer(envelope: Envelope, payload: bytes) -> str | None:
    """The key whose signature holds. `sign` writes exactly one, so any other number counts as unsigned."""
    if len(envelope.signatures) != 1:
        return None
    signature = envelope.signatures[0]
    if signature_holds(PAYLOAD_TYPE, payload, signature.keyid, signature.sig):
        return signature.keyid
    return None


def _pae(payload_type: str, payload: bytes) -> bytes:
    """DSSE's pre-authentication encoding."""
    return b"DSSEv1 %d %b %d %b" % (len(payload_type), payload_type.encode(), len(payload), payload)


def _decode(text: str) -> bytes:
    data = b64decode(text, validate=True)
    # Base64's last character has spare bits, in which an edit would otherwise go unnoticed.
    if b64encode(data).decode() != text:
        raise ValueError("not canonical base64")
    return data


def _payload(record: Signable) -> bytes:
    """The in-toto statement that carries the record, as canonical bytes."""
    name, content_hash = _subject(record)
    return rfc8785.dumps(
        {
            "_type": "https://in-toto.io/Statement/v1",
            "subject": [{"name": name, "digest": {"sha256": content_hash}}],
            "predicateType": _PREDICATE_TYPES[type(record)],
            "predicate": document(record),
        }
    )


def _subject(record: Signable) -> tuple[str, str]:
    """The name and the hash of what the statement is about."""
    match record:
        case Approval():
            return f"{record.contract_id}@{record.contract_version}", record.contract_hash
        case Revocation():
            return "record", record.record
        case RemovalConsent():
            return record.dataset, record.removal
        case PeriodSignature():
            return f"{record.revision.product} {record.revision.period}", digest(record.revision)
        case DeliverySignature():
            return record.file, record.sha256
        case Registry():
            return "registry", digest(record)
        case _:
            return record.product, digest(record)
