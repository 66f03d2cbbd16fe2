"""What reopens a decision: a difference between two fingerprints, or the end of its validity."""

from datetime import datetime

from certification.decision import Decision
from certification.records import Fingerprint, RecertificationTrigger, TriggerKind
from certification.values import stamp


def compare(before: Fingerprint, after: Fingerprint, at: datetime) -> tuple[RecertificationTrigger, ...]:
    """One trigger for each subject that appeared, changed or went."""
    triggers = []
    for kind in TriggerKind:
        old_states = before.get(kind, {})
        new_states = after.get(kind, {})
        for subject in sorted(old_states.keys() | new_states.keys()):
            old = old_states.get(subject)
            new = new_states.get(subject)
            if old != new:
                triggers.append(
                    RecertificationTrigger(kind=kind, subject=subject, before=old, after=new, detected_at=at)
                )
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
    """The trigger in a few words, such as `schema: accounts changed`."""
    if trigger.kind is TriggerKind.DEADLINE and trigger.before is None:
        return f"deadline: {trigger.subject}"
    if trigger.before is None:
        change = "is new"
    elif trigger.after is None:
        change = "is gone"
    else:
        change = "changed"
    return f"{trigger.kind.replace('_', ' ')}: {trigger.subject} {change}"
