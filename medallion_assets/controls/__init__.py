"""Measurements that become check results and artifacts. Controls only read.

A control takes its expected value by another route than the code that it checks. What both share lies in
`semantics`. Each `*_controls` module gives the `Control`s of one edge or duty, and `measurement` holds the
form in which they are stored.

It may import `semantics`, `sources`, `lakehouse`, `contracts`, `resources` and `certification`, and never
a pipeline.
"""
