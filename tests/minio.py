"""A real S3 store on loopback, and a gateway in front of it that records, holds and drops requests."""

import http.client
import os
import shutil
import tempfile
import threading
import uuid
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

import yaml

from resources.locations import Location
from tests.processes import free_port, running, until

KEY = "made-up-key"
SECRET = "made-up-Zq7-secret"
INSTALLED = Path(__file__).parents[1] / ".venv/minio/bin"
_QUIET = {"MINIO_UPDATE": "off", "MINIO_CALLHOME_ENABLE": "off", "MINIO_BROWSER": "off"}


def program():
    return shutil.which("minio", path=os.pathsep.join([str(INSTALLED), os.environ["PATH"]]))


@dataclass
class Minio:
    port: int
    folder: Path

    def new_bucket(self):
        """Its address. On one drive, MinIO takes each folder for a bucket."""
        name = f"bank-{uuid.uuid4().hex[:12]}"
        (self.folder / name).mkdir()
        return f"s3://{name}"

    def variables(self):
        """With these, no client looks for keys or for a store anywhere else."""
        return {
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.port}",
            "AWS_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }


@contextmanager
def running_minio():
    assert program(), "MinIO is not installed. `make minio` does that."
    port = free_port()
    with tempfile.TemporaryDirectory(prefix="minio-") as name:
        folder = Path(name, "data")
        folder.mkdir()
        words = [program(), "server", "--address", f"127.0.0.1:{port}", "--certs-dir", name, folder]
        variables = {"MINIO_ROOT_USER": KEY, "MINIO_ROOT_PASSWORD": SECRET, "HOME": name, **_QUIET}
        with running(words, Path(name, "log"), env=variables):
            until(lambda: _is_ready(port), "MinIO", seconds=60)
            yield Minio(port, folder)


def _is_ready(port):
    with suppress(OSError):
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=5)
        connection.request("GET", "/minio/health/cluster")
        return connection.getresponse().status == 200
    return False


def move_into_s3(root, folder, **storage):
    """Gives a project that has not run yet its landing files, tables, reports and evidence in this folder."""
    for file in (root / "landing").rglob("*"):
        if file.is_file():
            Location.of(file).move_into(Location.of(folder) / str(file.parent.relative_to(root)))
    for file in (*root.glob("datasets/**/*.yaml"), *root.glob("products/**/*.yaml")):
        text = file.read_text().replace("landing_path: landing/", f"landing_path: {folder}/landing/")
        file.write_text(text.replace("path: reports/", f"path: {folder}/reports/"))
    settings = root / "assay.yaml"
    known = yaml.safe_load(settings.read_text()) if settings.exists() else {}
    places = {"root": f"{folder}/lakehouse", "evidence": f"{folder}/evidence"}
    settings.write_text(yaml.safe_dump(known | {"storage": known.get("storage", {}) | places | storage}))


@dataclass
class Request:
    method: str
    key: str
    """Empty for a listing."""
    headers: dict
    body: bytes

    @property
    def is_conditional(self):
        return "if-none-match" in self.headers or "if-match" in self.headers


BEFORE, AFTER, MIDWAY = "before the store has it", "after the store has carried it out", "in mid-answer"
REFUSED = "with an answer that no client tries again after"


class Gateway(ThreadingHTTPServer):
    """`rule` sees each request first. It may wait, edit it, or say when its connection is dropped."""

    daemon_threads = True
    request_queue_size = 128

    def __init__(self, store_port):
        super().__init__(("127.0.0.1", 0), _Forwarder)
        self.store_port = store_port
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.rule = lambda request: None

    def handle_error(self, request, client_address):
        """A client that was killed is no fault."""


@contextmanager
def gateway_to(minio):
    with Gateway(minio.port) as gateway:
        threading.Thread(target=gateway.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield gateway
        finally:
            gateway.shutdown()


class _Forwarder(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def forward(self):
        headers = {name.lower(): value for name, value in self.headers.items()}
        body = self.rfile.read(int(headers.get("content-length", 0)))
        key = unquote(urlsplit(self.path).path).lstrip("/").partition("/")[2]
        request = Request(self.command, key, headers, body)
        self.server.requests.append(request)
        drop = self.server.rule(request)
        self.close_connection = drop is not None
        if drop == REFUSED:
            self.send_error(403)
        if drop in (BEFORE, REFUSED):
            return
        store = http.client.HTTPConnection("127.0.0.1", self.server.store_port)
        store.request(self.command, self.path, request.body, request.headers)
        answer = store.getresponse()
        content = answer.read()
        store.close()
        if drop == AFTER:
            return
        self.send_response_only(answer.status)
        for name, value in answer.getheaders():
            if name.lower() not in ("transfer-encoding", "connection"):
                self.send_header(name, value)
        if not answer.getheader("content-length"):
            self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content[: len(content) // 2] if drop == MIDWAY else content)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = forward

    def log_message(self, *arguments):
        pass
