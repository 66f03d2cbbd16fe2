"""The controls on a report: each file read back, against the mart and the metric contract."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from decimal import Decimal

from medallion_assets.contracts.semantic_spec import MetricContractSpec
from medallion_assets.controls.audience_file import AudienceFile, is_close
from medallion_assets.controls.join_trace import JoinTrace
from medallion_assets.controls.measurement import Control, Measurement, counted, some
from medallion_assets.lakehouse.inputs import Inputs
from medallion_assets.semantics.report import Report, Row
from medallion_assets.semantics.resolved_spec import ResolvedSpec
from resources import clock

# Each check that `measure` gives, in order, with how its sentence begins when it fails.
_FAULTS = {
    "structure.schema": "Columns are missing or unknown",
    "structure.keys": "Rows occur more than once",
    "consumer.figures": "Figures differ from the mart",
    "consumer.metrics": "Figures differ from the metric contract",
    "consumer.expected": "Figures differ from those that the metric contract expects",
    "consumer.labels": "Labels or units differ from the contract",
    "consumer.refresh": "The file shows another version of the mart",
    "consumer.relationships": "Relationships do not hold",
    "consumer.access": "Rows or columns are shown that the audience must not see",
}
CHECKS = tuple(_FAULTS)


def measure(report: Report, files: Mapping[str, bytes], inputs: Inputs) -> Measurement:
    """`inputs` holds the mart, and the tables of the metric contract as the mart saw them."""
    contract = report.workspace.project.metric_of(report.product)
    results = _FaultsByCheck()
    mart_rows = report.from_mart(inputs)
    mart_version = inputs.pins[report.mart.name].version

    contract_rows: list[Row] = []
    if contract:
        # The same figures by another route: from the contract's own tables, and not from the mart.
        trace = JoinTrace(ResolvedSpec(contract.at_grain, inputs))
        contract_rows = report.with_audiences(trace.resolved.grouped(trace.kept))
        faults = _broken_relationships(report, trace)
        results.add("consumer.relationships", "the metric contract", len(contract.joins), faults)

    audience_files = [AudienceFile(report, audience, data, mart_rows) for audience, data in files.items()]
    for file in audience_files:
        audience = file.audience
        cells = len(file.rows) * len(file.fields)
        results.add("structure.schema", audience, len(file.fields), file.wrong_columns())
        results.add("structure.keys", audience, len(file.rows), file.repeated_rows())
        results.add("consumer.figures", audience, cells, file.differences(mart_rows, Decimal(0)))
        results.add("consumer.labels", audience, len(file.fields), file.wrong_labels())
        results.add("consumer.refresh", audience, 1, file.staleness(mart_version))
        results.add("consumer.relationships", audience, 0, file.wrong_relationships())
        results.add("consumer.access", audience, cells, file.leaks())
        if contract:
            results.add(
                "consumer.metrics", audience, cells, file.differences(contract_rows, contract.tolerance)
            )
    if contract:
        faults = _unmet_expectations(contract, audience_files)
        results.add("consumer.expected", "the report", len(contract.expect), faults)

    controls = tuple(results.control(check) for check in CHECKS)
    return Measurement(
        kind="report_readback", dataset=report.name, measured_at=clock.now(), controls=controls
    )


class _FaultsByCheck:
    """Gathers what was found in each place, such as one audience's file, into one control for each check."""

    def __init__(self) -> None:
        self._examined: dict[str, int] = {}
        self._faults: dict[str, list[tuple[str, str]]] = defaultdict(list)

    def add(self, check: str, place: str, examined: int, faults: Iterable[str]) -> None:
        self._examined[check] = self._examined.get(check, 0) + examined
        self._faults[check] += [(place, fault) for fault in faults]

    def control(self, check: str) -> Control:
        # Only the checks against the metric contract are ever left out.
        if check not in self._examined:
            detail = "The product names no metric contract."
            return Control(check=check, observed=None, detail=detail, blocking=False)
        faults = self._faults[check]
        places = list(dict.fromkeys(place for place, _ in faults))
        sentence = f"{_FAULTS[check]}, for {some(places)}."
        samples = (f"{place}: {fault}" for place, fault in faults)
        return counted(check, len(faults), self._examined[check], sentence, samples)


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


def _unmet_expectations(contract: MetricContractSpec, files: Sequence[AudienceFile]) -> Iterator[str]:
    """An entry that leaves a dimension out is held to the sum of the rows that it matches."""
    measures = {measure.name for measure in contract.measures}
    for number, entry in enumerate(contract.expect, 1):
        selection = {name: value for name, value in entry.items() if name not in measures}
        for name in measures & entry.keys():
            totals = [file.total(selection, name) for file in files]
            shown = [total for total in totals if total is not None]
            if not shown:
                yield f"entry {number}: {name} is in no file for {entry[name]}"
            elif not all(is_close(total, Decimal(str(entry[name])), contract.tolerance) for total in shown):
                yield f"entry {number}: {name} is {shown[0]} for {entry[name]}"
