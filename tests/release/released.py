"""The project that a release made, and the ways to read it. `make_fixture.py` says what it holds."""

import json
import tarfile
from datetime import date
from decimal import Decimal
from functools import cache
from pathlib import Path

import pyarrow as pa
import yaml
from deltalake import DeltaTable

from medallion_assets.contracts import load_project

FOLDER = Path(__file__).parent / "format-1"
ARCHIVE = "projects.tar.gz"
VIEW = "main.bank.channels_gold"
VERDICTS = {"deposits_report": "T3 PASS", "payments_report": "T2 CONDITIONAL"}
KEY_VARIABLES = ("ASSAY_KEY", "ASSAY_HOST_KEY", "ASSAY_TRUST_ROOT")


@cache
def contents():
    """What the release itself read from the project."""
    return json.loads((FOLDER / "contents.json").read_text(encoding="utf-8"))


@cache
def pins(name):
    return yaml.safe_load((FOLDER / f"{name}.yaml").read_text(encoding="utf-8"))


def archived_files(archive=FOLDER / ARCHIVE):
    with tarfile.open(archive) as tar:
        return {entry.name: tar.extractfile(entry).read() for entry in tar}


def unpack(folder, archive=FOLDER / ARCHIVE):
    """Writes `project` and `demo`. Files get today's time, since Delta cleans up logs by their age."""
    for name, content in archived_files(archive).items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    return folder


def delta_tables(root):
    """Each table's folder, by the name that a query gives it."""
    lakehouse = root / "lakehouse"
    folders = sorted(log.parent for log in lakehouse.rglob("_delta_log"))
    return {".".join(folder.relative_to(lakehouse).parts).removeprefix("_"): folder for folder in folders}


def delta_rows(root, name):
    """Read by deltalake, with values as `assay query --json` gives them."""
    rows = pa.table(DeltaTable(delta_tables(root)[name]).scan()).to_pylist()
    return [{column: _as_json(value) for column, value in row.items()} for row in rows]


def _as_json(value):
    if isinstance(value, Decimal):
        return format(value, "f")
    if isinstance(value, date):
        return value.isoformat()
    return value


def query(lake, name):
    said = lake.assay("query", f"SELECT * FROM {name}", "--json")
    assert said.code == 0, said.err
    return said.json


def definition_hashes(root):
    return {name: dataset.definition for name, dataset in load_project(root).datasets.items()}


def history(lake):
    """Each decision, without the parts that depend on today's date or on the project's folder."""
    said = lake.assay("history", "--json")
    assert said.code == 0, said.err
    decisions = said.json["decisions"]
    for decision in decisions:
        del decision["verdict"], decision["bundle"]
        for gate in decision["gates"]:
            del gate["verdict"]
    return decisions
