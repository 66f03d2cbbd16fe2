"""A product's YAML as the evaluator's records: its gates, the product itself and its metric contract."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import lru_cache

from certification import records
from certification.records import ContractRef, Gate
from certification.values import Criticality, GateKind, GateRole
from medallion_assets.assurance.short_hashes import short_hash
from medallion_assets.assurance.stage_kinds import KINDS_BY_STAGE
from medallion_assets.contracts import bound_definitions
from medallion_assets.contracts.base import digest
from medallion_assets.contracts.gate_ids import GateIds
from medallion_assets.contracts.product import ProductSpec
from medallion_assets.contracts.project import Project
from medallion_assets.contracts.semantic_spec import MetricContractSpec
from medallion_assets.semantics.report import report_name

# The grain of a report with no dimensions, which has one row.
_TOTAL_GRAIN = ("(total)",)


def gates_of(project: Project, product: ProductSpec) -> list[Gate]:
    """One for each edge, in build order, with no versions pinned yet."""
    datasets = project.lineage_of(product)
    ids = GateIds(datasets)
    products_by_dataset = _products_by_dataset(project)

    gates = []
    for dataset in datasets:
        other_products = products_by_dataset[dataset.name] - {product.product}
        for upstream, gate_id in ids.into(dataset).items():
            gate = Gate(
                id=gate_id,
                kind=KINDS_BY_STAGE[dataset.stage].gate,
                role=dataset.role_of(upstream),
                upstream=upstream,
                downstream=dataset.name,
                owner=dataset.owner or product.owner,
                allow_empty=dataset.allow_empty,
                other_consumers=tuple(other_products),
            )
            gates.append(gate)

    all_may_be_empty = all(audience.allow_empty for audience in product.consumer.audiences.values())
    report_gate = Gate(
        id=ids.of_report(product.mart),
        kind=GateKind.MART_TO_CONSUMER,
        upstream=product.mart,
        downstream=report_name(product),
        owner=product.owner,
        allow_empty=project.datasets[product.mart].allow_empty or all_may_be_empty,
    )
    gates.append(report_gate)

    for reconciled in project.reconciliations_of(product):
        breaks_gate = Gate(
            id=ids.of_breaks(reconciled.name),
            kind=GateKind.MART_TO_CONSUMER,
            role=GateRole.RECONCILIATION_BREAKS,
            upstream=reconciled.name,
            downstream=report_name(product),
            owner=reconciled.owner or product.owner,
        )
        gates.append(breaks_gate)
    return gates


def product_record(project: Project, product: ProductSpec, gates: Sequence[Gate]) -> records.Product:
    contract_ref = None
    calculation = {}
    if contract := project.metric_of(product):
        contract_ref = ContractRef(id=contract.metric_contract, version=str(contract.version))
        calculation = bound_definitions.calculation(project, contract, project.ends_of(product))
    dimensions = tuple(dimension.name for dimension in project.shown_by(product).dimensions)
    sources = {gate.upstream for gate in gates} - {gate.downstream for gate in gates}
    audiences = product.consumer.audiences
    return records.Product(
        id=product.product,
        purpose=project.redact(product.purpose or ""),
        owner=product.owner,
        steward=product.steward or "",
        domain=product.domain or "",
        criticality=Criticality(product.criticality),
        classification=product.classification or "",
        grain=dimensions or _TOTAL_GRAIN,
        sources=tuple(sources),
        consumer=report_name(product),
        required_gates=tuple(gate.id for gate in gates),
        audiences={name: short_hash(audience.meaning()) for name, audience in audiences.items()},
        metric_contract=contract_ref,
        definition_hash=digest(product.meaning()),
        synthetic=project.settings.synthetic,
        calculation=calculation,
        rules=bound_definitions.rules(project, product),
    )


def contract_record(contract: MetricContractSpec) -> records.MetricContract:
    return records.MetricContract(
        id=contract.metric_contract,
        version=str(contract.version),
        grain=tuple(dimension.name for dimension in contract.at_grain.dimensions),
        measures=tuple(measure.name for measure in contract.measures),
        definition_hash=digest(contract.meaning()),
    )


# Cached because it walks every product, and `gates_of` is called for each of them.
@lru_cache(maxsize=2)
def _products_by_dataset(project: Project) -> Mapping[str, set[str]]:
    """The products that depend on each dataset."""
    dependents = defaultdict(set)
    for name, product in project.products.items():
        for dataset in project.lineage_of(product):
            dependents[dataset.name].add(name)
    return dependents
