"""A decision's notes: those of the host, and what the evaluator itself lets pass."""

from collections.abc import Iterator, Sequence

from certification.decision import STATE_APPLIED, Decision
from certification.disclosures import Note, NoteCode
from certification.evaluator.case import Case
from certification.evaluator.checks import Check
from certification.evaluator.codes import Code

_ANOMALY_CHECK = "operations.volume"


def of_decision(case: Case, decision: Decision, advisory: Sequence[Check]) -> tuple[Note, ...]:
    """In the order of their codes."""
    notes = [
        *case.given.notes,
        *_advisory_findings(advisory),
        *_outgrown_approval(decision),
        *_first_uses(case, decision),
    ]
    return tuple(sorted(notes, key=lambda note: list(NoteCode).index(note.code)))


def _advisory_findings(advisory: Sequence[Check]) -> Iterator[Note]:
    for check in advisory:
        code = NoteCode.CONTROL_FAILED
        if check.failed and check.name == _ANOMALY_CHECK:
            code = NoteCode.ANOMALY
        for finding in check.findings:
            yield Note(code=code, gate=check.gate_id, message=f"{check.name}: {finding.message}")


def _outgrown_approval(decision: Decision) -> Iterator[Note]:
    """Below T3 no approval is needed, but a reader who knows of one would take it to hold."""
    for finding in decision.beyond_target:
        if finding.code == Code.APPROVAL_MISMATCH.name:
            yield Note(code=NoteCode.WARNING, message=finding.message)


def _first_uses(case: Case, decision: Decision) -> Iterator[Note]:
    """Where a signer did not see what their record is taken to cover."""
    if decision.approval and case.first_use(decision.approval.id).definitions:
        message = (
            "The approval names only the metric contract. It is held to the upstream definitions with which "
            "it was first used."
        )
        yield Note(code=NoteCode.FIRST_USE, message=message)
    for exception in decision.exceptions:
        if exception.state == STATE_APPLIED and case.first_use(exception.id).failures:
            record = exception.record
            message = (
                f"The exception for {record.check} names only a bound. It is held to what it first covered."
            )
            yield Note(code=NoteCode.FIRST_USE, gate=record.gate, message=message)
