"""What Dagster shows of a certificate, and when its sensors go on. No Spark, except where it says so."""

import shutil

import pytest
from dagster import (
    AssetCheckKey,
    AssetKey,
    DagsterInstance,
    DagsterRun,
    DagsterRunStatus,
    build_sensor_context,
)

from medallion_assets.assurance.monitors import recent_ticks
from medallion_assets.graph import build_definitions, sensors
from medallion_assets.graph.asset_keys import PROCESS_TAG, project_tags
from medallion_assets.graph.metadata import paragraph
from tests.assurance.bank import ACCOUNTS, DEPOSITS, PAYMENTS, Bank
from tests.lake import assay

pytestmark = pytest.mark.project


class Ui:
    """The definitions and the instance behind one UI."""

    def __init__(self, root):
        self.definitions = build_definitions(root)
        self.instance = DagsterInstance.ephemeral()

    def tick(self, sensor="recertification"):
        context = build_sensor_context(instance=self.instance, definitions=self.definitions)
        return self.definitions.resolve_sensor_def(sensor).evaluate_tick(context)

    def materialize(self, job="certification"):
        assert self.definitions.resolve_job_def(job).execute_in_process(instance=self.instance).success

    def execute_check(self, product, name):
        only = {AssetCheckKey(AssetKey(["certificate", product]), name)}
        job = self.definitions.resolve_job_def("certification")
        subset = job.get_subset(asset_selection=set(), asset_check_selection=only)
        assert subset.execute_in_process(instance=self.instance).success

    def materializations(self, *key):
        return self.instance.fetch_materializations(AssetKey(key), limit=9).records

    def overview(self, product=DEPOSITS):
        metadata = self.materializations("certificate", product)[0].asset_materialization.metadata
        return {name: entry.value for name, entry in metadata.items()}

    def check(self, *path):
        key = AssetCheckKey(AssetKey(path[:-1]), path[-1])
        return self.instance.get_latest_asset_check_evaluation_record(key).evaluation

    def start_run(self, tags):
        self.instance.add_run(DagsterRun(job_name="a_job", status=DagsterRunStatus.STARTED, tags=tags))


@pytest.fixture
def bank(tmp_path, monkeypatch):
    bank = Bank.demo(tmp_path, monkeypatch)
    # These tables were not loaded from the files, which would count as waiting.
    shutil.rmtree(tmp_path / "landing")
    return bank


@pytest.fixture
def ui(bank):
    ui = Ui(bank.root)
    bank.tick()
    ui.materialize()
    return ui


def decisions(bank):
    return len(bank.workspace.evidence.links(DEPOSITS))


def revoke(bank):
    bank.assay("revoke", "deposits@2", "--reason", "a test", "--yes")


def test_the_ui_makes_no_decision_that_is_not_due_and_a_command_always_does(bank, ui):
    ui.materialize()
    ui.execute_check(DEPOSITS, "verdict")
    assert decisions(bank) == 1
    assert assay("certify", DEPOSITS, "-C", bank.root).code == 0
    assert decisions(bank) == 2

    ui.tick()
    assert ui.overview()["bundle_sha256"] == bank.workspace.evidence.latest(DEPOSITS).sha256
    shown = len(ui.materializations("certificate", DEPOSITS))
    ui.tick()
    assert len(ui.materializations("certificate", DEPOSITS)) == shown


def test_a_decision_made_by_executing_one_check_shows_everywhere(bank, ui):
    bank.observed[ACCOUNTS, "movement.records"] = 1
    revoke(bank)
    ui.execute_check(DEPOSITS, "deposits_gold_to_report")

    overview = ui.overview()
    assert (overview["verdict"], decisions(bank)) == ("BLOCKED", 2)
    assert "movement.records" in {record.data["Check"] for record in overview["findings"].records}
    paragraphs = [text for name, text in overview.items() if name.startswith("finding ")]
    assert any("movement.records" in text for text in paragraphs)
    for path in (("certificate", DEPOSITS, "verdict"), ("report", DEPOSITS, "certificate")):
        check = ui.check(*path)
        assert (check.passed, check.severity.name) == (False, "ERROR")
        assert check.description.startswith("T1 BLOCKED. A required control failed")

    # The fault goes with no trigger. The UI decides again only once that would change something.
    ui.materialize()
    assert decisions(bank) == 2
    del bank.observed[ACCOUNTS, "movement.records"]
    ui.materialize()
    assert (ui.overview()["verdict"], decisions(bank)) == ("NOT_PROVEN", 3)


def test_a_paragraph_has_short_lines_and_no_text_in_it_is_markdown():
    lines = paragraph(f"See\n\n# [this](http://127.0.0.1/) in {'long_' * 12}.csv").value.splitlines()
    assert lines[0].startswith("    See  # [this](http://127.0.0.1/) in")
    assert all(line.startswith("    ") and len(line) <= 42 for line in lines)


def test_a_verdict_says_until_when_and_conditional_is_no_failure(bank, ui):
    until = bank.workspace.evidence.latest(DEPOSITS).decision.valid_until
    assert ui.overview()["verdict"] == f"PASS until {until:%Y-%m-%d %H:%M} UTC"
    assert "redacted" in ui.overview()["bundle_note"]
    assert ui.check("report", DEPOSITS, "certificate").description.startswith("T3 PASS until")

    verdict = ui.check("certificate", PAYMENTS, "verdict")
    assert verdict.passed
    assert "CONDITIONAL until" in verdict.description
    assert "covered by an approved exception" in verdict.description
    gate = ui.check("certificate", PAYMENTS, "landing_to_transactions_bronze")
    assert (gate.passed, gate.severity.name) == (False, "WARN")


def test_the_metadata_links_to_the_pages_at_the_address_of_the_setting(bank, ui):
    assert "page" not in ui.overview()
    bank.write("assay.yaml", "{synthetic: true, pages: {url: 'https://bank.example/assay/'}}")
    ui.tick()
    assert ui.overview()["page"] == f"https://bank.example/assay/{DEPOSITS}/000001.html"
    assert ui.overview()["all_products"] == "https://bank.example/assay/index.html"


def test_a_tick_takes_a_reopened_pass_off_the_screen_although_a_run_holds_up_the_next_decision(bank, ui):
    ui.start_run(project_tags(bank.workspace.project))
    bank.observed[ACCOUNTS, "operations.freshness"] = 10**6
    ticks = recent_ticks(bank.workspace)

    assert ui.tick().skip_message == "A run is under way."

    assert (ui.overview()["verdict"], ui.overview()["decided_verdict"]) == ("NOT_PROVEN", "PASS")
    assert not ui.check("report", DEPOSITS, "certificate").passed
    assert "T3 NOT_PROVEN</title>" in (bank.root / f"reports/certificates/{DEPOSITS}.html").read_text()
    assert recent_ticks(bank.workspace) == ticks


def test_a_tick_that_meets_faults_in_the_yaml_shows_no_pass_and_is_no_evidence(bank, ui):
    ticks = recent_ticks(bank.workspace)
    workspace = bank.workspace
    next((bank.root / "metrics").iterdir()).unlink()
    assert "deposits" in ui.tick().skip_message
    assert ui.overview()["verdict"] == "NOT_PROVEN"
    assert not ui.check("certificate", DEPOSITS, "deposits_gold_to_report").passed
    assert recent_ticks(workspace) == ticks
    ui.tick("landing")
    assert [stored.decision.verdict for stored in workspace.evidence.history(DEPOSITS)] == [
        "NOT_PROVEN",
        "PASS",
    ]


@pytest.mark.parametrize("command", ["certify", "run"])
def test_a_command_that_meets_faults_in_the_yaml_stores_one_not_proven_and_alerts(bank, command):
    bank.certify()
    evidence = bank.workspace.evidence
    next((bank.root / "metrics").iterdir()).unlink()
    assert assay("certify", "--as-of", "2030-01-01", "-C", bank.root).code == 2
    assert evidence.latest(DEPOSITS).sequence == 1
    assert [assay(command, "-C", bank.root).code for _ in range(2)] == [2, 2]
    assert [stored.decision.verdict for stored in evidence.history(DEPOSITS)] == ["NOT_PROVEN", "PASS"]
    assert [alert["verdict"] for alert in bank.alerts("finance")] == ["NOT_PROVEN"]


def test_a_tick_that_raises_is_no_evidence_of_monitoring(bank, ui, monkeypatch):
    ticks = recent_ticks(bank.workspace)
    monkeypatch.setattr(sensors.backlog, "pending_files", lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        ui.tick("landing")
    assert recent_ticks(bank.workspace) == ticks


def test_the_sensors_go_on_beside_the_runs_of_another_team_and_another_project(bank, ui):
    ui.start_run({})
    ui.start_run({"assay/project": "another"})
    revoke(bank)
    assert len(ui.tick().run_requests) == 1


@pytest.mark.parametrize("process", [{}, {PROCESS_TAG: "1:1:a-container-that-is-gone"}])
def test_the_sensors_wait_only_a_while_for_a_run_whose_process_they_cannot_see(bank, ui, clock, process):
    ui.start_run(project_tags(bank.workspace.project) | process)
    revoke(bank)
    assert ui.tick().skip_message == "A run is under way."
    clock.advance(minutes=11)
    assert len(ui.tick().run_requests) == 1


@pytest.mark.parametrize("file", ["history/runs.db", "history/runs/index.db"])
def test_a_damaged_run_history_is_named_and_moving_it_away_mends_it(bank, file):
    assert assay("certify", DEPOSITS, "-C", bank.root).code == 0
    damaged = bank.root / ".assay" / file
    for journal in damaged.parent.glob(f"{damaged.name}-*"):
        journal.unlink()
    damaged.unlink()
    damaged.write_bytes(b"no database" * 1000)
    said = assay("certify", DEPOSITS, "-C", bank.root)
    assert (said.code, str(damaged) in said.err) == (3, True)
    damaged.rename(bank.root / "aside")
    assert assay("certify", DEPOSITS, "-C", bank.root).code == 0


def test_a_dataset_that_waits_for_its_first_file_brings_no_lines_of_dagsters_log(lake, caplog):
    lake.bronze("t", {"n": "int"})
    lake.silver("t")
    (lake.root / "landing/t").mkdir(parents=True)
    said = lake.assay("run")
    assert "waiting for its first delivery" in said.err
    assert [record.message for record in caplog.records if record.levelname == "WARNING"] == []


@pytest.mark.spark
def test_only_a_delivery_renews_freshness_and_a_failing_control_that_does_not_block_shows(lake):
    lake.bronze("t", {"n": "int"}, expect={"every": "week"})
    lake.silver("t")
    control = {"name": "small", "sql": "total < 0", "blocking": False}
    lake.gold("t", "t_silver AS a", {"total": "sum(a.n)"}, controls=[control])
    lake.land("t/a.csv", "n / 1")
    ui = Ui(lake.root)
    ui.materialize("pipeline")
    ui.materialize("pipeline")
    assert len(ui.materializations("landing", "main", "default", "t")) == 1
    fidelity = ui.check("main", "default", "t_gold", "fidelity")
    assert (fidelity.passed, fidelity.severity.name) == (False, "WARN")
    assert "control.small: Rows do not meet the condition." in fidelity.description

    lake.land("t/b.csv", "n / 2")
    ui.materialize("pipeline")
    newest, _ = ui.materializations("landing", "main", "default", "t")
    assert newest.asset_materialization.metadata["file"].value == "b.csv"
