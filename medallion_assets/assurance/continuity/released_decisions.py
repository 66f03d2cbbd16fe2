"""What the decisions of evaluator 1 tell of the definitions that they saw. They hold only hashes."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from certification.governance import HASH_ONLY, Definition, Definitions
from certification.records import TriggerKind
from medallion_assets.assurance.facts.definition_facts import configuration_hash
from medallion_assets.assurance.short_hashes import shortened
from medallion_assets.assurance.stage_kinds import KINDS_BY_STAGE
from medallion_assets.contracts.datasets import Bronze
from medallion_assets.contracts.project import Project
from resources.evidence import EvidenceError, EvidenceReader, StoredDecision


class _DatasetHashes(NamedTuple):
    """The two that a fingerprint holds of each dataset."""

    definition: str
    configuration: str

    @property
    def for_approval(self) -> Definition:
        return Definition(hash=f"{HASH_ONLY}{self.definition}", text={})

    @property
    def for_registry(self) -> Definition:
        return Definition(hash=f"{HASH_ONLY}{self.definition} {self.configuration}", text={})


def decisions(evidence: EvidenceReader, product: str) -> list[StoredDecision]:
    """Oldest first. They come before all others in the chain."""
    found = []
    for link in evidence.links(product):
        with suppress(EvidenceError):
            stored = evidence.read(link)
            if stored.run.evaluator_version is not None:
                break
            found.append(stored)
    return found


def definitions_seen(project: Project, users: Sequence[StoredDecision]) -> Definitions:
    """What an approval that these decisions used is bound to."""
    return {name: hashes.for_approval for name, hashes in _seen(project, users)}


def rules_seen(project: Project, users: Sequence[StoredDecision]) -> Definitions:
    """What a registry entry that these decisions used is bound to."""
    return {name: hashes.for_registry for name, hashes in _seen(project, users)}


def with_text(project: Project, bound: Definitions, present: Definitions) -> Definitions:
    """A definition that still has the hashes which are known of it is from now on known key by key."""
    definitions = dict(bound)
    for name in bound.keys() & present.keys() & project.datasets.keys():
        dataset = project.datasets[name]
        hashes = _DatasetHashes(shortened(dataset.definition), configuration_hash(dataset))
        if bound[name] in (hashes.for_approval, hashes.for_registry):
            definitions[name] = present[name]
    return definitions


def _seen(project: Project, users: Sequence[StoredDecision]) -> Iterator[tuple[str, _DatasetHashes]]:
    """Each dataset as the first of these decisions saw it.

    Quarantined rows are replayed after an edit to a Bronze contract, which a hash can't tell from a change to
    the calculation. So that contract counts as the last of them saw it, unless it skips rows.
    """
    if not users:
        return
    first = users[0].run.fingerprint
    last = users[-1].run.fingerprint
    for name, dataset in project.datasets.items():
        only_reads = isinstance(dataset, Bronze) and not dataset.contract.skip_condition(
            dataset.contract.format
        )
        defining = last if only_reads else first
        definition = defining.get(KINDS_BY_STAGE[dataset.stage].definition_trigger, {}).get(name)
        configuration = first.get(TriggerKind.CONFIGURATION, {}).get(name)
        if definition and configuration:
            yield name, _DatasetHashes(definition, configuration)
