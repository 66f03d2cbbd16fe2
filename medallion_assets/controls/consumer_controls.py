"""The controls on a report: each file read back, against the mart and the metric contract."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from medallion_assets.contracts.semantic_spec import Measure, MetricContract
from medallion_assets.controls import readback
from medallion_assets.controls.gold_controls import FLOAT_PRECISION
from medallion_assets.controls.join_trace import JoinTrace
from medallion_assets.controls.measurement import Control, Measurement, counted, some
from medallion_assets.controls.readback import Sheet, comparable
from medallion_assets.lakehouse.inputs import Inputs
from medallion_assets.semantics.report import Report, Row, heading, visible
from medallion_assets.semantics.resolved_spec import ResolvedSpec
from resources import clock
from resources.errors import DataError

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
Group = tuple[Any, ...]


def measure(report: Report, files: Mapping[str, bytes], inputs: Inputs) -> Measurement:
    """`inputs` holds the mart, and the tables of the metric contract as the mart saw them."""
    contract = report.workspace.project.metric_of(report.product)
    findings = _Findings()
    from_mart, from_contract = report.from_mart(inputs), None
    if contract:
        trace = JoinTrace(ResolvedSpec(contract.at_grain, inputs))
        from_contract = report.with_audiences(trace.resolved.grouped(trace.kept))
        findings.add(
            "consumer.relationships",
            "the metric contract",
            len(contract.joins),
            _relationships(report, trace),
        )
    sheets = {name: _File(report, name, data, from_mart) for name, data in files.items()}
    for audience, file in sheets.items():
        cells = len(file.sheet.rows) * len(file.fields)
        findings.add("structure.schema", audience, len(file.fields), file.odd_columns())
        findings.add("structure.keys", audience, len(file.sheet.rows), file.repeated_rows())
        findings.add("consumer.figures", audience, cells, file.differences(from_mart, Decimal(0)))
        findings.add("consumer.labels", audience, len(file.fields), file.wrong_labels())
        findings.add("consumer.refresh", audience, 1, file.staleness(inputs.pins[report.mart.name].version))
        findings.add("consumer.relationships", audience, 0, file.wrong_relationships())
        findings.add("consumer.access", audience, cells, file.leaks())
        if contract and from_contract is not None:
            findings.add(
                "consumer.metrics", audience, cells, file.differences(from_contract, contract.tolerance)
            )
    if contract:
        findings.add(
            "consumer.expected", "the report", len(contract.expect), _unmet(contract, sheets.values())
        )
    controls = [findings.control(check) for check in CHECKS]
    return Measurement(
        kind="report_readback", dataset=report.name, measured_at=clock.now(), controls=tuple(controls)
    )


@dataclass
class _Findings:
    examined: dict[str, int] = field(default_factory=dict)
    faults: dict[str, list[tuple[str, str]]] = field(default_factory=lambda: defaultdict(list))

    def add(self, check: str, where: str, examined: int, faults: Iterable[str]) -> None:
        self.examined[check] = self.examined.get(check, 0) + examined
        self.faults[check] += [(where, fault) for fault in faults]

    def control(self, check: str) -> Control:
        if check not in self.examined:
            return Control(
                check=check, observed=None, detail="The product names no metric contract.", blocking=False
            )
        faults = self.faults[check]
        sentence = f"{_FAULTS[check]}, for {some(list(dict.fromkeys(where for where, _ in faults)))}."
        return counted(
            check, len(faults), self.examined[check], sentence, (f"{w}: {fault}" for w, fault in faults)
        )


class _File:
    """One audience's file."""

    def __init__(self, report: Report, audience: str, data: bytes, mart: list[Row]) -> None:
        self.report, self.audience, self.mart, self.model = report, audience, mart, report.model
        self.fields = report.fields(audience)
        self.hidden = [measure for measure in self.model.measures if measure not in self.fields]
        try:
            self.sheet: Sheet = readback.read(
                data, report.product.consumer.suffix, [*self.fields, *self.hidden]
            )
        except DataError as error:
            raise DataError(f"The file for {audience} cannot be used: {error.cause}.") from error
        names = [each.name for each in (*self.model.dimensions, *self.model.measures)]
        self.like = {name: next((row[name] for row in mart if row[name] is not None), None) for name in names}
        self.rows = [
            {n: self.sheet.value(row, n, self.like[n]) for n in self.sheet.columns} for row in self.sheet.rows
        ]
        self.notes = {(str(row[0]), str(row[1])): row for row in self.sheet.elsewhere if len(row) > 1}

    def group(self, row: Row) -> Group:
        return tuple(comparable(row.get(dimension.name)) for dimension in self.model.dimensions)

    def odd_columns(self) -> Iterator[str]:
        yield from (
            f"no column {heading(each)}" for each in self.fields if each.name not in self.sheet.columns
        )
        filled = {
            place
            for row in (self.sheet.header, *self.sheet.rows)
            for place, cell in enumerate(row)
            if cell not in (None, "")
        }
        yield from (
            f"column {place + 1} is unknown" for place in sorted(filled - set(self.sheet.columns.values()))
        )

    def repeated_rows(self) -> Iterator[str]:
        yield from (
            f"{_named(group)} stands {n} times"
            for group, n in Counter(map(self.group, self.rows)).items()
            if n > 1
        )

    def differences(self, expected: list[Row], tolerance: Decimal) -> Iterator[str]:
        due = {self.group(row): row for row in visible(expected, self.audience)}
        yield from (f"{_named(group)} is missing" for group in due.keys() - set(map(self.group, self.rows)))
        for row in self.rows:
            if (group := self.group(row)) not in due:
                yield f"{_named(group)} should not be there"
                continue
            for name in (each.name for each in self.fields if isinstance(each, Measure) and each.name in row):
                if not _close(row[name], comparable(due[group][name]), tolerance):
                    yield f"{_named(group)}: {name} is {row[name]} for {due[group][name]}"

    def wrong_labels(self) -> Iterator[str]:
        """A unit is read from the heading, as in `Balance (EUR)`, or from the list of fields."""
        for each in (each for each in self.fields if each.name in self.sheet.columns):
            shown, stated = (
                self.sheet.header[self.sheet.columns[each.name]].strip(),
                self.sheet.units.get(each.name),
            )
            if (
                each.label
                and (shown[: max(shown.rfind("("), shown.rfind("["))].strip() if stated else shown)
                != each.label
            ):
                yield f"{each.name} is headed {shown!r}"
            unit, listed = (
                each.unit if isinstance(each, Measure) else None,
                self.notes.get((each.name, heading(each))),
            )
            units = [*filter(None, [stated]), *([listed[2] if len(listed) > 2 else None] if listed else [])]
            if any(found != unit for found in units) or (unit and not units and self._is_own_workbook):
                yield f"{each.name} is not shown in {unit}"

    def staleness(self, version: int) -> Iterator[str]:
        stated = [value for key, value in self.notes if key == "Mart version"]
        if stated and stated != [str(version)]:
            yield f"it does not show version {version}"
        # A file that another tool wrote, and that names no version, is current if its figures are.
        elif (
            not stated
            and not self.report.product.consumer.managed
            and any(self.differences(self.mart, Decimal(0)))
        ):
            yield f"its figures are not those of version {version}"

    def wrong_relationships(self) -> Iterator[str]:
        for join in self.model.joins if self._is_own_workbook else ():
            if join.cardinality not in self.notes.get((join.alias, join.dataset), ()):
                yield f"it does not state the {join.cardinality} join to {join.dataset}"

    def leaks(self) -> Iterator[str]:
        allowed = set(map(self.group, visible(self.mart, self.audience)))
        forbidden = set(map(self.group, self.mart)) - allowed
        yield from (f"it shows {_named(group)}" for group in map(self.group, self.rows) if group in forbidden)
        yield from (f"it shows {each.name}" for each in self.hidden if each.name in self.sheet.columns)
        secret = {value for group in forbidden for value in group if isinstance(value, str)}
        secret -= {
            self.audience,
            self.report.product.classification,
            *(value for group in allowed for value in group),
        }
        secret |= {text for each in self.hidden for text in (each.name, heading(each))}
        secret -= {
            text for each in self.fields for text in (each.name, heading(each), getattr(each, "unit", ""))
        }
        cells = {cell for row in self.sheet.elsewhere for cell in row if isinstance(cell, str)}
        yield from (f"{text} stands outside the table" for text in sorted(secret & cells))

    @property
    def _is_own_workbook(self) -> bool:
        consumer = self.report.product.consumer
        return consumer.managed and consumer.suffix == ".xlsx"


def _relationships(report: Report, trace: JoinTrace) -> Iterator[str]:
    lineage = {dataset.name for dataset in report.workspace.project.upstream(report.mart.name)}
    yield from (f"{name} does not feed the mart" for name in trace.spec.inputs if name not in lineage)
    if trace.spec.joins:
        yield from (
            each.detail for each in trace.controls() if each.upstream == trace.spec.source and not each.passed
        )


def _unmet(contract: MetricContract, files: Iterable[_File]) -> Iterator[str]:
    """An entry that leaves a dimension out is held to the sum of the rows that it matches."""
    measures = {measure.name for measure in contract.measures}
    for number, entry in enumerate(contract.expect, 1):
        wanted = {name: value for name, value in entry.items() if name not in measures}
        for name in measures & entry.keys():
            shown = [total for file in files if (total := _total(file, wanted, name)) is not None]
            if not shown or not all(
                _close(total, Decimal(str(entry[name])), contract.tolerance) for total in shown
            ):
                yield f"entry {number}: {name} is {shown[0] if shown else 'in no file'} for {entry[name]}"


def _total(file: _File, wanted: Mapping[str, Any], measure: str) -> Any:
    """None if this audience does not see the whole figure."""
    typed = {name: file.sheet.typed(value, file.like[name]) for name, value in wanted.items()}

    def matching(rows: list[Row]) -> list[Row]:
        return [
            row for row in rows if all(comparable(row.get(name)) == value for name, value in typed.items())
        ]

    figures = [row.get(measure) for row in matching(file.rows)]
    if not figures or any(not row["_for"][file.audience] for row in matching(file.mart)):
        return None
    return sum(figures) if all(isinstance(figure, Decimal | float) for figure in figures) else None


def _close(found: Any, due: Any, tolerance: Decimal) -> bool:
    if not all(isinstance(value, int | float | Decimal) for value in (found, due)):
        return bool(found == due)
    left, right = Decimal(str(found)), Decimal(str(due))
    if not (left.is_finite() and right.is_finite()):
        return str(left) == str(right)
    noise = Decimal(FLOAT_PRECISION) * max(abs(right), Decimal(1)) if float in (type(found), type(due)) else 0
    return abs(left - right) <= tolerance + noise


def _named(group: Group) -> str:
    return "the row " + ", ".join(map(str, group)) if group else "the total"
