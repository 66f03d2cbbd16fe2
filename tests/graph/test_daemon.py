"""The demo under the real daemon, with a webhook and a browser. The tests are the steps of one story."""

import os
import re
import shutil
import time
from datetime import timedelta
from pathlib import Path

import pytest
from dagster import DagsterInstance
from playwright.sync_api import expect

from medallion_assets.assurance.certify import what_if
from resources.clock import now
from resources.warm.engine_files import EngineFiles
from tests.assurance.bank import webhook_server
from tests.assurance.test_page import browser  # noqa: F401
from tests.lake import Lake
from tests.processes import ASSAY, free_port, listens, running, until

pytestmark = [pytest.mark.spark, pytest.mark.process]
DEPOSITS, PAYMENTS = "deposits_report", "payments_report"
SENSORS = {"landing", "recertification"}
# How a sensor's tick ends when no run is under way, and it will ask for none.
IDLE = ("Nothing is new.", "Nothing has changed.", "No retry is left.")


class Daemon(Lake):
    def serve(self, port, hook):
        self.url, self.hook = f"http://127.0.0.1:{port}", hook
        self.instance = DagsterInstance.from_config(str(self.root / ".assay"))

    def bundles(self):
        return {path: path.read_bytes() for path in (self.root / "evidence/bundles").glob("*/*.json")}

    def latest(self, product):
        return self.workspace.evidence.latest(product)

    def settle(self):
        """Waits until each sensor has looked again, and has found nothing to do."""
        since = time.time()
        until(lambda: self._idle_sensors(since) == SENSORS, "the daemon to settle")

    def _idle_sensors(self, since):
        idle = set()
        for sensor in self.instance.all_instigator_state():
            ticks = self.instance.get_ticks(sensor.instigator_origin_id, sensor.selector_id, after=since)
            # The newest comes first.
            ended = [tick for tick in ticks if tick.status.name != "STARTED"]
            if ended and (ended[0].skip_reason or "").startswith(IDLE):
                idle.add(sensor.instigator_name)
        return idle

    def one_decision(self, product, change):
        """The decision that a change brings. It must be the only one, and leave the earlier ones alone."""
        before, last = self.bundles(), self.latest(product).sequence
        change()
        until(lambda: self.latest(product).sequence > last, f"a new decision on {product}")
        self.settle()
        assert self.latest(product).sequence == last + 1
        assert before.items() < self.bundles().items()
        return self.latest(product).decision

    def sign(self, *words):
        said = self.assay(*words, "--yes")
        assert said.code == 0, said.err


@pytest.fixture(scope="module")
def daemon(first_demo, tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("daemon"), free_port()
    lake = Daemon(shutil.copytree(first_demo[0], folder / "bank"))
    lake.write(
        "assay.yaml",
        {"synthetic": True, "schedules": [], "sensors": {"interval_seconds": 1, "settle_seconds": 1}},
    )
    lake.write("governance/owners.yaml", {"default": {"webhook": "${ALERT_HOOK}"}})
    with webhook_server() as hook, pytest.MonkeyPatch.context() as patch:
        patch.setenv("ALERT_HOOK", hook.url)
        with running([*ASSAY, "ui", "-C", lake.root, "--port", port], folder / "log"):
            until(lambda: listens(port), "the UI")
            lake.serve(port, hook)
            until(
                lambda: lake.latest(DEPOSITS).sequence > 1, "a decision on the changes made before the start"
            )
            lake.settle()
            yield lake
            engine = EngineFiles(lake.root.resolve()).address()
        until(lambda: not engine or not engine.process.is_alive(), "the engine to end with the UI", 120)


@pytest.fixture
def page(browser, request):  # noqa: F811
    opened = browser.new_page(viewport={"width": 1280, "height": 1000})
    opened.set_default_timeout(180_000)
    opened.route(lambda url: "127.0.0.1" not in url, lambda route: route.abort())
    opened.add_init_script("localStorage.setItem('communityNux', '1')")
    expect.set_options(timeout=180_000)
    yield opened
    opened.close()


def show(page, daemon, path, *texts):
    page.goto(daemon.url + path)
    shows(page, re.sub(r"\W+", "_", path).strip("_"), *texts)


def shows(page, name, *texts):
    for text in texts:
        expect(page.get_by_text(text).first).to_be_visible()
    if folder := os.environ.get("ASSAY_SCREENSHOTS"):
        page.wait_for_timeout(3000)
        page.screenshot(path=Path(folder, f"{name}.png"))


def standing(decision):
    return f"{decision.tier} {decision.verdict}"


def kinds(decision):
    return {trigger.kind.value for trigger in decision.triggers}


def test_once_settled_it_starts_no_run(daemon):
    runs = len(daemon.instance.get_runs())
    daemon.settle()
    daemon.settle()
    assert len(daemon.instance.get_runs()) == runs
    assert standing(daemon.latest(DEPOSITS).decision) == "T3 PASS"


def test_the_ui_shows_the_graph_the_checks_and_the_certificate(daemon, page):
    show(page, daemon, "/asset-groups", "certificates")
    page.keyboard.press("Alt+e")
    shows(page, "graph", "accounts_silver", "deposits_gold")
    show(page, daemon, "/assets/main/banking/accounts_silver?view=checks", "fidelity.amounts", "movement")
    show(
        page,
        daemon,
        "/assets/certificate/deposits_report",
        "bundle_sha256",
        "T3",
        daemon.latest(DEPOSITS).sha256,
    )
    show(page, daemon, "/runs", "pipeline", "certification")


def test_a_finding_fits_the_screen_and_the_link_opens_the_certificate(daemon, page):
    show(page, daemon, f"/assets/certificate/{PAYMENTS}", "CONDITIONAL until", "EXCEPTION_APPLIED")
    finding = page.get_by_text("EXCEPTION_APPLIED").first.bounding_box()
    sidebar = page.get_by_text("Definition", exact=True).first.bounding_box()
    assert finding["x"] + finding["width"] < sidebar["x"]

    page.goto(page.locator(f"a[href*='/{PAYMENTS}/0']").first.get_attribute("href"))
    expect(page.locator("#verdict")).to_contain_text("T2 · CONDITIONAL")
    page.get_by_text("Assay certificates").click()
    expect(page.locator(f"#product-{DEPOSITS}")).to_contain_text("T3 · PASS")


def test_a_materialization_started_in_the_ui_succeeds(daemon, page):
    runs = len(daemon.instance.get_runs())
    show(page, daemon, "/assets/main/banking/deposits_gold", "Materialize")
    page.get_by_role("button", name="Materialize").first.click()
    expect(page.get_by_text("Launched run")).to_be_visible()
    until(lambda: len(found := daemon.instance.get_runs()) > runs and found[0].is_finished, "the run")
    assert daemon.instance.get_runs()[0].is_success


def test_a_drill_brings_t4_which_each_missing_kind_of_evidence_takes_away(daemon, tmp_path):
    assert daemon.assay("incident", "drill", DEPOSITS).code == 0
    daemon.sign("incident", "acknowledge", DEPOSITS)
    daemon.sign("incident", "resolve", DEPOSITS)
    until(lambda: daemon.latest(DEPOSITS).decision.tier == "T4", "T4")
    assert [alert["event"] for alert in daemon.hook.received] == ["drill"]
    daemon.settle()

    losses = {
        "assurance.monitoring": ["lakehouse/_ops/monitors"],
        "assurance.routing": ["governance/owners.yaml"],
        "assurance.incident": [
            path.relative_to(daemon.root) for path in daemon.root.glob("governance/records/incident*")
        ],
    }
    for check, paths in losses.items():
        copy = Lake(
            shutil.copytree(daemon.root, tmp_path / check, ignore=shutil.ignore_patterns(".assay", ".*.tmp"))
        )
        for number, path in enumerate(paths):
            (copy.root / path).rename(tmp_path / f"{check}-{number}")
        decision = what_if(copy.workspace, DEPOSITS, now())
        assert (standing(decision), check in {each.check for each in decision.next_tier_needs}) == (
            "T3 PASS",
            True,
        )
    stale = what_if(daemon.workspace, DEPOSITS, now() + timedelta(minutes=20))
    assert (standing(stale), [each.check for each in stale.next_tier_needs]) == (
        "T3 PASS",
        ["assurance.monitoring"],
    )


def test_a_file_dropped_into_landing_ends_in_a_new_decision(daemon):
    newest = max((daemon.root / "landing/accounts").iterdir())
    header, first = newest.read_text().splitlines()[:2]
    changed = ",".join(
        [*first.split(",")[:6], "777.77", f"{now() + timedelta(hours=1):%Y-%m-%dT%H:%M:%SZ}", "U"]
    )
    before = daemon.rows("deposits_gold", "balance")
    decision = daemon.one_decision(
        DEPOSITS, lambda: daemon.land(f"accounts/more_{newest.name}", f"{header} / {changed}")
    )
    assert (standing(decision), "data_version" in kinds(decision)) == ("T4 PASS", True)
    assert daemon.rows("deposits_gold", "balance") != before


@pytest.mark.soak
def test_an_exception_that_runs_out_blocks_by_itself_and_alerts_its_owner_once(daemon):
    lasting = daemon.latest(PAYMENTS).decision.exceptions[0].id
    scope = ("--check", "structure.quarantine", "--gate", "landing_to_transactions_bronze", "--for", "3m")
    daemon.sign("exception", PAYMENTS, *scope, "--reason", "a test", "--remediation", "wait")
    daemon.sign("revoke", lasting, "--reason", "a test")
    until(
        lambda: daemon.latest(PAYMENTS).decision.valid_until < now() + timedelta(minutes=3),
        "the short exception",
    )
    assert standing(daemon.latest(PAYMENTS).decision) == "T2 CONDITIONAL"
    daemon.hook.received.clear()

    decision = daemon.one_decision(PAYMENTS, lambda: None)

    assert (standing(decision), kinds(decision)) == ("T1 BLOCKED", {"deadline"})
    assert [(alert["owner"], alert["verdict"]) for alert in daemon.hook.received] == [
        ("team:payments", "BLOCKED")
    ]


def test_the_runs_so_far_have_used_the_engine_that_the_ui_keeps(daemon):
    engine = daemon.assay("engine", "status", "--json").json
    assert engine["kept_by_ui"] and engine["runs"] > 0


@pytest.fixture(scope="module")
def revoked(daemon):
    """The decision after the approval was revoked. The edits that follow start from there."""
    return daemon.one_decision(DEPOSITS, lambda: daemon.sign("revoke", "deposits@2", "--reason", "a test"))


def test_a_revoked_approval_brings_one_decision(revoked):
    assert (revoked.tier, "approval" in kinds(revoked)) == ("T2", True)


@pytest.mark.soak
def test_a_changed_measure_brings_one_decision(daemon, revoked):
    decision = daemon.one_decision(
        DEPOSITS, lambda: daemon.edit("datasets/deposits.yaml", "sum(a.balance)", "sum(abs(a.balance))")
    )
    assert (decision.verdict, "semantic_model" in kinds(decision)) == ("NOT_PROVEN", True)


@pytest.mark.soak
def test_a_changed_access_rule_brings_one_decision(daemon, revoked):
    decision = daemon.one_decision(
        DEPOSITS, lambda: daemon.edit("products/deposits_report.yaml", "= 'north'", "<> 'south'")
    )
    assert (decision.verdict, "security" in kinds(decision)) == ("NOT_PROVEN", True)


def test_a_new_dataset_joins_the_graph_with_no_restart(daemon, page):
    daemon.bronze("fresh", {"n": "int"})
    daemon.land("fresh/a.csv", "m / 1")
    until(lambda: daemon.workspace.ops.tracker.of("main.default.fresh_bronze"), "a run of the new dataset")
    show(page, daemon, "/assets/main/default/fresh_bronze", "One row for each record that was delivered.")
