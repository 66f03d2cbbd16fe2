"""Makes the files of one period, and reads them back before anyone signs for them."""

import re

from certification.closings import FrozenFile
from certification.decision import Status
from medallion_assets.assurance.inquiry.past_decision import PastDecision
from medallion_assets.contracts.base import digest
from medallion_assets.contracts.project import Project
from medallion_assets.controls import consumer_controls
from medallion_assets.controls.undefined_totals import totals_of
from medallion_assets.pipelines.writers import report_writer
from medallion_assets.semantics.report import FrozenCopy, Report
from resources import clock
from resources.errors import DataError

_UNSAFE_IN_A_NAME = re.compile(r"[^A-Za-z0-9_-]")
_LONGEST_NAME = 60
# A contract may expect figures of other periods, and an audience may have no row in this one.
_ABOUT_ALL_PERIODS = ("consumer.expected", "structure.audiences")


def freeze(past: PastDecision, copy: FrozenCopy) -> tuple[FrozenFile, ...]:
    """Keeps each audience's file as an artifact. A period that has lost all its rows has none."""
    if copy.period not in past.figures.periods:
        return ()
    workspace = past.present
    product = workspace.project.product(past.product_name)
    consumer = product.consumer
    # Assay can't make another tool's file for one period, nor a form whose cells choose their own periods.
    if not consumer.managed or consumer.names_in_cells(str(product.period)):
        contents = {name: workspace.evidence.artifact(file) for name, file in past.figures.files.items()}
    else:
        contents = _of_one_period(past, Report(workspace, product, copy))

    files = []
    for audience, content in contents.items():
        kept = workspace.evidence.put_artifact(
            content, kind="report", producer="assay", observed_at=clock.now()
        )
        path = _frozen_path(workspace.project, consumer.files[audience], copy)
        files.append(FrozenFile(audience=audience, path=path, sha256=kept.sha256))
    return tuple(files)


def _frozen_path(project: Project, running: str, copy: FrozenCopy) -> str:
    """`exposure.2026-10-31.r1.xlsx` beside `exposure.xlsx`."""
    stem, _, suffix = running.rpartition(".")
    return f"{project.redact(stem)}.{_file_safe(copy.period)}.r{copy.revision}.{suffix}"


def _file_safe(period: str) -> str:
    """A hash keeps two periods apart that differ only in what a file's name can't hold."""
    safe = _UNSAFE_IN_A_NAME.sub("_", period)[:_LONGEST_NAME]
    return safe if safe == period else f"{safe}-{digest(period)[:8]}"


def _of_one_period(past: PastDecision, report: Report) -> dict[str, bytes]:
    inputs = past.totals.inputs
    all_rows = report.all_rows(inputs)
    contents = report_writer.render(report, inputs, totals_of(report, inputs), all_rows)
    found = consumer_controls.measure(report, contents, inputs, all_rows)

    # What fails in the running report is under an exception, or the product's tier does not ask for it.
    passing = {check.check for check in past.stored.decision.checks if check.status is Status.PASSED}
    for control in found.controls:
        if control.check in passing and control.check not in _ABOUT_ALL_PERIODS and not control.passed:
            cause = f"The report of this period alone fails {control.check}. {control.detail}"
            raise DataError(cause, "Nothing was signed. Correct the product, and run `assay run`.")
    return contents
