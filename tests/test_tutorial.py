"""Follows docs/tutorial.md: saves its files and runs its commands, in the page's order."""

import re
import shlex
from pathlib import Path

import pytest

from tests.lake import assay

pytestmark = pytest.mark.spark
PAGE = Path(__file__).parents[1] / "docs" / "tutorial.md"
# A block that is no list of commands is a file, which the line above it names.
BLOCK = re.compile(r"(?:`(?P<file>[^`\n]+)`:\n\n)?^```(?P<language>\w+)\n(?P<text>.*?)^```$", re.M | re.S)


def follow(page, monkeypatch):
    """Gives each command's name with what it said."""
    said = None
    for block in BLOCK.finditer(page):
        if block["language"] != "sh":
            file = Path(block["file"])
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(block["text"], encoding="utf-8")
            continue
        for line in block["text"].splitlines():
            program, *words = shlex.split(line, comments=True)
            if program == "cd":
                monkeypatch.chdir(*words)
                continue
            assert program == "assay", line
            said = assay(*(said.out.split()[-1] if word == "BUNDLE" else word for word in words))
            status = re.search(r"# exits with (\d)", line)
            assert said.code == (int(status[1]) if status else 0), f"{line}\n{said.out}\n{said.err}"
            yield words[0], said


def test_the_tutorial_leads_from_a_csv_file_to_a_verified_t2_certificate(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("ASSAY_PROJECT", raising=False)
    steps = list(follow(PAGE.read_text(encoding="utf-8"), monkeypatch))
    last = {command: said.out for command, said in steps}

    first, bad, corrected = (said.out.split()[1:3] for command, said in steps if command == "run")
    assert (first, bad[1], corrected) == (["T2", "PASS"], "BLOCKED", ["T2", "PASS"])
    assert "75.O0" in last["quarantine"]
    assert [line.split() for line in last["query"].splitlines()[1:]] == [
        ["north", "1610.50", "2"],
        ["south", "4664.50", "3"],
    ]
    assert len(assay("history", "--json").json["decisions"]) == 3
    assert "balances_report was T2 PASS" in last["verify"]
    assert Path("reports/balances.xlsx").is_file()
    assert Path("reports/certificates/balances_report.html").is_file()
