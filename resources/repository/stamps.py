"""How a version of a table is named, and what Assay commits together with its data."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import NamedTuple

from resources.errors import UsageError

# Delta keeps the last transaction number of each application. Assay's numbers its commits to a table.
APP_ID = "assay"
FORMAT = 1


class Pin(NamedTuple):
    """One version of one table. A table that is dropped and made again has another id."""

    id: str
    version: int


@dataclass(frozen=True)
class Stamp:
    """Which run made a commit, by which definition, and from which versions of its inputs."""

    run_id: str
    definition: str
    inputs: Mapping[str, Pin] = field(default_factory=dict)
    note: str = ""

    def dumps(self) -> str:
        return json.dumps({"assay": FORMAT} | asdict(self))

    @classmethod
    def loads(cls, text: str) -> "Stamp | None":
        """None for the metadata of another tool's commit."""
        if not text.startswith('{"assay": '):
            return None
        stored = json.loads(text)
        if stored["assay"] > FORMAT:
            raise UsageError(
                f"This lakehouse is in format {stored['assay']}, from a later Assay.",
                "Upgrade Assay to read it.",
            )
        inputs = {name: Pin(*pin) for name, pin in stored["inputs"].items()}
        return cls(stored["run_id"], stored["definition"], inputs, stored["note"])


class OwnCommit(NamedTuple):
    """A commit that Assay made, as against one by another tool."""

    version: int
    stamp: Stamp
