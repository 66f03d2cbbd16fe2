"""`assay doctor`: checks of the machine and of a project's stored state. `checkup.check_up` is the way in.

Nothing here writes, fetches, waits for a lock or starts Spark, and no finding stops the checks after it. It
may import all of `assurance`, and nothing in `assurance` imports it.
"""
