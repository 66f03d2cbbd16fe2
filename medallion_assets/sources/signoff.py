"""Holds a file of a source with `signoff: true` until two people have signed its bytes."""

import shlex
from dataclasses import replace

from certification.closings import DELIVERY_SIGNATORIES, DeliverySignature, Settled
from certification.evaluator.signatories import Signatories
from certification.evaluator.signed_deliveries import DeliveryBook
from certification.governance import Revocation
from medallion_assets.contracts.datasets import Bronze
from medallion_assets.lakehouse.record_files import read_records, statements_in
from medallion_assets.lakehouse.workspace import Workspace
from medallion_assets.sources.arrival import Arrival
from resources import clock


class SignoffGuard:
    """A file that feeds products of several domains needs two signatories of each."""

    def __init__(self, workspace: Workspace, bronze: Bronze) -> None:
        self._bronze = bronze
        project = workspace.project
        envelopes = read_records(workspace).envelopes
        revoked = {each.record.record for each in statements_in(envelopes, Revocation)}
        signatures = statements_in(envelopes, DeliverySignature)
        self._books = {
            domain: DeliveryBook(
                signatures, Signatories(project.authorities, domain or "", revoked, Settled(), clock.now())
            )
            for domain in project.domains_fed_by(bronze.name)
        }
        self._feeds_a_product = bool(project.downstream([bronze.name]) & project.products.keys())

    def signers(self, file: str, sha256: str) -> dict[str | None, list[str]]:
        """The people whose signatures count, in each domain."""
        return {
            domain: [each.record.approver for each in book.on(self._bronze.name, file, sha256)]
            for domain, book in self._books.items()
        }

    def missing(self, file: str, sha256: str) -> int:
        """How many more people must sign. While it feeds no product, those of any one domain will do."""
        counts = [len(people) for people in self.signers(file, sha256).values()]
        signed = min(counts) if self._feeds_a_product else max(counts, default=0)
        return max(DELIVERY_SIGNATORIES - signed, 0)

    def held_unless_signed(self, arrival: Arrival) -> Arrival:
        missing = self.missing(arrival.name, arrival.sha256)
        if arrival.problem or not arrival.ready or not missing:
            return arrival
        dashes = "-- " if arrival.name.startswith("-") else ""
        problem = (
            f"It needs {DELIVERY_SIGNATORIES} signatures, and has {DELIVERY_SIGNATORIES - missing}. "
            f"A signatory signs it with `assay files approve {self._bronze.name} "
            f"{dashes}{shlex.quote(arrival.name)}`."
        )
        return replace(arrival, problem=problem, is_held=True)
