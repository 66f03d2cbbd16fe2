"""Where Dagster keeps a project's run history, and which project a Dagster server opens."""

import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import yaml
from dagster import DagsterInstance, DagsterInvalidConfigError

from medallion_assets.graph.postgres_errors import postgres_failure, quiet_retries
from resources.errors import AssayError, UnavailableError, UsageError
from resources.locations import Location, local_path

_HISTORY_FILES = ("history/runs.db", "history/runs/index.db", "schedules/schedules.db")
_UNSET_VARIABLE = re.compile(r'environment variable "([^"]+)" which is not set')
_SETTINGS_REMEDY = "Correct it. --verbose shows the place, and can show the values."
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


@contextmanager
def opened_instance(home: Path) -> Iterator[DagsterInstance]:
    """The Dagster instance in that folder. A failure of its storage in the block is put into words."""
    with naming_damaged_history(home), quiet_retries():
        # Two first runs at once would both create Dagster's tables.
        with Location.of(home / "setup.lock").lock():
            instance = _open(home)
        with instance:
            yield instance


def _open(home: Path) -> DagsterInstance:
    settings = home / "dagster.yaml"
    try:
        # Despite its name, this opens the lasting instance in that folder, with its dagster.yaml.
        instance = DagsterInstance.local_temp(str(home))
        # Each store creates its tables at its first use: first that of runs, then that of events.
        instance.get_run_records(limit=1)
        instance.get_asset_keys(limit=1)
    except DagsterInvalidConfigError as error:
        if unset := _UNSET_VARIABLE.search(str(error)):
            remedy = "Set it for this command, as for Dagster's services."
            raise UsageError(f"{settings} reads the variable {unset[1]}, which is not set.", remedy) from None
        # Dagster's messages quote the values, among which may be a password.
        raise UsageError(f"Dagster refuses the settings in {settings}.", _SETTINGS_REMEDY) from error
    except yaml.YAMLError as error:
        raise UsageError(f"{settings} is not valid YAML.", _SETTINGS_REMEDY) from error
    except ValueError as error:  # As for an address whose port is no number.
        raise UsageError(f"A value that {settings} gives or reads is wrong.", _SETTINGS_REMEDY) from error
    return instance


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
    """SQLite's error does not say which of Dagster's files it is about, nor Postgres's what to do."""
    try:
        yield
    except AssayError:
        raise
    except Exception as error:
        if failure := postgres_failure(error, home / "dagster.yaml"):
            raise failure from error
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
