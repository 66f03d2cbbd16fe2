"""Gold views. A view is stored as its definition, with the versions of the tables that it reads."""

import json
import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from resources.storage import replacing
from resources.tables import Pin, Stamp


@dataclass(frozen=True)
class ViewVersion:
    pin: Pin
    stamp: Stamp
    sql: str
    columns: Mapping[str, str]
    properties: Mapping[str, str]
    rows: int

    @property
    def stamped(self) -> tuple[int, Stamp]:
        return self.pin.version, self.stamp

    def files_signature(self) -> str:
        return json.dumps([self.sql, self.stamp.dumps()])


@dataclass(frozen=True)
class View:
    path: Path

    def snapshot(self, version: int | None = None) -> ViewVersion | None:
        files = sorted((self.path / "_view").glob("*.json" if version is None else f"{version:020}.json"))
        if not files:
            return None
        stored = json.loads(files[-1].read_bytes())
        stamp = Stamp.loads(stored.pop("stamp"))
        assert stamp
        return ViewVersion(Pin(stored.pop("id"), int(files[-1].stem)), stamp, **stored)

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
        }
        with replacing(self.path / "_view" / f"{pin.version:020}.json") as draft:
            draft.write_text(json.dumps(stored | {"rows": rows}, indent=2), encoding="utf-8")
