"""What a control found, in the form in which it is stored."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from typing import Literal

from certification.records import Balance, Subject
from medallion_assets.contracts.base import Model
from medallion_assets.contracts.datasets import Dataset
from medallion_assets.contracts.project import Project
from resources.repository.stamps import Pin

SAMPLES = 20
# Python rounds decimals to 28 digits by default, and Spark keeps 38.
DIGITS = 80
# Below this many rows, one query over everything is quicker than working out what has changed.
WORTH_CONTINUING = 200_000
Kind = Literal[
    "measurement",
    "definition",
    "run_history",
    "report_readback",
    "monitor_results",
    "routing_policy",
    "incident_record",
]


class Control(Model):
    """`observed` counts violations, unless the policy says otherwise; None means that it could not run."""

    check: str
    observed: Decimal | None
    examined: int = 0
    detail: str = ""
    """A sentence with no row values, or the cause where the control could not run."""
    samples: tuple[str, ...] = ()
    """Offending groups and totals. These hold row values, and so stay in the artifact."""
    upstream: str | None = None
    """Set where the result is about the edge from that dataset alone."""
    valid_until: datetime | None = None
    tolerance: Decimal = Decimal(0)
    blocking: bool = True
    """These two decide promotion. A certificate goes by the policy instead."""

    @property
    def passed(self) -> bool:
        return self.observed is not None and self.observed <= self.tolerance

    @property
    def status(self) -> Literal["pass", "fail", "warn", "not_run"]:
        if self.observed is None:
            return "not_run"
        return "pass" if self.passed else "fail" if self.blocking else "warn"


def counted(
    check: str, found: int | Decimal, examined: int, fault: str, samples: Iterable[str] = ()
) -> Control:
    """A control that counted `found` violations; `fault` describes them, if there are any."""
    shown = tuple(samples)[:SAMPLES]
    return Control(
        check=check, observed=Decimal(found), examined=examined, detail=fault * bool(found), samples=shown
    )


def warning(control: Control) -> Control:
    """The same result, as one that decides the certificate but does not stop data."""
    return control.model_copy(update={"blocking": False})


def schema_control(expected: Mapping[str, str], found: Mapping[str, str]) -> Control:
    wanted, held = ({(name.lower(), kind) for name, kind in columns.items()} for columns in (expected, found))
    odd = sorted({name for name, _ in wanted ^ held})
    return counted("structure.schema", len(odd), len(expected), f"These columns differ: {', '.join(odd)}.")


def some(names: list[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")


def unaccounted(balance: Balance) -> Decimal:
    gone = (balance.published, balance.quarantined, balance.repeated, balance.superseded, balance.filtered)
    return balance.incoming - sum(gone)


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
    return rows >= WORTH_CONTINUING


@dataclass(frozen=True)
class RunningTotals:
    """Of a passing measurement of the same table and definition. The next can go on from them."""

    pins: Mapping[str, Pin]
    totals: Mapping[str, Decimal]
    files: str
    since: datetime


class Measurement(Model):
    """Controls that were measured together. Its JSON is their artifact."""

    format: Literal[1] = 1
    kind: Kind = "measurement"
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
        """Of the rows, then of each amount."""
        return {"rows": self.balance, **self.amounts} if self.balance else {}

    @property
    def blockers(self) -> list[Control]:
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
    def balanced(self) -> Measurement | None:
        """The measurement that holds the balance of rows and money."""
        return next((measurement for measurement in self.measurements if measurement.balance), None)
