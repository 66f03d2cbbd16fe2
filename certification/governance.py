"""What people sign, who may sign it, and what the host has registered."""

from enum import StrEnum
from typing import Annotated, Literal, Self

from pydantic import model_validator

from certification.disclosures import RemovalKind
from certification.values import (
    OMITTED_IF_EMPTY,
    Count,
    Criticality,
    Name,
    Number,
    PublicKey,
    Quantity,
    Record,
    Sha256,
    Timestamp,
    Unordered,
    Value,
    Version,
)

ANY_DOMAIN = "*"
HASH_ONLY = "format-1:"
"""Starts the hash of a `Definition` that is known only from a decision of format 1, which kept no text."""


def same_person(one: str, other: str) -> bool:
    """One identity, in any letter case and with any spaces around it, is one person."""
    return one.strip().casefold() == other.strip().casefold()


class Role(StrEnum):
    SME = "sme"
    POLICY_AUTHORITY = "policy_authority"
    OWNER = "owner"
    SIGNATORY = "signatory"


# One trusted key, and what its holder may sign.
class Authority(Value):
    identity: Name
    """Who holds the key."""
    kind: Literal["human", "agent", "host"]
    """Only a human can approve."""
    public_key: PublicKey
    """`ed25519:` and the key in hexadecimal."""
    roles: Unordered[Role] = ()
    """sme approves calculations, policy_authority exceptions and removals. An owner answers incidents.
    A signatory closes periods and signs deliveries.
    """
    domain: Name = ANY_DOMAIN
    """The domain whose products the roles apply to, or `*` for all."""
    synthetic: bool = False
    """A demonstration key. Whatever rests on it is labelled SYNTHETIC."""


class Authorities(Record):
    """The keys that a project trusts."""

    authorities: Unordered[Authority] = ()
    """One entry for each key."""

    def allow(self, signer: str | None, identity: str, role: Role, domain: str) -> bool:
        """Whether the key is that of the named human, who has the role for this domain."""
        return any(
            authority.public_key == signer
            and authority.identity == identity
            and authority.kind == "human"
            and role in authority.roles
            and authority.domain in (ANY_DOMAIN, domain)
            for authority in self.authorities
        )

    @model_validator(mode="after")
    def _a_key_has_one_holder(self) -> Self:
        keys = {authority.public_key for authority in self.authorities}
        if len(keys) < len(self.authorities):
            raise ValueError("a public key is listed twice; give each key one entry")
        return self


class Definition(Value):
    """Those keys of one YAML document that a record binds."""

    hash: Name
    """Of their values. It alone says whether two definitions are the same."""
    text: dict[str, str]
    """Each value by the path of its key, for people. A value from the environment stands as `${NAME}`."""

    @property
    def is_hash_only(self) -> bool:
        return self.hash.startswith(HASH_ONLY)


Definitions = dict[str, Definition]
"""By the name of what they define."""


# What the registry pins of one product.
class Registration(Value):
    topology_hash: Sha256
    criticality: Criticality
    domain: str
    """It decides who may approve, so it is pinned too."""
    audiences: dict[str, str]
    rules: Annotated[Definitions, OMITTED_IF_EMPTY] = {}
    """`Product.rules`. They count if the product aims at T3 or more, or there is a trust root."""


class Registry(Record):
    """What the host expects, pinned apart from any run. `certification.topology.register` builds it."""

    policy_hash: Sha256
    authorities_hash: Sha256
    products: dict[str, Registration]


class Approval(Record):
    """An SME's approval of one exact metric contract, from `approved_at` until `expires_at`."""

    contract_id: Name
    contract_version: Version
    contract_hash: Sha256
    """`MetricContract.content_hash`."""
    calculation: Annotated[Definitions, OMITTED_IF_EMPTY] = {}
    """The contract and every definition upstream of it, as the approver saw them."""
    approver: Name
    approved_at: Timestamp
    expires_at: Timestamp


class PolicyException(Record):
    """Relief for one failed check on one gate, while its observed value is at most `bound`."""

    product: Name
    gate: Name | None = None
    """Absent for a check that is made once for the product."""
    check: Name
    bound: Quantity
    failures: Annotated[Unordered[Name], OMITTED_IF_EMPTY] = ()
    """`CheckResult.failures` when it was signed. It covers no others."""
    breaks: Annotated[dict[Name, Number], OMITTED_IF_EMPTY] = {}
    """For a reconciliation, the difference of each break by its group. It covers these, and smaller ones."""
    owner: Name
    reason: Name
    remediation: Name
    policy_id: Name
    policy_version: Version
    approver: Name
    approved_at: Timestamp
    expires_at: Timestamp


class RemovalConsent(Record):
    """A policy authority's word that exactly these rows may be left out. It does not expire."""

    removal: Sha256
    """`Removal.id`."""
    dataset: Name
    kind: RemovalKind
    file: Name
    rows: Count
    reason: Name
    approver: Name
    approved_at: Timestamp


class Revocation(Record):
    """Withdraws a signed record for good."""

    record: Sha256
    """The withdrawn record's `Statement.id`."""
    reason: Name
    revoked_by: Name
    revoked_at: Timestamp


class Incident(Record):
    """One event of an incident. The events that share `id` and `product` make its record."""

    id: Name
    product: Name
    event: Literal["opened", "acknowledged", "resolved"]
    drill: bool = False
    note: str = ""
    by: Name
    at: Timestamp


class Signature(Value):
    keyid: str = ""
    sig: str


class Envelope(Value):
    """A DSSE envelope, under DSSE's own field names. `certification.signatures` makes and opens it."""

    payloadType: str
    payload: str
    signatures: Unordered[Signature]
