"""Records, policy and the pure evaluator."""
