"""The Dagster layer. Only `build_definitions` is public."""

from medallion_assets.graph.assembly import build_definitions

__all__ = ["build_definitions"]
