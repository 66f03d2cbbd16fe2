"""A project in a temporary folder, and the ways in which tests run it, read it and damage it."""

import io
import json
import os
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from textwrap import dedent

import pyarrow as pa
import pytest
import yaml

from medallion_assets.cli import main
from medallion_assets.lakehouse.workspace import Workspace
from medallion_assets.pipelines.kinds import pipeline_of
from resources import clock
from resources.engine import Engine
from resources.errors import AssayError
from resources.locations import Location
from resources.repository.delta import DeltaRepository
from resources.repository.delta_log import open_delta
from resources.spark import SparkOptions


def samples():
    if not os.environ.get("ASSAY_SAMPLES"):
        pytest.skip("ASSAY_SAMPLES does not name the folder of public sample files")
    return Path(os.environ["ASSAY_SAMPLES"])


def on_disk(location):
    """For a test that goes behind Assay's back."""
    return Path(str(location))


def delta_table(path):
    return DeltaRepository(Location.of(path), Engine(SparkOptions()))


@dataclass
class Said:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def decisions(self):
        return {each["product"]: each for each in self.json["decisions"]}

    @property
    def verdicts(self):
        return {name: f"{each['tier']} {each['verdict']}" for name, each in self.decisions.items()}


def assay(*words):
    """The command, in this process, so that all tests share one Spark session."""
    with (
        redirect_stdout(io.StringIO()) as out,
        redirect_stderr(io.StringIO()) as err,
        pytest.raises(SystemExit) as end,
    ):
        main([str(word) for word in words])
    return Said(end.value.code, out.getvalue(), err.getvalue())


class Lake:
    def __init__(self, root):
        self.root = Path(root)
        (self.root / "datasets").mkdir(parents=True, exist_ok=True)

    def write(self, name, content):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, dict):
            content = yaml.safe_dump(content, sort_keys=False)
        path.write_bytes(content if isinstance(content, bytes) else dedent(content).encode())
        return path

    def edit(self, name, old, new):
        text = (self.root / name).read_text()
        assert old in text
        (self.root / name).write_text(text.replace(old, new))

    def land(self, name, lines):
        """` / ` separates lines."""
        return self.write(f"landing/{name}", (lines.replace(" / ", "\n") + "\n").encode())

    def bronze(self, name, columns, **contract):
        source = {"source_id": name, "landing_path": f"landing/{name}", "columns": columns} | contract
        self.write(f"datasets/{name}_bronze.yaml", {"contract": source, "target": {"stage": "bronze"}})

    def silver(self, name, source=None, contract=None, **target):
        table = {
            "format": "table",
            "table_options": {"source_table": f"main.default.{source or name}_bronze"},
        }
        document = {
            "contract": table | (contract or {}),
            "target": {"stage": "silver", "dataset_name": name} | target,
        }
        self.write(f"datasets/{name}_silver.yaml", document)

    def gold(self, name, source, measures, **spec):
        listed = [
            {"name": key} | (sql if isinstance(sql, dict) else {"expression": sql})
            for key, sql in measures.items()
        ]
        document = {"name": name, "source_table": f"main.default.{source}", "measures": listed} | spec
        self.write(f"datasets/{name}_gold.yaml", {"semantic_spec": document})

    def product(self, name, mart, path="reports/r.xlsx", consumer=None, **more):
        facts = {
            "product": name,
            "purpose": "A test",
            "owner": "team:tests",
            "mart": f"main.default.{mart}_gold",
        }
        self.write(f"products/{name}.yaml", facts | {"consumer": {"path": path} | (consumer or {})} | more)

    @property
    def workspace(self):
        return Workspace.open(self.root)

    def assay(self, *words):
        return assay(*words, "-C", self.root)

    def run(self, *selection, rebuild=False):
        """Without Dagster. Gives each table's outcome or error, by its short name."""
        workspace, outcomes = self.workspace, {}
        project, chosen = workspace.project, workspace.project.select(selection)
        for name in (*project.datasets, *project.products):
            try:
                if name in chosen:
                    outcomes[name.rpartition(".")[2]] = pipeline_of(workspace, name).run(rebuild=rebuild)
            except AssayError as error:
                outcomes[name.rpartition(".")[2]] = error
        return outcomes

    def build(self, *selection, rebuild=False):
        """A run in which everything must be built, and pass its gate."""
        outcomes = self.run(*selection, rebuild=rebuild)
        for name, outcome in outcomes.items():
            if isinstance(outcome, AssayError):
                raise outcome
            assert self.evidence(name).blockers == [], name
        return outcomes

    def evidence(self, name):
        workspace = self.workspace
        if name not in workspace.project.products:
            name = workspace.project.dataset(name).name
        return pipeline_of(workspace, name).evidence(clock.now())

    def failures(self, name):
        """What each control that does not pass observed."""
        return {
            control.check: control.observed for control in self.evidence(name).controls if not control.passed
        }

    def balance(self, name, of="rows"):
        found = self.evidence(name).balanced
        return {key: value for key, value in (found.balance if of == "rows" else found.amounts[of]) if value}

    def table(self, name):
        workspace = self.workspace
        dataset = workspace.project.dataset(name.removesuffix("_quarantine"))
        return workspace.quarantine(dataset) if name.endswith("_quarantine") else workspace.table(dataset)

    def folder(self, name):
        return on_disk(self.table(name).location)

    def version(self, name):
        return self.table(name).snapshot().pin

    def rows(self, name, columns):
        """Read by deltalake, as sorted tuples of text."""
        found = pa.table(open_delta(self.table(name).location).scan()).select(columns.split())
        return texts(row.values() for row in found.to_pylist())

    def tamper(self, name, change):
        """A write from outside Assay. `change` takes the rows as dicts, and edits them or gives others."""
        table = self.table(name)
        before = table.snapshot().arrow()
        rows = sorted(before.to_pylist(), key=repr)
        changed = change(rows)
        guarded = table.snapshot().properties.get("delta.appendOnly") == "true"
        table.set_properties({"delta.appendOnly": "false"} if guarded else {})
        table.overwrite_arrow(pa.Table.from_pylist(rows if changed is None else changed, before.schema))
        table.set_properties({"delta.appendOnly": "true"} if guarded else {})


def texts(rows):
    return sorted((tuple(None if value is None else str(value) for value in row) for row in rows), key=repr)


def table(text):
    """Rows as `a,b / c,d`, where nothing between commas is NULL."""
    return texts([field or None for field in line.split(",")] for line in text.split(" / ") if line)
