"""The outside world: Spark, Delta tables, ops tables, evidence, locks and alert routes. Private."""
