"""Starts a project: a small example, or datasets drafted from sample files. Private.

It never overwrites a file, and a draft has read its samples with the real readers before it is written.

It may import `sources` and `contracts`.
"""
