"""What each stage of dataset is to the evaluator. A new stage is entered here."""

from typing import NamedTuple

from certification.records import TriggerKind
from certification.values import GateKind


class StageKinds(NamedTuple):
    """The kind of the gates into a dataset, and of the trigger that a change to its definition raises."""

    gate: GateKind
    definition_trigger: TriggerKind


KINDS_BY_STAGE = {
    "bronze": StageKinds(GateKind.SOURCE_TO_STAGING, TriggerKind.CODE),
    "silver": StageKinds(GateKind.STAGING_TO_INTERMEDIATE, TriggerKind.CODE),
    "gold": StageKinds(GateKind.INTERMEDIATE_TO_MART, TriggerKind.SEMANTIC_MODEL),
}
