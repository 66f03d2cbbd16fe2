"""The warm engine: a local Spark that outlives a command, and that a project's commands share.

A `keeper` process owns the JVM, and gives each process that asks a `seat`: a Spark session, a cache and a
Py4J server of its own. `control` starts, finds and stops a keeper, and `attachment` is the other end of a
seat. A JVM does not die with the process that gave it work, so `fence` keeps the next writer of a table
waiting until that work has stopped.

It may import `jvm` and what lies below that. The settings are handed to it.
"""
