"""Faults in products: the mart, the metric contract and what the report shows of them."""

from collections.abc import Iterator, Mapping

from medallion_assets.contracts import known_types
from medallion_assets.contracts.datasets import Dataset, Mart
from medallion_assets.contracts.faults import Fault, Found, YamlPlace, nearest
from medallion_assets.contracts.product import ProductSpec
from medallion_assets.contracts.semantic_spec import MetricContractSpec, Semantics
from medallion_assets.contracts.sql.expressions import TypeOf
from medallion_assets.contracts.validation import check_names, check_row_sql


def check_mart(product: ProductSpec, place: YamlPlace, datasets: Mapping[str, Dataset]) -> Iterator[Fault]:
    marts = [name for name, dataset in datasets.items() if dataset.stage == "gold"]
    if product.mart not in marts:
        message = f"there is no Gold dataset {product.mart!r}. {nearest(product.mart, marts)}"
        yield from place.faults([(("mart",), message)])


def check_report(
    product: ProductSpec,
    place: YamlPlace,
    datasets: Mapping[str, Dataset],
    metrics: Mapping[str, MetricContractSpec],
) -> Iterator[Fault]:
    mart = datasets.get(product.mart)
    wanted = product.metric_contract
    if wanted and wanted not in metrics:
        message = f"there is no metric contract {wanted!r}. {nearest(wanted, metrics)}"
        yield from place.faults([(("metric_contract",), message)])
    elif isinstance(mart, Mart) and mart.stage == "gold":
        shown = metrics[wanted].at_grain if wanted else mart.figures
        type_of = known_types.in_table(known_types.column_types(mart, datasets))
        yield from place.faults(_report(product, shown, mart, type_of))


def _report(product: ProductSpec, shown: Semantics, mart: Mart, type_of: TypeOf) -> Found:
    dimensions = [dimension.name.lower() for dimension in shown.dimensions]
    measures = [measure.name.lower() for measure in shown.measures]
    fields = {*dimensions, *measures}
    for name in fields.difference(mart.known_columns or fields):
        yield ("metric_contract",), f"the contract reports {name}, which {mart.name} lacks. Add it there."
    for name, audience in product.consumer.audiences.items():
        keys = ("consumer", "audiences", name)
        yield from check_row_sql((*keys, "rows"), audience.rows, dimensions, type_of)
        yield from check_names((*keys, "hide"), audience.hide, measures)
