"""From Gold to the report: one file for each audience."""

from collections.abc import Iterator

from certification.values import quantity
from medallion_assets.contracts.semantic_spec import Measure
from medallion_assets.lakehouse.inputs import Inputs
from medallion_assets.pipelines.outcome import Outcome
from medallion_assets.pipelines.writers.report_files import Rows, as_csv, as_workbook
from medallion_assets.semantics.report import Publication, Report, Row, heading, visible
from resources import clock


def publish(report: Report, inputs: Inputs) -> Outcome:
    """The record comes last, so a crash before it leaves a report that is published again."""
    workspace, consumer, found = report.workspace, report.product.consumer, report.from_mart(inputs)
    before, changed, hashes = report.publication, report.altered, {}
    for audience, path in report.files.items():
        data = _render(report, audience, visible(found, audience), inputs)
        hashes[consumer.files[audience]] = workspace.evidence.put_artifact(
            data, kind="report", producer="assay", observed_at=clock.now()
        ).sha256
        path.replace(data)
    # The file of an audience that is no more would go stale unchecked. The archive keeps it.
    for file in before.files.keys() - hashes.keys() - set(changed) if before else ():
        workspace.root.locate(file).remove()
    record = Publication(
        run_id=workspace.run_id, definition=report.definition, inputs=inputs.pins, files=hashes
    )
    report.record.replace(record.model_dump_json(indent=2).encode())
    warnings = [
        f"{file} was changed or removed by someone else, and is published again."
        for file in changed
        if file in hashes
    ]
    return Outcome(f"{quantity(len(hashes), 'file')} published", warnings)


def _render(report: Report, audience: str, found: list[Row], inputs: Inputs) -> bytes:
    fields = report.fields(audience)
    figures = [
        [heading(field) for field in fields],
        *([row[field.name] for field in fields] for row in found),
    ]
    if report.product.consumer.suffix == ".csv":
        return as_csv(figures)
    return as_workbook(
        figures, sum(isinstance(field, Measure) for field in fields), list(_about(report, audience, inputs))
    )


def _about(report: Report, audience: str, inputs: Inputs) -> Iterator[Rows]:
    product, pin = report.product, inputs.pins[report.mart.name]
    facts = {
        "Purpose": product.purpose,
        "Data": "SYNTHETIC" if report.workspace.project.settings.synthetic else None,
        "Audience": audience,
        "Rows": product.consumer.audiences[audience].rows,
        "Owner": product.owner,
        "Classification": product.classification,
        "Metric contract": product.metric_contract,
        "Mart": report.mart.name,
        "Mart version": str(pin.version),
        "Published": f"{clock.now():%Y-%m-%d %H:%M:%S} UTC",
    }
    yield [
        ["Report", product.product],
        *([key, report.workspace.project.redact(v)] for key, v in facts.items() if v),
    ]
    described = (
        [f.name, heading(f), f.unit if isinstance(f, Measure) else None, f.description]
        for f in report.fields(audience)
    )
    yield [["Field", "Label", "Unit", "Description"], *described]
    if joins := report.model.joins:
        yield [
            ["Relationship", "Table", "Cardinality"],
            *([j.alias, j.dataset, j.cardinality] for j in joins),
        ]
