"""Records, policy and the pure evaluator: the same input and time always give the same decision.

Nothing here touches a file, a clock or the network, and it imports no other package of Assay.

The docstrings of the records, of their fields and of their enums are published in JSON Schemas. A note that
is only for readers of the code is therefore a comment.
"""

from certification.bundles import Bundle, seal
from certification.decision import Decision
from certification.evaluator import evaluate
from certification.policy import Policy
from certification.records import EvaluationInput
from certification.values import Tier, Verdict
from certification.verification import verify

__all__ = ["Bundle", "Decision", "EvaluationInput", "Policy", "Tier", "Verdict", "evaluate", "seal", "verify"]
