"""A break's life through the commands: found, signed for, shrunk, grown and mended."""

from datetime import timedelta
from pathlib import Path

import pytest

from medallion_assets.assurance.standing import latest_standings
from medallion_assets.graph.assembly import build_definitions
from medallion_assets.graph.asset_keys import certificate_key, key_of
from medallion_assets.graph.certificate_view import CertificateView
from resources import clock
from tests.lake import Lake

pytestmark = pytest.mark.spark

SIGN = ("exception", "book", "--check", "fidelity.breaks", "--reason", "Late", "--remediation", "Post", "-y")


@pytest.fixture
def lake(tmp_path):
    """The reconciliation is the mart, and the product lists it as well."""
    lake = Lake(tmp_path)
    columns = {"account": "string", "ccy": "string", "book": "decimal(12,2)", "ledger": "decimal(12,2)"}
    lake.bronze("balances", columns, primary_keys=["account"])
    lake.silver("balances", state_model="latest")
    side = {"table": "main.default.balances_silver", "by": ["account", "ccy"]}
    sides = {"left": side | {"amount": "sum(book)"}, "right": side | {"amount": "sum(ledger)"}}
    lake.write("datasets/tie.yaml", {"reconcile": {"name": "tie"} | sides})
    lake.product("book", "tie", reconciliations=["tie"])
    assert lake.assay("keygen", "role:policy", "--role", "policy_authority").code == 0
    assert lake.assay("register").code == 0
    return lake


def deliver(lake, number, lines):
    lake.land(f"balances/{number}.csv", f"account,ccy,book,ledger / {lines}")
    lake.build()


def decide(lake):
    decision = lake.assay("certify", "--json").decisions["book"]
    (found,) = decision["reconciliations"]
    return decision, (decision["verdict"], found["breaks"], found["covered"], found["age_days"])


def test_the_certificate_waits_for_the_reconciliation(lake):
    graph = build_definitions(lake.root).resolve_asset_graph()
    assert key_of("main.default.tie_gold") in graph.get(certificate_key("book")).parent_keys


def test_a_break_blocks_until_it_is_signed_for_and_again_once_it_grows(lake, monkeypatch):
    assert "shows no break" in lake.assay(*SIGN, "--bound", "5").err
    deliver(lake, 1, "GL-ONE,EUR,125.00,100.00 / GL-TWO,USD,7.00,7.00")
    decision, standing = decide(lake)
    assert standing == ("BLOCKED", 1, 0, 0)
    assert [(each["check"], each["gate"]) for each in decision["findings"]] == [
        ("fidelity.breaks", "tie_gold_breaks_to_report")
    ]
    assert not [note for note in decision["notes"] if "fidelity.breaks" in note["message"]]
    assert "a number of breaks" in lake.assay(*SIGN, "--bound", "0.5").err
    assert "account GL-ONE, ccy EUR: left 125.00, right 100.00, difference 25.00" in lake.assay(*SIGN).out
    assert decide(lake)[1] == ("CONDITIONAL", 1, 1, 0)

    now = clock.now
    monkeypatch.setattr(clock, "now", lambda: now() + timedelta(days=2))
    deliver(lake, 2, "GL-ONE,EUR,110.00,100.00 / GL-TWO,USD,4.00,7.00")
    assert decide(lake)[1] == ("BLOCKED", 2, 1, 2)
    shown = lake.assay(*SIGN).out
    assert "GL-TWO" in shown
    assert "GL-ONE" not in shown
    decision, standing = decide(lake)
    assert standing == ("CONDITIONAL", 2, 2, 2)
    assert decision["reconciliations"][0]["sums"] == {"EUR": "10.00", "USD": "3.00"}

    page = (lake.root / "reports/certificates/book.html").read_text()
    assert "tie_gold has 2 breaks" in page
    assert "GL-ONE" not in page + Path(decision["bundle"]).read_text()
    view = CertificateView(lake.workspace, latest_standings(lake.workspace, clock.now(), ["book"])["book"])
    assert "tie_gold has 2 breaks" in str(view.metadata())
    assert "GL-ONE" not in str(view.metadata())
    assert lake.assay("verify", decision["bundle"]).code == 0
    assert "account GL-TWO, ccy USD: left 4.00, right 7.00" in lake.assay("explain").out

    deliver(lake, 3, "GL-ONE,EUR,100.00,100.00 / GL-TWO,USD,3.99,7.00")
    assert decide(lake)[1] == ("BLOCKED", 1, 0, 0)
    (group,) = lake.assay("explain", "--json").decisions["book"]["reconciliations"][0]["groups"]
    assert (group["by"]["account"], group["difference"], group["covered"]) == ("GL-TWO", "-3.01", False)

    lake.product("book", "tie")
    lake.assay("register")
    decision, standing = decide(lake)
    assert standing == ("PASS", 1, 0, 0)
    assert [note["code"] for note in decision["notes"] if "fidelity.breaks" in note["message"]] == [
        "CONTROL_FAILED"
    ]
