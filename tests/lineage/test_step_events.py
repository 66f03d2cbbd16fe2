"""Steps that end badly, and lineage that needs no table."""

import pytest
from openpyxl import Workbook

from medallion_assets.pipelines.kinds import pipeline_of
from medallion_assets.pipelines.lineage.column_lineage import report_origins
from medallion_assets.pipelines.lineage.event_sender import EventSender
from medallion_assets.pipelines.lineage.job_datasets import TableDatasets
from medallion_assets.pipelines.lineage.step_events import StepEvents
from resources import clock
from resources.errors import UnavailableError
from tests.lineage.receiver import ends

BRONZE = "main.default.loans_bronze"
GOLD = "main.default.totals_gold"


@pytest.fixture
def project(lake, receiver):
    lake.write("assay.yaml", {"openlineage": {"url": receiver.url}})
    lake.bronze("loans", {"id": "string", "amount": "int"})
    measures = {
        "owed": "sum(l.amount)",
        "loans": "count(*)",
        "debtors": "count(DISTINCT l.id)",
        "mean": {"ratio": ["owed", "loans"]},
    }
    lake.gold("totals", "loans_bronze AS l", measures, dimensions=["l.amount"])
    lake.product("debts", "totals")
    return lake


def events_of(workspace):
    sender = EventSender(workspace.project.settings.openlineage)
    return StepEvents(workspace, sender, "pipeline"), sender


@pytest.mark.parametrize(
    ("error", "ending"),
    [(KeyboardInterrupt(), "ABORT"), (UnavailableError("row zq1"), "FAIL"), (KeyError("row zq1"), "FAIL")],
)
def test_a_step_that_raises_ends_its_run_without_the_errors_text(project, receiver, error, ending):
    workspace = project.workspace
    events, sender = events_of(workspace)

    with pytest.raises(type(error)), events.building(pipeline_of(workspace, BRONZE)):
        raise error
    with pytest.raises(type(error)), events.certifying(workspace.project.products["debts"]):
        raise error

    assert sender.finish() is None
    sent = receiver.take()
    assert [event["eventType"] for event in ends(sent).values()] == [ending, ending]
    assert "zq1" not in str(sent)


def test_a_build_that_cannot_be_described_completes_with_a_warning(project, receiver, monkeypatch):
    workspace = project.workspace
    events, sender = events_of(workspace)
    pipeline = pipeline_of(workspace, BRONZE)
    monkeypatch.setattr(TableDatasets, "described_outputs", lambda *_: int("zq1"))

    with events.building(pipeline) as result:
        result.evidence = pipeline.evidence(clock.now())

    assert f"{BRONZE} could not be described (ValueError)." in sender.finish()
    assert ends(receiver.take())["loans_bronze"]["eventType"] == "COMPLETE"


def test_a_templates_cell_comes_from_the_columns_that_add_up_to_it(project):
    Workbook().save(project.root / "form.xlsx")
    names = ("owed", "mean", "debtors")
    cells = {f"Sheet!A{row}": {"measure": name} for row, name in enumerate(names, start=1)}
    project.product("debts", "totals", consumer={"template": {"file": "form.xlsx", "cells": cells}})

    assert report_origins(pipeline_of(project.workspace, "debts").report, "all") == {
        "Sheet!A1": {(GOLD, "owed")},
        "Sheet!A2": {(GOLD, "owed"), (GOLD, "loans")},
        "Sheet!A3": set(),
    }
