"""The sensors' latest results, which show that monitoring runs and is not merely declared."""

from datetime import datetime

from pydantic import AwareDatetime

from medallion_assets.contracts.base import Model
from medallion_assets.controls.assurance_controls import MONITORS
from medallion_assets.lakehouse.workspace import Workspace
from resources.locations import Location

TICKS_KEPT = 20
"""How many of each sensor's latest ticks are kept."""


class _TickFile(Model):
    format: int = 1
    ticks: tuple[AwareDatetime, ...] = ()


def record_tick(workspace: Workspace, sensor_name: str, now: datetime) -> None:
    """Each sensor has a file of its own, and so needs no lock."""
    file = _tick_file(workspace, sensor_name)
    ticks = (*_read_ticks(file), now)
    file.replace(_TickFile(ticks=ticks[-TICKS_KEPT:]).model_dump_json().encode())


def recent_ticks(workspace: Workspace) -> dict[str, tuple[datetime, ...]]:
    """When each sensor last ran, oldest first."""
    return {name: _read_ticks(_tick_file(workspace, name)) for name in MONITORS}


def _tick_file(workspace: Workspace, sensor_name: str) -> Location:
    return workspace.storage.ops("monitors") / f"{sensor_name}.json"


def _read_ticks(file: Location) -> tuple[datetime, ...]:
    """A file that is missing or damaged counts as a sensor that has not run."""
    try:
        return _TickFile.model_validate_json(file.read_bytes()).ticks
    except (OSError, ValueError):
        return ()
