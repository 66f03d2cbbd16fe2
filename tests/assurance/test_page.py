import shutil
from itertools import combinations

import pytest
from playwright.sync_api import expect, sync_playwright

from certification.records import Amounts, Balance
from certification.values import GateKind, canonical
from medallion_assets.assurance.pages.page import render_certificate
from medallion_assets.assurance.standing import Standing
from resources.evidence import EvidenceStore
from resources.locations import Location
from tests.certification.simulator import (
    DAY,
    GOLD,
    HOUR,
    NOW,
    REPORT,
    SOURCE,
    STAGING,
    Simulator,
    changed,
    gate,
    hashed,
    with_verdict,
)

GREEN = "rgb(23, 105, 74)"
MARKUP = "</title></script><img src=x onerror=\"document.title='ran'\"> `<b>x</b>`"


@pytest.fixture
def render(tmp_path):
    store = EvidenceStore(Location.of(tmp_path / "evidence"))
    return lambda host, now=NOW, **facts: render_certificate(
        Standing(host.store_in(store), now, **facts), store
    )


@pytest.fixture(scope="module")
def browser():
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if path is None:
        pytest.skip("needs Chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def visit(browser, render, tmp_path):
    """Opens a certificate, which must then have logged nothing and fetched only itself."""
    page, noise, file = browser.new_page(), [], tmp_path / "certificate.html"
    page.on("console", lambda message: noise.append(message.text))
    page.on("pageerror", noise.append)
    page.on("request", lambda request: noise.append(request.url))

    def open_(host, now=NOW, **facts):
        file.write_text(render(host, **facts), "utf-8")
        page.clock.install(time=now)
        page.goto(file.as_uri())
        return page

    yield open_
    page.close()
    assert noise == [file.as_uri()]


def tangled():
    """Fifteen gates, with a mart on a mart and an edge that skips a column."""
    host, second = (
        Simulator(sources=("accounts", "branches", "customers", "transactions")),
        "main.banking.top_gold",
    )
    host.gates[-1:] = [
        gate(GateKind.INTERMEDIATE_TO_MART, GOLD, second),
        gate(GateKind.INTERMEDIATE_TO_MART, "main.banking.customers_silver", second),
        gate(GateKind.MART_TO_CONSUMER, second, REPORT),
    ]
    host.product = changed(host.product, required_gates=[one.id for one in host.gates])
    host.register()
    host.measure_all()
    return host


def test_the_page_names_no_person_and_no_path_of_this_host(render, tmp_path):
    html = render(with_verdict("CONDITIONAL"))
    assert "team:ingestion" in html
    assert "synthetic.example" not in html
    assert str(tmp_path) not in html


def test_money_comes_from_its_artifact_and_is_not_in_the_bundle(render):
    host, money = (
        Simulator(),
        Amounts(columns={"balance": Balance(incoming="1250300.10", published="1250300.10")}),
    )
    host.set_gate(STAGING, amounts=host.artifact(canonical(money).decode(), "measurement"))
    assert "1,250,300.10" in render(host)
    assert b"1250300" not in host.seal()
    host.set_gate(STAGING, amounts=hashed("lost"))
    assert "money balances could not be read" in render(host)


def test_a_page_rendered_late_is_expired_without_any_script(render):
    html = render(Simulator(), NOW + DAY)
    assert '<body class="lapsed"' in html
    assert "<title>deposits_report: T4 EXPIRED</title>" in html


def test_a_broken_lineage_still_has_a_page(render):
    host = Simulator()
    host.gates.append(gate(GateKind.STAGING_TO_INTERMEDIATE, GOLD, "main.banking.accounts_silver"))
    assert "LINEAGE_AMBIGUOUS" in render(host)
    host.gates = []
    assert "No gate could be established" in render(host)


@pytest.mark.process
def test_a_reader_sees_the_verdict_the_weakest_gate_and_the_remedy(visit):
    page = visit(with_verdict("BLOCKED"))
    assert "T1 · BLOCKED" in page.locator("#verdict").inner_text()
    expect(page.locator("svg a:has(.flag)")).to_contain_text(SOURCE)
    expect(page.locator(".finding")).to_contain_text("Find what changed the Bronze table")
    expect(page.locator("#gate-1 tr.failed")).to_be_visible()
    expect(page.locator("#gate-3 .balance")).to_be_hidden()
    page.locator("svg a[href='#gate-3']").click()
    expect(page.locator("#gate-3 .balance")).to_be_visible()


@pytest.mark.process
def test_the_page_is_expired_when_opened_after_its_validity(visit):
    page = visit(Simulator(), now=NOW + DAY)
    assert page.locator("#verdict").inner_text().startswith("T4 · EXPIRED")
    assert page.title() == "deposits_report: T4 EXPIRED"


@pytest.mark.process
def test_an_open_page_turns_expired_by_itself(visit):
    page = visit(with_verdict("CONDITIONAL"), now=NOW + 5 * HOUR)
    assert "EXPIRED" not in page.locator("#verdict").inner_text()
    page.clock.fast_forward("01:00:05")
    assert page.locator("#verdict").inner_text().startswith("T3 · EXPIRED")


@pytest.mark.process
def test_users_text_stays_text(visit):
    host = Simulator()
    host.product = changed(host.product, purpose=MARKUP)
    host.quarantine(reason=MARKUP, remediation=MARKUP)
    host.set_result(SOURCE, "movement.records", observed=1, detail=MARKUP)
    page = visit(host)
    assert page.locator("img, main script, code b").count() == 0
    expect(page.locator("header")).to_contain_text("<img src=x")
    expect(page.locator(".exception")).to_contain_text(MARKUP)


@pytest.mark.process
def test_nothing_overlaps_in_a_picture_of_fifteen_gates(visit):
    page = visit(tangled())
    boxes = [shape.bounding_box() for shape in page.locator("svg rect, svg circle").all()]

    def overlap(one, other):
        spans = (("x", "width"), ("y", "height"))
        return all(
            one[at] < other[at] + other[size] and other[at] < one[at] + one[size] for at, size in spans
        )

    assert len(boxes) == 15 + 15
    assert [pair for pair in combinations(boxes, 2) if overlap(*pair)] == []


@pytest.mark.process
@pytest.mark.parametrize(
    ("facts", "seal"), [({"replaced_by": 2}, "REPLACED"), ({"reasons": (MARKUP,)}, "T4 · NOT_PROVEN")]
)
def test_a_pass_that_is_replaced_or_reopened_shows_nothing_green(visit, facts, seal):
    page = visit(Simulator(), **facts)
    assert page.locator("#verdict").inner_text().startswith(seal)
    colors = """[...document.querySelectorAll('main *')].map(getComputedStyle)
        .flatMap((style) => [style.color, style.backgroundColor, style.fill, style.borderTopColor])"""
    assert GREEN not in page.evaluate(colors)
    page.evaluate("document.body.className = ''")
    assert GREEN in page.evaluate(colors)
    assert page.locator("img").count() == 0


@pytest.mark.process
def test_on_a_phone_every_amount_and_status_lies_whole_on_the_screen(visit):
    host = with_verdict("BLOCKED")
    money = Amounts(columns={"balance": Balance(incoming="1234567890123.45", published="1234567890123.45")})
    host.set_gate(STAGING, amounts=host.artifact(canonical(money).decode(), "measurement"))
    page = visit(host)
    page.set_viewport_size({"width": 390, "height": 800})
    page.evaluate("document.querySelectorAll('details').forEach((one) => (one.open = true))")
    cells = page.locator("td.figure, .pill")
    boxes = cells.evaluate_all("(all) => all.map((one) => one.getBoundingClientRect().toJSON())")
    assert len(boxes) > 100
    assert [box for box in boxes if box["right"] > 390 or box["height"] > 25] == []


@pytest.mark.process
def test_it_fits_a_phone_and_prints_every_control(visit):
    page = visit(with_verdict("BLOCKED"))
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    page.set_viewport_size({"width": 700, "height": 1000})
    page.emulate_media(media="print")
    assert page.evaluate("[...document.querySelectorAll('.controls')].every((one) => one.checkVisibility())")
    assert page.evaluate("document.documentElement.scrollWidth <= document.documentElement.clientWidth")
    assert page.pdf(format="A4").startswith(b"%PDF")
