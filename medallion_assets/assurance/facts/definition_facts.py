"""The facts that follow from the project's YAML alone."""

from collections.abc import Iterator

from certification import values
from certification.records import TriggerKind
from certification.topology import topology_hash
from medallion_assets.assurance.facts.fact import Fact
from medallion_assets.assurance.gate_chain import contract_record, gates_of, product_record
from medallion_assets.assurance.short_hashes import short_hash, shortened
from medallion_assets.assurance.stage_kinds import KINDS_BY_STAGE
from medallion_assets.contracts.datasets import Dataset
from medallion_assets.contracts.product import ProductSpec
from medallion_assets.contracts.project import Project
from medallion_assets.controls.governance_controls import owners_of

# These keys of a product have facts of their own, so that a change to one raises the fitting trigger.
_KEYS_WITH_OWN_FACTS = ("owner", "steward", "classification", "consumer", "metric_contract", "mart")
SUMMARY_SUBJECTS = ("the calculation", "the rules")
"""Each covers all keys that a record binds, so that none is missed that has no fact of its own."""


def project_facts(project: Project) -> Iterator[Fact]:
    """The settings, the policy and the authorities, which all products share."""
    settings = project.redact(str(project.settings.meaning()))
    yield Fact(TriggerKind.CONFIGURATION, "assay.yaml", short_hash(settings))

    policy = project.policy
    rules = policy.model_dump(mode="json", exclude={"source_revisions"})
    yield Fact(TriggerKind.POLICY, policy.id, short_hash(rules))
    for source, revision in policy.source_revisions.items():
        yield Fact(TriggerKind.SOURCE_REVISION, source, revision)

    yield Fact(TriggerKind.SECURITY, "authorities", shortened(values.digest(project.authorities)))


def product_facts(project: Project, product: ProductSpec) -> Iterator[Fact]:
    """The product's own definition, and that of each dataset that it is built from."""
    name = product.product
    gates = gates_of(project, product)
    record = product_record(project, product, gates)

    configuration = short_hash(product.meaning(*_KEYS_WITH_OWN_FACTS), product.consumer.meaning("audiences"))
    yield Fact(TriggerKind.CONFIGURATION, name, configuration)
    yield Fact(TriggerKind.LINEAGE, name, shortened(topology_hash(record, gates)))

    shown = project.shown_by(product)
    fields = [field.meaning() for field in (*shown.dimensions, *shown.measures)]
    yield Fact(TriggerKind.SEMANTIC_MODEL, name, short_hash(fields))

    yield Fact(TriggerKind.SECURITY, "classification", record.classification)
    for audience, rules_hash in record.audiences.items():
        yield Fact(TriggerKind.SECURITY, f"audience {audience}", rules_hash)

    yield Fact(TriggerKind.OWNER, name, short_hash(product.owner, product.steward))
    routes = [_route_summary(project, owner) for owner in owners_of(project, product)]
    yield Fact(TriggerKind.OWNER, "alert routes", short_hash(routes))

    if contract := project.metric_of(product):
        content_hash = contract_record(contract).content_hash
        yield Fact(TriggerKind.METRIC_CONTRACT, contract.reference, shortened(content_hash))

    for subject, definitions in zip(SUMMARY_SUBJECTS, (record.calculation, record.rules), strict=True):
        hashes = {name: definition.hash for name, definition in definitions.items()}
        yield Fact(TriggerKind.CONFIGURATION, subject, short_hash(hashes))

    for dataset in project.lineage_of(product):
        yield from _dataset_facts(dataset)


def configuration_hash(dataset: Dataset) -> str:
    """Of its calendar and what else is no part of its definition."""
    return short_hash(dataset.delivery_settings, dataset.description, dataset.allow_empty)


def _dataset_facts(dataset: Dataset) -> Iterator[Fact]:
    definition_trigger = KINDS_BY_STAGE[dataset.stage].definition_trigger
    configuration = configuration_hash(dataset)
    yield Fact(definition_trigger, dataset.name, shortened(dataset.definition))
    yield Fact(TriggerKind.CONFIGURATION, dataset.name, configuration)
    yield Fact(TriggerKind.OWNER, dataset.name, short_hash(dataset.owner))


def _route_summary(project: Project, owner: str) -> list[object]:
    """The channels of the owner's route, and whether it is declared.

    It leaves out the webhook's address, which is a secret, and may differ between a shell and the daemon.
    """
    route = project.owners.route(owner)
    channels = list(route.channels) if route else None
    return [channels, bool(project.owners.declared(owner))]
