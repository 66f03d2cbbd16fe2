"""The Dagster layer: a project as assets, checks, jobs, schedules and sensors.

Only `build_definitions` is public. Importing or calling it changes nothing process-wide, so it can join
another Dagster project. A call that is not part of Dagster's public API says so in a comment.

No other package imports Dagster. This one may import any package but `cli`.
"""

from medallion_assets.graph.assembly import build_definitions

__all__ = ["build_definitions"]
