"""Where Dagster keeps a project's run history, and which project a Dagster server opens."""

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
    """The project's `DAGSTER_HOME`, which is set up if it is missing."""
    home = root.resolve() / ".assay"
    settings = Location.of(home / "dagster.yaml")
    if not settings.exists():
        settings.replace(_SETTINGS.encode())
    return home


def served_project() -> Path:
    """What `definitions.py` opens: `ASSAY_PROJECT`, else the demo, which is made if it is missing."""
    if address := os.environ.get("ASSAY_PROJECT"):
        return local_path(address).resolve()
    demo = Path("demo").resolve()
    if not (demo / "datasets").exists():
        from medallion_assets.demo import prepare

        prepare(demo)
    return demo
