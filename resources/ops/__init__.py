"""The ops tables `ops.tracker`, `ops.audit` and `ops.reconciliation`. Each is a Delta table of typed rows.

They are read and written with no JVM, and writers of one table wait for each other. The fields of an entry
are its table's columns, and so part of the stored format.

It may import `repository`.
"""
