"""Whether this machine can run Assay."""

import os
import platform
import shutil
import socket
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from importlib import metadata
from pathlib import Path

import psutil
from rich.filesize import decimal

from medallion_assets.assurance.doctor.diagnoses import Diagnosis, caution, ok, problem
from resources import clock, jars, maven
from resources.errors import UnavailableError
from resources.revision import installed_version
from resources.spark import SparkOptions

_LEAST_MEMORY = 3 * 10**9
_LEAST_FREE_MEMORY = 10**9
_FULL_DISK = 100 * 10**6
_LOW_DISK = 2 * 10**9
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
_REINSTALL = "Install Assay again, in a virtual environment of its own."


def python() -> Iterator[Diagnosis]:
    """Assay's results depend on the exact versions that it pins."""
    is_as_pinned = True
    for package, pinned in _pinned_packages():
        installed = installed_version(package)
        if installed == pinned:
            continue
        is_as_pinned = False
        if installed == "not installed":
            yield problem("Python", UnavailableError(f"{package} is not installed.", _REINSTALL))
        else:
            yield caution("Python", f"{package} is {installed}, and Assay pins {pinned}.", _REINSTALL)
    if is_as_pinned:
        yield ok("Python", f"{platform.python_version()}, with the packages that Assay pins.")


def java(options: SparkOptions) -> Iterator[Diagnosis]:
    if options.remote:
        yield ok("Java", "None is needed with engine.remote. That server is not checked.")
    else:
        yield ok("Java", f"{jars.java()} is version 17 or later.")


def spark_jars(options: SparkOptions) -> Iterator[Diagnosis]:
    if options.remote:
        return
    if not any((jars.spark_home() / "jars").glob("spark-sql_*.jar")):
        raise UnavailableError(f"{jars.spark_home()} lacks Spark's own jars.", _REINSTALL)
    if options.jars or os.environ.get("ASSAY_JARS"):
        files = jars.delta_jars(options.jars)
        remedy = "Put a whole copy in its place."
    else:
        # `delta_jars` would fetch those that are missing.
        files = [jars.cache() / "jars" / jar.file_name for jar in maven.pinned("delta")]
        remedy = "Delete it, and the next run fetches it again."
    if broken := [file for file in files if file.exists() and not zipfile.is_zipfile(file)]:
        raise UnavailableError(f"{broken[0]} is corrupt or cut short.", remedy)
    if all(file.exists() for file in files):
        yield ok("Jars", f"Delta's are in {files[0].parent}.")
    else:
        yield caution(
            "Jars",
            f"Delta's are not all in {files[0].parent}. The next run that needs Spark fetches them.",
            "On a closed network, set engine.jars in assay.yaml, or ASSAY_JARS, to a folder that has them.",
        )


def memory() -> Iterator[Diagnosis]:
    machine = psutil.virtual_memory()
    usable = min([machine.total, *_container_limits()])
    finding = f"{decimal(usable)}, of which {decimal(min(usable, machine.available))} is free."
    if usable < _LEAST_MEMORY:
        yield caution("Memory", finding, f"Give Assay at least {decimal(_LEAST_MEMORY)}.")
    elif machine.available < _LEAST_FREE_MEMORY:
        yield caution("Memory", finding, "End other programs before a run, or Spark may be killed.")
    else:
        yield ok("Memory", finding)


def free_disk(folders: Iterable[Path]) -> Iterator[Diagnosis]:
    """Once for each disk that one of these lies on, or will."""
    by_device = {
        existing.stat().st_dev: existing for existing in map(_nearest_existing, reversed([*folders]))
    }
    for folder in by_device.values():
        free = shutil.disk_usage(folder).free
        finding = f"{decimal(free)} is free under {folder}."
        remedy = "Free some space. `assay maintain` removes what is past its retention."
        if free < _FULL_DISK:
            yield problem("Disk", UnavailableError(finding, remedy))
        elif free < _LOW_DISK:
            yield caution("Disk", finding, remedy)
        else:
            yield ok("Disk", finding)


def writable(folders: Iterable[Path]) -> Iterator[Diagnosis]:
    """It asks the operating system, and tries no write."""
    for folder in dict.fromkeys(map(_nearest_existing, folders)):
        if not folder.is_dir():
            yield problem("Storage", UnavailableError(f"{folder} is no folder.", "Move that file away."))
        elif not os.access(folder, os.R_OK | os.W_OK | os.X_OK):
            remedy = "Give this user the right to, or mount the disk for writing."
            yield problem("Storage", UnavailableError(f"{folder} can't be written.", remedy))


def loopback() -> Iterator[Diagnosis]:
    """Python reaches Spark's JVM by this way."""
    try:
        with socket.create_server(("127.0.0.1", 0)) as server:
            socket.create_connection(server.getsockname(), timeout=2).close()
    except OSError as error:
        remedy = "Bring the loopback interface up, and let the firewall pass connections on it."
        raise UnavailableError(f"No connection can be made on 127.0.0.1: {error}.", remedy) from None
    yield ok("Loopback", "Connections on 127.0.0.1 work.")


def clock_against(stored_times: Iterable[datetime]) -> Iterator[Diagnosis]:
    """No time server is asked, so only a clock that is behind something on this disk shows."""
    now = clock.now()
    installed_at = datetime.fromtimestamp(Path(__file__).stat().st_mtime, UTC)
    latest = max([installed_at, *stored_times])
    if latest > now + timedelta(minutes=5):
        yield caution(
            "Clock",
            f"It is {now:%Y-%m-%d %H:%M} UTC here, but something stored bears {latest:%Y-%m-%d %H:%M}.",
            "Set the clock if it is slow. If it ran fast before, `assay run` measures and decides again.",
        )
    else:
        yield ok("Clock", f"It is {now:%Y-%m-%d %H:%M} UTC, and nothing stored is later.")


def _pinned_packages() -> Iterator[tuple[str, str]]:
    with suppress(metadata.PackageNotFoundError):  # It runs from a checkout that was never installed.
        for requirement in metadata.requires("medallion-assay") or ():
            name, _, version = requirement.partition("==")
            if version and ";" not in version:
                yield name.partition("[")[0].strip(), version.strip()


def _container_limits() -> Iterator[int]:
    for file in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # With no limit, the file says `max`.
            yield int(Path(file).read_text(encoding="ascii"))


def _nearest_existing(folder: Path) -> Path:
    # Unlike `Path.exists`, this does not raise under a folder that may not be entered.
    return next(each for each in (folder, *folder.parents) if os.path.lexists(each))
