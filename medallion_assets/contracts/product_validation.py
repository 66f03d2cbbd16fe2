"""Faults in products: the mart, the metric contract and what the report shows of them."""

import re
from collections.abc import Iterator, Mapping

from medallion_assets.contracts import known_types
from medallion_assets.contracts.datasets import Dataset, Mart
from medallion_assets.contracts.faults import Fault, Found, YamlPlace, nearest
from medallion_assets.contracts.product import ROW_TYPE, TABLE_KEYS, Consumer, ProductSpec
from medallion_assets.contracts.semantic_spec import MetricContractSpec, Semantics
from medallion_assets.contracts.sql.expressions import TypeOf
from medallion_assets.contracts.template_validation import check_template
from medallion_assets.contracts.validation import check_names, check_row_sql, repeated

_ORDER = re.compile(r"\s*(?P<name>\w+)(\s+(asc|desc))?\s*", re.IGNORECASE | re.ASCII)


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
    yield from _period(product, dimensions, measures)

    consumer = product.consumer
    if consumer.template:
        if consumer.suffix != ".xlsx":
            yield ("consumer", "path"), "a template is filled as a workbook. End the path in .xlsx."
        yield from check_template(consumer.template, dimensions, measures, type_of)
    else:
        yield from _totals(consumer, dimensions)
        yield from _order(consumer, [*dimensions, *measures])
        yield from _row_type_column(consumer, shown)


def unused_keys(product: ProductSpec) -> Found:
    """A template has no table of rows, so these keys would lay nothing out."""
    for key in TABLE_KEYS:
        if product.consumer.template and getattr(product.consumer, key):
            message = "this does nothing, since a template takes the place of the table that it is for."
            yield ("consumer", key), message


def mixed_periods(product: ProductSpec) -> Found:
    """Ask only about a product that has no fault."""
    consumer = product.consumer
    if product.period is None or consumer.periods == "latest":
        return
    advice = "For a report about one period, add `periods: latest`."
    if consumer.template and not consumer.names_in_cells(product.period):
        yield ("consumer", "template"), f"each cell is a total over all periods. {advice}"
    if consumer.limit:
        yield ("consumer", "limit"), f"the rows of all periods are ranked together. {advice}"


def _period(product: ProductSpec, dimensions: list[str], measures: list[str]) -> Found:
    if product.period is None:
        remedy = "Name the dimension that tells the periods apart, as in `period: month_end`."
        if product.variance:
            yield ("variance",), f"the product has no period. {remedy}"
        if product.consumer.periods == "latest":
            yield ("consumer", "periods"), f"the product has no period. {remedy}"
    elif product.period.lower() not in dimensions:
        yield ("period",), f"there is no dimension {product.period!r}. {nearest(product.period, dimensions)}"
    for name in product.variance:
        if name.lower() not in measures:
            yield ("variance", name), f"there is no measure {name!r}. {nearest(name, measures)}"


def _totals(consumer: Consumer, dimensions: list[str]) -> Found:
    seen = []
    for index, level in enumerate(consumer.totals):
        keys = ("consumer", "totals", index)
        for name in level:
            if name.lower() not in dimensions:
                yield keys, f"there is no dimension {name!r}. {nearest(name, dimensions)}"
        for name in repeated(level):
            yield keys, f"{name} stands here twice. Remove one."
        names = {name.lower() for name in level}
        if names == set(dimensions):
            yield keys, "this total keeps every dimension, and so would only repeat each row. Remove it."
        elif names in seen:
            yield keys, "this total is listed twice. Remove one."
        seen.append(names)


def _order(consumer: Consumer, fields: list[str]) -> Found:
    if consumer.limit and not consumer.order_by:
        yield ("consumer", "limit"), "say which rows come first, as in `order_by: [exposure desc]`."
    seen = set()
    for index, text in enumerate(consumer.order_by):
        keys = ("consumer", "order_by", index)
        match = _ORDER.fullmatch(text)
        if match is None:
            yield keys, f"{text!r} is not an order. Write a dimension or a measure, and then asc or desc."
            continue
        name = match["name"].lower()
        if name not in fields:
            yield keys, f"there is no dimension or measure {name!r}. {nearest(name, fields)}"
        elif name in seen:
            yield keys, f"{name} stands here twice. Remove one."
        seen.add(name)
        for audience, rules in consumer.audiences.items():
            if name in (hidden.lower() for hidden in rules.hide):
                message = f"{name} is hidden from {audience}, and the order of the rows would give it away."
                yield keys, f"{message} Order by another field, or give {audience} its own product."


def _row_type_column(consumer: Consumer, shown: Semantics) -> Found:
    if not consumer.has_total_rows:
        return
    for field in (*shown.dimensions, *shown.measures):
        headings = [text.strip().lower().replace("_", " ") for text in (field.name, field.label or "")]
        if ROW_TYPE.lower() in headings:
            message = f"totals are named in the column {ROW_TYPE!r}, and {field.name} is called that too."
            yield ("consumer", "totals" if consumer.totals else "limit"), f"{message} Rename it."
