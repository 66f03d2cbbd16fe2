"""A product's last decision, as the evidence store and the lakehouse each remember it."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from certification.closings import Settled
from certification.disclosures import Note, NoteCode
from certification.records import FirstUse, OpsMark
from medallion_assets.contracts.base import Model
from medallion_assets.lakehouse.workspace import Workspace
from resources.errors import DataError
from resources.evidence import EvidenceError, Link, StoredDecision
from resources.locations import Location


class Witness(Model):
    """What the lakehouse keeps of a product's last decision."""

    format: Literal[1] = 1
    sequence: int
    sha256: str
    host_key: str
    ops_marks: tuple[OpsMark, ...] = ()
    first_uses: dict[str, FirstUse] = {}
    settled: Settled | None = None

    @classmethod
    def of(cls, stored: StoredDecision) -> "Witness":
        return cls(
            sequence=stored.sequence,
            sha256=stored.sha256,
            host_key=stored.host_key,
            ops_marks=stored.run.ops_marks,
            first_uses=dict(stored.first_uses),
            settled=stored.decision.settled,
        )


@dataclass(frozen=True)
class Predecessor:
    """All that is left of the decision before the one that is about to be made."""

    stored: StoredDecision | None
    """The latest that the evidence store can read."""
    witness: Witness | None
    """From the store or from the lakehouse, whichever knows of the later decision."""
    lost: Link | None
    """A later decision than the store's last, of which the lakehouse or a page still tells."""
    lakehouse_is_new: bool
    is_damaged: bool
    """Whether the store lists a later decision than `stored`, which it can't read."""

    @classmethod
    def of(cls, workspace: Workspace, product: str) -> "Predecessor":
        in_lakehouse = _read_witness(_witness_file(workspace, product))
        try:
            links = workspace.evidence.links(product)
        except EvidenceError:
            return cls(None, in_lakehouse, None, lakehouse_is_new=False, is_damaged=True)
        last_link = links[-1] if links else Link(product, 0, "")
        stored = _latest_readable(workspace, links)

        witness = in_lakehouse
        if stored and (witness is None or witness.sequence < stored.sequence):
            witness = Witness.of(stored)

        lost = None
        if in_lakehouse and in_lakehouse.sequence > last_link.sequence:
            lost = Link(product, in_lakehouse.sequence, in_lakehouse.sha256)
        elif in_lakehouse is None and (number := _last_page(workspace, product)) > last_link.sequence:
            lost = Link(product, number, "")

        is_new = in_lakehouse is None and stored is not None and _has_lost_every_table(workspace, stored)
        is_damaged = bool(links) and (stored is None or stored.sha256 != last_link.sha256)
        return cls(stored, witness, lost, is_new, is_damaged)

    @property
    def settled(self) -> Settled | None:
        return self.witness.settled if self.witness else None

    def notes(self, host_key: str | None) -> Iterator[Note]:
        """The breaks between it and a decision that this key signs."""
        if self.lost:
            message = (
                f"Decision {self.lost.sequence} is no longer in the evidence folder, and can't be proven. "
                "Restore the folder from a backup if there is one."
            )
            yield Note(code=NoteCode.EVIDENCE_LOST, message=message)
        if self.witness and host_key and self.witness.host_key != host_key:
            message = (
                f"Decision {self.witness.sequence} was signed by another host key, {self.witness.host_key}. "
                f"Auditors who trust that key need the new one, {host_key}."
            )
            yield Note(code=NoteCode.HOST_KEY_CHANGED, message=message)
        if self.lakehouse_is_new:
            message = (
                "The lakehouse was started anew. It holds only what its sources still had, and none of the "
                "corrections that were made in the one before."
            )
            yield Note(code=NoteCode.LAKEHOUSE_NEW, message=message)


def record_witness(workspace: Workspace, stored: StoredDecision) -> None:
    _witness_file(workspace, stored.decision.product).replace(Witness.of(stored).model_dump_json().encode())


def all_witnesses(workspace: Workspace) -> list[Witness]:
    """Those of every product, also of one that has left the project."""
    files = workspace.storage.witnesses.glob("*.json")
    return [witness for file in files if (witness := _read_witness(file))]


def _witness_file(workspace: Workspace, product: str) -> Location:
    return workspace.storage.witnesses / f"{product}.json"


def _read_witness(file: Location) -> Witness | None:
    """Without it, the evidence store's copy counts."""
    try:
        return Witness.model_validate_json(file.read_bytes())
    except (OSError, ValueError):
        return None


def _latest_readable(workspace: Workspace, links: list[Link]) -> StoredDecision | None:
    for link in reversed(links):
        with suppress(EvidenceError):
            return workspace.evidence.read(link)
    return None


def _last_page(workspace: Workspace, product: str) -> int:
    names = (workspace.root / "reports" / "certificates" / product).names()
    numbers = [name.removesuffix(".html") for name in names]
    return max((int(number) for number in numbers if number.isdecimal()), default=0)


def _has_lost_every_table(workspace: Workspace, stored: StoredDecision) -> bool:
    """Whether the decision was about tables of today's project, and none of those is there now."""
    table_ids = {}
    for gate in stored.decision.gates:
        subject = gate.downstream_subject
        if subject and subject.table_id and subject.name in workspace.project.datasets:
            table_ids[subject.name] = subject.table_id
    try:
        versions = {name: workspace.version(name) for name in table_ids}
    except DataError:
        return False
    return bool(table_ids) and not any(
        version and version.pin.id == table_ids[name] for name, version in versions.items()
    )
