"""Finds Java, and the jars for Delta, PostgreSQL and S3. Each is fetched once, when it is first needed."""

import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from resources.errors import UnavailableError
from resources.maven import Jar, Maven, pinned

_CENTRAL = Maven()
_MOST_NAMED = 8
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


def delta_jars(local: Path | None = None, maven: Maven = _CENTRAL) -> list[Path]:
    """From the folder `local`, else from the one in ASSAY_JARS, else from the cache."""
    folder = _local_folder(local)
    if folder is None:
        return _cached("Delta's jars", pinned("delta"), maven)
    jars = sorted(folder.resolve().glob("*.jar"))
    if not any("delta-spark" in jar.name for jar in jars):
        remedy = f"Put them there: {_LOCAL_JARS}{_listed(pinned('delta'))}."
        raise UnavailableError(f"{folder} holds no delta-spark jar.", remedy)
    return jars


def postgresql_jar(local: Path | None = None, maven: Maven = _CENTRAL) -> Path:
    """From the folder of Delta's jars if it lies there, and else from the cache."""
    folder = _local_folder(local)
    if folder and (jars := sorted(folder.resolve().glob("postgresql*.jar"))):
        return jars[-1]
    return _cached("PostgreSQL's driver", pinned("postgresql"), maven)[0]


def s3_jars(maven: Maven = _CENTRAL) -> list[Path]:
    """For a Spark that has none. Those in the folder of Delta's jars are on its class path already."""
    return _cached("The jars for S3", pinned("s3"), maven)


def _local_folder(local: Path | None) -> Path | None:
    if local is None and os.environ.get("ASSAY_JARS"):
        return Path(os.environ["ASSAY_JARS"])
    return local


def _cached(what: str, jars: Sequence[Jar], maven: Maven) -> list[Path]:
    folder = cache() / "jars"
    missing = [jar for jar in jars if not jar.is_in(folder)]
    ivy = next((spark_home() / "jars").glob("ivy-*.jar"))
    if missing and not maven.fetch(missing, folder, [java(), "-jar", str(ivy)]):
        source = "the mirror in engine.maven" if maven.mirror else "Maven's central repository"
        raise UnavailableError(
            f"{what} could not be fetched from {source}.",
            f"Check the network and engine.maven. On a closed network, {_LOCAL_JARS}{_listed(jars)}.",
        )
    return [folder / jar.file_name for jar in jars]


def _listed(jars: Sequence[Jar]) -> str:
    if len(jars) > _MOST_NAMED:
        return f"Delta's and the {len(jars)} others that {Path(__file__).with_name('jars.txt')} lists"
    return ", ".join(jar.coordinate for jar in jars)
