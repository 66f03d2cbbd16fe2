"""Sets up the demo's folder. It deletes nothing: an earlier demo is used again, or moved aside."""

import hashlib
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from medallion_assets.assurance.recertification import due
from medallion_assets.demo.scenarios import DEFAULT, Scenario
from medallion_assets.demo.signers import enrol_and_register
from medallion_assets.lakehouse.workspace import Workspace
from resources import clock
from resources.errors import AssayError, UsageError
from resources.locations import PathOrUrl, local_path

MARKER = ".demo"
"""The file that marks a folder as a demo. It holds the scenario, the day and a hash of the inputs."""
EARLIER = ".earlier"
"""The folder that earlier demos are moved to."""

_LEFT_IN_PLACE = {MARKER, EARLIER, ".assay", ".git", ".DS_Store"}
_INPUT_FOLDERS = ("datasets", "products", "metrics", "governance", "landing")


@dataclass(frozen=True)
class Prepared:
    """A demo that is ready to run."""

    root: Path
    moved_to: Path | None = None
    """Where an earlier demo now lies, with any edits to it. Tell the user."""


def prepare(directory: PathOrUrl, scenario: Scenario = DEFAULT) -> Prepared:
    """Leaves a registered project that is ready for its first run, or today's untouched demo as it is."""
    root = local_path(directory).resolve()
    now = clock.now_in_seconds()
    try:
        if root.exists() and _contents(root) and not (root / MARKER).is_file():
            raise UsageError(f"{root} is not empty, and is not a demo.", "Name a new folder: assay demo DIR.")
        if scenario is DEFAULT and _is_untouched(root, now):
            return Prepared(root)
        return _create(root, scenario, now)
    except OSError as error:
        cause = f"The demo can't be set up in {root}: {error.strerror}."
        raise UsageError(cause, "Name another folder.") from None


def _create(root: Path, scenario: Scenario, now: datetime) -> Prepared:
    marker = root / MARKER
    root.mkdir(parents=True, exist_ok=True)
    # Marked first, so that a demo that is interrupted can be started again.
    marker.write_text("", encoding="utf-8")
    moved_to = _move_aside(root, now)
    scenario.create(root, now.date())
    workspace = enrol_and_register(root, scenario.domain)
    scenario.before(workspace, now)
    marker.write_text(_marker_text(root, scenario, now), encoding="utf-8")
    return Prepared(root, moved_to=moved_to)


def _contents(root: Path) -> list[Path]:
    """What would have to make way for a new demo."""
    return [path for path in root.iterdir() if path.name not in _LEFT_IN_PLACE]


def _is_untouched(root: Path, now: datetime) -> bool:
    """Whether it is today's default demo, unedited, and its decisions are as intended and still hold."""
    marker = root / MARKER
    if not marker.is_file() or marker.read_bytes() != _marker_text(root, DEFAULT, now).encode():
        return False
    try:
        workspace = Workspace.open(root)
        decisions = [workspace.evidence.find(name).decision for name in workspace.project.products]
        return DEFAULT.is_met_by(decisions) and not due(workspace, now)
    except AssayError:
        return False


def _marker_text(root: Path, scenario: Scenario, now: datetime) -> str:
    paths = [root / "assay.yaml"]
    for folder in _INPUT_FOLDERS:
        paths.extend((root / folder).rglob("*"))
    hashed = hashlib.sha256()
    for path in sorted(paths):
        if path.is_file():
            hashed.update(bytes(path.relative_to(root)))
            hashed.update(path.read_bytes())
    return f"{scenario.name} {now.date()} {hashed.hexdigest()}\n"


def _move_aside(root: Path, now: datetime) -> Path | None:
    """Moves an earlier demo, if there is one, into a new numbered folder, and returns that."""
    contents = _contents(root)
    if not contents:
        return None
    earlier_demos = list((root / EARLIER).glob("*"))
    number = len(earlier_demos) + 1
    destination = root / EARLIER / f"{number}-{now:%Y%m%d-%H%M%S}"
    destination.mkdir(parents=True)
    for path in contents:
        path.rename(destination / path.name)
    return destination
