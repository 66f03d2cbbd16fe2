"""Gathers evidence and governance records for the evaluator, and stores and announces its decisions. Private.

Nothing here judges: every tier and verdict comes from `certification`. `certify` makes a decision, and
`recertification` says when a new one is due, without Spark and without writing.

It may import `pipelines` and the packages below it, and not Dagster.
"""
