"""The process that serves the certificate pages beside Dagster's UI, and ends with it."""

import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from threading import Thread

from resources.errors import UnavailableError
from resources.locations import Location


def start_page_process(root: Path, port: int) -> tuple[str, "subprocess.Popen[str]"]:
    """Gives the server's address, and its process. Keep that: the server ends when its input is closed.

    The pipe outlasts an `exec`, and the system closes it however this process ends.
    """
    command = [sys.executable, "-m", __name__, str(root), str(port)]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    assert process.stdin and process.stdout
    os.set_inheritable(process.stdin.fileno(), True)
    url = process.stdout.readline().strip()
    if not url:
        raise UnavailableError("The server of the certificate pages did not start.", "See the lines above.")
    return url, process


def _serve(root: str, port: str) -> None:
    from medallion_assets.assurance.pages.page_server import PageServer

    with PageServer(Location.of(root), int(port)) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        print(server.url, flush=True)
        sys.stdin.read()
        server.shutdown()


if __name__ == "__main__":
    # Ctrl-C reaches this process too.
    with suppress(KeyboardInterrupt):
        _serve(*sys.argv[1:])
