"""The Dagster layer: a project as assets, checks, jobs, schedules and sensors.

Only `build_definitions` and the component `AssayProject` are public. Neither changes anything process-wide,
so they can join another Dagster project. A call that is not part of Dagster's public API says so in a
comment.

No other package imports Dagster. This one may import any package but `cli`.
"""

from medallion_assets.graph.assembly import build_definitions
from medallion_assets.graph.component import AssayProject

__all__ = ["AssayProject", "build_definitions"]
