"""Follows a run: a line for each asset on standard error, and the exit status."""

from collections.abc import Collection
from dataclasses import dataclass, field

from rich.status import Status
from rich.text import Text

from medallion_assets.assurance.escapes import printable
from medallion_assets.cli.console import err
from medallion_assets.contracts.project import Project
from medallion_assets.graph.asset_keys import lineage_name
from medallion_assets.graph.observer import RunObserver
from medallion_assets.pipelines.outcome import Outcome
from resources.errors import AssayError, DataError, UnavailableError
from resources.evidence import StoredDecision

_LINES_SHOWN = 10


@dataclass
class AssetResult:
    """What became of a dataset or a report. The fields are the keys that --json prints."""

    dataset: str
    status: str = ""
    summary: str = ""
    warnings: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


class Progress(RunObserver):
    """Prints each result as it comes, and keeps them all for the command's report."""

    def __init__(self, project: Project) -> None:
        self.results: dict[str, AssetResult] = {}
        self.project = project
        self._decisions: dict[str, StoredDecision] = {}
        self._errors: list[AssayError] = []
        self._spinner: Status | None = None

    def started(self, name: str) -> None:
        self.stop_spinner()
        if err.is_terminal:
            self._spinner = err.status(Text(f"{name} …"))
            self._spinner.start()

    def built(self, name: str, outcome: Outcome) -> None:
        self.stop_spinner()
        self._record(name, "attention" if outcome.problems else "ok", outcome)

    def certified(self, product: str, stored: StoredDecision) -> None:
        self.stop_spinner()
        self._decisions[product] = stored

    def failed(self, name: str, error: AssayError) -> None:
        self.stop_spinner()
        # Without Java, say, every asset fails with the same words. Once is enough.
        is_repeat = any(str(error) == str(earlier) for earlier in self._errors)
        if is_repeat and isinstance(error, UnavailableError):
            return
        self._errors.append(error)
        self._record(name, "failed", Outcome("failed", problems=[str(error)]))

    def warned(self, warning: str) -> None:
        self.stop_spinner()
        err.print(warning, style="yellow")

    def stop_spinner(self) -> None:
        if self._spinner:
            self._spinner.stop()

    def record_skipped(self, selected: Collection[str]) -> None:
        """Adds a line for each selected dataset or product that the run did not reach."""
        if self.could_not_run:
            return
        for name in (*self.project.datasets, *self.project.products):
            asset = lineage_name(self.project, name)
            if name in selected and asset not in self.results:
                self._record(asset, "skipped", Outcome("skipped, because an input is not ready"))

    @property
    def decisions(self) -> list[StoredDecision]:
        """In the project's order of products, whichever order Dagster ran them in."""
        return [self._decisions[name] for name in self.project.products if name in self._decisions]

    @property
    def could_not_run(self) -> bool:
        """Whether something failed for another reason than the data."""
        return any(error.exit_code > DataError.exit_code for error in self._errors)

    @property
    def exit_code(self) -> int:
        codes = [error.exit_code for error in self._errors]
        if any(result.problems for result in self.results.values()):
            codes.append(DataError.exit_code)
        if any(not stored.decision.verdict.acceptable for stored in self._decisions.values()):
            codes.append(DataError.exit_code)
        return max(codes, default=0)

    def _record(self, name: str, status: str, outcome: Outcome) -> None:
        warnings = [self.project.redact(line) for line in outcome.warnings]
        problems = [self.project.redact(line) for line in outcome.problems]
        # An asset that is built and then fails its gate comes here twice.
        result = self.results.setdefault(name, AssetResult(name))
        result.status = status
        result.summary = outcome.summary
        result.warnings += warnings
        result.problems += problems

        width = max(map(len, self.project.datasets), default=0)
        err.print(
            Text.assemble(f"{name:<{width}}  ", (printable(outcome.summary), "red" if problems else "dim"))
        )
        _print_indented(problems, "red")
        _print_indented(warnings, "yellow")


def _print_indented(lines: list[str], style: str) -> None:
    for line in lines[:_LINES_SHOWN]:
        err.print(f"  {line}", style=style)
    if len(lines) > _LINES_SHOWN:
        err.print(f"  and {len(lines) - _LINES_SHOWN} more: see `assay files`", style=style)
