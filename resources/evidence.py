"""The write-once evidence store. Every file is named by its SHA-256, and checked when it is read.

artifacts/<ab>/<sha256>                    what controls measured, and archived reports
bundles/<product>/<sha256>.json            decisions
chain/<product>/<sequence>-<sha256>        empty; finds the latest bundle, and witnesses a deletion
remembered/<sha256>.json                   revocations, incidents and signatures on periods, once seen
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from itertools import pairwise
from typing import NamedTuple
from urllib.parse import quote, unquote

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from certification.bundles import Bundle, BundleError, parse, read_head, seal
from certification.closings import PeriodSignature
from certification.decision import Decision
from certification.disclosures import NoteCode
from certification.governance import Envelope, Incident, Revocation
from certification.records import Amounts, Artifact, EvaluationInput, FirstUse, Run
from certification.signatures import open_envelope
from certification.values import canonical, sha256
from certification.verification import Step
from resources.errors import DataError, UnavailableError, UsageError
from resources.locations import Location

_HASH = re.compile(r"[0-9a-f]{64}")
_HASHED_JSON = re.compile(r"([0-9a-f]{64})\.json")
_LINK = re.compile(r"([0-9]+)-([0-9a-f]{64})")


class EvidenceError(DataError):
    """Something in the store was changed or removed."""

    def __init__(self, cause: str, remedy: str = "Restore the evidence folder from a backup.") -> None:
        super().__init__(cause, remedy)


class Link(NamedTuple):
    """A place in a product's chain of bundles."""

    product: str
    sequence: int
    sha256: str


@dataclass(frozen=True)
class StoredDecision:
    decision: Decision
    run: Run
    sequence: int
    previous: str | None
    sha256: str
    location: Location
    host_key: str
    first_uses: Mapping[str, FirstUse]


class EvidenceReader:
    """All that can be done with the store without changing it."""

    def __init__(self, root: Location) -> None:
        self.root = root

    def artifact(self, content_hash: str) -> bytes:
        if not _HASH.fullmatch(content_hash):
            raise EvidenceError(f"{content_hash!r} is not a SHA-256 hash.", "")
        return self._read(self._artifact_location(content_hash), content_hash)

    def has_artifact(self, content_hash: str) -> bool:
        """Whether it is there and still has its hash."""
        try:
            self.artifact(content_hash)
        except EvidenceError:
            return False
        return True

    def products(self) -> list[str]:
        folders = {*_names(self.root / "bundles"), *_names(self.root / "chain")}
        return sorted(unquote(name) for name in folders if not name.startswith("."))

    def links(self, product: str) -> list[Link]:
        """The chain, oldest first, from two folder listings. `read` holds a link against its bundle."""
        entries = map(_LINK.fullmatch, _names(self._folder("chain", product)))
        links = [Link(product, int(entry[1]), entry[2]) for entry in entries if entry]
        # A crash can leave a bundle with no entry, and so can someone who wants it overlooked.
        for unlisted in _hashes(self._folder("bundles", product)) - {link.sha256 for link in links}:
            links.append(Link(product, self._open(product, unlisted).sequence, unlisted))
        return sorted(links)

    def read(self, link: Link) -> StoredDecision:
        stored = self._open(link.product, link.sha256)
        if stored.sequence != link.sequence:
            raise EvidenceError(
                f"Decision {stored.sequence} of {link.product} is listed as number {link.sequence}."
            )
        return stored

    def latest(self, product: str) -> StoredDecision | None:
        """Reads one bundle. If that one is damaged it raises, and never falls back on an older one."""
        links = self.links(product)
        sequences = {link.sequence for link in links}
        if len(sequences) < len(links) or 0 in sequences:
            raise EvidenceError(f"The decisions of {product} are not numbered as one chain.")
        return self.read(links[-1]) if links else None

    def find(self, product: str, reference: str | None = None) -> StoredDecision:
        """The decision with this number, or whose hash starts so; by default the latest."""
        if reference is None:
            if latest := self.latest(product):
                return latest
            raise DataError(f"There is no decision about {product} yet.", "Run `assay run`.")
        matches = [
            link
            for link in self.links(product)
            if str(link.sequence) == reference or (len(reference) >= 8 and link.sha256.startswith(reference))
        ]
        if len(matches) != 1:
            raise UsageError(
                f"{reference} does not name one decision about {product}.",
                "Give a number from `assay history`, or at least 8 digits of a bundle's hash.",
            )
        return self.read(matches[0])

    def history(self, product: str, limit: int | None = None) -> list[StoredDecision]:
        """Newest first, each checked to follow the one before it, or else to note the gap."""
        links = self.links(product)
        newest_first = list(reversed(range(len(links))))
        return [self.read_in_chain(links, index) for index in newest_first[:limit]]

    def read_in_chain(self, links: list[Link], index: int) -> StoredDecision:
        stored = self.read(links[index])
        before = links[index - 1].sha256 if index else None
        follows = stored.previous == before and stored.sequence == (
            links[index - 1].sequence + 1 if index else 1
        )
        if not follows and not _notes_a_gap(stored):
            product = stored.decision.product
            raise EvidenceError(f"Decision {stored.sequence} of {product} follows a bundle that is gone.")
        return stored

    def bundle_bytes(self, product: str, content_hash: str) -> bytes:
        return self._read(self.bundle_location(product, content_hash), content_hash)

    def bundle(self, stored: StoredDecision) -> Bundle:
        return parse(self.bundle_bytes(stored.decision.product, stored.sha256))

    def bundle_location(self, product: str, content_hash: str) -> Location:
        return self._folder("bundles", product) / f"{content_hash}.json"

    def removed_money(self, decision: Decision) -> dict[str, dict[str, Decimal]]:
        """The sums of each of the decision's removals, by its id. Those of a lost artifact are left out."""
        gates_with_removals = {removal.gate for removal in decision.removals}
        sums = {}
        for gate in decision.gates:
            if gate.amounts and gate.id in gates_with_removals:
                with suppress(EvidenceError):
                    sums.update(Amounts.model_validate_json(self.artifact(gate.amounts)).removals)
        return sums

    def remembered(self) -> list[Envelope]:
        """Hand these to the evaluator with the project's records, so that deleting a file undoes nothing."""
        folder = self.root / "remembered"
        files = (self._read(folder / f"{name}.json", name) for name in sorted(_hashes(folder)))
        return [Envelope.model_validate_json(data) for data in files]

    def audit(self, bundle: Bundle, content_hash: str) -> tuple[Step, Step]:
        """The two steps of a verification that need the store."""
        return self._audit_artifacts(bundle), self._audit_chain(bundle.decision.product, content_hash)

    def _audit_artifacts(self, bundle: Bundle) -> Step:
        named = {artifact.sha256 for artifact in bundle.input.artifacts}
        lost = sorted(name for name in named if not self.has_artifact(name))
        problem = (
            f"{len(lost)} of {len(named)} are missing or changed: {', '.join(one[:12] for one in lost[:5])}"
        )
        return Step.of("artifacts", not lost, f"all {len(named)} are there, with their hashes", problem)

    def _audit_chain(self, product: str, content_hash: str) -> Step:
        try:
            chain = self.history(product)
        except EvidenceError as error:
            return Step.of("chain", False, "", error.cause)
        own = next((stored for stored in chain if stored.sha256 == content_hash), None)
        if own is None:
            return Step.of("chain", False, "", "the store's chain does not hold this bundle")
        latest = chain[0].decision
        standing = "the latest" if own is chain[0] else f"superseded by {latest.tier} {latest.verdict}"
        if _notes_a_gap(own):
            return Step.failed(
                "chain", f"the decision before number {own.sequence} is gone, as this one notes"
            )
        # A later decision rests on nothing before a break, and so only names it.
        breaks = list(_breaks(chain))
        state = ", ".join(breaks) or "unbroken"
        return Step.passed("chain", f"{state}; number {own.sequence} of {chain[0].sequence}, {standing}")

    def _open(self, product: str, content_hash: str) -> StoredDecision:
        location = self.bundle_location(product, content_hash)
        try:
            head = read_head(self._read(location, content_hash))
        except BundleError as error:
            raise EvidenceError(f"{self._shown(location)} can't be used: {error}.") from None
        if head.decision.product != product:
            raise EvidenceError(f"{self._shown(location)} is a decision about {head.decision.product}.")
        return StoredDecision(
            head.decision,
            head.input.run,
            head.sequence,
            head.previous,
            content_hash,
            location,
            head.host_key,
            head.input.first_uses,
        )

    def _read(self, location: Location, content_hash: str) -> bytes:
        try:
            data = location.read_bytes()
        except FileNotFoundError:
            raise EvidenceError(f"{self._shown(location)} is missing.") from None
        except OSError as error:
            raise EvidenceError(f"{self._shown(location)} can't be read: {error.strerror}.") from None
        if sha256(data) != content_hash:
            raise EvidenceError(
                f"{self._shown(location)} was changed: it no longer has the hash in its name."
            )
        return data

    def _shown(self, location: Location) -> str:
        return location.relative_to(self.root.parent)

    def _artifact_location(self, content_hash: str) -> Location:
        return self.root / "artifacts" / content_hash[:2] / content_hash

    def _folder(self, area: str, product: str) -> Location:
        # Dots are escaped too, so that no name can lead out of the area.
        return self.root / area / quote(product, safe="").replace(".", "%2E")


class EvidenceStore(EvidenceReader):
    """Adds to the store. Nothing here replaces or removes evidence."""

    def __init__(self, root: Location, lock: Location | None = None) -> None:
        super().__init__(root)
        self._lock = lock or root / ".work/append.lock"

    def put_artifact(self, data: bytes, *, kind: str, producer: str, observed_at: datetime) -> Artifact:
        content_hash = sha256(data)
        location = self._artifact_location(content_hash)
        self._write(location, data)
        # Relative, so that a bundle holds no path of this host and the project can be moved.
        uri = f"evidence:{location.relative_to(self.root)}"
        return Artifact(sha256=content_hash, kind=kind, uri=uri, producer=producer, observed_at=observed_at)

    def append(
        self, given: EvaluationInput, at: datetime, host_key: Ed25519PrivateKey, lost: Link | None = None
    ) -> StoredDecision:
        """Decide, and add the signed bundle to the product's chain. A lost bundle stays a visible gap.

        `lost` is a later decision that others know of and the store does not. The numbers go on from it.
        """
        product = given.product.id
        with self._writing(), self._lock.lock():
            links = self.links(product)
            last = links[-1] if links else Link(product, 0, "")
            if lost and lost.sequence >= last.sequence:
                last = lost
            sequence = last.sequence + 1
            data = seal(given, at, host_key, sequence=sequence, previous=last.sha256 or None)
            link = Link(product, sequence, sha256(data))
            bundle = self.bundle_location(product, link.sha256)
            # Else a writer that was paused here could later add a second decision of this number.
            with bundle.claimed(data):
                self._write(bundle, data)
            # The one before as well, in case a crash came between its bundle and its entry.
            for entry in (*links[-1:], link):
                self._write(self._folder("chain", product) / f"{entry.sequence:08}-{entry.sha256}", b"")
        return self.read(link)

    def remember(self, envelopes: Iterable[Envelope]) -> None:
        """Keep those records whose loss would raise a verdict: revocations, real incidents and closes."""
        for envelope in filter(_must_outlast_its_file, envelopes):
            data = canonical(envelope)
            self._write(self.root / "remembered" / f"{sha256(data)}.json", data)

    def _write(self, location: Location, data: bytes) -> None:
        with self._writing():
            location.write_once(data)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise UnavailableError(
                f"Evidence can't be written to {self.root}: {error.strerror}.",
                "Free some space or mend the permissions, then try again. What is stored is intact.",
            ) from error


def _notes_a_gap(stored: StoredDecision) -> bool:
    return any(note.code is NoteCode.EVIDENCE_LOST for note in stored.decision.notes)


def _breaks(newest_first: list[StoredDecision]) -> Iterator[str]:
    for stored in newest_first:
        if _notes_a_gap(stored):
            yield f"decisions before number {stored.sequence} were lost"
    for later, earlier in pairwise(newest_first):
        if later.host_key != earlier.host_key:
            yield f"the host key changed at number {later.sequence}"


def _must_outlast_its_file(envelope: Envelope) -> bool:
    statement = open_envelope(envelope)
    if statement is None or statement.signer is None:
        return False
    record = statement.record
    if isinstance(record, Incident):
        return not record.drill
    return isinstance(record, Revocation | PeriodSignature)


def _names(folder: Location) -> list[str]:
    try:
        return folder.names()
    except OSError as error:
        raise UnavailableError(f"{folder} can't be listed: {error.strerror}.") from error


def _hashes(folder: Location) -> set[str]:
    return {match[1] for match in map(_HASHED_JSON.fullmatch, _names(folder)) if match}
