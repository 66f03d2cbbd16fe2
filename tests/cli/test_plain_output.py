"""What a run prints and shows when there is nothing to load. None of this starts Spark."""

import json

import pytest
from dagster import DagsterEventType, DagsterInstance

from medallion_assets.graph.home import dagster_home
from tests.processes import command

# It clears the screen, sets the window's title, turns the line around, and is a link and a picture.
NAME = "\x1b[2J\x1b]0;x\x07\u202e[approve](evil) <img src=x> *now*.pdf"
CONTROLS = "\x1b\x07\u202e"


@pytest.fixture
def waiting(lake):
    lake.bronze("a", {"id": "int", "amount": "decimal(18,2)"})
    lake.silver("a")
    lake.gold("a", "a_silver", {"total": "sum(amount)"})
    lake.product("p", "a")
    (lake.root / "landing" / "a").mkdir(parents=True)
    return lake


def is_text(shown):
    return not set(CONTROLS) & set(shown)


@pytest.mark.process
def test_a_dataset_that_waits_for_its_first_file_gets_one_line_and_dagster_logs_none(waiting):
    said = command("run", "-C", waiting.root)

    assert [line.split(None, 1) for line in said.stderr.splitlines() if line] == [
        ["main.default.a_bronze", "waiting for its first delivery"],
        ["main.default.a_silver", "skipped, because an input is not ready"],
        ["main.default.a_gold", "skipped, because an input is not ready"],
        ["report.p", "skipped, because an input is not ready"],
    ]
    assert "dagster" not in said.stdout.lower()


@pytest.mark.project
def test_escapes_and_markdown_in_a_rejected_files_name_stay_text(waiting):
    lake = waiting
    lake.write("governance/owners.yaml", {"default": {"file": "alerts.jsonl"}})
    lake.assay("register")
    lake.land(f"a/{NAME}", "x")

    naming_it = [lake.assay(*words) for words in (["run"], ["certify"], ["files"], ["explain", "p"])]
    others = [lake.assay(*words) for words in (["status"], ["history", "p"], ["diff", "p"], ["verify"])]
    page = (lake.root / "reports" / "certificates" / "p.html").read_text()
    alerts = [json.loads(line)["text"] for line in (lake.root / "alerts.jsonl").read_text().splitlines()]
    naming_it.append(lake.assay("files", "withdraw", "a_bronze", NAME + "x", "--reason", "A test"))
    naming_it.append(lake.assay("files", "withdraw", "a_bronze", NAME, "--reason", "A test"))

    assert all("\\x1b[2J" in said.out + said.err for said in naming_it)
    assert all(is_text(said.out + said.err) for said in (*naming_it, *others))
    for shown in (page, "".join(alerts)):
        assert "\\x1b[2J" in shown
        assert is_text(shown)
    assert "<img src=x>" not in page

    texts = list(markdown_in_dagster(lake))
    assert any("[approve](evil)" in text for text in texts)
    for text in texts:
        assert is_text(text)
        assert all(line.startswith("    ") for line in text.splitlines() if "approve]" in line)


def markdown_in_dagster(lake):
    """The descriptions and the Markdown values of the checks' results."""
    with DagsterInstance.local_temp(str(dagster_home(lake.root))) as instance:
        for run in instance.get_runs():
            for entry in instance.all_logs(run.run_id, DagsterEventType.ASSET_CHECK_EVALUATION):
                result = entry.dagster_event.event_specific_data
                yield result.description or ""
                yield from (value.md_str for value in result.metadata.values() if hasattr(value, "md_str"))
