"""Delimited text files, read as records that each keep their line number and their raw text.

The result does not depend on where the file is cut into blocks. All but the adapter runs on Spark's
executors, so it imports only NumPy, Arrow, `sources.files`, `sources.reading` and `resources.locations`.
"""
