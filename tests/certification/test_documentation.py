import re
from pathlib import Path

from certification.evaluator import Code
from certification.records import TriggerKind
from tests.certification.simulator import default_policy

DOCS = Path(__file__).parents[2] / "docs"
MANUAL = (DOCS / "certification.md").read_text("utf-8")


def test_the_manual_lists_exactly_the_policys_checks_with_their_tiers():
    listed = dict(
        re.findall(r"^\| `([a-z_]+\.[a-z_]+)` \| (T\d) \| (?:product|[SIMCNLRB ]+) \|", MANUAL, re.MULTILINE)
    )
    assert listed == {name: rule.tier for name, rule in default_policy().checks.items()}


def test_the_manual_lists_exactly_the_finding_codes_with_their_verdicts():
    listed = dict(re.findall(r"^\| `([A-Z]+_[A-Z_]+)` \| ([A-Z_]+) \|", MANUAL, re.MULTILINE))
    assert listed == {name: code.verdict for name, code in Code.__members__.items()}


def test_the_manual_names_every_trigger():
    page = (DOCS / "continuous-assurance.md").read_text("utf-8")
    assert [kind for kind in TriggerKind if f"`{kind}`" not in page] == []


def test_no_two_codes_have_merged_into_one():
    assert len(Code) == len(Code.__members__)
