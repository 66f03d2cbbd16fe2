"""Where a dataset stands, as `assay status` shows it."""

from dataclasses import dataclass
from typing import Literal

from medallion_assets.controls.measurement import Measurement

State = Literal[
    "ok", "quarantine", "behind", "not built", "not measured", "files", "failed", "refused", "blocked"
]


@dataclass(frozen=True)
class DatasetStatus:
    dataset: str
    state: State
    note: str = ""
    next: str = ""
    """The command to type."""
    version: int | None = None
    rows: int | None = None
    measurement: Measurement | None = None

    @property
    def is_trouble(self) -> bool:
        return self.state in ("files", "failed", "refused", "blocked")
