"""One side's report in a plan. It is worked out and read back in memory, and no file is published."""

from collections.abc import Iterator
from dataclasses import dataclass

from medallion_assets.contracts.product import ROW_TYPE, ProductSpec
from medallion_assets.controls import consumer_controls
from medallion_assets.controls.undefined_totals import totals_of
from medallion_assets.lakehouse.inputs import Inputs
from medallion_assets.lakehouse.workspace import Workspace
from medallion_assets.pipelines.kinds import report_pipeline
from medallion_assets.pipelines.writers import report_rows, report_writer
from medallion_assets.semantics.figure_moves import NOTHING
from medallion_assets.semantics.figures import Figures, figures_of
from medallion_assets.semantics.json_values import json_value
from medallion_assets.semantics.report import Row
from medallion_assets.semantics.report_totals import Totals


@dataclass(frozen=True)
class PlannedReport:
    totals: Totals
    rows: list[Row]
    figures: Figures

    @classmethod
    def of(cls, workspace: Workspace, product: ProductSpec) -> "PlannedReport | None":
        """None while its mart has never been built."""
        mart = Inputs.latest(workspace, [product.mart]).pins
        if not mart:
            return None
        pipeline = report_pipeline(workspace, product)
        totals = totals_of(pipeline.report, pipeline.with_tables_behind(mart))
        all_rows = pipeline.report.all_rows(totals.inputs)
        return cls(totals, all_rows, figures_of(totals, all_rows))

    def cells(self) -> Figures:
        """As figures whose dimensions are the audience and the cell."""
        report = self.totals.report
        template = report.product.consumer.template
        if template is None:
            return NOTHING
        by_audience = report_rows.cell_figures(report, template, report.shown(self.rows), self.totals)
        rows = []
        for audience, cells in by_audience.items():
            for address, figure in zip(template.cells, cells.values(), strict=True):
                measure = report.measure(template.cells[address].measure).name
                values = [json_value(figure) if name == measure else None for name in self.figures.measures]
                rows.append([audience, address, *values])
        return Figures(
            dimensions=("audience", "cell"),
            measures=self.figures.measures,
            numbers=self.figures.numbers,
            recomputed=(),
            rows=rows,
        )

    def selections(self) -> dict[str, set[tuple[str, ...]]]:
        """Which figures each audience's file lists, by their dimensions and their measure."""
        report = self.totals.report
        arranged = report_rows.arranged(report, report.shown(self.rows), self.totals)
        return {
            audience: {
                (*(repr(row[name]) for name in self.figures.dimensions), field.name)
                for row in rows
                if not row.get(ROW_TYPE)
                for field in report.fields(audience)
            }
            for audience, rows in arranged.items()
        }

    def faults(self) -> Iterator[str]:
        """What the report's own gate would find."""
        report = self.totals.report
        if report.product.consumer.managed:
            files = report_writer.render(report, self.totals.inputs, self.totals, self.rows)
            for control in consumer_controls.measure(report, files, self.totals.inputs, self.rows).blockers:
                yield f"{report.product.product} would fail {control.check}. {control.detail}"
