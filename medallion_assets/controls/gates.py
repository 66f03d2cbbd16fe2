"""All the evidence on the edges into a dataset or a report: what is stored, and what changes with time."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime

from certification.records import Subject
from certification.values import sha256
from medallion_assets.arrivals import Inbox
from medallion_assets.contracts.base import digest
from medallion_assets.contracts.lineage import Bronze, Dataset, Gold
from medallion_assets.contracts.product import Product
from medallion_assets.controls import consumer, deliveries, memory, operations, promotion
from medallion_assets.controls.measurement import Control, Evidence, Kind, Measurement, counted, some, warning
from medallion_assets.inputs import Inputs
from medallion_assets.ledger import Ledger
from medallion_assets.reports import Report
from medallion_assets.workspace import Version, Workspace
from resources.errors import DataError
from resources.tables import Pin


def evidence_of(workspace: Workspace, dataset: Dataset, now: datetime, *, strict: bool = False) -> Evidence:
    """Starts Spark only for a version that has not been measured. If `strict`, no engine is an error."""
    version = workspace.version(dataset.name)
    if isinstance(dataset, Bronze):
        return _of_bronze(workspace, dataset, version, now, strict=strict)
    needs = (*dataset.inputs, *dataset.looks_up)
    latest = Inputs.latest(workspace, needs)
    stamp = version.stamp if version else None
    definition, pins = (stamp.definition, stamp.inputs) if stamp else ("", {})
    behind = (definition, pins) != (dataset.definition, latest.pins)
    if isinstance(dataset, Gold) and behind and (stored := promotion.refused_candidate(dataset, latest, now)):
        own, definition, pins = stored.subjects[0], dataset.definition, latest.pins
    elif version:
        own, stored = (
            promotion.subject(dataset, version.pin),
            promotion.measured(workspace, dataset, version, now, strict=strict),
        )
    else:
        return Evidence(dataset.name, None, {}, ())
    inputs = promotion.subjects(workspace, pins)
    fresh = _Fresh(workspace, dataset.name, (own, *inputs.values()), now)
    watermark = _watermark(definition == dataset.definition, pins, latest.pins)
    return Evidence(
        dataset.name, own, inputs, (stored, fresh.of([watermark]), *fresh.common(pins.keys() ^ needs))
    )


def report_evidence(
    workspace: Workspace, product: Product, now: datetime, *, strict: bool = False
) -> Evidence:
    report = Report(workspace, product)
    latest, published = Inputs.latest(workspace, [product.mart]), report.publication
    pins = published.inputs if published else latest.pins
    files = {name: path.read_bytes() for name, path in report.paths.items() if path.is_file()}
    if not pins or (product.consumer.managed and not published):
        return Evidence(report.name, None, {}, ())
    hashes = {name: sha256(data) for name, data in files.items()}
    own = Subject(name=report.name, file_hash=digest(hashes), definition_hash=report.definition)
    inputs = promotion.subjects(workspace, pins)
    current = not published or published.definition == report.definition

    def recall_or_measure() -> Measurement:
        if absent := [product.consumer.files[name] for name in report.paths.keys() - files.keys()]:
            raise DataError(f"The report file {some(sorted(absent))} is missing.")
        if not current:
            raise DataError("The report was not published by its present definition.")
        read = _as_the_mart_saw(report, Inputs.at(workspace, pins))
        key = memory.key(report.definition, read.versions.values(), hashes)
        stored = memory.recall(workspace, report.name, key, now)
        return stored or memory.store(
            workspace, consumer.measure(report, files, read), key, [own, *inputs.values()]
        )

    stored = memory.attempt(report.name, consumer.CHECKS, now, recall_or_measure, strict=strict)
    fresh = _Fresh(workspace, report.name, (own, *inputs.values()), now)
    shape = [control for control in stored.controls if control.check.startswith("structure.")]
    readback = stored.model_copy(update={"controls": tuple(c for c in stored.controls if c not in shape)})
    shaped = stored.model_copy(update={"kind": "measurement", "controls": tuple(shape)})
    watermark = fresh.of([_watermark(current, pins, latest.pins)])
    return Evidence(
        report.name, own, inputs, (shaped, readback, watermark, *fresh.common(pins.keys() ^ {product.mart}))
    )


def state_of(workspace: Workspace, name: str) -> str:
    """A hash of all that is stored and that the evidence depends on. Measuring does not change it."""
    if name not in workspace.project.datasets:
        report = Report(workspace, workspace.project.products[name.removeprefix("report.")])
        files = [sha256(path.read_bytes()) if path.is_file() else None for path in report.paths.values()]
        return digest(files, report.publication and report.publication.inputs)
    dataset = workspace.project.datasets[name]
    aside = None if isinstance(dataset, Gold) else workspace.quarantine(dataset).snapshot()
    entries = len(Ledger.of(workspace, dataset).entries) if isinstance(dataset, Bronze) else 0
    refusals = (
        workspace.ops.reconciliation.of(name, version=0, status="fail") if isinstance(dataset, Gold) else []
    )
    candidates = sorted({str(e.table_id) for e in refusals if str(e.table_id).startswith("candidate")})
    return memory.key("", [workspace.version(name), aside], entries, candidates)


def timely(workspace: Workspace, name: str, now: datetime) -> list[Control]:
    """The controls that can turn with no change to any table."""
    dataset, controls = workspace.project.datasets.get(name), list(operations.measure(workspace, name, now))
    if isinstance(dataset, Bronze):
        controls += deliveries.punctuality(workspace, dataset, Ledger.of(workspace, dataset), now)
    return controls


class _Fresh:
    """Makes the measurements that are never reused."""

    def __init__(self, workspace: Workspace, name: str, subjects: Sequence[Subject], now: datetime) -> None:
        self.workspace, self.name, self.subjects, self.now = workspace, name, tuple(subjects), now

    def of(self, controls: Iterable[Control], kind: Kind = "measurement") -> Measurement:
        return Measurement(
            kind=kind,
            dataset=self.name,
            subjects=self.subjects,
            measured_at=self.now,
            controls=tuple(controls),
        )

    def common(self, strangers: Iterable[str]) -> tuple[Measurement, Measurement]:
        odd = sorted(strangers)
        lineage = warning(
            counted("registration.lineage", len(odd), 1, f"It was not built as declared from {some(odd)}.")
        )
        return self.of([lineage], "definition"), self.of(
            operations.measure(self.workspace, self.name, self.now), "run_history"
        )


def _of_bronze(
    workspace: Workspace, bronze: Bronze, version: Version | None, now: datetime, *, strict: bool
) -> Evidence:
    inbox = Inbox(workspace, bronze)
    arrived = [(arrival.name, arrival.sha256) for arrival in inbox.arrivals if arrival.ready]
    source = Subject(name=bronze.upstream or bronze.landing, file_hash=digest(arrived))
    if bronze.upstream and inbox.ledger.live and (read := inbox.ledger.live[-1].receipts[0].dialect):
        source = promotion.subject(
            workspace.project.datasets[bronze.upstream], Pin(read["id"], read["version"])
        )
    if not version:
        # With every file rejected there is no table, but there is a measured fault.
        own = Subject(name=bronze.name, file_hash=digest(None), definition_hash=bronze.definition)
        fresh = _Fresh(workspace, bronze.name, (own, source), now)
        found = (fresh.of(deliveries.inventory(inbox)),) if inbox.problems else ()
        return Evidence(bronze.name, own if found else None, {source.name: source}, found)
    own = promotion.subject(bronze, version.pin)
    fresh = _Fresh(workspace, bronze.name, (own, source), now)
    stored = promotion.measured(workspace, bronze, version, now, strict=strict)
    arrivals = fresh.of(
        [*deliveries.inventory(inbox), *deliveries.punctuality(workspace, bronze, inbox.ledger, now)]
    )
    return Evidence(
        bronze.name,
        own,
        {source.name: source},
        (stored, arrivals, *fresh.common([] if version.stamp else [source.name])),
    )


def _watermark(same_definition: bool, built_from: Mapping[str, Pin], latest: Mapping[str, Pin]) -> Control:
    moved = [name for name, pin in latest.items() if built_from.get(name) != pin]
    moved += [] if same_definition else ["its definition"]
    return warning(
        counted("movement.watermark", len(moved), len(latest), f"Since it was built, {some(moved)} changed.")
    )


def _as_the_mart_saw(report: Report, mart: Inputs) -> Inputs:
    """Adds the tables of the metric contract, at the versions that this version of the mart came from."""
    workspace, pins, waiting = report.workspace, dict(mart.pins), list(mart.versions.values())
    contract = workspace.project.metric_of(report.product)
    wanted = contract.inputs if contract else ()
    while waiting and not set(wanted) <= pins.keys():
        stamp = waiting.pop(0).stamp
        earlier = {name: pin for name, pin in stamp.inputs.items() if name not in pins} if stamp else {}
        pins |= earlier
        waiting += Inputs.at(workspace, earlier).versions.values()
    pins = Inputs.latest(workspace, wanted).pins | pins
    if unbuilt := [name for name in wanted if name not in pins]:
        raise DataError(f"The metric contract reads {some(unbuilt)}, which was never built.")
    return Inputs.at(workspace, {name: pins[name] for name in (*mart.pins, *wanted)})
