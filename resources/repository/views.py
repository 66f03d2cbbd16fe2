"""Gold views. A view is stored as its definition, with the versions of the tables that it reads."""

import json
import uuid
from collections.abc import Mapping
from dataclasses import dataclass

from resources.locations import Location
from resources.repository.damage import CORRUPT, DamagedFile, DamagedTableError
from resources.repository.stamps import OwnCommit, Pin, Stamp


@dataclass(frozen=True)
class ViewVersion:
    """One version of a view. It answers what a table's `Snapshot` does."""

    pin: Pin
    stamp: Stamp
    sql: str
    columns: Mapping[str, str]
    properties: Mapping[str, str]
    rows: int

    @property
    def own_commit(self) -> OwnCommit:
        return OwnCommit(self.pin.version, self.stamp)

    def files_signature(self) -> str:
        return json.dumps([self.sql, self.stamp.dumps()])


@dataclass(frozen=True)
class View:
    """A folder with one JSON file for each version."""

    location: Location

    def snapshot(self, version: int | None = None) -> ViewVersion | None:
        """The given or the latest version; None if there is none."""
        files = (self.location / "_view").glob("*.json" if version is None else _file_name(version))
        if not files:
            return None
        try:
            return _read_version(files[-1])
        except (ValueError, KeyError, TypeError) as error:
            raise DamagedTableError.of(self.location, [DamagedFile(files[-1], CORRUPT)]) from error

    def publish(
        self, sql: str, columns: Mapping[str, str], properties: Mapping[str, str], rows: int, stamp: Stamp
    ) -> None:
        last = self.snapshot()
        pin = Pin(last.pin.id, last.pin.version + 1) if last else Pin(str(uuid.uuid4()), 0)
        stored = {
            "id": pin.id,
            "stamp": stamp.dumps(),
            "sql": sql,
            "columns": columns,
            "properties": properties,
            "rows": rows,
        }
        (self.location / "_view" / _file_name(pin.version)).replace(json.dumps(stored, indent=2).encode())


def _read_version(file: Location) -> ViewVersion:
    stored = json.loads(file.read_bytes())
    pin = Pin(stored["id"], int(file.name.removesuffix(".json")))
    stamp = Stamp.loads(stored["stamp"])
    if stamp is None:
        raise ValueError("It has no stamp.")
    return ViewVersion(pin, stamp, stored["sql"], stored["columns"], stored["properties"], stored["rows"])


def _file_name(version: int) -> str:
    return f"{version:020}.json"
