"""Assay itself: from a project's YAML to its tables, reports and certificates.

Each subpackage imports only from those before it: contracts, lakehouse, sources, semantics, controls,
pipelines, assurance, drafting and demo, graph, cli. All of them may import `resources` and `certification`.
"""
