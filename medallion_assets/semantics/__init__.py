"""What a definition means in SQL: exactly what pipelines and controls share.

A pipeline and its control both start from this code, so no control can see a mistake in it. It therefore
says only what each must agree on, such as how one row is cast or what a measure's expression is. How rows
become a table is worked out twice, outside this package. Nothing here writes.

It may import `sources`, `lakehouse`, `contracts` and `resources`.
"""
