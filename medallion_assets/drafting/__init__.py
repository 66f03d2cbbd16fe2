"""Starts a project: a small example, or datasets drafted from sample files."""
