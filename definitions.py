"""One Assay project wired into Dagster: the one in `ASSAY_PROJECT`, else the demo."""

from medallion_assets.graph import build_definitions
from medallion_assets.graph.home import served_project

defs = build_definitions(served_project())
