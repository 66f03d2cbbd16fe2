"""Where Dagster keeps a project's run history. Private."""

import os
from pathlib import Path

from resources.locations import Location, local_path

_SETTINGS = """\
# Dagster's settings for this project. Assay writes this file only where there is none.
telemetry:
  enabled: false
compute_logs:
  module: dagster._core.storage.noop_compute_log_manager
  class: NoOpComputeLogManager
python_logs:
  python_log_level: WARNING  # For the terminal. The UI shows every event of a run.
retention:
  sensor:
    purge_after_days:
      skipped: 7
"""


def dagster_home(root: Path) -> Path:
    home = root.resolve() / ".assay"
    if not (home / "dagster.yaml").exists():
        Location.of(home / "dagster.yaml").replace(_SETTINGS.encode())
    return home


def served_project() -> Path:
    """What `definitions.py` opens: `ASSAY_PROJECT`, else the demo, which is made if it is missing."""
    if named := os.environ.get("ASSAY_PROJECT"):
        return local_path(named).resolve()
    demo = Path("demo").resolve()
    if not (demo / "datasets").exists():
        from medallion_assets.demo import prepare

        prepare(demo)
    return demo
