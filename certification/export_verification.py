"""Verifying an export. It unpacks nothing to disk, and reads no member that the manifest does not list."""

import io
import stat
import zlib
from collections.abc import Collection, Iterator
from typing import IO, NamedTuple
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile

from certification.bundles import Bundle
from certification.evaluator import Code
from certification.exports import (
    MANIFEST,
    MANIFEST_SIGNATURE,
    MAX_UNPACKED_BYTES,
    PAYLOAD_TYPE,
    ExportedRevision,
    ExportManifest,
    artifact_member,
    bundle_member,
    closed_revision,
    signed_bundle,
)
from certification.signatures import signature_holds
from certification.values import sha256
from certification.verification import Step, StepOutcome, Verification, verify

_MAX_MEMBERS = 50_000
_MAX_MANIFEST_BYTES = 2**24
_NAMES_SHOWN = 3
_END_RECORD = b"PK\x05\x06"
_END_RECORD_BYTES = 22
_ZIP_ERRORS = (BadZipFile, zlib.error, EOFError, OSError, ValueError, RuntimeError, OverflowError)


class VerifiedExport(NamedTuple):
    result: Verification
    revision: ExportedRevision | None = None


def verify_export(
    file: IO[bytes], *, hosts: Collection[str] = (), approvers: Collection[str] = ()
) -> VerifiedExport:
    """`hosts` and `approvers` are trusted public keys."""
    try:
        with ZipFile(file) as archive:
            if fault := next(_unsafe(archive, file), None):
                return _refused(Step.failed("archive", fault))
            return _verify_members(archive, hosts, approvers)
    except _ZIP_ERRORS as error:
        return _refused(Step.failed("archive", f"it is damaged, or no zip file: {error}"))


def _refused(*steps: Step) -> VerifiedExport:
    return VerifiedExport(Verification(bundle_sha256="", steps=steps))


def _unsafe(archive: ZipFile, file: IO[bytes]) -> Iterator[str]:
    """By its table of contents. `ZipFile` gives no more of a member than the size that is stated there."""
    members = archive.infolist()
    if len(members) > _MAX_MEMBERS:
        yield f"it has more than {_MAX_MEMBERS:,} files"
    if sum(member.file_size for member in members) > MAX_UNPACKED_BYTES:
        yield f"it unpacks past the limit of {MAX_UNPACKED_BYTES // 2**30} GiB"

    seen = set()
    for member in members:
        name = member.orig_filename
        is_outside = name.startswith("/") or ".." in name.split("/") or any(each in name for each in "\\:\0")
        if is_outside or stat.S_ISLNK(member.external_attr >> 16):
            yield f"{name} would unpack outside its folder"
        # The others can blow one block up without limit.
        if member.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
            yield f"{name} is compressed in a way that an export is not"
        if name in seen:
            yield f"{name} is in it twice"
        seen.add(name)

    file.seek(-_END_RECORD_BYTES, io.SEEK_END)
    has_a_tail = not file.read().startswith(_END_RECORD)
    if has_a_tail or min((member.header_offset for member in members), default=0):
        yield "something was added before or after the archive"


def _verify_members(archive: ZipFile, hosts: Collection[str], approvers: Collection[str]) -> VerifiedExport:
    sound = Step.passed("archive", "it unpacks within its folder and the limit")
    # A tool that packs a folder again lists its subfolders too.
    sizes = {
        each.filename: each.file_size for each in archive.infolist() if each.file_size or not each.is_dir()
    }
    if any(
        sizes.get(name, 0) not in range(1, _MAX_MANIFEST_BYTES) for name in (MANIFEST, MANIFEST_SIGNATURE)
    ):
        return _refused(sound, Step.failed("manifest", f"it lacks {MANIFEST} or {MANIFEST_SIGNATURE}"))
    text = _read(archive, MANIFEST)
    try:
        manifest = ExportManifest.model_validate_json(text)
    except ValueError:
        return _refused(sound, Step.failed("manifest", "it is not one that this version can read"))
    signature = _read(archive, MANIFEST_SIGNATURE).decode(errors="replace")
    if not signature_holds(PAYLOAD_TYPE, text, manifest.host_key, signature):
        return _refused(sound, Step.failed("manifest", "it does not match its signature"))

    files = _check_files(archive, manifest, sizes.keys() - {MANIFEST, MANIFEST_SIGNATURE})
    if files.outcome is StepOutcome.FAILED:
        return _refused(sound, files)

    def verified(content_hash: str) -> Verification:
        data = _read(archive, bundle_member(content_hash))
        return verify(data, named=content_hash, hosts=hosts, approvers=approvers)

    result = verified(manifest.bundle)
    steps = [sound, files, *result.steps]
    if result.bundle:
        steps.append(_check_signer(manifest, result.bundle, hosts))
        steps.append(_check_artifacts(manifest, result.bundle))
    if result.bundle and manifest.revision:
        steps.append(_check_revision(manifest, result.bundle, verified(manifest.revision.signed_on)))
    return VerifiedExport(result.model_copy(update={"steps": tuple(steps)}), manifest.revision)


def _read(archive: ZipFile, name: str) -> bytes:
    """With a size, since `ZipFile.read` first inflates all that a member holds, whatever size it states."""
    with archive.open(name) as member:
        return member.read(archive.getinfo(name).file_size)


def _check_files(archive: ZipFile, manifest: ExportManifest, present: Collection[str]) -> Step:
    bundles = [manifest.bundle, manifest.revision.signed_on] if manifest.revision else [manifest.bundle]
    due = {*manifest.files, *map(bundle_member, bundles)}
    faults = [f"{name} is missing" for name in sorted(due) if name not in present]
    faults += [f"{name} was added" for name in sorted(present) if name not in manifest.files]
    for name, listed in manifest.files.items():
        if name in present and sha256(_read(archive, name)) != listed:
            faults.append(f"{name} was changed")
    if len(faults) > _NAMES_SHOWN:
        faults[_NAMES_SHOWN:] = [f"and {len(faults) - _NAMES_SHOWN:,} more"]
    return Step.of("files", not faults, f"all {len(due):,} are as the manifest lists them", "; ".join(faults))


def _check_signer(manifest: ExportManifest, bundle: Bundle, hosts: Collection[str]) -> Step:
    """Anyone can edit a file and sign a new manifest, but not with the key that signed the decision."""
    if manifest.host_key == bundle.host_key:
        return Step.passed("manifest", "signed by the host that signed the decision")
    problem = f"signed by {manifest.host_key}, which is neither the decision's host nor a trusted one"
    return Step.of("manifest", manifest.host_key in hosts, "signed by another trusted host", problem)


def _check_artifacts(manifest: ExportManifest, bundle: Bundle) -> Step:
    lacking = _lacking_artifacts(manifest, bundle)
    count = len(bundle.input.artifacts)
    return Step.of("artifacts", not lacking, f"all {count} are there", f"{lacking} of {count} are not there")


def _lacking_artifacts(manifest: ExportManifest, bundle: Bundle) -> int:
    hashes = [artifact.sha256 for artifact in bundle.input.artifacts]
    return sum(manifest.files.get(artifact_member(each)) != each for each in hashes)


def _check_revision(manifest: ExportManifest, bundle: Bundle, signed_on: Verification) -> Step:
    revision = manifest.revision
    assert revision
    fault = next(_revision_faults(manifest, revision, bundle, signed_on), "")
    closed = (
        f"revision {revision.number} of {revision.period} is closed, and its files are those that were signed"
    )
    return Step.of("period", not fault, closed, fault)


def _revision_faults(
    manifest: ExportManifest, revision: ExportedRevision, bundle: Bundle, signed_on: Verification
) -> Iterator[str]:
    for step in signed_on.steps:
        if step.outcome is StepOutcome.FAILED:
            yield f"the decision that was signed fails the step {step.name}: {step.detail}"
    if signed_on.bundle:
        may_be_due = revision.number > 1
        for finding in signed_on.bundle.decision.findings:
            if not finding.verdict.acceptable and not (
                may_be_due and finding.code == Code.RESTATEMENT_DUE.name
            ):
                yield f"it was signed on a decision that is {finding.verdict}"
        if _lacking_artifacts(manifest, signed_on.bundle):
            yield "artifacts of the decision that was signed are not there"

    outcome = closed_revision(bundle, revision.period, revision.number)
    if outcome is None:
        yield f"the decision has no revision {revision.number} of {revision.period}"
        return
    if signed_bundle(bundle, outcome) != revision.signed_on:
        yield "its signatures are on another decision"
    reports = {found for name, found in manifest.files.items() if name.startswith("reports/")}
    if reports != {file.sha256 for file in outcome.files}:
        yield "the reports are not those that were signed"
