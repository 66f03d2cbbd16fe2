"""Delta tables: read at a version, append, merge and overwrite. `delta.DeltaRepository` is the way in.

Each write is one commit, which carries its stamp. Looking at a table's log, and writing a few rows, start no
JVM. No other package imports deltalake's writer or names Delta's format to Spark.

It may import `locations` and `engine`.
"""
