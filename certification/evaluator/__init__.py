"""The evaluator: the same input and time always give the same decision.

Stored bundles are replayed with this code and compared byte for byte, wording included. So what a released
version returns must never change. `steps` holds what all versions share, and each version is a class that
says what it does otherwise than the one before.

It may import the records, the policy, signatures and topology, and nothing that reads or writes a bundle.
"""

from datetime import UTC, datetime
from typing import Final

from certification.decision import Decision
from certification.evaluator.case import Case
from certification.evaluator.codes import Code
from certification.evaluator.steps import decide
from certification.evaluator.version_1 import Version1
from certification.evaluator.version_2 import Version2
from certification.records import EvaluationInput
from certification.values import document

__all__ = ["VERSION", "VERSIONS", "Code", "evaluate", "normalize"]

VERSION: Final = "2"
"""The latest, which Assay's own runs ask for."""
VERSIONS = {version.name: version for version in (Version1(), Version2())}
"""Every version that was ever released stays here, so that its bundles can be replayed."""


def normalize(given: EvaluationInput) -> EvaluationInput:
    """Validate again, since `model_copy` does not, and so sort every set."""
    return EvaluationInput.model_validate(document(given))


def evaluate(given: EvaluationInput, at: datetime) -> Decision:
    """The product's tier and verdict at that time, by the version that the input's run names."""
    if at.utcoffset() is None:
        raise ValueError("the evaluation time needs a time zone")
    given = normalize(given)
    version = VERSIONS[given.run.evaluator_version or Version1.name]
    return decide(Case(given, at.astimezone(UTC)), version)
