"""How datasets and reports are built and measured: one class for each kind, listed in `kinds`. Private.

A pipeline builds only from versions that passed their gate, under its table's lock, and leaves a trace in the
audit table. `writers` holds the code that builds tables. It imports no control, so that what it writes is
checked by other code than its own.

It may import `controls`, `semantics`, `sources`, `lakehouse` and `contracts`, and not Dagster.
"""
