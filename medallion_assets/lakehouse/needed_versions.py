"""The versions of a project's tables that something still rests on, however old they are."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress

from certification.decision import Decision
from medallion_assets.lakehouse.workspace import Workspace
from resources.errors import DataError
from resources.ops.reconciliation import CANDIDATE
from resources.repository.delta_log import after_maintenance
from resources.repository.stamps import Pin


def certified_pins(decision: Decision) -> dict[str, Pin]:
    """The version of each table on its gates. A refused candidate was never one."""
    pins = {}
    for gate in decision.gates:
        for subject in (gate.upstream_subject, gate.downstream_subject):
            if subject and subject.table_id and not subject.table_id.startswith(CANDIDATE):
                pins[subject.name] = Pin(subject.table_id, subject.version or 0)
    return pins


class NeededVersions:
    """Keeping a version also keeps those that it was built from, back to Bronze.

    That is what a view reads, what a gate measures against, and what an increment starts from.
    """

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._pins: dict[str, set[Pin]] = defaultdict(set)
        self.unknown: dict[str, DataError] = {}
        """The datasets of which any version may be needed, since something after them can't be read."""

    def of(self, name: str) -> set[int]:
        """In Delta's numbers, with those that only maintenance sets apart from them."""
        location = self._workspace.location(self._workspace.project.datasets[name])
        numbers: set[int] = set()
        for pin in self._pins[name]:
            numbers.update(range(pin.version, after_maintenance(location, pin.version) + 1))
        return numbers

    def keep(self, pins: Mapping[str, Pin]) -> None:
        for name, pin in pins.items():
            if name not in self._workspace.project.datasets or pin in self._pins[name]:
                continue
            self._pins[name].add(pin)
            # A version that is gone already needs nothing.
            with suppress(DataError):
                if own := self._workspace.pinned(name, pin).own_commit:
                    self._pins[name].add(Pin(pin.id, own.version))
                    self.keep(own.stamp.inputs)

    def keep_all_behind(self, names: Iterable[str], error: DataError) -> None:
        for name in names:
            if name in self._workspace.project.datasets and name not in self.unknown:
                self.unknown[name] = error
                self.keep_all_behind(self._workspace.project.datasets[name].needs, error)
