"""A product's YAML as the evaluator's records: its gates, the product itself and its metric contract."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache

from certification import records
from certification.records import ContractRef, Gate
from certification.values import Criticality, GateKind
from medallion_assets.contracts.base import digest
from medallion_assets.contracts.datasets import Dataset
from medallion_assets.contracts.product import Product
from medallion_assets.contracts.project import Project
from medallion_assets.contracts.semantic_spec import MetricContract
from medallion_assets.semantics.report import report_name

_KINDS = {
    "bronze": GateKind.SOURCE_TO_STAGING,
    "silver": GateKind.STAGING_TO_INTERMEDIATE,
    "gold": GateKind.INTERMEDIATE_TO_MART,
}
_ONE_ROW = ("(total)",)


def gates_of(project: Project, product: Product) -> list[Gate]:
    """One for each edge, in build order, with no versions pinned yet.

    An id names both ends, as in `landing_to_accounts_bronze` or `deposits_gold_to_report`.
    """
    datasets = project.upstream(product.mart)
    words, consumers = _words(datasets), _consumers(project)
    gates = [
        Gate(
            id=f"{words.get(upstream, 'landing')}_to_{words[dataset.name]}",
            kind=_KINDS[dataset.stage],
            upstream=upstream,
            downstream=dataset.name,
            owner=dataset.owner or product.owner,
            allow_empty=dataset.allow_empty,
            other_consumers=tuple(consumers[dataset.name] - {product.product}),
        )
        for dataset in datasets
        for upstream in _upstreams(dataset)
    ]
    last = Gate(
        id=f"{words[product.mart]}_to_report",
        kind=GateKind.MART_TO_CONSUMER,
        upstream=product.mart,
        downstream=report_name(product),
        owner=product.owner,
        allow_empty=project.datasets[product.mart].allow_empty,
    )
    return [*gates, last]


def product_record(project: Project, product: Product, gates: Sequence[Gate]) -> records.ProductRecord:
    contract = project.metric_of(product)
    return records.ProductRecord(
        id=product.product,
        purpose=project.redact(product.purpose or ""),
        owner=product.owner,
        steward=product.steward or "",
        domain=product.domain or "",
        criticality=Criticality(product.criticality),
        classification=product.classification or "",
        grain=tuple(dimension.name for dimension in project.shown_by(product).dimensions) or _ONE_ROW,
        sources=tuple({gate.upstream for gate in gates} - {gate.downstream for gate in gates}),
        consumer=report_name(product),
        required_gates=tuple(gate.id for gate in gates),
        audiences={name: digest(one.meaning())[:16] for name, one in product.consumer.audiences.items()},
        metric_contract=ContractRef(id=contract.metric_contract, version=str(contract.version))
        if contract
        else None,
        definition_hash=digest(product.meaning()),
        synthetic=project.settings.synthetic,
    )


def contract_record(contract: MetricContract) -> records.MetricContractRecord:
    return records.MetricContractRecord(
        id=contract.metric_contract,
        version=str(contract.version),
        grain=tuple(dimension.name for dimension in contract.at_grain.dimensions),
        measures=tuple(measure.name for measure in contract.measures),
        definition_hash=digest(contract.meaning()),
    )


def _upstreams(dataset: Dataset) -> Iterator[str]:
    if dataset.feed:
        yield dataset.feed
    yield from dataset.inputs


def _words(datasets: Sequence[Dataset]) -> dict[str, str]:
    """Each table's own name, with its catalog and schema only where two in this product share it."""
    short = {dataset.name: dataset.name.rpartition(".")[2] for dataset in datasets}
    uses = Counter(short.values())
    return {name: word if uses[word] == 1 else name.replace(".", "__") for name, word in short.items()}


@lru_cache(maxsize=2)
def _consumers(project: Project) -> Mapping[str, set[str]]:
    """The products that depend on each dataset."""
    found = defaultdict(set)
    for name, product in project.products.items():
        for dataset in project.upstream(product.mart):
            found[dataset.name].add(name)
    return found
