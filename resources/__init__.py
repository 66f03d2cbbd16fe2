"""The outside world: places, the clock, Spark, Delta tables, ops tables, evidence and alert routes. Private.

Only `locations` knows the file system under a lakehouse, and only `repository` knows Delta's log. Nothing
here knows what a project or a dataset is.

It may import `certification`.
"""
