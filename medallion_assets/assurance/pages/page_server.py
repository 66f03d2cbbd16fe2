"""Serves the certificate pages on loopback. Each is judged and rendered at the time of its request.

It reads no file by a name that a client gave, and writes nothing.
"""

import re
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Lock
from urllib.parse import urlsplit

from medallion_assets.assurance.pages.addresses import INDEX, page_name
from medallion_assets.assurance.pages.page import render_card, render_certificate, render_index, render_latest
from medallion_assets.assurance.pages.publishing import listed_products, owners_by_product
from medallion_assets.assurance.standing import (
    PROJECT_DOES_NOT_LOAD,
    Standing,
    Undecided,
    latest_standings,
    standing_beside,
    unconfirmed,
)
from medallion_assets.lakehouse.ownership import recorded_evidence
from medallion_assets.lakehouse.workspace import Workspace
from resources import clock
from resources.errors import AssayError
from resources.evidence import EvidenceReader
from resources.locations import Location

LOOPBACK = "127.0.0.1"

_NUMBERED = re.compile(r"(?P<product>\w+)/(?P<sequence>[0-9]{6,12})\.html")
_HEADERS = {
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
}


class _Site:
    """The project as one request finds it. Its YAML may not load."""

    def __init__(self, root: Location) -> None:
        self._now = clock.now()
        self._workspace: Workspace | None
        try:
            self._workspace = Workspace.open(str(root))
        except AssayError:
            self._workspace = None
        self._evidence = EvidenceReader(
            self._workspace.places.evidence if self._workspace else recorded_evidence(root)
        )

    def answers_to(self, host_header: str) -> bool:
        """Another site's page can reach loopback under that site's own name, and must get nothing."""
        hosts = [LOOPBACK, "localhost"]
        if self._workspace and (url := self._workspace.project.settings.pages.url):
            hosts.append(urlsplit(url).hostname or LOOPBACK)
        return re.sub(r":[0-9]+$", "", host_header).lower() in hosts

    def page(self, name: str) -> str | None:
        products = listed_products(self._workspace) if self._workspace else self._evidence.products()
        if name in ("", INDEX):
            return self._index(products)
        for product in products:
            if name == page_name(product):
                return render_latest(self._standings([product])[product], self._evidence, self._now)
        numbered = _NUMBERED.fullmatch(name)
        if numbered and numbered["product"] in products:
            return self._numbered_page(numbered["product"], int(numbered["sequence"]))
        return None

    def _index(self, products: list[str]) -> str:
        owners = owners_by_product(self._workspace) if self._workspace else {}
        cards = []
        for name, standing in self._standings(products).items():
            cards.append(render_card(name, standing, owners.get(name, ""), self._evidence, self._now))
        return render_index(cards)

    def _numbered_page(self, product: str, sequence: int) -> str | None:
        links = [link for link in self._evidence.links(product) if link.sequence == sequence]
        if not links:
            return None
        stored = self._evidence.read(links[0])
        standing = standing_beside(stored, self._standings([product])[product], self._now)
        return render_certificate(standing, self._evidence, is_numbered=True)

    def _standings(self, products: list[str]) -> dict[str, Standing | Undecided]:
        if self._workspace:
            return latest_standings(self._workspace, self._now, products)
        return {
            name: unconfirmed(self._evidence, name, self._now, PROJECT_DOES_NOT_LOAD) for name in products
        }


class PageServer(ThreadingHTTPServer):
    """With port 0, it takes any that is free."""

    def __init__(self, root: Location, port: int) -> None:
        super().__init__((LOOPBACK, port), _PageRequest)
        self.root = root
        self.url = f"http://{LOOPBACK}:{self.server_port}"
        self.one_at_a_time = Lock()


class _PageRequest(BaseHTTPRequestHandler):
    """The base class refuses every method but GET."""

    server: PageServer
    timeout = 30

    def do_GET(self) -> None:
        with self.server.one_at_a_time:
            status, text = self._answer()
        body = text.encode()
        kind = "text/html" if status is HTTPStatus.OK else "text/plain"
        self.send_response(status)
        self.send_header("Content-Type", f"{kind}; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        for name, value in _HEADERS.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def _answer(self) -> tuple[HTTPStatus, str]:
        site = _Site(self.server.root)
        if not site.answers_to(self.headers.get("Host", "")):
            remedy = f"Use {self.server.url}, or give the other address as pages.url in assay.yaml."
            return HTTPStatus.MISDIRECTED_REQUEST, f"The pages are not served under this name. {remedy}"
        name = self.path.partition("?")[0].removeprefix("/")
        try:
            page = site.page(name)
        except (AssayError, OSError):
            # The cause can name a path of this host.
            return HTTPStatus.SERVICE_UNAVAILABLE, "The evidence can't be read. `assay history` says why."
        if page is None:
            return HTTPStatus.NOT_FOUND, "There is no such page."
        return HTTPStatus.OK, page

    def log_message(self, format: str, *args: object) -> None:
        """The terminal belongs to Dagster."""
