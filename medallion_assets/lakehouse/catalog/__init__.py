"""A project's datasets under names in a catalog: as SQL to print, and in the engine's own catalog.

No statement commits to a Delta table, or drops what is not Assay's own entry. So the SQL can run beside a
load, and with none of Assay's locks.

It may import the rest of `lakehouse`, and what that may.
"""
