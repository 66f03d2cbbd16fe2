"""Evidence and governance files gathered for the evaluator; alerts; the agent. Private."""
