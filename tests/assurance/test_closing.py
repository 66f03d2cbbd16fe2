"""Closing and restating a period on real tables, and each way in which a colleague could get round it."""

import shutil
import sys
import zipfile
from functools import partial
from pathlib import Path

import pytest
from openpyxl import load_workbook

from medallion_assets.assurance.agent.server import Agent
from medallion_assets.assurance.standing import standings_of
from resources import clock as real_clock
from tests.assurance.books import NOVEMBER, OCTOBER
from tests.graph.test_overview import Ui

pytestmark = pytest.mark.spark


def codes(decision):
    return decision.verdict, {finding.code for finding in decision.findings}


def frozen(books):
    return {path.name: path.read_bytes() for path in (books.root / "reports").glob("*.r?.csv")}


def test_each_audience_gets_a_file_of_that_period_alone(closed):
    period = closed.period()
    assert (period["state"], period["revision"], closed.state(NOVEMBER)) == ("closed", 1, ("open", 0))
    assert period["files"] == [
        str(closed.root / f"reports/{name}.{OCTOBER}.r1.csv") for name in ("all", "south")
    ]
    assert [Path(file).read_text("utf-8-sig").split() for file in period["files"]] == [
        f"""Row type,month,desk,total,items ,{OCTOBER},north,101.00,2 ,{OCTOBER},south,50.00,1
        Subtotal by month,{OCTOBER},,151.00,3""".split(),
        f"Row type,month,desk,total ,{OCTOBER},south,50.00 Subtotal by month,{OCTOBER},,50.00".split(),
    ]
    for who, command in (("third", "close"), ("third", "restate")):
        said = closed.sign(who, *(["--reason", "None"] if command == "restate" else []), command=command)
        assert (said.code, "There is nothing to sign" in said.err) == (2, True)
    assert "never closed" in closed.sign("first", "--reason", "x", command="restate", period=NOVEMBER).err
    record = period["revisions"][0]["signatures"][0]["id"]
    assert "never undone" in closed.assay("revoke", record, "--reason", "x", "--key", closed.key("first")).err


def test_one_person_with_two_keys_can_not_close_and_a_change_voids_their_signature(books):
    assert books.assay("close", "p", "--period", OCTOBER, "--key", books.root / ".keys/host.pem").code == 2
    assert books.sign("first", "--json").json["state"] == "signing"
    said = books.sign("first_again")
    assert (said.code, "another person" in said.err) == (2, True)
    assert (books.state(), frozen(books)) == (("signing", 0), {})

    books.land("book/10.csv", f"month,desk,amt / {OCTOBER},south,1")
    assert "not loaded yet" in books.sign("second").err
    books.run()
    assert "reopened" in books.sign("second").err
    assert codes(books.decide()) == ("PASS", set())
    assert books.state() == ("open", 0)

    # Not even once the figures are back.
    books.correct("0.90", "0.9")
    assert books.sign("second").code == 0
    assert (books.state(), frozen(books)) == (("signing", 0), {})
    assert books.sign("first").code == 0
    assert books.state() == ("closed", 1)


def test_a_large_variance_needs_a_comment_which_the_agent_does_not_pass_on(closed):
    said = closed.sign("first", period=NOVEMBER)
    assert said.code == 2
    assert f"total went from 151.00 in {OCTOBER} to 200.00, by +32.45%" in said.err
    assert closed.sign("first", "--comment", "<b>49.00</b> more", period="2026-11").code == 0
    assert "<b>49.00</b> more" in closed.sign("second", period=NOVEMBER).out
    assert closed.state(NOVEMBER) == ("closed", 1)
    assert "Comment: &lt;b&gt;49.00" in (closed.root / "reports/certificates/p.html").read_text()

    workspace = closed.workspace
    agent = Agent(
        workspace.evidence, lambda: ["p"], None, partial(standings_of, workspace, now=real_clock.now())
    )
    periods = agent.list_periods("p")["periods"]
    assert [(each["period"], each["state"]) for each in periods] == [
        (OCTOBER, "closed"),
        (NOVEMBER, "closed"),
    ]
    tools = (
        agent.list_periods,
        agent.get_decision,
        agent.get_gate_chain,
        agent.get_findings,
        agent.diff_decisions,
    )
    answers = str([tool("p") for tool in tools])
    assert [value for value in ("49.00", "151.00", "200.00", "north") if value in answers] == []


def test_the_sensor_finds_a_restatement_due_and_the_owner_hears_of_it_once(closed):
    before = frozen(closed)
    closed.land("book/10.csv", f"month,desk,amt / {OCTOBER},north,101.01 / {OCTOBER},south,50.00")
    closed.run()
    ui = Ui(closed.root)
    [request] = ui.tick().run_requests
    assert [key.path for key in request.asset_selection] == [["certificate", "p"]]
    ui.materialize()
    assert ui.overview("p")["verdict"] == "NOT_PROVEN"
    assert [row.data["State"] for row in ui.overview("p")["periods"].records] == ["open", "restatement_due"]
    for page in ("p.html", "index.html"):
        assert "restatement due</span>" in (closed.root / "reports/certificates" / page).read_text()
    assert "restate" in closed.sign("first").err
    assert "can't be signed" in closed.sign("first", "--comment", "x", period=NOVEMBER).err

    closed.decide()
    assert [alert["event"] for alert in closed.alerts()] == ["restatement_due"]
    assert (closed.state(), frozen(closed)) == (("restatement_due", 1), before)

    # The same figures from other rows are no change.
    assert codes(closed.correct("100.10", "100.1")) == ("PASS", set())
    assert (closed.state(), closed.alerts()[-1]["event"]) == (("closed", 1), "recovered")


def test_a_bad_row_of_a_later_month_leaves_the_period_closed_and_exportable(closed, tmp_path):
    closed.do("export", "p", "--period", OCTOBER, "--out", tmp_path / "before.zip")
    closed.land("book/12.csv", "month,desk,amt / 2026-12-31,north,x / 2026-12-31,south,1")
    assert closed.decide().verdict == "BLOCKED"
    assert closed.state() == ("closed", 1)
    assert "BLOCKED" in closed.sign("first", "--comment", "x", period=NOVEMBER).err
    closed.do("export", "p", "--period", OCTOBER, "--out", tmp_path / "after.zip")
    assert (tmp_path / "after.zip").read_bytes() == (tmp_path / "before.zip").read_bytes()
    assert "not closed" in closed.assay("export", "p", "--period", NOVEMBER, "--out", tmp_path / "x.zip").err

    shutil.copy(tmp_path / "after.zip", tmp_path / "running.zip")
    assert "replaces another file" in closed.do("export", "p", "--out", tmp_path / "running.zip").err
    assert closed.do("verify", tmp_path / "running.zip", "--json").verdicts == {"p": "T1 BLOCKED"}
    with zipfile.ZipFile(tmp_path / "running.zip") as archive:
        assert archive.read("reports/south/p.csv") == (closed.root / "reports/south.csv").read_bytes()


def test_a_frozen_file_comes_back_when_it_is_gone_and_blocks_when_it_is_edited(closed):
    before = frozen(closed)
    file = Path(closed.period()["files"][0])
    file.unlink()
    assert closed.assay("status").code == 1
    assert (codes(closed.decide()), frozen(closed)) == (("PASS", set()), before)

    file.unlink()
    file.write_text("edited")
    assert closed.assay("status").code == 1
    assert codes(closed.decide()) == ("BLOCKED", {"PERIOD_FILE_CHANGED"})
    assert closed.period()["revisions"][0]["files_not_as_signed"] == [str(file)]
    file.rename(file.with_suffix(".edited"))
    assert (codes(closed.decide()), frozen(closed)) == (("PASS", set()), before)


def test_neither_deleting_records_and_evidence_nor_dropping_the_period_frees_the_figures(closed):
    shutil.rmtree(closed.root / "governance/records")
    shutil.rmtree(closed.root / "evidence")
    assert codes(closed.correct()) == ("NOT_PROVEN", {"RESTATEMENT_DUE"})
    # The decision that was signed is gone, and that must not stand in the way of a restatement.
    assert closed.sign("first", "--reason", "A cent", command="restate").code == 0

    closed.product("p", "book", "reports/p.csv")
    closed.do("register")
    assert codes(closed.decide()) == ("NOT_PROVEN", {"RESTATEMENT_DUE"})

    closed.edit("products/p.yaml", "product: p", "product: renamed")
    assert "p has signed periods" in closed.do("register").err


def test_a_changed_definition_is_named_and_the_closed_figures_still_trace_after_maintain(closed, clock):
    closed.edit("datasets/book_gold.yaml", "sum(amt)", "sum(amt * 2)")
    closed.assay("certify")
    assert closed.state() == ("closed", 1)
    closed.do("files", "withdraw", "book", "11.csv", "--reason", "Sent in error")
    closed.correct()

    diff = closed.do("diff", "p", "--figures", "--json").json
    assert {"dimensions": {"month": OCTOBER, "desk": "north"}, "measure": "total"} | {
        "before": "101.00",
        "after": "202.02",
        "difference": "101.02",
    } in diff["figures"]
    definition, replaced, withdrawn = diff["causes"]
    assert (definition["name"], definition["files"]) == (
        "main.default.book_gold",
        ["datasets/book_gold.yaml"],
    )
    assert [line.split()[-1] for line in definition["lines"]] == ["sum(amt)", "2)"]
    assert (replaced["file"], replaced["change"]) == ("10.csv", "replaced")
    assert (withdrawn["file"], withdrawn["change"], withdrawn["reason"]) == (
        "11.csv",
        "withdrawn",
        "Sent in error",
    )

    # Nothing but the close needs the first versions any more.
    closed.run(rebuild=True)
    between = closed.table("book_gold").snapshot().files
    closed.run(rebuild=True)
    closed.decide()
    clock.advance(days=40)
    closed.do("maintain")
    assert not any(file.exists() for file in between)

    traced = closed.do("trace", "p", "--period", OCTOBER, "--measure", "total", "--json").json
    assert (traced["value"], traced["revision"]) == ("151.00", 1)
    assert [(row["row"], row["contribution"]) for row in traced["rows"]] == [
        (2, "100.10"),
        (3, "50.00"),
        (4, "0.90"),
    ]
    query = "SELECT sum(amt) AS amt, (SELECT count(*) FROM ops.tracker) AS entries FROM book_bronze"
    assert closed.do("query", query, "--period", OCTOBER, "--json").json == [{"amt": "351.00", "entries": 2}]


def test_a_period_that_has_lost_its_rows_is_restated_as_empty(closed, tmp_path):
    closed.do("files", "withdraw", "book", "10.csv", "--reason", "Never ours")
    # Two have closed it, so one is not enough, whatever the policy now says.
    (closed.root / "governance/policy.yaml").unlink()
    closed.do("register")
    assert codes(closed.decide()) == ("NOT_PROVEN", {"RESTATEMENT_DUE"})
    for who in ("first", "third"):
        assert closed.state()[1] == 1
        assert closed.sign(who, "--reason", "Never ours", command="restate").code == 0
    assert (closed.state(), closed.period()["files"], len(frozen(closed))) == (("closed", 2), [], 2)
    assert closed.assay("status").code == 0
    closed.do("export", "p", "--period", OCTOBER, "--out", tmp_path / "empty.zip")
    closed.do("verify", tmp_path / "empty.zip")
    with zipfile.ZipFile(tmp_path / "empty.zip") as archive:
        assert "withdrawn" in archive.read("corrections.csv").decode()


def test_a_delivery_is_held_until_two_people_have_signed_its_very_bytes(books):
    def approve(who, file):
        return books.assay("files", "approve", "book", file, "--key", books.key(who), "--yes")

    def status(file):
        return [each["status"] for each in books.do("files", "--json").json["files"] if each["file"] == file]

    assert "signoff: true" in approve("first", "10.csv").err
    books.edit("datasets/book_bronze.yaml", "contract:", "contract:\n  signoff: true")
    books.do("register")
    # They came in while nobody asked.
    assert codes(books.decide()) == ("NOT_PROVEN", {"DELIVERY_UNSIGNED"})
    for file in ("10.csv", "11.csv"):
        assert [approve(who, file).code for who in ("first", "first_again", "second")] == [0, 2, 0]

    books.land("book/manual.csv", f"month,desk,amt / {NOVEMBER},north,-5")
    assert approve("first", "manual.csv").code == 0
    books.land("book/manual.csv", f"month,desk,amt / {NOVEMBER},north,-500")
    assert approve("second", "manual.csv").code == 0
    assert (books.decide().verdict, status("manual.csv")) == ("BLOCKED", ["held"])
    said = books.assay("files", "replace", "book", "manual.csv", "--reason", "In a hurry")
    assert (said.code, "It needs 2 signatures, and has 1" in said.err) == (1, True)

    assert approve("third", "manual.csv").code == 0
    assert status("manual.csv")[-1] == "new"
    decision = books.decide()
    assert (decision.verdict, status("manual.csv")) == ("PASS", ["loaded"])
    [manual] = [each for each in decision.signoffs if each.file == "manual.csv"]
    assert {each.approver for each in manual.signatures} == {"role:second", "role:third"}
    assert "manual.csv <code" in (books.root / "reports/certificates/p.html").read_text()

    books.edit("datasets/book_bronze.yaml", "signoff: true", "signoff: false")
    books.land("book/unsigned.csv", f"month,desk,amt / {NOVEMBER},north,9000")
    assert codes(books.decide()) == ("NOT_PROVEN", {"REGISTRY_MISMATCH"})


def test_the_file_of_another_tool_is_frozen_whole_and_can_be_looked_at_before_signing(books, monkeypatch):
    books.edit("products/p.yaml", "consumer:", "consumer:\n  managed: false")
    assert books.decide().verdict == "PASS"
    running = (books.root / "reports/all.csv").read_bytes()

    def look_and_decline(*_, **__):
        shown = [line for line in sys.stdout.getvalue().splitlines() if line.startswith("To look at")]
        assert Path(shown[0].partition(": ")[2]).read_bytes() == running
        return False

    monkeypatch.setattr("typer.confirm", look_and_decline)
    said = books.assay("close", "p", "--period", OCTOBER, "--key", books.key("first"))
    assert (said.code, books.state()) == (2, ("open", 0))
    assert [books.sign(who).code for who in ("first", "second")] == [0, 0]
    assert frozen(books)[f"all.{OCTOBER}.r1.csv"] == running


def test_figures_that_change_while_the_signatory_looks_at_them_are_not_signed(books, monkeypatch):
    monkeypatch.setattr("typer.confirm", lambda *_, **__: books.correct())
    said = books.assay("close", "p", "--period", OCTOBER, "--key", books.key("first"))
    assert (said.code, "changed while you looked" in said.err) == (1, True)
    assert not (books.root / "governance/records").exists()


@pytest.mark.parametrize(
    ("cells", "figures"),
    [
        ({"F18!D11": "desk = 'north'", "F18!D12": "desk = 'south'"}, [101, 50]),
        ({"F18!D11": f"month = '{OCTOBER}'", "F18!D12": f"month = '{NOVEMBER}'"}, [151, 200]),
    ],
)
def test_a_form_is_filled_for_the_period_unless_its_cells_name_periods(books, cells, figures):
    books.fill_form(cells)
    books.do("register")
    assert books.decide().verdict == "PASS"
    assert [books.sign(who).code for who in ("first", "second")] == [0, 0]
    sheet = load_workbook(books.period()["files"][0])["F18"]
    assert [sheet["D11"].value, sheet["D12"].value] == figures


def test_text_that_does_not_sort_as_time_does_is_never_taken_for_the_latest_period(books):
    def publish(pattern):
        month = {"name": "month", "expression": f"date_format(month, '{pattern}')"}
        books.gold("book", "book_silver", {"total": "sum(amt)"}, dimensions=[month])
        return str(books.run())

    books.product("p", "book", "reports/p.csv", {"periods": "latest"}, period="month")
    books.gold("book", "book_silver", {"total": "sum(amt)"}, dimensions=["month"])
    books.do("register")
    publish("yyyy-MM")
    assert (books.root / "reports/p.csv").read_text().split()[-1] == "2026-11,200.00"
    for pattern in ("yyyy MMM", "MM/yyyy"):
        assert "do not tell which is the latest" in publish(pattern)
        assert books.decide().verdict == "BLOCKED"
