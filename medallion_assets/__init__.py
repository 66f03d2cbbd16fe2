"""Assay's pipeline: contracts, sources, stages, controls, assurance, the graph and the command line."""
