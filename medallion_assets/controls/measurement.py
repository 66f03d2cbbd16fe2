"""What a control found, in the form in which it is stored."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from typing import Literal

from certification.disclosures import Note, RemovalKind
from certification.records import Balance, Subject
from medallion_assets.contracts.base import Model
from medallion_assets.contracts.datasets import Dataset
from medallion_assets.contracts.project import Project
from medallion_assets.semantics.figures import FigureSummary
from resources.repository.stamps import Pin

# The most samples that a control keeps.
SAMPLES = 20
# Python rounds decimals to 28 digits by default, and Spark keeps 38.
DIGITS = 80
# Below this many rows, one query over everything is quicker than working out what has changed.
WORTH_CONTINUING = 200_000
# A sum of floats depends on the order of its rows, so two sums may differ by this share.
FLOAT_PRECISION = 1e-11
_NAMES_SHOWN = 3
_FAULTS_SHOWN = 4

ArtifactKind = Literal[
    "measurement",
    "definition",
    "run_history",
    "report_readback",
    "monitor_results",
    "routing_policy",
    "incident_record",
]

# A control names no more of the things that fail than this.
MOST_FAILURES = 1000


class Control(Model):
    """The result of one check."""

    check: str
    observed: Decimal | None
    """The number of violations, unless the policy says otherwise. None if it could not run."""
    examined: int = 0
    detail: str = ""
    """A sentence with no row values, or the cause where the control could not run."""
    samples: tuple[str, ...] = ()
    """Offending groups and totals. These hold row values, and so stay in the artifact."""
    failures: tuple[str, ...] | None = None
    """A name for each thing that fails, which stays the same while that thing does. An exception covers the
    things that were named when it was signed. With None, it covers this one result on these versions.
    """
    parameters: dict[str, str] = {}
    """The settings that it went by. They stand in the bundle, and so hold no row values."""
    window: str = ""
    """The time that it looked at, if that is not all that the table holds."""
    upstream: str | None = None
    """Set where the result is about the edge from that dataset alone."""
    valid_until: datetime | None = None
    awaited_until: datetime | None = None
    """Set where all that fails is a load that has not run yet: the time by which it must have."""
    tolerance: Decimal = Decimal(0)
    blocking: bool = True
    """This and `tolerance` decide promotion. A certificate goes by the policy instead."""

    @property
    def passed(self) -> bool:
        return self.observed is not None and self.observed <= self.tolerance

    @property
    def status(self) -> Literal["pass", "fail", "warn", "not_run"]:
        if self.observed is None:
            return "not_run"
        if self.passed:
            return "pass"
        return "fail" if self.blocking else "warn"


def counted(
    check: str, violations: int | Decimal, examined: int, fault: str, samples: Iterable[str] = ()
) -> Control:
    """A blocking control. The sentence `fault` becomes its detail only if there are violations."""
    return Control(
        check=check,
        observed=Decimal(violations),
        examined=examined,
        detail=fault if violations else "",
        samples=tuple(samples)[:SAMPLES],
    )


def listing_faults(check: str, faults: Sequence[str], examined: int) -> Control:
    """A control whose faults name only definitions and no row values, and so may stand in its detail."""
    shown = "; ".join(faults[:_FAULTS_SHOWN])
    if len(faults) > _FAULTS_SHOWN:
        shown += f"; and {len(faults) - _FAULTS_SHOWN} more"
    control = counted(check, len(faults), examined, f"Found: {shown}.", faults)
    return control.model_copy(update={"failures": tuple(faults)})


def warning(control: Control) -> Control:
    """The same result, as one that decides the certificate but does not stop data."""
    return control.model_copy(update={"blocking": False})


def schema_control(expected: Mapping[str, str], actual: Mapping[str, str]) -> Control:
    """Compares column types by name, in any order and letter case."""
    expected_columns = {(name.lower(), kind) for name, kind in expected.items()}
    actual_columns = {(name.lower(), kind) for name, kind in actual.items()}
    differing = sorted({name for name, _ in expected_columns ^ actual_columns})
    fault = f"These columns differ: {', '.join(differing)}."
    return counted("structure.schema", len(differing), len(expected), fault)


def amounts_control(amounts: Mapping[str, Balance]) -> Control:
    """Whether all the money that came in is accounted for, in each column."""
    unbalanced = [name for name, balance in amounts.items() if unaccounted(balance)]
    fault = f"The sums of {', '.join(unbalanced)} do not balance."
    return counted("fidelity.amounts", len(unbalanced), len(amounts), fault)


def by_currency(column: str, currency: str | None) -> str:
    """The name under which a column's money in one currency is balanced."""
    return f"{column} ({currency or 'no currency'})"


def some(names: list[str]) -> str:
    """The first few, for a sentence: `a, b, c and 2 more`."""
    shown = ", ".join(names[:_NAMES_SHOWN])
    if len(names) > _NAMES_SHOWN:
        return f"{shown} and {len(names) - _NAMES_SHOWN} more"
    return shown


def unaccounted(balance: Balance) -> Decimal:
    """What came in and went nowhere. It is negative if more went out than came in."""
    outgoing = (
        balance.published,
        balance.quarantined,
        balance.repeated,
        balance.superseded,
        balance.filtered,
    )
    return balance.incoming - sum(outgoing)


def table_subject(dataset: Dataset, pin: Pin) -> Subject:
    """One version of a dataset, as the thing that was measured."""
    return Subject(
        name=dataset.name, table_id=pin.id, version=pin.version, definition_hash=dataset.definition
    )


def table_subjects(project: Project, pins: Mapping[str, Pin]) -> dict[str, Subject]:
    """A dataset that has left the project is left out."""
    datasets = project.datasets
    return {name: table_subject(datasets[name], pin) for name, pin in pins.items() if name in datasets}


def is_worth_continuing(rows: int) -> bool:
    """Whether a table is large enough to be measured from `RunningTotals`."""
    return rows >= WORTH_CONTINUING


@dataclass(frozen=True)
class RunningTotals:
    """The totals of a passing measurement of the same table and definition. The next can go on from them."""

    pins: Mapping[str, Pin]
    """The versions that it measured: the table's own, and those of its inputs."""
    totals: Mapping[str, Decimal]
    files: str
    """The signature of the data files that the totals were taken from."""
    since: datetime
    """When the totals were last worked out from nothing."""


class RemovedRows(Model):
    """Rows that do not go on from an edge. The decision lists them, and its artifacts hold their money."""

    kind: RemovalKind
    rows: int
    reason: str
    """With no row values."""
    amounts: dict[str, Decimal] = {}
    """Named as in `Measurement.amounts`."""
    upstream: str | None = None
    """The input that they belong to, where the dataset has several."""
    file: str | None = None
    identity: str | None = None
    """A hash of exactly which rows they are. Only those that a person took out have one."""
    needs_signature: bool = False


class InputTotals(Model):
    """Where the rows and the money of one input went, for a dataset that balances each of several."""

    balance: Balance
    amounts: dict[str, Balance] = {}


def group_in_words(values: Mapping[str, str | None]) -> str:
    """Such as `account 1200, currency EUR`."""
    parts = [f"{name} {'NULL' if value is None else value}" for name, value in values.items()]
    return ", ".join(parts) or "the total"


class GroupBreak(Model):
    """A group in which the sides of a reconciliation differ."""

    group: str
    """A hash of `values`, by which bundles and exceptions know it."""
    values: dict[str, str | None]
    left_amount: Decimal
    right_amount: Decimal
    difference: Decimal
    since: datetime

    @property
    def in_words(self) -> str:
        amounts = f"left {self.left_amount:,f}, right {self.right_amount:,f}, difference {self.difference:,f}"
        return f"{group_in_words(self.values)}: {amounts}"


class FoundBreaks(Model):
    """All breaks of a reconciliation by number and sum, and the largest `MOST_FAILURES` one by one."""

    count: int = 0
    sums: dict[str, Decimal] = {}
    """Of their sizes, by currency."""
    listed: tuple[GroupBreak, ...] = ()
    unlisted_since: datetime | None = None
    """The earliest time since which one of the others can have been a break."""

    @property
    def since(self) -> datetime | None:
        """That of the oldest."""
        times = [self.unlisted_since, *(each.since for each in self.listed)]
        return min(filter(None, times), default=None)


class Measurement(Model):
    """Controls that were measured together. Its JSON is their artifact."""

    format: Literal[1] = 1
    kind: ArtifactKind = "measurement"
    dataset: str
    key: str = ""
    """The hash of all that it depends on, if it is stored for reuse."""
    subjects: tuple[Subject, ...] = ()
    measured_at: datetime
    controls: tuple[Control, ...]
    details: tuple[Control, ...] = ()
    """Single rules, totals and users' own controls, which `controls` sums up."""
    balance: Balance | None = None
    amounts: dict[str, Balance] = {}
    """By column, and as `by_currency` names them where a column has a currency column."""
    by_input: dict[str, InputTotals] = {}
    """In place of `balance` and `amounts`, by the input's name."""
    breaks: FoundBreaks | None = None
    """Set for a reconciliation."""
    figures: FigureSummary | None = None
    """Set for a report."""
    removals: tuple[RemovedRows, ...] = ()
    notes: tuple[Note, ...] = ()
    """They name no gate. The collector puts them on the dataset's own."""
    code: str = ""
    """The revision of the code that measured it."""
    query_hash: str | None = None
    """Of the SQL that it ran, if it ran any."""
    totals: dict[str, Decimal] = {}
    """Running sums, from which the next measurement can go on."""
    files: str = ""
    """The signature of the data files that `totals` were taken from."""
    continued_from: datetime | None = None
    """When `totals` were last worked out from nothing, if not by this measurement."""

    def dumps(self) -> bytes:
        return self.model_dump_json().encode()

    @property
    def balances(self) -> dict[str, Balance]:
        """The balance of the rows, then that of each amount."""
        if self.balance:
            return {"rows": self.balance, **self.amounts}
        balances = {}
        for name, totals in self.by_input.items():
            table = name.rpartition(".")[2]
            balances[f"rows of {table}"] = totals.balance
            balances |= {f"{column} of {table}": amount for column, amount in totals.amounts.items()}
        return balances

    @property
    def blockers(self) -> list[Control]:
        """The controls that stop promotion."""
        return [control for control in self.controls if control.blocking and not control.passed]


@dataclass(frozen=True)
class GateEvidence:
    """All that is known about a dataset or a report, and the edges into it."""

    name: str
    subject: Subject | None
    """None if it was never built."""
    inputs: Mapping[str, Subject]
    """The state of each upstream that it was built from, by name."""
    measurements: tuple[Measurement, ...]

    @property
    def controls(self) -> list[Control]:
        return [control for measurement in self.measurements for control in measurement.controls]

    @property
    def blockers(self) -> list[Control]:
        return [control for measurement in self.measurements for control in measurement.blockers]

    @property
    def figures(self) -> FigureSummary | None:
        return next((measurement.figures for measurement in self.measurements if measurement.figures), None)

    @property
    def balanced(self) -> Measurement | None:
        """The measurement that holds the balance of rows and money."""
        return next((measurement for measurement in self.measurements if measurement.balances), None)
