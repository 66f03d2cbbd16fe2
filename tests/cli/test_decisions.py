import json
import shlex
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
import typer
from typer.testing import CliRunner

from certification.records import TriggerKind
from certification.signatures import public_key
from certification.triggers import compare
from medallion_assets.assurance.standing import Standing
from medallion_assets.cli import decision_commands
from medallion_assets.cli.summary import decision_json, print_decision
from resources.errors import AssayError
from resources.evidence import EvidenceStore
from resources.locations import Location
from tests.certification.simulator import DAY, HOST, KEYS, NOW, PRODUCT, SME, SOURCE, changed, with_verdict
from tests.lake import on_disk


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    project = SimpleNamespace(root=tmp_path, products={PRODUCT: None, "undecided": None})
    root = Location.of(tmp_path)
    storage = SimpleNamespace(witnesses=root / "witnesses")
    workspace = SimpleNamespace(
        project=project, root=root, storage=storage, evidence=EvidenceStore(root / "evidence")
    )
    monkeypatch.setattr(decision_commands, "open_workspace", lambda _: workspace)
    monkeypatch.setattr("medallion_assets.assurance.recertification.due", lambda *_: {})
    return workspace


@pytest.fixture
def store(workspace):
    return workspace.evidence


@pytest.fixture
def chain(store):
    now = datetime.now(UTC)
    lapsed, blocked = with_verdict("PASS", now=now - 2 * DAY), with_verdict("BLOCKED", now=now)
    blocked.run = changed(blocked.run, triggers=compare({}, {TriggerKind.DATA_VERSION: {"bronze": "8"}}, now))
    return [lapsed.store_in(store), blocked.store_in(store)]


def assay(*arguments):
    """The exit status that the entry point would give, standard output, and the complaint."""
    app = typer.Typer()
    for command in (
        decision_commands.verify,
        decision_commands.history,
        decision_commands.diff,
        decision_commands.explain,
    ):
        app.command()(command)
    result = CliRunner().invoke(app, [str(argument) for argument in arguments])
    if isinstance(result.exception, AssayError):
        return result.exception.exit_code, result.stdout, str(result.exception)
    assert result.exception is None, result.output
    return 0, result.stdout, ""


def test_verify_needs_only_the_bundle_and_says_what_it_did_not_check(chain, tmp_path):
    copy = tmp_path / "received.json"
    copy.write_bytes(on_disk(chain[1].location).read_bytes())
    status, printed, _ = assay("verify", copy)
    assert status == 0
    assert "was T1 BLOCKED" in printed
    assert "consistent, not authenticated" in printed
    skipped = [line.split()[1] for line in printed.splitlines() if line.startswith("skipped")]
    assert skipped == ["name", "host", "approvers", "artifacts", "chain"]


def test_verify_with_the_store_and_keys_checks_everything(store, chain, tmp_path):
    (tmp_path / "keys").write_text(f"# from the key register\n{public_key(KEYS[SME])}  # sme\n")
    trust = ["--host", public_key(KEYS[HOST]), "--approver", tmp_path / "keys"]
    status, printed, _ = assay(
        "verify", on_disk(chain[0].location), "--evidence", on_disk(store.root), *trust, "--json"
    )
    report = json.loads(printed)
    assert (status, report["authenticated"]) == (0, True)
    assert {step["outcome"] for step in report["steps"]} == {"ok"}
    assert report["steps"][-1]["detail"].endswith("number 1 of 2, superseded by T1 BLOCKED")
    assert (report["decisions"][0]["verdict"], report["decisions"][0]["decided_verdict"]) == (
        "EXPIRED",
        "PASS",
    )


def test_an_edited_bundle_exits_1_and_its_claim_is_not_repeated(chain, tmp_path):
    (tmp_path / "edited.json").write_bytes(
        on_disk(chain[1].location).read_bytes().replace(b"BLOCKED", b"PASS")
    )
    status, printed, complaint = assay("verify", tmp_path / "edited.json", "--json")
    assert (status, json.loads(printed)["decisions"]) == (1, [])
    assert "does not verify" in complaint
    assert "PASS" not in assay("verify", tmp_path / "edited.json")[1]


def test_bad_usage_exits_2(chain, tmp_path):
    assert assay("verify", tmp_path / "absent.json")[0] == 2
    assert assay("verify", on_disk(chain[0].location), "--host", "ed25519:abc")[0] == 2
    assert assay("verify", on_disk(chain[0].location), "--evidence", tmp_path)[0] == 2
    assert assay("diff", PRODUCT, "--from", "9")[0] == 2
    status, _, complaint = assay("history", "deposit")
    assert status == 2
    assert PRODUCT in complaint


def test_history_is_newest_first_and_shows_lapsed_decisions_as_expired(chain):
    listed = json.loads(assay("history", "--json")[1])["decisions"]
    assert [(one["verdict"], one["bundle"]) for one in listed] == [
        ("BLOCKED", str(on_disk(chain[1].location))),
        ("EXPIRED", str(on_disk(chain[0].location))),
    ]
    lines = assay("history", PRODUCT)[1].splitlines()
    assert lines[1].endswith("T1 BLOCKED  after: data_version")
    assert lines[2].endswith("T4 EXPIRED (was PASS)")


def test_history_shows_what_is_left_and_exits_1_when_a_bundle_is_gone(chain):
    on_disk(chain[0].location).unlink()
    status, printed, complaint = assay("history", PRODUCT)
    assert status == 1
    assert "BLOCKED" in printed
    assert f"{chain[0].sha256}.json is missing" in complaint


def test_diff_shows_the_trigger_and_what_changed(chain):
    printed = assay("diff")[1]
    assert "data version: bronze is new" in printed
    assert "verdict: PASS => BLOCKED" in printed
    backwards = json.loads(assay("diff", PRODUCT, "--from", "2", "--to", "1", "--json")[1])["diffs"][0]
    assert backwards["changes"][0] == {"aspect": "decision", "subject": "tier", "before": "T1", "after": "T4"}
    assert "none before it" in assay("diff", PRODUCT, "--to", "1")[1]


def test_explain_tells_the_latest_or_a_chosen_decision(chain):
    assert f"assay verify {on_disk(chain[1].location)}" in assay("explain")[1]
    earlier = json.loads(assay("explain", PRODUCT, "--decision", "1", "--json")[1])["decisions"][0]
    assert "It was decided PASS" in earlier["narrative"]


def test_the_command_that_explain_gives_can_be_pasted(workspace, tmp_path):
    workspace.evidence = EvidenceStore(Location.of(tmp_path / "the bank's $HOME" / "evidence"))
    with_verdict("PASS", now=datetime.now(UTC)).store_in(workspace.evidence)

    _, *arguments = shlex.split(assay("explain")[1].splitlines()[-1])

    assert arguments[0] == "verify"
    assert assay(*arguments)[0] == 0


def test_explain_with_no_decision_says_what_to_run(chain):
    assert assay("explain", "undecided") == (
        1,
        "",
        "There is no decision about undecided yet.\n  Run `assay run`.",
    )


def test_the_json_summary_has_the_documented_fields(store):
    stored = with_verdict("BLOCKED").store_in(store)
    summary = json.loads(json.dumps(decision_json(Standing(stored, NOW), NOW)))
    assert summary.items() >= {"product": PRODUCT, "tier": "T1", "bundle_sha256": stored.sha256}.items()
    assert summary["valid_until"] == "2031-03-05T08:59:00Z"
    assert (
        summary["gates"][0].items()
        >= {"id": SOURCE, "kind": "source_to_staging", "verdict": "BLOCKED"}.items()
    )
    assert summary["findings"][0].keys() >= {"code", "gate", "check", "owner", "impact"}
    assert (summary["notes"], summary["removals"], summary["standing"]) == ([], [], "current")
    assert decision_json(stored.decision, NOW)["bundle"] is None


def test_the_terminal_summary_fits_100_columns_and_prints_markup_as_it_is(capsys):
    host = with_verdict("BLOCKED", sources=("accounts", "long_" * 12))
    host.set_result(SOURCE, "movement.records", detail="[bold]a.csv[/bold] is short. " * 6)
    print_decision(host.decide(), NOW)
    lines = capsys.readouterr().out.splitlines()
    assert lines[0].startswith("deposits_report  T1 BLOCKED")
    assert [line.split()[0] for line in lines if line.endswith("<- weakest")] == ["landing.accounts"]
    assert any("[bold]a.csv[/bold]" in line for line in lines)
    assert max(map(len, lines)) <= 100
    assert "a what-if; nothing was stored" in lines[-2]
