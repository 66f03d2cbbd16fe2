"""The notes and the removals that a dataset's measurements give for one of its gates."""

from collections.abc import Collection, Iterator
from decimal import Decimal

from certification.disclosures import Note, NoteCode, Removal
from certification.records import Gate
from medallion_assets.contracts.base import digest
from medallion_assets.controls.currency_sums import without_mixed_totals
from medallion_assets.controls.measurement import GateEvidence

_USERS_CONTROL = "control."


def removals(
    gate: Gate, evidence: GateEvidence, *, is_main_gate: bool
) -> Iterator[tuple[Removal, dict[str, Decimal]]]:
    """Each with its money. The main gate carries the dataset's balance, and all that names no input."""
    for measurement in evidence.measurements:
        for removed in measurement.removals:
            belongs_here = removed.upstream == gate.upstream if removed.upstream else is_main_gate
            if belongs_here:
                removal = Removal(
                    id=removed.identity or digest(gate.id, removed.model_dump(mode="json")),
                    gate=gate.id,
                    kind=removed.kind,
                    rows=removed.rows,
                    reason=removed.reason,
                    file=removed.file,
                    needs_signature=removed.needs_signature,
                )
                yield removal, without_mixed_totals(removed.amounts)


def notes(gate: Gate, evidence: GateEvidence, required: Collection[str]) -> Iterator[Note]:
    """What was noted while measuring, and each failing control that is not among the `required` checks."""
    for measurement in evidence.measurements:
        for note in measurement.notes:
            yield note.model_copy(update={"gate": gate.id})
        unasked = [control for control in measurement.controls if control.check not in required]
        # One that blocks is summed up in a check of the policy's.
        advisory = [
            each
            for each in measurement.details
            if each.check.startswith(_USERS_CONTROL) and not each.blocking
        ]
        for control in (*unasked, *advisory):
            if control.observed is not None and not control.passed:
                message = f"{control.check} fails, and blocks nothing. {control.detail}"
                yield Note(code=NoteCode.CONTROL_FAILED, gate=gate.id, message=message)
