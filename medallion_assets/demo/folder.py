"""Sets up the demo's folder. It deletes nothing: an earlier demo is used again, or moved aside."""

import hashlib
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import fixtures
from medallion_assets.assurance.recertification import due
from medallion_assets.demo.scenarios import DEFAULT, Scenario
from medallion_assets.demo.signers import establish
from medallion_assets.lakehouse.workspace import Workspace
from resources import clock
from resources.errors import AssayError, UsageError

MARKER = ".demo"
EARLIER = ".earlier"

_LEFT_IN_PLACE = {MARKER, EARLIER, ".assay", ".git", ".DS_Store"}
_INPUTS = ("datasets", "products", "metrics", "governance", "landing")


@dataclass(frozen=True)
class Prepared:
    root: Path
    moved_to: Path | None = None
    """Where an earlier demo now lies, with any edits to it. Tell the user."""


def prepare(directory: Path, scenario: Scenario = DEFAULT) -> Prepared:
    """Leaves a registered project that is ready for its first run, or today's untouched demo as it is."""
    root, now = directory.resolve(), clock.now().replace(microsecond=0)
    try:
        if root.exists() and _contents(root) and not (root / MARKER).is_file():
            raise UsageError(f"{root} is not empty, and is not a demo.", "Name a new folder: assay demo DIR.")
        if scenario is DEFAULT and _is_untouched(root, now):
            return Prepared(root)
        root.mkdir(parents=True, exist_ok=True)
        # Marked first, so that a demo that is interrupted can be started again.
        (root / MARKER).write_text("", encoding="utf-8")
        moved_to = _move_aside(root, now)
        fixtures.create(root, now.date())
        scenario.before(establish(root), now)
        (root / MARKER).write_text(_state(root, scenario, now), encoding="utf-8")
    except OSError as error:
        raise UsageError(
            f"The demo can't be set up in {root}: {error.strerror}.", "Name another folder."
        ) from None
    return Prepared(root, moved_to=moved_to)


def _contents(root: Path) -> list[Path]:
    return [path for path in root.iterdir() if path.name not in _LEFT_IN_PLACE]


def _is_untouched(root: Path, now: datetime) -> bool:
    marker = root / MARKER
    if not marker.is_file() or marker.read_bytes() != _state(root, DEFAULT, now).encode():
        return False
    try:
        workspace = Workspace.open(root)
        decisions = [workspace.evidence.find(name).decision for name in workspace.project.products]
        return DEFAULT.shown_by(decisions) and not due(workspace, now)
    except AssayError:
        return False


def _state(root: Path, scenario: Scenario, now: datetime) -> str:
    files = [root / "assay.yaml", *(file for folder in _INPUTS for file in (root / folder).rglob("*"))]
    hashed = hashlib.sha256()
    for file in sorted(filter(Path.is_file, files)):
        hashed.update(bytes(file.relative_to(root)) + file.read_bytes())
    return f"{scenario.name} {now.date()} {hashed.hexdigest()}\n"


def _move_aside(root: Path, now: datetime) -> Path | None:
    contents = _contents(root)
    if not contents:
        return None
    number = 1 + len(list((root / EARLIER).glob("*")))
    destination = root / EARLIER / f"{number}-{now:%Y%m%d-%H%M%S}"
    destination.mkdir(parents=True)
    for path in contents:
        path.rename(destination / path.name)
    return destination
