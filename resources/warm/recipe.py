"""`Recipe`: all that goes into an engine when it starts, and that can't be changed afterwards."""

import hashlib
import json
import os
import re
import shutil
import site
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from resources.revision import running_code

# They go before the project's own settings, since every user of the machine can reach loopback.
_CLOSED_TO_OTHERS = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    # For the ports of the driver and the block manager. Local Spark makes up a secret for them.
    "spark.authenticate": "true",
    "spark.ui.enabled": "false",
}
# Spark remembers finished work for its UI, even where there is none.
_SHORT_MEMORY = {
    "spark.ui.retainedJobs": "50",
    "spark.ui.retainedStages": "50",
    "spark.ui.retainedTasks": "1000",
    "spark.sql.ui.retainedExecutions": "20",
}
_READ_BY_SPARK = re.compile(
    r"(_?JAVA|JDK|SPARK|PYSPARK|HADOOP|AWS|KRB5|LD_|LC_|PYTHON(PATH|HOME|HASHSEED|UTF8)$).*|CLASSPATH|LANG|TZ"
)
# They differ from one terminal to the next, and change no result.
_PASSED_ON = ("PATH", "HOME", "USER", "LOGNAME", "TMPDIR", "PYTHONDONTWRITEBYTECODE")
_ASSAYS_FOLDER = str(Path(__file__).resolve().parents[2])


@dataclass(frozen=True)
class Recipe:
    settings: Mapping[str, str]
    python: str
    """The Python of Spark's tasks."""
    drivers: tuple[Path, ...] = ()
    """The jars that runs will add. A JVM can't forget a class."""

    @property
    def engine_settings(self) -> dict[str, str]:
        return {**_SHORT_MEMORY, **self.settings, **_CLOSED_TO_OTHERS}

    @property
    def environment(self) -> dict[str, str]:
        """Without the passwords and passphrases of the command that happened to start the engine."""
        return {name: os.environ[name] for name in _PASSED_ON if name in os.environ} | _spark_variables()

    @property
    def working_folder(self) -> Path | None:
        """The current one, if a setting names a file from there."""
        if all(path.is_absolute() for path in self._named_paths()):
            return None
        return Path.cwd()

    def digest(self) -> str:
        """An engine with another digest may give other results than a Spark that started now."""
        files = [path for path in self._named_paths() if path.is_file()]
        # A folder of packages changes when one is installed or removed.
        files += [*self.drivers, *map(Path, site.getsitepackages()), *_java()]
        if folder := os.environ.get("SPARK_CONF_DIR"):
            files += sorted(Path(folder).glob("*"))
        parts = [
            self.engine_settings,
            _spark_variables(),
            [self.python, sys.executable, running_code(), str(self.working_folder)],
            [_version_of(file) for file in files],
        ]
        return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()

    def _named_paths(self) -> list[Path]:
        paths = []
        for value in self.settings.values():
            for word in re.split("[,:= ]", value) + re.split("[,:]", value):
                path = Path(word.removesuffix("*"))
                if re.search("[./]", word) and os.path.exists(path):  # noqa: PTH110 - it never raises
                    paths += sorted(path.glob("*.jar")) if word.endswith("*") else [path]
        return paths


def _spark_variables() -> dict[str, str]:
    variables = {name: value for name, value in os.environ.items() if _READ_BY_SPARK.fullmatch(name)}
    # The engine has another working folder, and must import this very Assay.
    folders = [] if _ASSAYS_FOLDER in site.getsitepackages() else [_ASSAYS_FOLDER]
    for folder in variables.get("PYTHONPATH", "").split(os.pathsep):
        if folder:
            folders.append(str(Path(folder).resolve()))
    variables["PYTHONPATH"] = os.pathsep.join(dict.fromkeys(folders))
    return variables


def _java() -> Iterable[Path]:
    home = os.environ.get("JAVA_HOME")
    found = shutil.which("java", path=str(Path(home, "bin")) if home else None)
    return [Path(found).resolve()] if found else []


def _version_of(file: Path) -> str:
    try:
        stat = file.stat()
    except OSError:
        return f"{file} is missing"
    return f"{file} {stat.st_size} {stat.st_mtime_ns}"
