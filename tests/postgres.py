"""A real PostgreSQL on loopback, which asks for a password."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.processes import free_port

USER = "reader"
PASSWORD = "s3cret-Zq7!pw"


@dataclass
class Postgres:
    programs: Path
    port: int

    @property
    def url(self):
        return f"jdbc:postgresql://127.0.0.1:{self.port}/postgres"

    def sql(self, statements):
        address = f"host=127.0.0.1 port={self.port} dbname=postgres user={USER}"
        words = [self.programs / "psql", "-X", "-v", "ON_ERROR_STOP=1", "-c", statements, address]
        done = subprocess.run(words, env={"PGPASSWORD": PASSWORD}, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr


def _programs():
    """Debian keeps them off the PATH."""
    found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")) or [shutil.which("initdb")]
    if found[-1]:
        return Path(found[-1]).resolve().parent
    if os.environ.get("CI"):
        pytest.fail("PostgreSQL is not installed")
    pytest.skip("PostgreSQL is not installed")


@contextmanager
def running_postgres():
    programs = _programs()
    port = free_port()
    # The server refuses to run as root, and its own user can't enter pytest's folders.
    owner = "postgres" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder:
        if owner:
            shutil.chown(folder, owner)
        Path(folder, "password").write_text(PASSWORD)
        Path(folder, "password").chmod(0o644)

        def run(program, *words):
            words = [programs / program, "-D", "data", *words]
            subprocess.run(words, cwd=folder, user=owner, capture_output=True, check=True)

        run(
            "initdb",
            "-U",
            USER,
            "--pwfile=password",
            "-A",
            "scram-sha-256",
            "-E",
            "UTF8",
            "--no-locale",
            "-N",
        )
        settings = f"-p {port} -c listen_addresses=127.0.0.1 -c unix_socket_directories='' -c fsync=off"
        run("pg_ctl", "-w", "-l", "log", "-o", settings, "start")
        try:
            yield Postgres(programs, port)
        finally:
            run("pg_ctl", "-w", "-m", "immediate", "stop")
