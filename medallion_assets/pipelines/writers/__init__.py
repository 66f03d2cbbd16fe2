"""The code that writes Bronze, Silver, Gold and reports. Its callers hold the table's lock.

A run that is killed between any two writes is finished by the next, with no row lost or doubled.

It may import `semantics`, `sources`, `lakehouse` and `contracts`, and no control.
"""
