"""Gathers all that one decision or one revision of a period rests on, as the members of an export."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from certification import exports
from certification.closings import RevisionOutcome
from certification.exports import ExportedRevision, ExportManifest
from certification.signatures import public_key
from certification.values import document, short_hash, stamp
from medallion_assets.assurance.disclosures.source_files import SourceFiles, source_files
from medallion_assets.assurance.governance.signed_files import record_file_name
from medallion_assets.assurance.inquiry.past_decision import PastDecision, choose_decision
from medallion_assets.assurance.pages.page import render_exported_certificate, render_start_page
from medallion_assets.contracts.datasets import Bronze
from medallion_assets.lakehouse.deliveries import TrackerState
from medallion_assets.lakehouse.record_files import open_cached
from medallion_assets.lakehouse.workspace import Workspace
from medallion_assets.pipelines.writers.report_files import as_csv
from resources.errors import DataError, UsageError

_Member = tuple[str, bytes]

_UNSAFE_IN_A_PATH = re.compile(r'^/|(?<![^/])\.\.?(?=/)|[\\:*?"<>|\x00-\x1f]')
_FILE_COLUMNS = ["dataset", "file", "sha256", "business_date", "state", "rows", "delivery_id"]
_CORRECTION_COLUMNS = ["dataset", "file", "sha256", "action", "at", "reason", "delivery_id"]


@dataclass(frozen=True)
class AuditFile:
    """For a period, the figures are those of `past`, and `closing` is the first to have it closed."""

    past: PastDecision
    closing: PastDecision | None = None
    period: str | None = None
    revision: RevisionOutcome | None = None

    @classmethod
    def of(
        cls,
        workspace: Workspace,
        product: str,
        decision: str | None,
        period: str | None,
        revision: int | None,
    ) -> "AuditFile":
        """With a period and a decision, it is the last revision that was signed on that one or before."""
        chosen = choose_decision(workspace, product, decision, period, revision)
        if chosen.period is None:
            return cls(chosen.past)
        revisions = choose_decision(workspace, product, None, None).past.period(chosen.period).revisions
        signed = [each for each in revisions if each.decision <= chosen.past.stored.sequence]
        if not signed:
            when = f"by decision {chosen.past.stored.sequence}" if revisions else "yet"
            remedy = (
                "Without --period, the running report is exported. A new close counts from `assay certify`."
            )
            raise UsageError(f"The period {chosen.period} is not closed {when}.", remedy)
        outcome = chosen.revision or signed[-1]
        past = chosen.past.signed_on(outcome)
        return cls(past, _first_to_close(past, chosen.period, outcome.number), chosen.period, outcome)

    def packed(self, key: Ed25519PrivateKey) -> bytes:
        members = dict(self._members())
        members["START.html"] = render_start_page(
            self._last.stored, self.period, self.revision, members
        ).encode()
        if sum(map(len, members.values())) > exports.MAX_UNPACKED_BYTES:
            cause = "The export would unpack past 1 GiB, which `assay verify` refuses."
            raise DataError(cause, "Hand over the evidence folder and the bundle instead.")
        revision = None
        if self.period and self.revision:
            signed_on = self.past.stored.sha256
            revision = ExportedRevision(period=self.period, number=self.revision.number, signed_on=signed_on)
        manifest = ExportManifest(
            product=self.past.product_name,
            bundle=self._last.stored.sha256,
            revision=revision,
            host_key=public_key(key),
        )
        return exports.pack(manifest, members, key)

    @property
    def _last(self) -> PastDecision:
        return self.closing or self.past

    def _members(self) -> Iterator[_Member]:
        evidence = self.past.present.evidence
        for past in filter(None, (self.past, self.closing)):
            stored = past.stored
            yield (
                exports.bundle_member(stored.sha256),
                evidence.bundle_bytes(past.product_name, stored.sha256),
            )
            for artifact in past.bundle.input.artifacts:
                yield exports.artifact_member(artifact.sha256), evidence.artifact(artifact.sha256)

        yield "certificate.html", render_exported_certificate(self._last.stored, evidence).encode()
        if self.closing:
            yield (
                "certificate-when-signed.html",
                render_exported_certificate(self.past.stored, evidence).encode(),
            )
        yield from self._reports()
        yield from self._records()
        yield from self._definitions()
        yield from self._sources()

    def _reports(self) -> Iterator[_Member]:
        evidence = self.past.present.evidence
        if self.revision:
            for file in self.revision.files:
                name = file.path.rpartition("/")[2]
                yield _safe(f"reports/{file.audience}/{name}"), evidence.artifact(file.sha256)
            return

        # A decision with no figures does not say which file is whose.
        figures = self.past.kept_figures
        names = figures.files if figures else {}
        for artifact in self.past.bundle.input.artifacts:
            if artifact.kind == "report":
                content = evidence.artifact(artifact.sha256)
                suffix = ".xlsx" if content.startswith(b"PK") else ".csv"
                audiences = [audience for audience, found in names.items() if found == artifact.sha256]
                for audience in audiences or [short_hash(artifact.sha256)]:
                    yield _safe(f"reports/{audience}/{self.past.product_name}{suffix}"), content

    def _records(self) -> Iterator[_Member]:
        for past in filter(None, (self.past, self.closing)):
            for envelope in past.bundle.input.records:
                statement = open_cached(envelope)
                if statement and statement.signer:
                    yield f"records/{record_file_name(statement.record)}", _as_json(document(envelope))
                    readable = {"id": statement.id, "signed_by": statement.signer} | document(
                        statement.record
                    )
                    yield f"records/readable/{record_file_name(statement.record)}", _as_json(readable)

    def _definitions(self) -> Iterator[_Member]:
        if texts := self.past.definitions:
            for path, text in texts.files().items():
                yield f"definitions/{_safe(path)}", text.encode()
            if texts.template:
                path, content_hash = texts.template
                yield f"definitions/{_safe(path)}", self.past.present.evidence.artifact(content_hash)

    def _sources(self) -> Iterator[_Member]:
        files = [
            [listing.dataset, *(getattr(each, name) for name in _FILE_COLUMNS[1:])]
            for listing in self._listings
            for each in listing.files
        ]
        yield "source-files.csv", as_csv([_FILE_COLUMNS, *files])
        corrections = [
            [
                listing.dataset,
                each.file,
                each.sha256,
                each.action,
                stamp(each.at),
                each.reason,
                each.delivery_id,
            ]
            for listing in self._listings
            for each in listing.corrections
        ]
        yield "corrections.csv", as_csv([_CORRECTION_COLUMNS, *corrections])

    @cached_property
    def _listings(self) -> list[SourceFiles]:
        """Release 0.1.0 kept none with a decision, so for its decisions the tracker is asked."""
        if self.past.definitions:
            return sorted(self.past.source_files, key=lambda listing: listing.dataset)

        workspace = self.past.present
        until = self.past.stored.decision.evaluated_at
        from_tracker = []
        for name in sorted(self.past.pins):
            if isinstance(workspace.project.datasets.get(name), Bronze):
                entries = [entry for entry in workspace.ops.tracker.of(name) if entry.recorded_at <= until]
                last_load = max((entry.load or 0 for entry in entries), default=0)
                from_tracker.append(source_files(workspace.project, name, TrackerState(entries, last_load)))
        return from_tracker


def _first_to_close(signed_on: PastDecision, period: str, number: int) -> PastDecision:
    evidence = signed_on.present.evidence
    for link in evidence.links(signed_on.product_name):
        if link.sequence > signed_on.stored.sequence:
            later = PastDecision(signed_on.present, evidence.read(link))
            if outcome := exports.closed_revision(later.bundle, period, number):
                if exports.signed_bundle(later.bundle, outcome) == signed_on.stored.sha256:
                    return later
                break
    cause = f"The decision on which revision {number} of {period} was signed is not in the evidence folder."
    raise DataError(cause, "Restore the evidence folder from a backup.")


def _safe(path: str) -> str:
    return _UNSAFE_IN_A_PATH.sub("_", path)


def _as_json(data: object) -> bytes:
    return (json.dumps(data, indent=2, sort_keys=True, ensure_ascii=False) + "\n").encode()
