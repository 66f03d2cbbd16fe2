"""Keeps the pages in `reports/certificates` true. A page is written only if it would say something else."""

from collections.abc import Collection, Mapping
from contextlib import AbstractContextManager, suppress
from datetime import datetime

from medallion_assets.assurance.pages.addresses import INDEX, page_name
from medallion_assets.assurance.pages.page import (
    REPLACED_MARK,
    cards_of,
    mark_of,
    render_card,
    render_certificate,
    render_index,
    render_latest,
)
from medallion_assets.assurance.standing import (
    PROJECT_DOES_NOT_LOAD,
    Standing,
    Undecided,
    latest_standings,
    replaced,
    unconfirmed,
)
from medallion_assets.lakehouse.workspace import Workspace
from resources import clock
from resources.errors import UnavailableError
from resources.evidence import EvidenceError, EvidenceReader, StoredDecision
from resources.locations import Location

# Pages that were written before any was marked as replaced can be thousands. Only this many are marked,
# and those that are still valid. The others read EXPIRED by themselves.
_MOST_PAGES_MARKED = 20


def certificate_page(workspace: Workspace, product_name: str, sequence: int | None = None) -> Location:
    """The page of the decision with this number, or of the latest."""
    return _folder(workspace.root) / page_name(product_name, sequence)


def refresh_pages(workspace: Workspace, only: Collection[str] | None = None) -> None:
    """Writes each product's latest page as it stands now, marks replaced pages, and writes the index.

    With `only`, any other product that the index has already is not judged again.
    """
    with _lock(workspace.root):
        now = clock.now()
        products = listed_products(workspace)
        cards = _cards_on_disk(workspace.root)
        judged = [name for name in products if only is None or name in only or name not in cards]
        standings = latest_standings(workspace, now, judged)
        _publish(workspace.evidence, workspace.root, standings, now)
        _publish_index(workspace.evidence, workspace.root, owners_by_product(workspace), standings, now)


def refresh_stale_pages(workspace: Workspace, standings: Mapping[str, Standing | Undecided]) -> None:
    """For a command that only reads: if a page says something else, it is refreshed where that is allowed."""
    with suppress(UnavailableError, OSError):
        cards = _cards_on_disk(workspace.root)
        for name, standing in standings.items():
            has_stale_card = isinstance(standing, Standing) and mark_of(standing) not in cards.get(name, "")
            if has_stale_card or _is_stale(workspace.root, name, standing):
                refresh_pages(workspace)
                return


def refresh_pages_without_project(evidence: EvidenceReader, root: Location) -> None:
    """For when the YAML does not load. Then no product's decision is current."""
    products = evidence.products()
    if not products:
        return
    with _lock(root):
        now = clock.now()
        standings = {name: unconfirmed(evidence, name, now, PROJECT_DOES_NOT_LOAD) for name in products}
        _publish(evidence, root, standings, now)
        _publish_index(evidence, root, dict.fromkeys(products, ""), standings, now)


def listed_products(workspace: Workspace) -> list[str]:
    """A product that has left the project keeps its decisions, and its page must not go on saying PASS."""
    return sorted({*workspace.project.products, *workspace.evidence.products()})


def owners_by_product(workspace: Workspace) -> dict[str, str]:
    """For all listed products. The owner is empty for one that has left the project."""
    owners = dict.fromkeys(listed_products(workspace), "")
    return owners | {name: product.owner for name, product in workspace.project.products.items()}


def _folder(root: Location) -> Location:
    return root / "reports" / "certificates"


def _lock(root: Location) -> AbstractContextManager[None]:
    """Held from judging to writing, so that an earlier judgement never overwrites a later one."""
    return (root / ".assay" / "pages.lock").lock()


def _is_stale(root: Location, product: str, standing: Standing | Undecided) -> bool:
    page = _read(_folder(root) / page_name(product))
    has_nothing_to_show = page is None and standing == Undecided(product)
    if has_nothing_to_show:
        return False
    return mark_of(standing) not in (page or "")


def _publish(
    evidence: EvidenceReader, root: Location, standings: Mapping[str, Standing | Undecided], now: datetime
) -> None:
    folder = _folder(root)
    for name, standing in standings.items():
        if _is_stale(root, name, standing):
            _write(folder / page_name(name), render_latest(standing, evidence, now))
        if isinstance(standing, Standing):
            _refresh_numbered_page(evidence, folder, standing)
            _mark_replaced_pages(evidence, folder, standing.stored, now)


def _publish_index(
    evidence: EvidenceReader,
    root: Location,
    owners: Mapping[str, str],
    standings: Mapping[str, Standing | Undecided],
    now: datetime,
) -> None:
    """`owners` names the products to list. One that has no standing here keeps its card."""
    if not _folder(root).exists():
        return  # Nothing was ever decided.
    before = _cards_on_disk(root)
    cards = {}
    for name, owner in owners.items():
        card = before.get(name, "")
        if name in standings and mark_of(standings[name]) not in card:
            card = render_card(name, standings[name], owner, evidence, now)
        cards[name] = card
    if cards != before:
        _write(_folder(root) / INDEX, render_index(cards.values()))


def _cards_on_disk(root: Location) -> dict[str, str]:
    return cards_of(_read(_folder(root) / INDEX) or "")


def _refresh_numbered_page(evidence: EvidenceReader, folder: Location, standing: Standing) -> None:
    stored = standing.stored
    location = folder / page_name(stored.decision.product, stored.sequence)
    page = _read(location)
    # A page about another bundle is all that is left of evidence that was lost.
    if page is None or (stored.sha256 in page and mark_of(standing) not in page):
        _write(location, render_certificate(standing, evidence, is_numbered=True))


def _mark_replaced_pages(
    evidence: EvidenceReader, folder: Location, latest: StoredDecision, now: datetime
) -> None:
    """Goes back from the latest decision to the first page that is marked already."""
    product = latest.decision.product
    unmarked: list[StoredDecision] = []
    earlier = [link for link in evidence.links(product) if link.sequence < latest.sequence]
    for link in reversed(earlier):
        page = _read(folder / page_name(product, link.sequence))
        if page and REPLACED_MARK in page:
            break
        if page and link.sha256 not in page:
            continue
        try:
            stored = evidence.read(link)
        except EvidenceError:
            continue
        if len(unmarked) >= _MOST_PAGES_MARKED and stored.decision.lapsed(now):
            break
        unmarked.append(stored)

    # The oldest first, so that after a crash the next refresh still finds the rest.
    for stored in reversed(unmarked):
        page = render_certificate(replaced(stored, now), evidence, is_numbered=True)
        _write(folder / page_name(product, stored.sequence), page)


def _read(location: Location) -> str | None:
    if not location.is_file():
        return None
    return location.read_bytes().decode(errors="replace")


def _write(location: Location, page: str) -> None:
    try:
        location.replace(page.encode())
    except OSError as error:
        raise UnavailableError(
            f"The decision is stored, but its page {location} can't be written: {error.strerror}.",
            "Free some space or mend the permissions. `assay status` then writes the page.",
        ) from error
