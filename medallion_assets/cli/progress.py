"""Follows a run: a line for each asset on standard error, and the exit status."""

from dataclasses import dataclass, field
from typing import Any

from rich.status import Status
from rich.text import Text

from medallion_assets.cli.console import err
from medallion_assets.contracts.project import Project
from medallion_assets.pipelines.outcome import Outcome
from resources.errors import AssayError, UnavailableError
from resources.evidence import StoredDecision

_LINES_SHOWN = 10


@dataclass
class Progress:
    project: Project
    datasets: dict[str, dict[str, Any]] = field(default_factory=dict)
    decisions: dict[str, StoredDecision] = field(default_factory=dict)
    errors: list[AssayError] = field(default_factory=list)
    _spinner: Status | None = None

    def __call__(self, name: str, result: Outcome | StoredDecision | AssayError | None) -> None:
        self.stop()
        if result is None:
            self._spinner = err.status(Text(f"{name} …")) if err.is_terminal else None
            if self._spinner:
                self._spinner.start()
        elif isinstance(result, StoredDecision):
            self.decisions[name] = result
        elif isinstance(result, Outcome):
            self._report(name, "attention" if result.problems else "ok", result)
        elif str(result) not in map(str, self.errors) or not isinstance(result, UnavailableError):
            self.errors.append(result)
            self._report(name, "failed", Outcome("failed", problems=[str(result)]))

    def stop(self) -> None:
        if self._spinner:
            self._spinner.stop()

    def skipped(self, names: list[str]) -> None:
        for name in names:
            if name not in self.datasets and not self.could_not_run:
                self._report(name, "skipped", Outcome("skipped, because an input is not ready"))

    @property
    def could_not_run(self) -> bool:
        return any(error.exit_code > 1 for error in self.errors)

    @property
    def exit_code(self) -> int:
        troubled = any(entry["problems"] for entry in self.datasets.values())
        unproven = any(not stored.decision.verdict.acceptable for stored in self.decisions.values())
        return max([int(troubled or unproven), *(error.exit_code for error in self.errors)])

    def _report(self, name: str, status: str, outcome: Outcome) -> None:
        warnings, problems = (
            [self.project.redact(line) for line in lines] for lines in (outcome.warnings, outcome.problems)
        )
        before = self.datasets.get(name, {"warnings": [], "problems": []})
        self.datasets[name] = {
            "dataset": name,
            "status": status,
            "summary": outcome.summary,
            "warnings": before["warnings"] + warnings,
            "problems": before["problems"] + problems,
        }
        width = max(map(len, self.project.datasets), default=0)
        err.print(Text.assemble(f"{name:<{width}}  ", (outcome.summary, "red" if problems else "dim")))
        for lines, style in ((problems, "red"), (warnings, "yellow")):
            more = (
                [f"and {len(lines) - _LINES_SHOWN} more: see `assay files`"]
                if len(lines) > _LINES_SHOWN
                else []
            )
            for line in (*lines[:_LINES_SHOWN], *more):
                err.print(f"  {line}", style=style)
