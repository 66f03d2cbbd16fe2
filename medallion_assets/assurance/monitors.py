"""The sensors' latest results, which show that monitoring runs and is not merely declared."""

from datetime import datetime

from pydantic import AwareDatetime

from medallion_assets.contracts.base import Model
from medallion_assets.controls.assurance_controls import MONITORS
from medallion_assets.lakehouse.workspace import Workspace
from resources.locations import Location

KEPT = 20


class _Results(Model):
    format: int = 1
    ticks: tuple[AwareDatetime, ...] = ()


def record_tick(workspace: Workspace, sensor_name: str, now: datetime) -> None:
    """Each sensor has a file of its own, and so needs no lock."""
    path = _path(workspace, sensor_name)
    results = _Results(ticks=(*_ticks(path), now)[-KEPT:])
    path.replace(results.model_dump_json().encode())


def recent_ticks(workspace: Workspace) -> dict[str, tuple[datetime, ...]]:
    return {name: _ticks(_path(workspace, name)) for name in MONITORS}


def _path(workspace: Workspace, sensor_name: str) -> Location:
    return workspace.storage.ops("monitors") / f"{sensor_name}.json"


def _ticks(path: Location) -> tuple[datetime, ...]:
    try:
        return _Results.model_validate_json(path.read_bytes()).ticks
    except (OSError, ValueError):
        return ()
