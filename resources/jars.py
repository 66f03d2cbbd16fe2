"""Finds Java, and fetches Delta's jars and PostgreSQL's driver, each once."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from resources.errors import UnavailableError

# Delta's other dependencies double jars that Spark ships.
COORDINATES = (
    "io.delta:delta-spark_4.2_2.13:4.4.1",
    "io.delta:delta-storage:4.4.1",
    "io.delta:delta-kernel-api:4.4.1",
    "io.delta:delta-kernel-defaults:4.4.1",
    "io.delta:delta-kernel-unitycatalog:4.4.1",
    "io.unitycatalog:unitycatalog-client:0.6.0",
    "io.unitycatalog:unitycatalog-hadoop:0.6.0",
)
POSTGRESQL = "org.postgresql:postgresql:42.7.8"
_SETTINGS = """<ivysettings><settings defaultResolver="central"/>
<resolvers><ibiblio name="central" m2compatible="true" usepoms="false"/></resolvers></ivysettings>"""
_LOCAL_JARS = "set engine.jars in assay.yaml, or ASSAY_JARS, to a folder with "


def cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "assay"


def spark_home() -> Path:
    spec = find_spec("pyspark")
    assert spec and spec.origin
    return Path(spec.origin).parent


def java() -> str:
    """The Java that Spark will start."""
    home = os.environ.get("JAVA_HOME")
    found = shutil.which("java", path=str(Path(home, "bin")) if home else None)
    remedy = "Install Java 17 or 21, and put it on the PATH or set JAVA_HOME."
    if not found:
        where = f"under JAVA_HOME ({home})" if home else "on the PATH"
        raise UnavailableError(f"Spark needs Java, and there is none {where}.", remedy)
    answer = subprocess.run([found, "-version"], capture_output=True, text=True, check=False)
    version = re.search(r'version "(?:1\.)?(\d+)', answer.stderr + answer.stdout)
    if not version:
        raise UnavailableError(f"{found} is not a working Java.", remedy)
    if int(version[1]) < 17:
        raise UnavailableError(f"{found} is Java {version[1]}.", remedy)
    return found


def delta_jars(local: Path | None = None) -> list[Path]:
    """From the folder `local`, else from the one in ASSAY_JARS, else from the cache."""
    folder = _local_folder(local)
    if folder is None:
        return _cached("Delta's jars", COORDINATES)
    jars = sorted(folder.resolve().glob("*.jar"))
    if not any("delta-spark" in jar.name for jar in jars):
        remedy = f"Put them there: {_LOCAL_JARS}{', '.join(COORDINATES)}."
        raise UnavailableError(f"{folder} holds no delta-spark jar.", remedy)
    return jars


def postgresql_jar(local: Path | None = None) -> Path:
    """From the folder of Delta's jars if it lies there, and else from the cache."""
    folder = _local_folder(local)
    if folder and (jars := sorted(folder.resolve().glob("postgresql*.jar"))):
        return jars[-1]
    return _cached("PostgreSQL's driver", [POSTGRESQL])[0]


def _local_folder(local: Path | None) -> Path | None:
    if local is None and os.environ.get("ASSAY_JARS"):
        return Path(os.environ["ASSAY_JARS"])
    return local


def _cached(what: str, coordinates: Sequence[str]) -> list[Path]:
    artifacts = [coordinate.split(":") for coordinate in coordinates]
    jars = [cache() / "jars" / f"{name}-{version}.jar" for _, name, version in artifacts]
    if not all(jar.exists() for jar in jars):
        _fetch(artifacts, jars)
    if not all(jar.exists() for jar in jars):
        raise UnavailableError(
            f"{what} could not be fetched from Maven's central repository.",
            f"Check the network. On a closed one, {_LOCAL_JARS}{', '.join(coordinates)}.",
        )
    return jars


def _fetch(artifacts: list[list[str]], jars: list[Path]) -> None:
    """Leaves all of the jars, or none."""
    folder = jars[0].parent
    folder.mkdir(parents=True, exist_ok=True)
    wanted = "".join(
        f'<dependency org="{group}" name="{name}" rev="{version}"/>' for group, name, version in artifacts
    )
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        work = Path(scratch)
        (work / "settings.xml").write_text(_SETTINGS)
        (work / "ivy.xml").write_text(
            '<ivy-module version="2.0"><info organisation="assay" module="jars"/>'
            f"<dependencies>{wanted}</dependencies></ivy-module>"
        )
        ivy = next((spark_home() / "jars").glob("ivy-*.jar"))
        command = [java(), "-Dsun.net.client.defaultConnectTimeout=15000", "-jar", str(ivy)]
        command += ["-cache", "cache", "-settings", "settings.xml", "-ivy", "ivy.xml"]
        command += ["-retrieve", "[artifact]-[revision].[ext]"]
        subprocess.run(command, cwd=work, capture_output=True, check=False)
        if all((work / jar.name).exists() for jar in jars):
            for jar in jars:
                (work / jar.name).replace(jar)
