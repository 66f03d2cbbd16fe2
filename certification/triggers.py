"""What reopens a decision: a difference between two fingerprints, or the end of its validity."""

from datetime import datetime

from certification.decision import Decision
from certification.records import Fingerprint, RecertificationTrigger, TriggerKind
from certification.values import stamp


def compare(before: Fingerprint, after: Fingerprint, at: datetime) -> tuple[RecertificationTrigger, ...]:
    """One trigger for each subject that appeared, changed or went."""
    triggers = []
    for kind in TriggerKind:
        old, new = before.get(kind, {}), after.get(kind, {})
        triggers += [
            RecertificationTrigger(
                kind=kind, subject=subject, before=old.get(subject), after=new.get(subject), detected_at=at
            )
            for subject in sorted(old.keys() | new.keys())
            if old.get(subject) != new.get(subject)
        ]
    return tuple(triggers)


def reopen(
    decision: Decision, before: Fingerprint, after: Fingerprint, at: datetime
) -> tuple[RecertificationTrigger, ...]:
    """Every reason to decide again. A deadline fires once, as the next decision's lie ahead of it."""
    passed = [
        RecertificationTrigger(
            kind=TriggerKind.DEADLINE, subject=deadline.reason, after=stamp(deadline.at), detected_at=at
        )
        for deadline in decision.deadlines
        if deadline.at <= at
    ]
    return (*compare(before, after, at), *passed)


def describe(trigger: RecertificationTrigger) -> str:
    if trigger.kind is TriggerKind.DEADLINE and trigger.before is None:
        return f"deadline: {trigger.subject}"
    change = "is new" if trigger.before is None else "is gone" if trigger.after is None else "changed"
    return f"{trigger.kind.replace('_', ' ')}: {trigger.subject} {change}"
