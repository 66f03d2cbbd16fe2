"""The controls on a report: each file read back, against the mart and the metric contract."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from decimal import Decimal

from certification.values import sha256
from medallion_assets.contracts.base import digest
from medallion_assets.contracts.semantic_spec import MetricContractSpec
from medallion_assets.controls import due_totals, measure_currencies, ties, tolerances, undefined_totals
from medallion_assets.controls.audience_file import AudienceFile, is_close
from medallion_assets.controls.audience_rules import AudienceRules
from medallion_assets.controls.currency_columns import ANY_CURRENCY, is_currency_code
from medallion_assets.controls.due_totals import DueTotal
from medallion_assets.controls.fault_lists import naming_faults
from medallion_assets.controls.join_trace import JoinTrace
from medallion_assets.controls.measurement import Control, Measurement, RemovedRows, some, warning
from medallion_assets.controls.template_file import TemplateFile
from medallion_assets.controls.total_rows import TotalRows
from medallion_assets.lakehouse.inputs import Inputs
from medallion_assets.semantics.report import Report, Row
from medallion_assets.semantics.report_totals import Totals
from medallion_assets.semantics.resolved_spec import ResolvedSpec
from medallion_assets.semantics.source_dates import business_dates
from resources import clock

# Each check that `measure` gives, in order, with how its sentence begins when it fails.
_FAULTS = {
    "structure.schema": "Columns are missing or unknown",
    "structure.keys": "Rows occur more than once",
    "structure.audiences": "The audience's `rows` match no row, and it does not say `allow_empty: true`",
    "consumer.figures": "Figures differ from the mart",
    "consumer.metrics": "Figures differ from the metric contract",
    "consumer.expected": "Figures differ from those that the metric contract expects",
    "consumer.labels": "Labels or units differ from the contract",
    "consumer.refresh": "The file shows another version of the mart",
    "consumer.relationships": "Relationships do not hold",
    "consumer.access": "Rows or columns are shown that the audience must not see",
}
CHECKS = tuple(_FAULTS)
# The sentences for faults that need words of their own.
_ALTERED = "{places} is not the file that Assay published. `assay run` publishes it again."
_CONCEALED = "The workbook hides figures, or shows them as other than they are, for {places}."
_LEFT_BEHIND = (
    "{places} is no longer a file of this report, and is not kept up to date. "
    "Assay removes only what is as it wrote it, so delete it or move it away."
)
_MIXED = "At the report's grain, the measures {places} " + measure_currencies.FAULT
_TIED = "In the metric contract, the measures {places} " + ties.FAULT
_UNDEFINED = (
    "A total is over several currencies, or is decided by rows that tie, for {places}. "
    "Keep to one currency or multiply by a rate, and break the tie."
)
_UNORDERED = "The rows do not follow `order_by`, for {places}."
_UNMATCHED = "The `where` of {places} matches no row. Correct it, or give the cell `allow_empty: true`."
_NOT_THE_TEMPLATE = "Cells that the product does not name differ from the template, for {places}."
_OTHER_DATES = "The file shows other business dates than those behind the mart, for {places}."
_OTHER_UNIT = "The mart's unit is not the metric contract's, for {places}."


def measure(report: Report, files: Mapping[str, bytes], inputs: Inputs, all_rows: list[Row]) -> Measurement:
    """`inputs` holds the mart, and the tables of the metric contract and the totals as the mart saw them.

    `all_rows` are the report's rows from that mart.
    """
    contract = report.workspace.project.metric_of(report.product)
    results = _FaultsByCheck()
    mart_rows = report.shown(all_rows)
    mart_version = inputs.pins[report.mart.name].version
    contract_rows = _from_contract(report, contract, inputs, results) if contract else []

    rules = AudienceRules(report, inputs, mart_rows)
    kind_of_file = TemplateFile if report.product.consumer.template else AudienceFile
    audience_files = [kind_of_file(report, name, data, mart_rows, rules) for name, data in files.items()]
    rules.judge([*mart_rows, *contract_rows], [row for file in audience_files for row in file.rows])
    _compare_with_record(report, files, results)
    totals = undefined_totals.totals_of(report, inputs)
    due, removals = _compare_layout(totals, audience_files, results)
    _require_matches(report, rules, mart_rows, results)
    _compare_dates(report, inputs, audience_files, results)

    for file in audience_files:
        audience = file.audience
        cells = file.cell_count
        results.add("structure.schema", audience, len(file.fields), file.wrong_columns())
        results.add("structure.keys", audience, len(file.rows) + len(file.unlisted), file.repeated_rows())
        results.add("structure.audiences", audience, 1, _emptiness(report, file, mart_rows))
        results.add("consumer.figures", audience, cells, file.differences(mart_rows, {}))
        results.add("consumer.figures", audience, 0, file.concealments(), _CONCEALED)
        results.add("consumer.labels", audience, len(file.fields), file.wrong_labels())
        stale = file.staleness(mart_version, figures_differ=results.has_figures_wrong(audience))
        results.add("consumer.refresh", audience, 1, stale)
        results.add("consumer.relationships", audience, 0, file.wrong_relationships())
        results.add("consumer.access", audience, cells, file.leaks())
    _record_settings(report, results)
    if contract:
        _compare_with_contract(contract, contract_rows, audience_files, results)
        allowed = tolerances.by_measure(contract, contract_rows)
        for total, fault in due_totals.differences_from_contract(due, totals, contract_rows, allowed):
            results.add("consumer.metrics", total.file.audience, 0, [fault])

    controls = tuple(results.control(check) for check in CHECKS)
    return Measurement(
        kind="report_readback",
        dataset=report.name,
        measured_at=clock.now(),
        controls=controls,
        removals=tuple(removals),
    )


def left_behind_advice(path: str) -> str:
    return _LEFT_BEHIND.format(places=path)


class _FaultsByCheck:
    """Gathers what was found in each place, such as one audience's file, into one control for each check."""

    def __init__(self) -> None:
        self.parameters: dict[str, dict[str, str]] = defaultdict(dict)
        self._examined: dict[str, int] = {}
        self._faults: dict[str, list[str]] = defaultdict(list)
        # By check, and then by the sentence that they go into.
        self._places: dict[str, dict[str, list[str]]] = defaultdict(dict)

    def add(self, check: str, place: str, examined: int, faults: Iterable[str], sentence: str = "") -> None:
        """`sentence` has `{places}` in it. By default, it is the check's own."""
        self._examined[check] = self._examined.get(check, 0) + examined
        if found := [f"{place}: {fault}" for fault in faults]:
            self._faults[check] += found
            sentence = sentence or _sentence(check)
            places = self._places[check].setdefault(sentence, [])
            if place not in places:
                places.append(place)

    def has_figures_wrong(self, audience: str) -> bool:
        """Whether `consumer.figures` has failed for it in its own words, and so for a figure or a row."""
        return audience in self._places["consumer.figures"].get(_sentence("consumer.figures"), ())

    def control(self, check: str) -> Control:
        # Only the checks against the metric contract are ever left out.
        if check not in self._examined:
            detail = "The product names no metric contract."
            return Control(check=check, observed=None, detail=detail, blocking=False)
        sentences = [text.format(places=some(places)) for text, places in self._places[check].items()]
        control = naming_faults(
            check, self._faults[check], self._examined[check], " ".join(sentences), self.parameters[check]
        )
        # An empty file is not known to be wrong.
        return warning(control) if check == "structure.audiences" else control


def _sentence(check: str) -> str:
    return _FAULTS[check] + ", for {places}."


def _compare_layout(
    totals: Totals, files: Sequence[AudienceFile], results: _FaultsByCheck
) -> tuple[list[DueTotal], list[RemovedRows]]:
    """Checks totals, order and a template's cells. Gives the totals, and what a limit leaves out."""
    report = totals.report
    templates = [file for file in files if isinstance(file, TemplateFile)]
    tables = {
        file: TotalRows(report, file, totals.currency_dimension) for file in files if file not in templates
    }
    due = [total for table in tables.values() for total in table.due]
    due += [total for file in templates for total in file.due_cells()]
    due_totals.work_out(due, totals)

    for total in due:
        audience = total.file.audience
        faults = due_totals.differences_from_mart(report, total)
        results.add("consumer.figures", audience, 0, faults)
        # A row of totals may say that one of them has no value. A cell of a form is asked for by name.
        faults = due_totals.undefined_figures(total, may_be_withheld=not templates)
        results.add("consumer.figures", audience, 0, faults, _UNDEFINED)
    for file, table in tables.items():
        results.add("consumer.figures", file.audience, 0, table.wrong_rows())
        results.add("consumer.figures", file.audience, 0, table.wrong_order(), _UNORDERED)
    for file in templates:
        results.add("consumer.figures", file.audience, 0, file.wrong_cells())
        results.add("consumer.figures", file.audience, 0, file.changes(), _NOT_THE_TEMPLATE)
    return due, [removal for table in tables.values() if (removal := table.removal())]


def _require_matches(
    report: Report, rules: AudienceRules, mart_rows: list[Row], results: _FaultsByCheck
) -> None:
    """A `where` with a slip in it matches nothing, and its empty cell would agree with everything."""
    template = report.product.consumer.template
    if template is None or (report.mart.allow_empty and not mart_rows):
        return
    matching = rules.by_cell_condition(mart_rows)
    for key, cell in template.cells.items():
        if not matching[cell.where] and not cell.allow_empty:
            results.add("consumer.figures", key, 1, ["it matches no row"], _UNMATCHED)


def _compare_dates(
    report: Report, inputs: Inputs, files: Sequence[AudienceFile], results: _FaultsByCheck
) -> None:
    """Workbooks of other tools need not state any, and neither did those of releases that had no layout."""
    consumer = report.product.consumer
    must_state = (
        consumer.managed and consumer.suffix == ".xlsx" and (consumer.has_totals or consumer.order_by)
    )
    if stating := [file for file in files if must_state or file.states_dates]:
        dates = business_dates(inputs, report.mart.name)
        for file in stating:
            results.add("consumer.refresh", file.audience, len(dates), file.wrong_dates(dates), _OTHER_DATES)


def _from_contract(
    report: Report, contract: MetricContractSpec, inputs: Inputs, results: _FaultsByCheck
) -> list[Row]:
    """The same figures by another route: from the contract's own tables, and not from the mart."""
    trace = JoinTrace(ResolvedSpec(contract.at_grain, inputs))
    resolved = trace.resolved
    tests = measure_currencies.currency_faults(resolved)
    flags = {f"_mixed_{name}": sql for name, sql in tests.items()}
    tie_tests = {each.name: sql for each in contract.measures if (sql := ties.is_tied(each.expression))}
    flags |= {f"_tied_{name}": resolved.sql(sql) for name, sql in tie_tests.items()}
    contract_rows = report.shown(report.with_audiences(resolved.grouped(trace.kept, flags)))

    def groups_with(flag: str) -> list[str]:
        groups = [row for row in contract_rows if row[flag]]
        return [", ".join(str(row[each]) for each in resolved.dimensions) or "the total" for row in groups]

    for name in tie_tests:
        results.add("consumer.metrics", name, 0, groups_with(f"_tied_{name}"), _TIED)
    for name in tests:
        results.add("consumer.labels", name, 0, groups_with(f"_mixed_{name}"), _MIXED)
    results.parameters["consumer.labels"] |= measure_currencies.as_parameters(resolved)

    in_mart = {measure.name.lower(): measure.unit for measure in report.mart_figures.measures}
    for measure in contract.measures:
        mart_unit = in_mart.get(measure.name.lower())
        if measure.unit and mart_unit and not _units_agree(measure.unit, mart_unit):
            conflict = f"{measure.name} ({mart_unit} against {measure.unit})"
            results.add("consumer.labels", conflict, 0, ["the units differ"], _OTHER_UNIT)

    faults = list(_broken_relationships(report, trace))
    results.add("consumer.relationships", "the metric contract", len(contract.joins), faults)
    return contract_rows


def _units_agree(one: str, other: str) -> bool:
    """`currency` and `EUR` may both be true. Whether they are is seen in the rows."""
    units = {one.lower(), other.lower()}
    if len(units) == 1:
        return True
    return ANY_CURRENCY in units and any(is_currency_code(unit) for unit in units)


def _compare_with_record(report: Report, files: Mapping[str, bytes], results: _FaultsByCheck) -> None:
    """A managed report is the bytes that were published, and no more files than those."""
    if record := report.publication:
        for audience, data in files.items():
            path = report.product.consumer.files[audience]
            found = sha256(data)
            if record.files.get(path) != found:
                results.add("consumer.figures", path, 0, [f"its hash is {found}"], _ALTERED)
    for path in report.published.left_behind:
        results.add("consumer.access", path, 0, ["it is still there"], _LEFT_BEHIND)


def _compare_with_contract(
    contract: MetricContractSpec,
    contract_rows: list[Row],
    files: Sequence[AudienceFile],
    results: _FaultsByCheck,
) -> None:
    allowed = tolerances.by_measure(contract, contract_rows)
    for file in files:
        faults = file.differences(contract_rows, allowed)
        results.add("consumer.metrics", file.audience, file.cell_count, faults)
    faults = _unmet_expectations(contract, files, allowed)
    results.add("consumer.expected", "the report", len(contract.expect), faults)
    results.parameters["consumer.metrics"] = tolerances.as_parameters(allowed)
    results.parameters["consumer.expected"] = tolerances.as_parameters(allowed)


def _record_settings(report: Report, results: _FaultsByCheck) -> None:
    consumer = report.product.consumer
    model = report.model
    parameters = results.parameters
    exact = {measure.name: Decimal(0) for measure in model.measures}
    parameters["consumer.figures"] = tolerances.as_parameters(exact)
    parameters["consumer.figures"]["managed"] = str(consumer.managed).lower()
    if consumer.order_by:
        parameters["consumer.figures"]["order_by"] = ", ".join(consumer.order_by)
    if consumer.limit:
        parameters["consumer.figures"]["limit"] = str(consumer.limit)
    if consumer.template:
        parameters["consumer.figures"]["template"] = str(consumer.template.sha256)
    parameters["structure.keys"]["grain"] = ", ".join(each.name for each in model.dimensions) or "the total"
    for measure in model.measures:
        if measure.unit:
            parameters["consumer.labels"][f"unit.{measure.name}"] = measure.unit
    for name, audience in consumer.audiences.items():
        parameters["structure.audiences"][f"allow_empty.{name}"] = str(audience.allow_empty).lower()
        # A condition may quote row values, and so stands here by its hash.
        parameters["consumer.access"][f"rows.{name}"] = digest(audience.rows)[:12] if audience.rows else "all"
        parameters["consumer.access"][f"hide.{name}"] = ", ".join(audience.hide) or "none"


def _emptiness(report: Report, file: AudienceFile, mart_rows: list[Row]) -> Iterator[str]:
    """A condition with a slip in it matches nothing, and its empty file would agree with everything."""
    if report.product.consumer.audiences[file.audience].allow_empty:
        return
    if report.mart.allow_empty and not mart_rows:
        return
    if not file.due(mart_rows):
        yield "it has no row"


def _broken_relationships(report: Report, trace: JoinTrace) -> Iterator[str]:
    """The metric contract's tables must feed the mart, and its joins must hold in their rows."""
    lineage = {dataset.name for dataset in report.workspace.project.upstream(report.mart.name)}
    for name in trace.spec.inputs:
        if name not in lineage:
            yield f"{name} does not feed the mart"
    if not trace.spec.joins:
        return
    for control in trace.controls():
        # The source's edge answers for all joins, so the other edges would only repeat it.
        if control.upstream == trace.spec.source and not control.passed:
            yield control.detail


def _unmet_expectations(
    contract: MetricContractSpec, files: Sequence[AudienceFile], allowed: Mapping[str, Decimal]
) -> Iterator[str]:
    """An entry that leaves a dimension out is held to the sum of the rows that it matches."""
    measures = {measure.name for measure in contract.measures}
    for number, entry in enumerate(contract.expect, 1):
        selection = {name: value for name, value in entry.items() if name not in measures}
        for name in sorted(measures & entry.keys()):
            totals = [file.total(selection, name) for file in files]
            shown = [total for total in totals if total is not None]
            if not shown:
                yield f"entry {number}: {name} is in no file for {entry[name]}"
            elif not all(is_close(total, Decimal(str(entry[name])), allowed[name]) for total in shown):
                yield f"entry {number}: {name} is {shown[0]} for {entry[name]}"
