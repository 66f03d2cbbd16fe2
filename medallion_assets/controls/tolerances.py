"""How far each figure of a report may be from the metric contract's."""

from collections.abc import Mapping, Sequence
from decimal import Decimal

from medallion_assets.contracts.measure_kinds import is_count, is_ratio
from medallion_assets.contracts.semantic_spec import MetricContractSpec, MetricMeasure
from medallion_assets.controls.measurement import FLOAT_PRECISION
from medallion_assets.semantics.report import Row
from medallion_assets.semantics.resolved_spec import RATIO_SCALE


def by_measure(contract: MetricContractSpec, contract_rows: Sequence[Row]) -> dict[str, Decimal]:
    """`contract_rows` show which measures give whole numbers."""
    tolerances = {}
    for measure in contract.measures:
        is_whole = any(isinstance(row[measure.name], int) for row in contract_rows)
        tolerances[measure.name] = _tolerance(measure, contract.tolerance, is_whole=is_whole)
    return tolerances


def as_parameters(tolerances: Mapping[str, Decimal]) -> dict[str, str]:
    """For `Control.parameters`."""
    parameters = {f"tolerance.{name}": f"{tolerance:f}" for name, tolerance in tolerances.items()}
    return parameters | {"float_precision": str(FLOAT_PRECISION)}


def _tolerance(measure: MetricMeasure, for_amounts: Decimal, *, is_whole: bool) -> Decimal:
    if measure.tolerance is not None:
        return measure.tolerance
    if is_whole or is_count(measure):
        return Decimal(0)
    if is_ratio(measure):
        # A tolerance of no more than the last decimal place can only be meant for rounding.
        scale = RATIO_SCALE if measure.scale is None else measure.scale
        if for_amounts > Decimal(10) ** -scale:
            return Decimal(0)
    return for_amounts
