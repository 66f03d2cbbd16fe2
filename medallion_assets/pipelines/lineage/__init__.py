"""OpenLineage events: what a run read and wrote, column by column, and what its gates found.

No event holds a row value. Events are made of names, types, counts and the YAML's descriptions, and never of
the text of an error, a control's detail or samples, an amount or SQL. No fault here stops a run.

It may import the pipelines and the packages below them. Nothing is sent unless the graph asks for it.
"""
