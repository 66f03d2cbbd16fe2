"""One Assay project wired into Dagster: the one in `ASSAY_PROJECT`, else the demo."""

from medallion_assets.graph.assembly import standalone_definitions
from medallion_assets.graph.home import served_project

defs = standalone_definitions(served_project())
