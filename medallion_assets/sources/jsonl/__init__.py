"""JSON lines.

All but the adapter runs on Spark's executors, and so may import only what `sources.files` may.
"""
