"""The files under `governance/` that Assay writes: the registry and the signed records."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TypeVar, cast

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from pydantic import BaseModel

from certification import topology
from certification.governance import Approval, Envelope, Incident, PolicyException, Registry, Revocation
from certification.records import Gap
from certification.signatures import Signable, Statement, open_envelope, record_id, sign
from certification.values import Tier, document
from medallion_assets.assurance.gate_chain import gates_of, product_record
from medallion_assets.assurance.governance.keys import trust_root
from medallion_assets.contracts.product import Product
from medallion_assets.contracts.project import Project
from medallion_assets.lakehouse.workspace import Workspace
from resources.errors import AssayError, UnavailableError
from resources.locations import Location

REGISTRY = "governance/registry.json"
REGISTRY_SIGNATURE = "governance/registry.dsse.json"
RECORDS = "governance/records"

_PREFIXES = {
    Approval: "approval",
    PolicyException: "exception",
    Revocation: "revocation",
    Incident: "incident",
}
_Model = TypeVar("_Model", bound=BaseModel)
_Record = TypeVar("_Record", bound=Signable)
_opened = lru_cache(maxsize=4096)(open_envelope)


@dataclass(frozen=True)
class Governance:
    """What the files said at one moment. Whatever could not be read is among the `gaps`."""

    registry: Registry | None
    registry_envelope: Envelope | None
    trust_root: str | None
    envelopes: tuple[Envelope, ...]
    gaps: tuple[Gap, ...]

    @classmethod
    def read(cls, workspace: Workspace) -> "Governance":
        root, gaps = workspace.project.root, list[Gap]()
        # A record that can't be read may be a revocation, so it withholds the tier that approvals give.
        files = sorted((root / RECORDS).rglob("[!.]*.json"))
        envelopes = [_parsed(root, file, Envelope, Tier.T3, gaps) for file in files]
        try:
            envelopes += workspace.evidence.remembered()
        except AssayError as error:
            gaps.append(Gap(cause=error.cause, tier=Tier.T2))
        try:
            trusted = trust_root(root)
        except AssayError as error:
            trusted = None
            gaps.append(Gap(cause=f"{error.cause} {error.remedy}"))
        return cls(
            _parsed(root, root / REGISTRY, Registry, Tier.T1, gaps),
            _parsed(root, root / REGISTRY_SIGNATURE, Envelope, Tier.T1, gaps) if trusted else None,
            trusted,
            tuple(dict.fromkeys(filter(None, envelopes))),
            tuple(gaps),
        )

    def statements(self, kind: type[_Record]) -> list[Statement[_Record]]:
        found = [one for one in map(_opened, self.envelopes) if one and isinstance(one.record, kind)]
        return cast(list[Statement[_Record]], found)

    @property
    def revoked(self) -> set[str]:
        return {statement.record.record for statement in self.statements(Revocation)}

    def about(self, product: Product) -> "Governance":
        """Without the records of other products. A damaged one could be about any, and so stays."""
        opened = {envelope: _opened(envelope) for envelope in self.envelopes}
        own = {one.id for one in opened.values() if one and _is_about(one.record, product)}
        kept = tuple(envelope for envelope, one in opened.items() if not one or _bears_on(one, own))
        return Governance(self.registry, self.registry_envelope, self.trust_root, kept, self.gaps)

    @property
    def damaged(self) -> int:
        return sum(not one or not one.signer for one in map(_opened, self.envelopes))


def registry_of(project: Project) -> Registry:
    """What `register` would pin now."""
    chains = [(product, gates_of(project, product)) for product in project.products.values()]
    products = [(product_record(project, product, gates), gates) for product, gates in chains]
    return topology.register(products, project.policy, project.authorities)


def register(project: Project, root_key: Ed25519PrivateKey | None = None) -> Registry:
    """Pins the project as it stands. A root's signature is dropped once it no longer fits."""
    registry, signature = registry_of(project), project.root / REGISTRY_SIGNATURE
    _write(project.root / REGISTRY, registry)
    if root_key:
        _write(signature, sign(registry, root_key))
    elif envelope := _parsed(project.root, signature, Envelope, Tier.T1, []):
        signed = open_envelope(envelope)
        if not signed or signed.record != registry:
            signature.unlink()
    return registry


def registry_changes(before: Registry | None, after: Registry) -> Iterator[str]:
    products = before.products if before else {}
    for name, entry in after.products.items():
        if name not in products:
            yield f"{name}: new, with criticality {entry.criticality}"
            continue
        parts = {"topology_hash": "lineage", "criticality": "criticality", "audiences": "audiences"}
        if changed := [
            word for key, word in parts.items() if getattr(products[name], key) != getattr(entry, key)
        ]:
            yield f"{name}: changed {', '.join(changed)}"
    yield from (f"{name}: removed" for name in products if name not in after.products)
    if before and before.policy_hash != after.policy_hash:
        yield "the policy changed"
    if before and before.authorities_hash != after.authorities_hash:
        yield "the authorities changed"


def add_record(workspace: Workspace, record: Signable, key: Ed25519PrivateKey) -> Path:
    envelope = sign(record, key)
    path = workspace.project.root / RECORDS / f"{_PREFIXES[type(record)]}-{record_id(record)[:12]}.json"
    workspace.evidence.remember([envelope])
    _write(path, envelope)
    return path


def _is_about(record: Signable, product: Product) -> bool:
    if isinstance(record, Approval):
        return record.contract_id == (product.metric_contract or "").partition("@")[0]
    return isinstance(record, PolicyException | Incident) and record.product == product.product


def _bears_on(statement: Statement[Signable], own: set[str]) -> bool:
    if isinstance(statement.record, Revocation):
        return statement.record.record in own or statement.signer is None
    # An edit may have changed the very field that says whose record it is.
    return statement.id in own or statement.signer is None


def _parsed(root: Path, path: Path, model: type[_Model], tier: Tier, gaps: list[Gap]) -> _Model | None:
    try:
        return model.model_validate_json(path.read_bytes().removeprefix(b"\xef\xbb\xbf"))
    except FileNotFoundError:
        return None
    except (OSError, ValueError):
        gaps.append(Gap(cause=f"{path.relative_to(root).as_posix()} is damaged or can't be read.", tier=tier))
        return None


def _write(path: Path, value: BaseModel) -> None:
    try:
        text = json.dumps(document(value), indent=2, sort_keys=True) + "\n"
        Location.of(path).replace(text.encode())
    except OSError as error:
        raise UnavailableError(f"{path} can't be written: {error.strerror}.") from error
