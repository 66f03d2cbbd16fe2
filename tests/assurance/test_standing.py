"""No reader shows a decision as current once it is not. No daemon runs in any of these tests."""

import re
from functools import partial

import pytest

from medallion_assets.assurance.agent.server import Agent
from medallion_assets.assurance.standing import latest_standings, standings_of
from tests.assurance.bank import ACCOUNTS, DEPOSITS, PAYMENTS, Bank, now
from tests.lake import assay

pytestmark = pytest.mark.project


@pytest.fixture
def bank(tmp_path, monkeypatch):
    bank = Bank.demo(tmp_path, monkeypatch)
    assert bank.certify().verdict == "PASS"
    return bank


def latest(bank, product=DEPOSITS):
    return latest_standings(bank.workspace, now(), [product])[product]


def title(file):
    return re.search("<title>(.*)</title>", file.read_text())[1]


def revoke_the_approval(bank):
    bank.assay("revoke", "deposits@2", "--reason", "a test", "--yes")


def open_an_incident(bank):
    bank.assay("incident", "open", DEPOSITS, "--reason", "a test")


def let_a_feed_be_late(bank):
    bank.observed[ACCOUNTS, "operations.freshness"] = 10**6


def assert_no_reader_shows_a_pass(project, reason):
    def ask(*words):
        return assay(*words, DEPOSITS, "-C", project.root)

    status = ask("status")
    assert status.code == 1
    assert re.search(f"{DEPOSITS} +T3 +NOT_PROVEN", status.out)
    assert reason in status.out
    for command in ("status", "explain", "history"):
        decision = ask(command, "--json").json["decisions"][0]
        assert (decision["verdict"], decision["decided_verdict"]) == ("NOT_PROVEN", "PASS")
        assert decision["standing"] == "reopened"
        assert reason in " ".join(decision["reopened_by"])
        assert {gate["verdict"] for gate in decision["gates"]} == {"NOT_PROVEN"}
    explanation = ask("explain").out
    assert explanation.startswith(f"{DEPOSITS}: T3 (approved meaning), NOT_PROVEN.")
    assert reason in explanation
    assert "T3 PASS" not in explanation
    assert "T3 NOT_PROVEN (was PASS)" in ask("history").out
    assert "now NOT_PROVEN" in ask("diff").out

    workspace = project.workspace
    agent = Agent(workspace.evidence, lambda: [DEPOSITS], None, partial(standings_of, workspace, now=now()))
    answers = [
        *agent.list_products()["products"],
        agent.get_decision(DEPOSITS),
        agent.get_gate_chain(DEPOSITS),
        agent.get_findings(DEPOSITS),
        agent.get_impact(DEPOSITS),
        agent.get_history(DEPOSITS)["decisions"][0],
        agent.diff_decisions(DEPOSITS)["to"],
        agent.verify_bundle(DEPOSITS),
    ]
    assert {(answer["verdict"], answer["standing"]) for answer in answers} == {("NOT_PROVEN", "reopened")}

    pages = project.root / "reports/certificates"
    for page in (pages / f"{DEPOSITS}.html", pages / DEPOSITS / "000001.html"):
        assert title(page) == f"{DEPOSITS}: T3 NOT_PROVEN"
        assert reason in page.read_text()
    assert "T3 · PASS" not in (pages / "index.html").read_text()


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (revoke_the_approval, "was revoked"),
        (open_an_incident, "was opened"),
        (let_a_feed_be_late, "slo breach"),
    ],
)
def test_no_reader_shows_a_pass_once_what_it_rests_on_has_changed(bank, change, reason):
    change(bank)
    assert_no_reader_shows_a_pass(bank, reason)


@pytest.mark.spark
def test_no_reader_shows_a_pass_once_the_report_was_edited(demo):
    assert demo.assay("status", DEPOSITS).code == 0
    with next(demo.root.glob("reports/**/board.xlsx")).open("ab") as report:
        report.write(b"edited")
    assert_no_reader_shows_a_pass(demo, "the files of report.deposits_report")


def test_the_sensors_stopping_reopens_only_a_decision_that_rests_on_them(bank, clock):
    bank.tick()
    assert bank.certify().tier == "T3"
    clock.advance(minutes=20)
    assert bank.due() == {"monitoring"}
    assert latest(bank).is_current

    bank.tick()
    bank.drill()
    assert bank.certify().tier == "T4"
    clock.advance(minutes=20)
    assert (latest(bank).verdict, latest(bank).reasons) == ("NOT_PROVEN", ("the sensors have stopped",))


def test_a_drill_and_sensors_that_start_leave_a_pass_current(bank):
    bank.tick()
    bank.drill()
    assert bank.due() == {"monitoring", "incident"}
    assert latest(bank).verdict == "PASS"
    assert "it holds; a new decision is due" in assay("status", "-C", bank.root).out


def test_only_the_exception_that_a_decision_uses_reopens_it(bank):
    used = bank.certify(PAYMENTS).exceptions[0].id
    scope = ("--check", "operations.freshness", "--gate", "landing_to_transactions_bronze", "--bound", 9)
    bank.assay("exception", PAYMENTS, *scope, "--reason", "r", "--remediation", "m", "--for", "1d", "--yes")
    assert latest(bank, PAYMENTS).verdict == "CONDITIONAL"

    (unused,) = {exception.id for exception in bank.certify(PAYMENTS).exceptions} - {used}
    bank.assay("revoke", unused, "--reason", "a test", "--yes")
    assert latest(bank, PAYMENTS).verdict == "CONDITIONAL"
    bank.assay("revoke", used, "--reason", "a test", "--yes")
    assert latest(bank, PAYMENTS).verdict == "NOT_PROVEN"


def test_a_reopened_blocked_decision_stays_blocked(bank):
    bank.observed[ACCOUNTS, "movement.records"] = 1
    bank.certify()
    revoke_the_approval(bank)
    assert (latest(bank).verdict, latest(bank).validity) == ("BLOCKED", "reopened")


def test_an_earlier_decision_is_explained_as_replaced(bank):
    bank.certify()
    said = assay("explain", DEPOSITS, "--decision", 1, "--json", "-C", bank.root)
    (decision,) = said.json["decisions"]
    assert (decision["standing"], decision["replaced_by"]) == ("replaced", 2)
    assert decision["narrative"].startswith(f"{DEPOSITS}: REPLACED by decision 2.")


def test_while_the_yaml_does_not_load_no_reader_shows_a_pass(bank):
    page = bank.root / f"reports/certificates/{DEPOSITS}.html"
    bank.write("assay.yaml", (bank.root / "assay.yaml").read_text() + "\nno_such_key: 1\n")
    for command in ("status", "explain", "history", "diff"):
        said = assay(command, "-C", bank.root)
        assert (said.code, said.out) == (2, "")
    assert title(page) == f"{DEPOSITS}: T3 NOT_PROVEN"

    bank.edit("assay.yaml", "no_such_key: 1", "")
    assay("status", "-C", bank.root)
    assert title(page) == f"{DEPOSITS}: T3 PASS"


def test_a_product_that_has_left_the_project_is_not_proven(bank):
    (bank.root / f"products/{DEPOSITS}.yaml").unlink()
    assay("status", "-C", bank.root)
    assert title(bank.root / f"reports/certificates/{DEPOSITS}.html") == f"{DEPOSITS}: T3 NOT_PROVEN"


def test_status_says_the_same_where_it_may_not_write(bank):
    let_a_feed_be_late(bank)
    (bank.root / ".assay").mkdir(exist_ok=True)
    (bank.root / ".assay").rename(bank.root / "aside")
    bank.write(".assay", "a file, where a folder should be")
    said = assay("status", DEPOSITS, "--json", "-C", bank.root)
    assert (said.code, said.verdicts) == (1, {DEPOSITS: "T3 NOT_PROVEN"})
