"""Assay wired into Dagster."""
