"""Adapters that turn a source into typed rows and an account of what was read. Private."""
