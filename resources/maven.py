"""Fetches pinned jars from a Maven repository, with the Ivy that Spark ships."""

import hashlib
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit
from xml.sax.saxutils import quoteattr

from resources.errors import UnavailableError


class Jar(NamedTuple):
    coordinate: str
    sha256: str

    @property
    def file_name(self) -> str:
        _, name, version = self.coordinate.split(":")
        return f"{name}-{version}.jar"

    def is_in(self, folder: Path) -> bool:
        """Whether the folder holds these very bytes."""
        file = folder / self.file_name
        return file.is_file() and hashlib.sha256(file.read_bytes()).hexdigest() == self.sha256


@cache
def pinned(purpose: str) -> list[Jar]:
    """Those that `jars.txt` lists for `delta`, `postgresql` or `s3`."""
    lines = Path(__file__).with_name("jars.txt").read_text(encoding="ascii").splitlines()
    return [Jar(*line.split()[1:]) for line in lines if line.startswith(f"{purpose} ")]


@dataclass(frozen=True)
class Maven:
    """By default Maven's central repository, reached directly."""

    mirror: str | None = None
    proxy: str | None = None

    def fetch(self, jars: Sequence[Jar], folder: Path, ivy: Sequence[str]) -> bool:
        """Leaves all of the jars in the folder, or none. `ivy` is Java and its arguments that start Ivy."""
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            work = Path(scratch)
            (work / "settings.xml").write_text(self._settings())
            (work / "ivy.xml").write_text(_module(jars))
            java, *arguments = ivy
            command = [java, *self._properties(), *arguments, "-cache", "cache", "-settings", "settings.xml"]
            command += ["-ivy", "ivy.xml", "-retrieve", "[artifact]-[revision].[ext]"]
            subprocess.run(command, cwd=work, capture_output=True, check=False)
            if not all((work / jar.file_name).exists() for jar in jars):
                return False
            for jar in jars:
                if not jar.is_in(work):
                    raise UnavailableError(
                        f"The {jar.file_name} that was fetched lacks its pinned SHA-256, {jar.sha256}.",
                        "It was dropped. Tell whoever runs the Maven mirror or the proxy.",
                    )
            for jar in jars:
                (work / jar.file_name).replace(folder / jar.file_name)
        return True

    def _settings(self) -> str:
        root = f"root={quoteattr(self.mirror)}" if self.mirror else ""
        resolver = f'<ibiblio name="central" m2compatible="true" usepoms="false" {root}/>'
        default = '<settings defaultResolver="central"/>'
        return f"<ivysettings>{default}<resolvers>{resolver}</resolvers></ivysettings>"

    def _properties(self) -> list[str]:
        properties = ["-Dsun.net.client.defaultConnectTimeout=15000"]
        if self.proxy:
            proxy = urlsplit(self.proxy)
            for scheme in ("http", "https"):
                properties += [f"-D{scheme}.proxyHost={proxy.hostname}", f"-D{scheme}.proxyPort={proxy.port}"]
            properties.append("-Dhttp.nonProxyHosts=")
        return properties


def _module(jars: Sequence[Jar]) -> str:
    coordinates = [jar.coordinate.split(":") for jar in jars]
    wanted = "".join(
        f'<dependency org="{group}" name="{name}" rev="{rev}"/>' for group, name, rev in coordinates
    )
    return (
        '<ivy-module version="2.0"><info organisation="assay" module="jars"/>'
        f"<dependencies>{wanted}</dependencies></ivy-module>"
    )
