"""Finds the totals that have no one value: those over several currencies, and those that a tie decides."""

from functools import partial

from sqlglot import exp

from medallion_assets.contracts import grain
from medallion_assets.contracts.project import Project
from medallion_assets.contracts.semantic_spec import Dimension, Semantics
from medallion_assets.contracts.sql import expressions
from medallion_assets.contracts.sql.quoting import literal
from medallion_assets.controls import currency_columns, measure_currencies, ties
from medallion_assets.controls.currency_columns import ANY_CURRENCY, names_a_currency
from medallion_assets.lakehouse.inputs import Inputs
from medallion_assets.semantics.report import Report
from medallion_assets.semantics.report_totals import Totals, Undefined
from medallion_assets.semantics.resolved_spec import ResolvedSpec

_CURRENCY_NAMES = ("currency", "ccy", "currency_code")


def totals_of(report: Report, inputs: Inputs) -> Totals:
    """The report's totals, held to the rules for currencies and ties that Gold's own groups are held to."""
    dimension = _currency_dimension(report.workspace.project, report.model)
    return Totals(report, inputs, dimension.name if dimension else None, partial(_reasons, report))


def _reasons(report: Report, resolved: ResolvedSpec) -> dict[str, str]:
    mixed = measure_currencies.currency_faults(resolved, _assumed_currencies(report, resolved))
    reasons = {}
    for measure in resolved.spec.measures:
        cases = []
        if measure.name in mixed:
            cases.append(f"WHEN {mixed[measure.name]} THEN {literal(Undefined.MIXED)}")
        if is_tied := ties.is_tied(measure.expression):
            cases.append(f"WHEN {resolved.sql(is_tied)} THEN {literal(Undefined.TIED)}")
        if cases:
            reasons[measure.name] = f"CASE {' '.join(cases)} END"
    return reasons


def _assumed_currencies(report: Report, resolved: ResolvedSpec) -> dict[str, str]:
    """Beside a dimension of currencies, a reader takes an amount with no unit to be in its row's currency."""
    dimension = _currency_dimension(report.workspace.project, resolved.spec)
    if dimension is None:
        return {}
    units = {measure.name.lower(): measure.unit for measure in report.model.measures}
    assumed = {}
    for measure in resolved.spec.measures:
        unit = units.get(measure.name.lower()) or measure.unit or ANY_CURRENCY
        if unit.lower() == ANY_CURRENCY and not names_a_currency(measure.name):
            assumed[measure.name] = resolved.sql(dimension.expression)
    return assumed


def _currency_dimension(project: Project, spec: Semantics) -> Dimension | None:
    """The first that is called so, or that is the currency column of its table."""
    scope = {alias: project.datasets[table].known_columns for alias, table in spec.tables.items()}
    for dimension in spec.dimensions:
        if dimension.name.lower() in _CURRENCY_NAMES:
            return dimension
        column = expressions.parse(dimension.expression)
        if not isinstance(column, exp.Column):
            continue
        if table := spec.tables.get(grain.alias_of(column, scope)):
            name = column.name.lower()
            declared = currency_columns.declared(project, table).values()
            if name in declared or currency_columns.evident(project, table, [name]):
                return dimension
    return None
