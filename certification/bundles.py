"""Evidence bundles: a decision with all its input, as one signed RFC 8785 document."""

import re
from datetime import datetime

import rfc8785
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from pydantic import ConfigDict, Field, ValidationError

from certification import evaluator
from certification.decision import Decision
from certification.records import EvaluationInput, FirstUse, Run
from certification.signatures import public_key, sign_bytes, signature_holds
from certification.values import Count, PublicKey, Record, Sha256, Timestamp, Value, document

PAYLOAD_TYPE = "application/vnd.assay.bundle+json"


EVALUATORS = dict.fromkeys(evaluator.VERSIONS, evaluator.evaluate)
"""What replays a bundle of each version. The bundle's input names the version too."""

# `signature` sorts last among a bundle's keys, so the signed bytes are the file without its tail.
_TAIL = re.compile(rb',"signature":"([A-Za-z0-9+/]{86}==)"\}')
_BASE64_SIGNATURE_LENGTH = 88
_TAIL_LENGTH = len(',"signature":""}') + _BASE64_SIGNATURE_LENGTH


class BundleError(ValueError):
    """The bytes are not a bundle as its host signed it."""


# What a bundle and its head have in common.
class _Sealed(Record):
    decision: Decision
    evaluated_at: Timestamp
    evaluator_version: str
    sequence: Count = Field(ge=1)
    """1 for a product's first bundle."""
    previous: Sha256 | None = None
    """The hash of the product's bundle before this one."""
    host_key: PublicKey
    signature: str


class Bundle(_Sealed):
    """Everything needed to make a decision again, and the decision that was made."""

    input: EvaluationInput


# An `EvaluationInput` of which only what the next decision needs is read.
class _RunOnly(Value):
    model_config = ConfigDict(extra="ignore")
    run: Run
    first_uses: dict[Sha256, FirstUse] = {}


class BundleHead(_Sealed):
    """A bundle without the bulk of its input, for readers that do not replay."""

    input: _RunOnly


def seal(
    given: EvaluationInput,
    at: datetime,
    key: Ed25519PrivateKey,
    *,
    sequence: int = 1,
    previous: str | None = None,
) -> bytes:
    """Decide, and return the signed bundle. There is no way to seal a decision made elsewhere."""
    decision = evaluator.evaluate(given, at)
    bundle = Bundle(
        input=evaluator.normalize(given),
        decision=decision,
        evaluated_at=decision.evaluated_at,
        evaluator_version=decision.evaluator_version,
        sequence=sequence,
        previous=previous,
        host_key=public_key(key),
        signature="",
    )
    content = document(bundle)
    del content["signature"]
    unsigned = rfc8785.dumps(content)
    signature = sign_bytes(PAYLOAD_TYPE, unsigned, key)
    return unsigned.removesuffix(b"}") + f',"signature":"{signature}"}}'.encode()


def parse(data: bytes) -> Bundle:
    """Checks the form only. `certification.verification.verify` says whether to believe it."""
    try:
        return Bundle.model_validate_json(data)
    except ValidationError as error:
        raise _malformed(error) from None


def read_head(data: bytes) -> BundleHead:
    """Checks the form, and that the key inside signed it. It does not replay the decision."""
    try:
        head = BundleHead.model_validate_json(data)
    except ValidationError as error:
        raise _malformed(error) from None
    if not signed_by(head.host_key, data):
        raise BundleError("it does not match the host's signature")
    return head


def signed_by(key: str, data: bytes) -> bool:
    """Whether the bundle's bytes are as that public key signed them."""
    tail = _TAIL.fullmatch(data[-_TAIL_LENGTH:])
    if tail is None:
        return False
    unsigned = data[:-_TAIL_LENGTH] + b"}"
    return signature_holds(PAYLOAD_TYPE, unsigned, key, tail[1].decode())


def _malformed(error: ValidationError) -> BundleError:
    first = error.errors()[0]
    place = ".".join(map(str, first["loc"])) or "file"
    return BundleError(f"it is not a bundle that this version can read ({place}: {first['msg']})")
