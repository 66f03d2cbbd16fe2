"""The files under `governance/` that Assay writes: the registry and the signed records."""

import codecs
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from pydantic import BaseModel

from certification import definitions, topology
from certification.closings import DeliverySignature, PeriodSignature
from certification.governance import (
    Approval,
    Envelope,
    Incident,
    PolicyException,
    Registry,
    RemovalConsent,
    Revocation,
)
from certification.records import Gap
from certification.signatures import Signable, Statement, open_envelope, record_id, sign
from certification.values import Tier, document
from medallion_assets.assurance.gate_chain import gates_of, product_record
from medallion_assets.assurance.governance.keys import trust_root
from medallion_assets.contracts.policies import REGISTRY
from medallion_assets.contracts.product import ProductSpec
from medallion_assets.contracts.project import Project
from medallion_assets.lakehouse.record_files import (
    RECORDS,
    open_cached,
    read_records,
    remembering_stores,
    statements_in,
)
from medallion_assets.lakehouse.workspace import Workspace
from resources.errors import AssayError, UnavailableError
from resources.locations import Location

REGISTRY_SIGNATURE = "governance/registry.dsse.json"

SHORT_ID_LENGTH = 12
"""How much of a record's id stands in its file's name, in listings and in fingerprints."""

_FILE_PREFIXES = {
    Approval: "approval",
    PolicyException: "exception",
    Revocation: "revocation",
    Incident: "incident",
    RemovalConsent: "removal",
    PeriodSignature: "period",
    DeliverySignature: "delivery",
}
# The fields of a product's registry entry, and what a person is told has changed.
_ENTRY_FIELD_LABELS = {
    "topology_hash": "lineage",
    "criticality": "criticality",
    "domain": "domain",
    "audiences": "audiences",
}

_Model = TypeVar("_Model", bound=BaseModel)
_Record = TypeVar("_Record", bound=Signable)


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
        root = workspace.project.root
        gaps: list[Gap] = []
        envelopes = _read_envelopes(workspace, gaps)
        try:
            trusted_key = trust_root(root)
        except AssayError as error:
            trusted_key = None
            gaps.append(Gap(cause=f"{error.cause} {error.remedy}"))

        registry = _read_model(root, root / REGISTRY, Registry, Tier.T1, gaps)
        registry_envelope = None
        if trusted_key:
            registry_envelope = _read_model(root, root / REGISTRY_SIGNATURE, Envelope, Tier.T1, gaps)
        return cls(registry, registry_envelope, trusted_key, envelopes, tuple(gaps))

    def statements(self, kind: type[_Record]) -> list[Statement[_Record]]:
        """The records of this kind, whether or not their signatures hold."""
        return statements_in(self.envelopes, kind)

    @property
    def revoked(self) -> set[str]:
        """The ids of the records that a revocation names."""
        return {statement.record.record for statement in self.statements(Revocation)}

    def about(self, project: Project, product: ProductSpec) -> "Governance":
        """Without the records of other products."""
        opened = {envelope: open_cached(envelope) for envelope in self.envelopes}
        datasets = {dataset.name for dataset in project.lineage_of(product)}
        record_ids = set()
        for statement in opened.values():
            if statement and _is_about(statement.record, product, datasets):
                record_ids.add(statement.id)
        kept = [envelope for envelope, statement in opened.items() if _may_concern(statement, record_ids)]
        return replace(self, envelopes=tuple(kept))

    @property
    def damaged(self) -> int:
        """How many envelopes hold no record, or one whose signature does not hold."""
        count = 0
        for envelope in self.envelopes:
            statement = open_cached(envelope)
            if statement is None or not statement.signer:
                count += 1
        return count


def registry_of(project: Project) -> Registry:
    """What `register` would pin now."""
    products = []
    for product in project.products.values():
        gates = gates_of(project, product)
        products.append((product_record(project, product, gates), gates))
    return topology.register(products, project.successor_policy or project.policy, project.authorities)


def register(project: Project, root_key: Ed25519PrivateKey | None = None) -> Registry:
    """Pins the project as it stands. A root's signature is dropped once it no longer fits."""
    registry = registry_of(project)
    signature_file = project.root / REGISTRY_SIGNATURE
    _write_model(project.root / REGISTRY, registry)
    if root_key:
        _write_model(signature_file, sign(registry, root_key))
    elif envelope := _read_model(project.root, signature_file, Envelope, Tier.T1, gaps=[]):
        signed = open_envelope(envelope)
        if not signed or signed.record != registry:
            signature_file.unlink()
    return registry


def registry_changes(before: Registry | None, after: Registry) -> Iterator[str]:
    """A line for each difference, for the person who is about to register."""
    old_entries = before.products if before else {}
    for name, entry in after.products.items():
        if name not in old_entries:
            yield f"{name}: new, with criticality {entry.criticality}"
            continue
        changed = []
        for field, label in _ENTRY_FIELD_LABELS.items():
            if getattr(old_entries[name], field) != getattr(entry, field):
                changed.append(label)
        if changed:
            yield f"{name}: changed {', '.join(changed)}"
        if not old_entries[name].rules:
            yield f"{name}: its calendars, rules and tolerances are pinned for the first time"
            continue
        for change in definitions.changes(old_entries[name].rules, entry.rules):
            yield f"{name}: {change}"
    for name in old_entries:
        if name not in after.products:
            yield f"{name}: removed"
    if before and before.policy_hash != after.policy_hash:
        yield "the policy changed"
    if before and before.authorities_hash != after.authorities_hash:
        yield "the authorities changed"


def add_record(workspace: Workspace, record: Signable, key: Ed25519PrivateKey) -> Path:
    """Signs the record, and returns the file that it is saved in."""
    envelope = sign(record, key)
    path = workspace.project.root / RECORDS / record_file_name(record)
    remember(workspace, [envelope])
    _write_model(path, envelope)
    return path


def record_file_name(record: Signable) -> str:
    return f"{_FILE_PREFIXES.get(type(record), 'record')}-{record_id(record)[:SHORT_ID_LENGTH]}.json"


def remember(workspace: Workspace, envelopes: Sequence[Envelope]) -> None:
    """Keeps copies of revocations, incidents and closes, so that deleting their files undoes nothing."""
    for store in remembering_stores(workspace):
        store.remember(envelopes)


def _is_about(record: Signable, product: ProductSpec, datasets: set[str]) -> bool:
    if isinstance(record, RemovalConsent | DeliverySignature):
        return record.dataset in datasets
    if isinstance(record, PeriodSignature):
        return record.revision.product == product.product
    if isinstance(record, Approval):
        # An approval of any version of the product's contract is about it.
        contract_id = (product.metric_contract or "").partition("@")[0]
        return record.contract_id == contract_id
    return isinstance(record, PolicyException | Incident) and record.product == product.product


def _may_concern(statement: Statement[Signable] | None, record_ids: set[str]) -> bool:
    """Whether it is one of these records, revokes one, or is too damaged to tell."""
    if statement is None or statement.signer is None:
        # An edit may have changed the very field that says whose record it is.
        return True
    if isinstance(statement.record, Revocation):
        return statement.record.record in record_ids
    return statement.id in record_ids


def _read_envelopes(workspace: Workspace, gaps: list[Gap]) -> tuple[Envelope, ...]:
    records = read_records(workspace)
    # A record that can't be read may be a revocation, so it withholds the tier that approvals give.
    gaps += [_damaged_file(name, Tier.T3) for name in records.unreadable]
    if records.damage:
        gaps.append(Gap(cause=records.damage.cause, tier=Tier.T2))
    return records.envelopes


def _damaged_file(name: str, tier: Tier) -> Gap:
    return Gap(cause=f"{name} is damaged or can't be read.", tier=tier)


def _read_model(root: Path, path: Path, model: type[_Model], tier: Tier, gaps: list[Gap]) -> _Model | None:
    """None if the file is missing or damaged. A damaged one also adds a gap that withholds `tier`."""
    try:
        return model.model_validate_json(path.read_bytes().removeprefix(codecs.BOM_UTF8))
    except FileNotFoundError:
        return None
    except (OSError, ValueError):
        gaps.append(_damaged_file(path.relative_to(root).as_posix(), tier))
        return None


def _write_model(path: Path, value: BaseModel) -> None:
    try:
        text = json.dumps(document(value), indent=2, sort_keys=True) + "\n"
        Location.of(path).replace(text.encode())
    except OSError as error:
        raise UnavailableError(f"{path} can't be written: {error.strerror}.") from error
