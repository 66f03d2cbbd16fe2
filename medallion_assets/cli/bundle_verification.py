"""What `assay verify` reads and prints. It needs a bundle or an export and public keys, and no project."""

import re
from datetime import datetime
from pathlib import Path
from typing import Any, BinaryIO

from rich.text import Text

from certification import verification
from certification.export_verification import VerifiedExport, verify_export
from certification.exports import ExportedRevision
from certification.verification import Step, Verification
from medallion_assets.assurance.escapes import printable
from medallion_assets.cli.console import out
from medallion_assets.cli.summary import decision_json, minute, verdict_text
from resources.errors import UsageError
from resources.evidence import EvidenceReader
from resources.locations import Location

_PUBLIC_KEY = re.compile(r"ed25519:[0-9a-f]{64}")
_SHA256 = re.compile(r"[0-9a-f]{64}")
_STEP_STYLES = {"ok": "green", "failed": "bold red", "skipped": "dim"}


def verify_file(
    path: Location, evidence: Location | None, hosts: list[str], approvers: list[str]
) -> VerifiedExport:
    """A bundle or an export. Each of `hosts` and `approvers` is a public key, or a file of them."""
    with _opened(path) as file:
        if file.read(2) == b"PK" or path.name.lower().endswith(".zip"):
            found = verify_export(file, hosts=_public_keys(hosts), approvers=_public_keys(approvers))
            return found._replace(result=_with_chain_step(found.result, evidence))

    # The evidence store names a bundle by its hash. A copy under another name promises none.
    stem = Path(path.name).stem
    hash_in_name = stem if _SHA256.fullmatch(stem) else None
    result = verification.verify(
        _read(path), named=hash_in_name, hosts=_public_keys(hosts), approvers=_public_keys(approvers)
    )
    return VerifiedExport(result.adding(*_evidence_steps(result, evidence)))


def verification_json(
    result: Verification, revision: ExportedRevision | None, path: Location, now: datetime
) -> dict[str, Any]:
    decisions = []
    # The claims of a bundle that fails are left out, so that no script reads them as a verdict.
    if result.bundle and result.ok:
        place = {"bundle": str(path), "bundle_sha256": result.bundle_sha256}
        decisions.append(decision_json(result.bundle.decision, now) | place)
    closed = {"period": revision.period, "revision": revision.number} if revision and result.ok else {}
    return result.report() | {"decisions": decisions} | closed


def print_verification(result: Verification, revision: ExportedRevision | None, now: datetime) -> None:
    for step in result.steps:
        outcome = (f"{step.outcome:8}", _STEP_STYLES[step.outcome])
        out.print(Text.assemble(outcome, f"{step.name:11}{printable(step.detail)}"))
    if not result.bundle or not result.ok:
        return
    decision = result.bundle.decision
    headline = Text.assemble(
        f"\n{decision.product} was {decision.tier} ",
        verdict_text(decision.verdict),
        f" at {minute(decision.evaluated_at)}  {'  '.join(decision.labels)}",
    )
    out.print(headline)
    if revision:
        closed = f"Revision {revision.number} of {revision.period} is closed. A close does not expire"
        out.print(f"{closed}, but a later revision can replace it. The file is {result.conclusion}.")
        return
    validity = "EXPIRED since" if decision.lapsed(now) else "Unless superseded, valid until"
    out.print(f"{validity} {minute(decision.valid_until)}. The bundle is {result.conclusion}.")


def _read(path: Location) -> bytes:
    with _opened(path) as file:
        return file.read()


def _opened(path: Location) -> BinaryIO:
    try:
        return path.open()
    except OSError as error:
        remedy = "`assay explain` ends with the path of a decision's bundle."
        raise UsageError(f"{path} can't be read: {error.strerror}.", remedy) from None


def _public_keys(arguments: list[str]) -> set[str]:
    all_keys = set()
    for argument in arguments:
        keys = _keys_in(argument)
        if not keys or not all(_PUBLIC_KEY.fullmatch(key) for key in keys):
            raise UsageError(
                f"{argument} is not a public key, or a file with one on each line.",
                "A public key is `ed25519:` followed by 64 hexadecimal digits.",
            )
        all_keys.update(keys)
    return all_keys


def _keys_in(argument: str) -> list[str]:
    """The key itself, or the lines of the file that it names, without comments and blank lines."""
    text = argument
    if not argument.startswith("ed25519:"):
        text = _read(Location.of(argument)).decode(errors="replace")
    lines = [line.partition("#")[0].strip() for line in text.splitlines()]
    return [line for line in lines if line]


def _evidence_steps(result: Verification, folder: Location | None) -> tuple[Step, ...]:
    """The two that need the evidence folder, as skipped if none was given."""
    if folder and not (folder / "bundles").is_folder():
        raise UsageError(f"{folder} is not an evidence folder.", "Give the `evidence` folder of the project.")
    if result.bundle is None:
        return ()
    if folder is None:
        reason = "no --evidence folder was given"
        return Step.skipped("artifacts", reason), Step.skipped("chain", reason)
    return EvidenceReader(folder).audit(result.bundle, result.bundle_sha256)


def _with_chain_step(result: Verification, folder: Location | None) -> Verification:
    """An export holds its own artifacts."""
    return result.adding(*(step for step in _evidence_steps(result, folder) if step.name == "chain"))
