"""A measured control as the evaluator's record of it."""

from certification.records import CheckResult
from medallion_assets.assurance.short_hashes import short_hash
from medallion_assets.contracts.base import digest
from medallion_assets.controls.measurement import Control, Measurement
from resources import revision

_WHOLE_HISTORY = "all that the measured versions hold"


def check_result(
    control: Control, measurement: Measurement, gate_id: str | None, artifact: str
) -> CheckResult:
    """The control's text must be redacted already. `artifact` is the hash of the measurement."""
    code = measurement.code or revision.running_code()
    definitions = [subject.definition_hash for subject in measurement.subjects]
    could_run = control.observed is not None
    return CheckResult(
        check=control.check,
        gate=gate_id,
        observed=control.observed,
        cause="" if could_run else control.detail,
        examined=control.examined,
        detail=control.detail if could_run else "",
        observed_at=measurement.measured_at,
        valid_until=control.valid_until,
        awaited_until=control.awaited_until,
        subjects=measurement.subjects,
        control_hash=short_hash(control.check, code, definitions),
        # A control that runs no SQL is its own query.
        query_hash=measurement.query_hash or digest(control.check, code),
        parameters=control.parameters,
        window=control.window or _WHOLE_HISTORY,
        failures=_failures(control, measurement),
        artifacts=(artifact,),
    )


def _failures(control: Control, measurement: Measurement) -> tuple[str, ...]:
    """As hashes, since their names may hold row values."""
    if not control.observed:
        return ()
    if control.failures is not None:
        return tuple(short_hash(name) for name in control.failures)
    states = [subject.state for subject in measurement.subjects]
    return (short_hash(control.observed, control.detail, sorted(control.samples), states),)
