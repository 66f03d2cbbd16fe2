"""What the pipelines of datasets and of reports have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Protocol

from certification.records import Subject
from medallion_assets.controls import operations_controls
from medallion_assets.controls.measurement import Control, GateEvidence, Measurement, table_subjects
from medallion_assets.controls.provenance_controls import lineage, watermark
from medallion_assets.lakehouse.clock_corrections import note_future_entries
from medallion_assets.lakehouse.inputs import Inputs
from medallion_assets.lakehouse.workspace import Version, Workspace
from medallion_assets.pipelines.outcome import Outcome
from medallion_assets.pipelines.step import AuditedStep
from resources.ops.audit import AuditEvent
from resources.repository.stamps import Pin

CORRECT_AND_RUN = "Correct the data or the spec, and run again."


class Upstream(Protocol):
    """What a pipeline asks of those before it."""

    def require_promoted(self, version: Version) -> None: ...


UpstreamFinder = Callable[[Workspace, str], Upstream]


class Pipeline(ABC):
    """Builds one dataset or report, and gives the evidence on the edges into it."""

    def __init__(self, workspace: Workspace, name: str, find_upstream: UpstreamFinder) -> None:
        self.workspace = workspace
        self.name = name
        self._find_upstream = find_upstream

    def run(self, *, rebuild: bool = False) -> Outcome:
        """Brings it up to date. With nothing to do, it writes nothing and starts no Spark."""
        step = AuditedStep(self.workspace, self.name, rebuild=rebuild)
        with step.running():
            repairs = self._repair(step)
            outcome = self._build(step)
        return replace(outcome, warnings=[*repairs, *outcome.warnings]) if repairs else outcome

    def _repair(self, step: AuditedStep) -> list[str]:
        """Runs under the lock, before `_build`. Gives a sentence on each loss that the run makes good."""
        return []

    @abstractmethod
    def _build(self, step: AuditedStep) -> Outcome:
        """Runs under the lock. It calls `step.start` before it writes."""

    @abstractmethod
    def evidence(self, now: datetime, *, strict: bool = False) -> GateEvidence:
        """Starts Spark only for what has not been measured. If `strict`, no engine is an error."""

    @abstractmethod
    def state_hash(self) -> str:
        """A hash of all that is stored and that the evidence depends on. Measuring does not change it."""

    @abstractmethod
    def is_idle(self) -> bool:
        """Whether a run would certainly do and find nothing. It needs no Spark."""

    def is_unfinished(self) -> bool:
        """Whether a run has work although nothing has arrived, as after one that failed or was killed."""
        return self._last_step() in ("failed", "started")

    def timely_controls(self, now: datetime) -> list[Control]:
        """The controls that can turn with no change to any table."""
        return list(operations_controls.measure(self.workspace, self.name, now))

    @property
    def remedy(self) -> str:
        """What to do when it fails its gate."""
        return CORRECT_AND_RUN

    def _last_step(self) -> AuditEvent | None:
        return self.workspace.ops.audit.last_step(self.name)

    def _require_promoted(self, inputs: Inputs) -> None:
        for name, version in inputs.versions.items():
            self._find_upstream(self.workspace, name).require_promoted(version)

    def _evidence_on_inputs(
        self,
        own: Subject,
        measured: Sequence[Measurement],
        now: datetime,
        *,
        built_from: Mapping[str, Pin],
        latest: Inputs,
        declared: Collection[str],
        same_definition: bool,
    ) -> GateEvidence:
        """Adds to what was `measured` whether it was built from the declared inputs, as they are now."""
        inputs = table_subjects(self.workspace.project, built_from)
        subjects = (own, *inputs.values())
        moved_on = watermark(same_definition, built_from, latest.pins)
        as_declared = lineage(declared, built_from.keys() ^ declared)
        fresh = self._fresh_measurements(subjects, now, [moved_on], as_declared)
        return GateEvidence(self.name, own, inputs, (*measured, *fresh))

    def _fresh_measurements(
        self,
        subjects: tuple[Subject, ...],
        now: datetime,
        controls: Iterable[Control],
        as_declared: Control,
    ) -> tuple[Measurement, ...]:
        """These controls, the lineage and the run history. They are never reused, since time changes them."""
        note_future_entries(self.workspace, self.name)
        own = Measurement(dataset=self.name, subjects=subjects, measured_at=now, controls=tuple(controls))
        runs = tuple(operations_controls.measure(self.workspace, self.name, now))
        return (
            own,
            own.model_copy(update={"kind": "definition", "controls": (as_declared,)}),
            own.model_copy(update={"kind": "run_history", "controls": runs}),
        )
