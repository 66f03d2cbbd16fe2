"""Warnings about a Gold dataset or a metric contract that leaves open where a day begins or ends."""

from collections.abc import Iterator

from sqlglot import exp

from medallion_assets.contracts import known_types
from medallion_assets.contracts.datasets import ContractedDataset
from medallion_assets.contracts.faults import Found
from medallion_assets.contracts.known_types import Datasets
from medallion_assets.contracts.semantic_spec import Semantics
from medallion_assets.contracts.sql import clock_reads, expressions, local_times
from medallion_assets.contracts.sql.expressions import TypeOf


def open_questions(spec: Semantics, datasets: Datasets) -> Found:
    """The spec must have no faults."""
    type_of = known_types.in_spec(spec, datasets)
    zones = sorted({zone for name in spec.inputs for zone in _source_zones(name, datasets)} - {"UTC"})
    if zones and not known_types.zone_of(spec, datasets) and _depends_on_the_zone(spec, type_of):
        message = (
            f"timestamps are read in UTC here, but were delivered in {zones[0]}, so a row can fall on "
            f"another day. Say `timezone: {zones[0]}`, or `timezone: UTC`."
        )
        yield ("source_table",), message
    for index, join in enumerate(spec.joins):
        if not join.as_of or join.as_of_time:
            continue
        has_timestamps = type_of(exp.column("_valid_from", join.alias)) == "timestamp"
        if has_timestamps and _is_a_day(expressions.parse(join.as_of), type_of):
            message = (
                f"this is a date, and versions of {join.dataset} begin at a time of day, so that day's "
                "changes are left out. Say `as_of_time: end_of_day`, or `as_of_time: start_of_day`."
            )
            yield ("joins", index, "as_of"), message


def _source_zones(name: str, datasets: Datasets) -> Iterator[str]:
    dataset = datasets[name]
    if isinstance(dataset, ContractedDataset):
        yield dataset.contract.timezone
    for upstream in dataset.inputs:
        yield from _source_zones(upstream, datasets)


def _depends_on_the_zone(spec: Semantics, type_of: TypeOf) -> bool:
    texts = [dimension.expression for dimension in spec.dimensions]
    texts += [measure.expression for measure in spec.measures if measure.expression]
    texts += [*spec.filters, *(join.matching for join in spec.joins)]
    return any(local_times.in_zone(text, "UTC", type_of) != text for text in texts)


def _is_a_day(node: exp.Expr, type_of: TypeOf) -> bool:
    if local_times.is_instant(node, type_of):
        return False
    if isinstance(node, exp.Cast):
        return node.to.is_type("date")
    if node.is_string:
        return ":" not in node.name
    return clock_reads.may_be_a_time(node, type_of)
