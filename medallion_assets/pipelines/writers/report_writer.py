"""From Gold to the report: one file for each audience."""

from collections.abc import Mapping

from certification.values import quantity
from medallion_assets.contracts import known_types
from medallion_assets.contracts.product import ROW_TYPE
from medallion_assets.contracts.semantic_spec import Measure
from medallion_assets.lakehouse.inputs import Inputs
from medallion_assets.pipelines.outcome import Outcome
from medallion_assets.pipelines.writers import report_rows, report_template
from medallion_assets.pipelines.writers.report_files import Rows, as_csv, as_workbook
from medallion_assets.semantics.publication import Publication
from medallion_assets.semantics.report import Report, Row, heading
from medallion_assets.semantics.report_totals import Totals
from medallion_assets.semantics.source_dates import DATES_HEADER, business_dates
from resources import clock


def publish(report: Report, inputs: Inputs, totals: Totals) -> Outcome:
    """The record comes last, so a crash before it leaves a report that is published again."""
    workspace = report.workspace
    contents = render(report, inputs, totals, report.all_rows(inputs))
    published = report.published
    before = published.record
    altered = published.altered
    # Files that are there already were published before, unless another tool wrote them.
    has_lost_its_record = before is None and any(file.is_file() for file in report.files.values())
    was_damaged = before is None and published.location.exists()

    hashes = {}
    for audience, path in report.product.consumer.files.items():
        data = contents[audience]
        archived = workspace.evidence.put_artifact(
            data, kind="report", producer="assay", observed_at=clock.now()
        )
        workspace.root.locate(path).replace(data)
        hashes[path] = archived.sha256

    # The file of an audience that is no more would go stale unchecked, and the archive keeps it. One that
    # someone has changed is theirs, and stays as a finding. With no record, any such file may have been.
    removed = []
    left_behind = []
    if before:
        removed = published.unclaimed(before.files.keys() - set(altered))
        left_behind = published.unclaimed([*before.left_behind, *altered])
    elif has_lost_its_record:
        left_behind = published.unclaimed(published.of_any_audience())
    for path in removed:
        workspace.root.locate(path).remove()

    record = Publication(
        run_id=workspace.run_id,
        definition=report.definition,
        inputs=inputs.pins,
        files=hashes,
        left_behind=tuple(left_behind),
    )
    published.location.replace(record.model_dump_json(indent=2).encode())

    restored = [path for path in altered if path in hashes]
    warnings = [
        f"{path} was changed or removed by someone else, and is published again." for path in restored
    ]
    warnings += [f"{path} is no longer a file of this report, and was removed." for path in removed]
    if was_damaged:
        warnings.append("The record of the last publication was damaged, and the report is published again.")
    return Outcome(f"{quantity(len(hashes), 'file')} published", warnings)


def render(report: Report, inputs: Inputs, totals: Totals, all_rows: list[Row]) -> dict[str, bytes]:
    """Each audience's file. All are made before any is written, so that a refusal changes none."""
    consumer = report.product.consumer
    mart_rows = report.shown(all_rows)
    if consumer.suffix == ".csv":
        tables = report_rows.arranged(report, mart_rows, totals)
        return {audience: as_csv(_grid(report, audience, rows)) for audience, rows in tables.items()}

    dates = business_dates(inputs, report.mart.name)
    about = {audience: _about(report, audience, inputs, dates) for audience in consumer.audiences}
    files = {}
    if consumer.template:
        for audience, cells in report_rows.cell_figures(report, consumer.template, mart_rows, totals).items():
            files[audience] = report_template.filled(consumer.template.content, cells, about[audience])
        return files
    for audience, rows in report_rows.arranged(report, mart_rows, totals).items():
        measures = sum(isinstance(field, Measure) for field in report.fields(audience))
        bold = [index for index, row in enumerate(rows, 1) if ROW_TYPE in row]
        files[audience] = as_workbook(_grid(report, audience, rows), measures, about[audience], bold)
    return files


def _grid(report: Report, audience: str, rows: list[Row]) -> Rows:
    headings = {field.name: heading(field) for field in report.fields(audience)}
    if report.product.consumer.has_total_rows:
        headings = {ROW_TYPE: ROW_TYPE} | headings
    return [list(headings.values()), *([row.get(name) for name in headings] for row in rows)]


def _about(report: Report, audience: str, inputs: Inputs, dates: Mapping[str, str | None]) -> list[Rows]:
    tables = [_facts_table(report, audience, inputs)]
    if dates:
        rows = [[source, text or "not known"] for source, text in dates.items()]
        tables.append([list(DATES_HEADER), *rows])
    tables.append(_fields_table(report, audience))
    if report.model.joins:
        tables.append(_relationships_table(report))
    return tables


def _facts_table(report: Report, audience: str, inputs: Inputs) -> Rows:
    product = report.product
    project = report.workspace.project
    limit = product.consumer.limit
    facts = {
        "Purpose": product.purpose,
        "Data": "SYNTHETIC" if project.settings.synthetic else None,
        "Period": report.frozen.period if report.frozen else None,
        "Revision": str(report.frozen.revision) if report.frozen else None,
        "Audience": audience,
        "Rows": product.consumer.audiences[audience].rows,
        "Order": ", ".join(product.consumer.order_by),
        "Limit": quantity(limit, "row") if limit else None,
        "Owner": product.owner,
        "Classification": product.classification,
        "Metric contract": product.metric_contract,
        "Mart": report.mart.name,
        "Mart version": str(inputs.pins[report.mart.name].version),
        "Time zone": known_types.zone_of(report.mart_figures, project.datasets),
        "Published": f"{clock.now():%Y-%m-%d %H:%M:%S} UTC",
    }
    rows = [[label, project.redact(value)] for label, value in facts.items() if value]
    return [["Report", product.product], *rows]


def _fields_table(report: Report, audience: str) -> Rows:
    rows = []
    for field in report.fields(audience):
        unit = field.unit if isinstance(field, Measure) else None
        rows.append([field.name, heading(field), unit, field.description])
    return [["Field", "Label", "Unit", "Description"], *rows]


def _relationships_table(report: Report) -> Rows:
    rows = [[join.alias, join.dataset, join.cardinality] for join in report.model.joins]
    return [["Relationship", "Table", "Cardinality"], *rows]
