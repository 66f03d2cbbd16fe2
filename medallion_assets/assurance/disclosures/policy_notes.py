"""Says where a project's policy differs from Assay's default, and where it asks for less."""

from collections.abc import Iterator
from operator import attrgetter, gt, lt

from certification.disclosures import Note, NoteCode
from certification.policy import CheckRule, Failure, Policy
from certification.values import document
from medallion_assets.contracts.policies import default_policy
from medallion_assets.contracts.project import Project

# For each key, the comparison with the default's value under which it asks for less.
_LOOSER_IF = {
    "decision_max_age": gt,
    "evidence_max_age": gt,
    "approval_max_length": gt,
    "exceptions.max_tier": gt,
    "exceptions.max_length": gt,
    "exceptions.on_expiry": gt,  # `downgrade` sorts after `block`.
    "operations.window": lt,
    "operations.min_runs": gt,
    "operations.max_runtime": gt,
    "operations.freshness": gt,
    "operations.anomaly_threshold": gt,
    "assurance.monitor_recency": gt,
    "assurance.drill_max_age": gt,
    "assurance.open_incident_withholds": gt,
}
_CHECK_LOOSER_IF = {
    "tolerance": gt,
    "tier": gt,
    "contract_tolerance": gt,
    "needs_rows": lt,
    "both_ends": lt,
    "blocking": lt,
}
# From the strictest.
_FAILURES = (Failure.FAULT, Failure.BREACH, Failure.UNPROVEN)


def policy_notes(project: Project) -> Iterator[Note]:
    policy = project.policy
    default = Policy.model_validate(default_policy(1 if project.successor_policy else 2))
    default_name = f"{default.id}@{default.version}"
    if project.successor_policy:
        message = (
            f"The registry pins a policy that starts from {default_name}, under which newer checks only give "
            "notes. `assay register` moves on to the present default."
        )
        yield Note(code=NoteCode.POLICY_SUPERSEDED, message=message)

    own_keys = document(policy)
    changed = [key for key, value in document(default).items() if own_keys.get(key) != value]
    if policy.signatories != default.signatories:
        changed.append("signatories")
    if changed := [key for key in changed if key not in ("id", "version", "continues")]:
        message = (
            f"{policy.id}@{policy.version} is not Assay's default policy: it changes {', '.join(changed)}."
        )
        yield Note(code=NoteCode.POLICY_CHANGED, message=message)
    if loosened := list(_loosened(policy, default)):
        message = f"It asks for less than {default_name}: {'; '.join(loosened)}."
        yield Note(code=NoteCode.POLICY_LOOSENED, message=message)


def _loosened(policy: Policy, default: Policy) -> Iterator[str]:
    for criticality, tier in default.targets.items():
        if policy.targets[criticality] < tier:
            yield f"the target of {criticality} is {policy.targets[criticality]}, not {tier}"
    for criticality, people in default.signatories.items():
        if policy.signatories[criticality] < people:
            yield f"signatories.{criticality} is {policy.signatories[criticality]}, not {people}"
    for kind in default.required_gates:
        if kind not in policy.required_gates:
            yield f"no {kind} gate is required"
    for key, is_looser in _LOOSER_IF.items():
        if is_looser(attrgetter(key)(policy), attrgetter(key)(default)):
            yield f"{key} is {_written(policy, key)}, not {_written(default, key)}"
    for name, rule in default.checks.items():
        if name in policy.checks:
            yield from _loosened_check(name, policy.checks[name], rule)
        else:
            yield f"{name} is dropped"


def _loosened_check(name: str, rule: CheckRule, default: CheckRule) -> Iterator[str]:
    for key, is_looser in _CHECK_LOOSER_IF.items():
        if is_looser(getattr(rule, key), getattr(default, key)):
            yield f"{name} has {key} {getattr(rule, key)}, not {getattr(default, key)}"
    if _FAILURES.index(rule.failure) > _FAILURES.index(default.failure):
        yield f"{name} has failure {rule.failure}, not {default.failure}"
    if skipped := [kind for kind in default.gates if kind not in rule.gates]:
        yield f"{name} is not made on {', '.join(skipped)}"
    if further := [kind for kind in rule.artifacts if kind not in default.artifacts]:
        yield f"{name} also takes {', '.join(further)} as evidence"


def _written(policy: Policy, path: str) -> object:
    """The value as YAML states it."""
    value = document(policy)
    for key in path.split("."):
        value = value[key]
    return value
