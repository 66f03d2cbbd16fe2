"""Where Dagster keeps a project's run history, and which project a Dagster server opens."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from resources.errors import AssayError, UnavailableError
from resources.locations import Location, local_path

_HISTORY_FILES = ("history/runs.db", "history/runs/index.db", "schedules/schedules.db")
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


def home_folder(root: Path) -> Path:
    return root.resolve() / ".assay"


def dagster_home(root: Path) -> Path:
    """The project's `DAGSTER_HOME`, which is set up if it is missing."""
    home = home_folder(root)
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


def require_sound_history(home: Path) -> None:
    """Reads each of Dagster's shared databases from end to end."""
    damaged = [str(home / name) for name in _HISTORY_FILES if _is_damaged_database(home / name)]
    if damaged:
        raise UnavailableError(
            f"Dagster's run history is damaged: {', '.join(damaged)}.",
            "Stop `assay ui`, move that file away, and run again. It holds no decision and no receipt.",
        )


@contextmanager
def naming_damaged_history(home: Path) -> Iterator[None]:
    """SQLite's error does not say which of Dagster's files it is about."""
    try:
        yield
    except AssayError:
        raise
    except Exception:
        require_sound_history(home)
        raise


def _is_damaged_database(file: Path) -> bool:
    if not file.is_file():
        return False
    try:
        with closing(sqlite3.connect(f"{file.as_uri()}?mode=ro", uri=True)) as database:
            return bool(database.execute("PRAGMA quick_check").fetchall() != [("ok",)])
    except sqlite3.OperationalError:
        return False  # Locked or out of reach, which is no damage.
    except sqlite3.DatabaseError:
        return True
