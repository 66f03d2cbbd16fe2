"""An auditor's questions, asked of the decisions that the release took."""

import csv
import io
import re
import zipfile
from decimal import Decimal

import pytest

from tests.release import steps

pytestmark = pytest.mark.spark

PRODUCT = "deposits_report"
LAST = ("--decision", "5")


def answer(journal, *words):
    said = journal.lake.assay(*words, "--json")
    assert said.code == 0, said.out + said.err
    return said.json


def test_an_old_figure_is_read_traced_and_compared(journal):
    query = "SELECT sum(balance) AS balance FROM deposits_gold"
    [then] = answer(journal, "query", query, "--product", PRODUCT, *LAST)
    [now] = answer(journal, "query", query)
    assert then != now

    traced = answer(journal, "trace", PRODUCT, "--measure", "balance", *LAST)
    assert sum(Decimal(row["contribution"]) for row in traced["rows"]) == Decimal(then["balance"])
    assert steps.NEW_FILE not in {row["file"] for row in traced["rows"]}

    diff = answer(journal, "diff", PRODUCT, "--figures", "--from", "5")
    moved = sum(Decimal(each["difference"]) for each in diff["figures"] if each["measure"] == "balance")
    assert moved == Decimal(now["balance"]) - Decimal(then["balance"])
    assert [cause["file"] for cause in diff["causes"]] == [steps.NEW_FILE]


def test_an_old_decision_exports_with_its_source_files(journal, tmp_path):
    said = journal.lake.assay("export", PRODUCT, *LAST, "--out", tmp_path / "old.zip")
    # The release's host key is not kept, so the export is signed by another host than the decision.
    hosts = re.findall(r"ed25519:\w+", said.err)
    answer(journal, "verify", tmp_path / "old.zip", *(f"--host={host}" for host in hosts))
    with zipfile.ZipFile(tmp_path / "old.zip") as archive:
        sources = csv.DictReader(io.StringIO(archive.read("source-files.csv").decode("utf-8-sig")))
    files = {row["file"] for row in sources}
    assert files
    assert steps.NEW_FILE not in files
