"""The asset checks of datasets and reports: one for each family of controls."""

from collections.abc import Iterable, Iterator, Sequence

from dagster import AssetCheckKey, AssetCheckResult, AssetCheckSeverity, AssetCheckSpec, AssetKey

from certification.redaction import pseudonym
from certification.values import quantity
from medallion_assets.contracts.project import Project
from medallion_assets.controls.measurement import Control, GateEvidence, some
from medallion_assets.graph import metadata

DATASET_FAMILIES = ("registration", "structure", "movement", "fidelity", "operations")
REPORT_FAMILIES = ("registration", "structure", "movement", "operations", "consumer")

_BLOCKING_FAMILIES = ("structure", "movement", "fidelity", "consumer")
_DESCRIPTIONS = {
    "registration": "Was it built from the inputs and the definition that the YAML declares?",
    "structure": "Do its columns, keys and rows keep the contract?",
    "movement": "Is every row of its input accounted for, once and unchanged?",
    "fidelity": "Do its amounts and figures agree with its input?",
    "operations": "Is it fresh, and do its runs succeed in time?",
    "consumer": "Does the file, read back, show each audience the right figures and no more?",
}
# With more columns, the whole pane grows wider than a laptop's screen.
_HEADER = ("Status", "Control", "Observed", "Tolerance", "Examined")
# A user's own controls are checks of the figures, although the policy knows none of them by name.
_USER_CONTROLS = "control."


def check_specs(key: AssetKey, families: Sequence[str]) -> list[AssetCheckSpec]:
    return [
        AssetCheckSpec(
            family, asset=key, description=_DESCRIPTIONS[family], blocking=family in _BLOCKING_FAMILIES
        )
        for family in families
    ]


def check_results(
    project: Project, evidence: GateEvidence, selected: Iterable[AssetCheckKey]
) -> Iterator[AssetCheckResult]:
    """A result for each selected check whose family has controls."""
    for check in sorted(selected, key=lambda check: check.name):
        controls = _controls_of_family(project, evidence, check.name)
        if controls:
            yield _result(project, check, controls, _owner(project, evidence.name))


def _controls_of_family(project: Project, evidence: GateEvidence, family: str) -> list[Control]:
    is_report = evidence.name not in project.datasets
    controls = []
    for control in evidence.controls:
        if not control.check.startswith(f"{family}."):
            continue
        # A report with no metric contract is not held to one; its certificate says what T3 would need.
        if is_report and control.observed is None and not control.blocking:
            continue
        controls.append(_with_policy_tolerance(project, control))
    if family == "fidelity":
        details = [detail for measurement in evidence.measurements for detail in measurement.details]
        controls += [detail for detail in details if detail.check.startswith(_USER_CONTROLS)]
    return controls


def _with_policy_tolerance(project: Project, control: Control) -> Control:
    """A control that can stop data keeps its own tolerance. Any other takes the policy's."""
    if control.blocking or control.check not in project.policy.checks:
        return control
    return control.model_copy(update={"tolerance": project.policy.checks[control.check].tolerance})


def _owner(project: Project, name: str) -> str:
    if name in project.datasets:
        return project.datasets[name].owner or ""
    return project.products[name.removeprefix("report.")].owner


def _result(project: Project, check: AssetCheckKey, controls: list[Control], owner: str) -> AssetCheckResult:
    failed = [control for control in controls if not control.passed]
    severity = AssetCheckSeverity.ERROR
    if failed and not any(control.blocking for control in failed):
        severity = AssetCheckSeverity.WARN

    problems = [project.redact(problem) for problem in _problems(failed)]
    description = " ".join(problems) or f"{quantity(len(controls), 'control passes', 'controls pass')}."

    passing = [control for control in controls if control.passed]
    rows = [_row(control) for control in (*failed, *passing)]
    return AssetCheckResult(
        asset_key=check.asset_key,
        check_name=check.name,
        passed=not failed,
        severity=severity,
        description=metadata.description(description),
        metadata={"controls": metadata.table(_HEADER, rows), "owner": pseudonym(owner)},
    )


def _problems(failed: list[Control]) -> list[str]:
    """Controls that fail with the same words, as when none could run, give them once."""
    checks_by_detail: dict[str, list[str]] = {}
    for control in failed:
        checks_by_detail.setdefault(control.detail, []).append(control.check)
    return [f"{some(list(dict.fromkeys(checks)))}: {detail}" for detail, checks in checks_by_detail.items()]


def _row(control: Control) -> list[object]:
    label = control.check
    if control.upstream:
        table_name = control.upstream.rpartition(".")[2]
        label = f"{control.check} ({table_name})"
    return [control.status, label, control.observed, control.tolerance, control.examined]
