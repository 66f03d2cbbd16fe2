"""Adapters that turn a source into typed rows and an account of what was read. Private.

Each format has one `SourceAdapter`, which carries all that is particular to it, and `formats` lists them. No
other code compares a format's name. Looking at what has arrived imports none of the readers.

It may import `lakehouse` and `contracts`. Spark's workers run `files`, `landing`, `reading`, `feed` and
some readers, so those import only pyarrow, numpy and what `worker_code` ships.
"""
