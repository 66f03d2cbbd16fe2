"""Which column of a table holds the currency of its money, and which units name a currency."""

from collections.abc import Iterable, Iterator

from sqlglot import exp

from medallion_assets.contracts import grain
from medallion_assets.contracts.datasets import CURRENCY_NAMES, ContractedDataset, Dataset, Gold, Silver
from medallion_assets.contracts.model_datasets import ModelDataset
from medallion_assets.contracts.project import Project
from medallion_assets.contracts.quality import Identifier
from medallion_assets.contracts.sql import expressions, iso_codes

# The unit of money that is in each row's own currency.
ANY_CURRENCY = "currency"


def is_currency_code(text: str) -> bool:
    return text.upper() in iso_codes.CURRENCIES


def names_a_currency(column: str) -> bool:
    """As `amount_eur` does. Long-withdrawn codes do not count, since some are words, as in `amount_bad`."""
    return column.rpartition("_")[2].upper() in iso_codes.RECENT_CURRENCIES


def currency_in(unit: str | None) -> str | None:
    """The currency that a unit such as `EUR` or `kEUR` names."""
    if not unit:
        return None
    code = unit[1:] if len(unit) == 4 and unit[0] in "kKmM" else unit
    return code.upper() if is_currency_code(code) else None


def declared(project: Project, table: str) -> dict[str, str]:
    """The currency column of each money column that names one, in lower case."""
    dataset = project.datasets[table]
    if isinstance(dataset, Gold):
        return _carried_into(project, dataset)
    if isinstance(dataset, ModelDataset):
        return _carried_through(project, dataset)
    return {money.lower(): currency.lower() for money, currency in dataset.currencies.items()}


def evident(project: Project, table: str, columns: Iterable[str]) -> str | None:
    """Where no column names a currency column: the only one that its name or a rule shows to be one."""
    if declared(project, table):
        return None
    candidates = {*CURRENCY_NAMES, *_under_currency_rule(project.datasets[table])}
    found = [column for column in columns if column in candidates]
    return found[0] if len(found) == 1 else None


def settings(project: Project, tables: Iterable[str]) -> list[object]:
    """All in the YAML that `declared` and `evident` go by. It can change with no new table version."""
    return [
        (declared(project, table), sorted(_under_currency_rule(project.datasets[table]))) for table in tables
    ]


def _under_currency_rule(dataset: Dataset) -> Iterator[str]:
    if not isinstance(dataset, ContractedDataset):
        return
    rules = list(dataset.contract.quality)
    if isinstance(dataset, Silver):
        rules += dataset.source.contract.quality
    for rule in rules:
        if isinstance(rule, Identifier) and rule.rule == "currency":
            name = dataset.renamed(rule.column) if isinstance(dataset, Silver) else rule.column
            yield name.lower()


def _carried_through(project: Project, model: ModelDataset) -> dict[str, str]:
    """A column that is made of nothing but money keeps its currency, if a column is made of just that."""
    in_inputs = {name: declared(project, name) for name in model.inputs}
    carried = {}
    for origins in (model.origins, model.stated_origins):
        for name, sources in origins.items():
            currencies = {(table, in_inputs.get(table, {}).get(column)) for table, column in sources}
            holders = [other for other, its_sources in origins.items() if its_sources == currencies]
            if sources and holders:
                carried[name] = holders[0]
    return carried


def _carried_into(project: Project, gold: Gold) -> dict[str, str]:
    """A measure keeps its currency column if that is a dimension, and it takes the money as it is."""
    spec = gold.spec
    scope = {alias: project.datasets[table].known_columns for alias, table in spec.tables.items()}
    dimensions = {}
    for dimension in spec.dimensions:
        column = expressions.parse(dimension.expression)
        if isinstance(column, exp.Column):
            dimensions[grain.alias_of(column, scope), column.name.lower()] = dimension.name.lower()

    carried = {}
    for measure in spec.measures:
        if not measure.expression:
            continue
        tree = expressions.parse(measure.expression)
        if tree.find(exp.Mul, exp.Div, exp.Count):
            continue
        for column in expressions.value_columns(tree):
            alias = grain.alias_of(column, scope)
            currency = declared(project, spec.tables[alias]).get(column.name.lower(), "")
            if (alias, currency) in dimensions:
                carried[measure.name.lower()] = dimensions[alias, currency]
    return carried
