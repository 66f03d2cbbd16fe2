"""Jars come from a mirror or through a proxy, here a server on loopback, and only with their pinned bytes."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from resources import jars
from resources.errors import UnavailableError
from resources.maven import Jar, Maven
from tests.processes import free_port

pytestmark = pytest.mark.process
CONTENT = b"a jar"
PATH = "/maven/org/example/small/1.0/small-1.0.jar"


class Repository(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.asked.append(self.path)
        self.send_response(200 if self.path.endswith(PATH) else 404)
        self.send_header("Content-Length", str(len(self.server.content)))
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(self.server.content)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    jar = Jar("org.example:small:1.0", hashlib.sha256(CONTENT).hexdigest())
    monkeypatch.setattr(jars, "pinned", lambda purpose: [jar])
    with ThreadingHTTPServer(("127.0.0.1", 0), Repository) as server:
        server.asked, server.content, server.url = [], CONTENT, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def test_a_jar_is_fetched_once_and_again_only_if_its_copy_has_changed(server):
    maven = Maven(mirror=f"{server.url}/maven")
    (file,) = jars.s3_jars(maven)
    server.asked.clear()
    assert (jars.s3_jars(maven), server.asked) == ([file], [])

    file.write_bytes(b"damaged")

    assert jars.s3_jars(maven)[0].read_bytes() == CONTENT


def test_other_bytes_than_the_pinned_ones_are_dropped(server):
    server.content = b"another jar"

    with pytest.raises(UnavailableError, match="lacks its pinned SHA-256"):
        jars.s3_jars(Maven(mirror=f"{server.url}/maven"))

    assert list((jars.cache() / "jars").iterdir()) == []


def test_a_mirror_that_only_the_proxy_reaches(server):
    mirror = f"http://127.0.0.1:{free_port()}/maven"
    with pytest.raises(UnavailableError, match=r"could not be fetched from the mirror in engine\.maven"):
        jars.s3_jars(Maven(mirror))

    assert jars.s3_jars(Maven(mirror, proxy=server.url))[0].read_bytes() == CONTENT
