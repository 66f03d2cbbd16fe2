"""What a decision is told about periods, and about the deliveries that need signatures."""

from collections.abc import Iterator, Mapping, Sequence

from certification.closings import FrozenFile, GuardedDelivery
from certification.disclosures import Note, NoteCode
from certification.records import Gate
from certification.values import quantity
from medallion_assets.contracts.datasets import Bronze
from medallion_assets.contracts.product import ProductSpec
from medallion_assets.contracts.project import Project
from medallion_assets.lakehouse.deliveries import TrackerState
from medallion_assets.semantics.figures import FigureSummary


def period_notes(
    product: ProductSpec, figures: FigureSummary | None, lost: Sequence[FrozenFile]
) -> Iterator[Note]:
    if figures and figures.rows_in_no_period:
        rows = quantity(figures.rows_in_no_period, "row of the report has", "rows of the report have")
        yield Note(
            code=NoteCode.WARNING, message=f"{rows} no {product.period}, and no close covers such rows."
        )
    for file in lost:
        message = (
            f"{file.path} is gone, and so is its copy in the evidence folder. Restore one from a backup."
        )
        yield Note(code=NoteCode.WARNING, message=message)


def guarded_deliveries(
    project: Project, gates: Sequence[Gate], trackers: Mapping[str, TrackerState]
) -> Iterator[GuardedDelivery]:
    for gate in gates:
        dataset = project.datasets.get(gate.downstream)
        if isinstance(dataset, Bronze) and dataset.contract.signoff and dataset.name in trackers:
            for delivery in trackers[dataset.name].live:
                yield GuardedDelivery(
                    gate=gate.id,
                    dataset=dataset.name,
                    file=delivery.file,
                    sha256=delivery.entry.sha256,
                    rows=delivery.rows,
                )
