"""The demo project with no Spark: small real tables, and data controls whose results the test sets."""

import atexit
import json
import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from decimal import Decimal
from functools import cache
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pyarrow as pa
import pytest
import typer
from typer.testing import CliRunner

from certification.decision import Decision
from certification.records import Balance, Subject
from certification.values import GateKind, sha256
from medallion_assets import demo
from medallion_assets.assurance.certify import certify
from medallion_assets.assurance.governance.signed_files import register
from medallion_assets.assurance.monitors import record_tick
from medallion_assets.assurance.recertification import due
from medallion_assets.cli import governance_commands
from medallion_assets.cli.incident_commands import incident
from medallion_assets.contracts.datasets import Dataset
from medallion_assets.contracts.product import ProductSpec
from medallion_assets.controls.measurement import (
    Control,
    GateEvidence,
    Measurement,
    counted,
    table_subject,
    table_subjects,
)
from medallion_assets.lakehouse.workspace import Workspace
from medallion_assets.pipelines.bronze_pipeline import FileToBronzePipeline
from medallion_assets.pipelines.gold_pipeline import GoldPipeline
from medallion_assets.pipelines.report_pipeline import ReportPipeline
from medallion_assets.pipelines.silver_pipeline import FileToSilverPipeline
from resources import clock
from resources.ops.audit import AuditEntry
from resources.repository.stamps import Pin

DEPOSITS, PAYMENTS = "deposits_report", "payments_report"
ACCOUNTS, TRANSACTIONS = "main.banking.accounts_bronze", "main.banking.transactions_bronze"

_KINDS = dict(zip(("bronze", "silver", "gold"), GateKind, strict=False))
_TIMELY = ("operations.freshness", "operations.recovery", "movement.completeness")

_commands = typer.Typer()
_commands.add_typer(incident, name="incident")
for _name in ("register", "keygen", "approve", "exception", "revoke"):
    _commands.command(_name)(getattr(governance_commands, _name))


def now() -> datetime:
    return clock.now()


def standing(decision: Decision) -> str:
    return f"{decision.tier} {decision.verdict}"


def codes(decision: Decision) -> set[tuple[str, str]]:
    return {(finding.code, finding.check) for finding in decision.findings}


def _build(workspace: Workspace) -> None:
    datasets = workspace.project.datasets
    for dataset in datasets.values():
        workspace.table(dataset).append_arrow(pa.table({"id": [1, 2]}), properties=workspace.retention)
    workspace.ops.audit.append(
        [AuditEntry(dataset=name, run_id="run", event="succeeded") for name in datasets]
    )


@cache
def _template(scenario: str) -> TemporaryDirectory[str]:
    """Made once, because copying it is much quicker."""
    folder = TemporaryDirectory()
    atexit.register(folder.cleanup)
    _build(Workspace.open(demo.prepare(Path(folder.name), demo.SCENARIOS[scenario]).root))
    return folder


class Bank:
    """Starts sound. A test breaks one fact, in a file or in `observed`."""

    def __init__(self, root: Path, monkeypatch: pytest.MonkeyPatch) -> None:
        self.root = root
        self.observed: dict[tuple[str, str], int | None] = {}
        self.detail = "It was set by the test."
        self._built_from: dict[str, dict[str, Subject]] = {}
        for name in ("ASSAY_TRUST_ROOT", "ASSAY_KEY", "ASSAY_HOST_KEY", "ASSAY_KEY_PASSPHRASE"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        for kind in (FileToBronzePipeline, FileToSilverPipeline, GoldPipeline):
            monkeypatch.setattr(
                kind, "evidence", lambda own, at: self._evidence_of(own.workspace, own.dataset, at)
            )
        monkeypatch.setattr(
            ReportPipeline, "evidence", lambda own, at: self._report_evidence(own.workspace, own.product, at)
        )
        for kind in (FileToBronzePipeline, FileToSilverPipeline, GoldPipeline, ReportPipeline):
            monkeypatch.setattr(kind, "state_hash", lambda own: self._state_of(own.workspace, own.name))
            monkeypatch.setattr(
                kind, "timely_controls", lambda own, at: self._timely(own.workspace, own.name, at)
            )

    @classmethod
    def demo(
        cls, root: Path, monkeypatch: pytest.MonkeyPatch, scenario: demo.Scenario = demo.DEFAULT
    ) -> "Bank":
        return cls.copy_of(Path(_template(scenario.name).name), root, monkeypatch)

    @classmethod
    def copy_of(cls, original: Path, root: Path, monkeypatch: pytest.MonkeyPatch) -> "Bank":
        """Goes on from a demo that lies in another folder."""
        bank = cls(root, monkeypatch)
        shutil.copytree(original, root, dirs_exist_ok=True)
        bank.observed[TRANSACTIONS, "structure.quarantine"] = 4
        bank._pin_inputs()
        return bank

    @property
    def workspace(self) -> Workspace:
        """Opened anew each time, as after a restart."""
        return Workspace.open(self.root)

    def build(self) -> None:
        _build(self.workspace)
        self._pin_inputs()

    def write(self, name: str, text: str) -> None:
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_text(text, encoding="utf-8")

    def edit(self, name: str, old: str, new: str) -> None:
        text = (self.root / name).read_text(encoding="utf-8")
        assert old in text
        self.write(name, text.replace(old, new, 1))

    def register(self) -> None:
        register(self.workspace.project)

    def certify(self, product: str = DEPOSITS) -> Decision:
        return certify(self.workspace, product).decision

    def due(self, product: str = DEPOSITS, at: datetime | None = None) -> set[str]:
        return {trigger.kind.value for trigger in due(self.workspace, at or now()).get(product, ())}

    def tick(self, at: datetime | None = None) -> None:
        for sensor in ("landing", "recertification"):
            record_tick(self.workspace, sensor, at or now())

    def assay(self, *words: object, typed: str | None = None) -> str:
        arguments = [*map(str, words), "-C", str(self.root)]
        result = CliRunner().invoke(_commands, arguments, input=typed, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    def drill(self, product: str = DEPOSITS) -> None:
        self.assay("incident", "drill", product)
        self.assay("incident", "acknowledge", product, "--yes")
        self.assay("incident", "resolve", product, "--yes")

    def alerts(self, team: str) -> list[dict[str, Any]]:
        file = self.root / "alerts" / f"{team}.jsonl"
        return [json.loads(line) for line in file.read_text().splitlines()] if file.exists() else []

    def files(self) -> dict[Path, bytes | None]:
        return {path: path.read_bytes() if path.is_file() else None for path in self.root.rglob("*")}

    def _pin_inputs(self) -> None:
        workspace = self.workspace
        for name, dataset in workspace.project.datasets.items():
            self._built_from[name] = {one: self._subject(workspace, one) for one in dataset.inputs}

    def _subject(self, workspace: Workspace, name: str) -> Subject:
        version = workspace.version(name) if name in workspace.project.datasets else None
        if version is None:
            return Subject(name=name, file_hash=sha256(name.encode()))
        return table_subject(workspace.project.datasets[name], version.pin)

    def _control(self, name: str, check: str) -> Control:
        found = self.observed.get((name, check), 0)
        if found is None:
            return Control(check=check, observed=None, detail=self.detail)
        return counted(check, found, 2, self.detail, ["a row value"])

    def _evidence(
        self, workspace: Workspace, name: str, kind: GateKind, inputs: dict[str, Subject], at: datetime
    ) -> GateEvidence:
        subject, rules = self._subject(workspace, name), workspace.project.policy.checks_for(kind)
        balance = Balance(incoming=Decimal(2), published=Decimal(2))
        measurements = [
            Measurement(
                kind=artifact,
                dataset=name,
                subjects=(subject, *inputs.values()),
                measured_at=max(at, now()),
                controls=tuple(self._control(name, c) for c in rules if rules[c].artifacts[0] == artifact),
                balance=balance,
                amounts={"amount": balance},
            )
            for artifact in {rule.artifacts[0] for rule in rules.values()}
        ]
        pins = {one.name: Pin(one.table_id, one.version) for one in inputs.values() if one.table_id}
        return GateEvidence(
            name, subject, inputs | table_subjects(workspace.project, pins), tuple(measurements)
        )

    def _evidence_of(self, workspace: Workspace, dataset: Dataset, at: datetime) -> GateEvidence:
        inputs = self._built_from[dataset.name] or {
            dataset.landing: self._subject(workspace, dataset.landing)
        }
        return self._evidence(workspace, dataset.name, _KINDS[dataset.stage], inputs, at)

    def _report_evidence(self, workspace: Workspace, product: ProductSpec, at: datetime) -> GateEvidence:
        inputs = {product.mart: self._subject(workspace, product.mart)}
        return self._evidence(workspace, f"report.{product.product}", GateKind.MART_TO_CONSUMER, inputs, at)

    def _state_of(self, workspace: Workspace, name: str) -> str:
        return sha256(str(self._subject(workspace, name).version).encode())

    def _timely(self, workspace: Workspace, name: str, at: datetime) -> list[Control]:
        return [self._control(name, check) for check in _TIMELY]


class Webhook(HTTPServer):
    """Answers with `status`, and keeps the messages that it accepted."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Receiver)
        self.status = 200
        self.calls = 0
        self.received: list[dict[str, Any]] = []
        self.url = f"http://127.0.0.1:{self.server_port}/hooks/secret-token"


class _Receiver(BaseHTTPRequestHandler):
    server: Webhook

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.calls += 1
        self.server.received += [body] if self.server.status == 200 else []
        self.send_response(self.server.status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()

    def log_message(self, *_: object) -> None:
        pass


@contextmanager
def webhook_server() -> Iterator[Webhook]:
    with Webhook() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
