"""The pages on disk, and those that `assay ui` serves."""

import shutil
from http.client import HTTPConnection
from threading import Thread

import pytest

from medallion_assets.assurance.pages import publishing
from medallion_assets.assurance.pages.addresses import INDEX, page_name
from medallion_assets.assurance.pages.page import REPLACED_MARK, cards_of
from medallion_assets.assurance.pages.page_server import PageServer
from medallion_assets.assurance.pages.publishing import refresh_pages
from medallion_assets.cli.page_process import start_page_process
from tests.assurance.bank import ACCOUNTS, DEPOSITS, PAYMENTS, Bank
from tests.processes import listens

pytestmark = pytest.mark.project


@pytest.fixture
def bank(tmp_path, monkeypatch):
    bank = Bank.demo(tmp_path, monkeypatch)
    decide(bank)
    return bank


@pytest.fixture
def pages(bank):
    return bank.root / "reports/certificates"


@pytest.fixture
def server(bank):
    with PageServer(bank.workspace.root, 0) as server:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def decide(bank):
    bank.certify()
    refresh_pages(bank.workspace)


def versions(folder):
    return {file.name: (file.stat().st_ino, file.stat().st_mtime_ns) for file in folder.rglob("*.html")}


def fetch(port, path, method="GET", **headers):
    connection = HTTPConnection("127.0.0.1", port)
    try:
        connection.request(method, path, headers=headers)
        response = connection.getresponse()
        return response.status, response.read().decode()
    finally:
        connection.close()


def test_a_new_decision_marks_the_page_before_it_and_leaves_older_ones_alone(bank, pages):
    decide(bank)
    before = versions(pages)
    decide(bank)
    changed = {name for name, version in versions(pages).items() if before.get(name) != version}
    assert changed == {"000002.html", "000003.html", f"{DEPOSITS}.html", INDEX}
    replaced = (pages / DEPOSITS / "000002.html").read_text()
    assert f"<title>{DEPOSITS}: T3 REPLACED</title>" in replaced
    assert f'href="../{DEPOSITS}.html"' in replaced


def test_a_refresh_with_nothing_new_writes_nothing(bank, pages):
    before = versions(pages)
    refresh_pages(bank.workspace)
    assert versions(pages) == before


def test_of_many_unmarked_pages_only_the_newest_and_the_valid_ones_are_marked(
    bank, pages, clock, monkeypatch
):
    monkeypatch.setattr(publishing, "_MOST_PAGES_MARKED", 1)
    bank.certify()
    clock.advance(days=2)
    for _ in range(3):
        bank.certify()
    for link in bank.workspace.evidence.links(DEPOSITS):
        (pages / page_name(DEPOSITS, link.sequence)).write_text(f"As released, about {link.sha256}")
    refresh_pages(bank.workspace)
    marked = [file.stem for file in (pages / DEPOSITS).iterdir() if REPLACED_MARK in file.read_text()]
    assert sorted(marked) == ["000003", "000004"]


def test_the_page_of_a_lost_bundle_is_kept_and_the_latest_page_shows_no_pass(bank, pages):
    kept = (pages / DEPOSITS / "000001.html").read_bytes()
    shutil.rmtree(bank.root / "evidence")
    refresh_pages(bank.workspace)
    assert f"<title>{DEPOSITS}: NOT_PROVEN</title>" in (pages / f"{DEPOSITS}.html").read_text()
    decide(bank)
    decide(bank)
    assert (pages / DEPOSITS / "000001.html").read_bytes() == kept


def test_the_index_has_each_product_with_its_verdict_owner_and_history(bank, pages):
    bank.observed[ACCOUNTS, "movement.records"] = 1
    decide(bank)
    _, deposits, payments = (pages / INDEX).read_text().split('id="product-')
    for text in ("T1 · BLOCKED", "team:finance", f'href="{DEPOSITS}/000001.html"', "T3 PASS"):
        assert text in deposits
    assert payments.startswith(PAYMENTS)
    assert "There is no decision about it yet." in payments


def test_a_refresh_of_one_product_leaves_the_others_card_and_page(bank, pages):
    bank.certify(PAYMENTS)
    payments = cards_of((pages / INDEX).read_text())[PAYMENTS]
    bank.observed[ACCOUNTS, "operations.freshness"] = 10**6
    refresh_pages(bank.workspace, [DEPOSITS])
    cards = cards_of((pages / INDEX).read_text())
    assert ("T3 · NOT_PROVEN" in cards[DEPOSITS], cards[PAYMENTS]) == (True, payments)
    refresh_pages(bank.workspace)
    assert "T2 · NOT_PROVEN" in cards_of((pages / INDEX).read_text())[PAYMENTS]


def test_with_an_incident_open_the_page_points_at_no_gate(bank, pages):
    assert bank.certify(PAYMENTS).weakest_gate
    bank.assay("incident", "open", PAYMENTS, "--reason", "a test")
    bank.certify(PAYMENTS)
    page = (pages / f"{PAYMENTS}.html").read_text()
    assert ("WEAKEST" in page, "No single gate holds it back" in page) == (False, True)


def test_a_product_named_index_does_not_take_the_place_of_the_index():
    assert page_name("Index").lower() != INDEX


def test_a_served_page_is_judged_at_the_time_of_the_request(bank, server):
    def titles():
        paths = (f"/{DEPOSITS}.html", f"/{DEPOSITS}/000001.html")
        pages = [fetch(server.server_port, path)[1] for path in paths]
        return {page.partition("<title>")[2].partition("<")[0] for page in pages}

    assert titles() == {f"{DEPOSITS}: T3 PASS"}
    bank.observed[ACCOUNTS, "operations.freshness"] = 10**6
    before = bank.files()
    assert titles() == {f"{DEPOSITS}: T3 NOT_PROVEN"}
    assert "T3 · NOT_PROVEN" in fetch(server.server_port, "/")[1]
    assert bank.files() == before

    del bank.observed[ACCOUNTS, "operations.freshness"]
    bank.write("assay.yaml", "no_such_key: 1")
    assert titles() == {f"{DEPOSITS}: T3 NOT_PROVEN"}


def test_the_server_gives_nothing_but_the_pages(bank, pages, server):
    (pages / "notes.html").write_text("not a page")
    others = ("/notes.html", "/../../assay.yaml", "/assay.yaml", f"/{DEPOSITS}/", f"/{DEPOSITS}/000009.html")
    assert {fetch(server.server_port, path)[0] for path in others} == {404}
    assert fetch(server.server_port, "/", "POST")[0] == 501
    assert server.server_address[0] == "127.0.0.1"


def test_the_server_answers_to_another_name_only_once_the_setting_gives_it(bank, server):
    status, text = fetch(server.server_port, "/", Host="certificates.bank.example")
    assert (status, "pages.url" in text, DEPOSITS in text) == (421, True, False)
    bank.write("assay.yaml", "pages: {url: 'https://certificates.bank.example/assay'}")
    assert fetch(server.server_port, "/", Host="certificates.bank.example")[0] == 200


@pytest.mark.process
def test_the_servers_process_ends_when_its_input_is_closed(bank):
    url, process = start_page_process(bank.root, 0)
    port = int(url.rpartition(":")[2])
    with process:
        assert DEPOSITS in fetch(port, "/")[1]
    assert (process.returncode, listens(port)) == (0, False)
