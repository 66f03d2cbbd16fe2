"""Records, policy and the pure evaluator. Nothing here touches a file, a clock or the network."""

from certification.bundles import Bundle, seal
from certification.decision import Decision
from certification.evaluator import evaluate
from certification.policy import Policy
from certification.records import EvaluationInput
from certification.values import Tier, Verdict
from certification.verification import verify

__all__ = ["Bundle", "Decision", "EvaluationInput", "Policy", "Tier", "Verdict", "evaluate", "seal", "verify"]
