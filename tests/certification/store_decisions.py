"""Stores the decision of each scenario that has none yet: python -m tests.certification.store_decisions

A stored decision is never written again. While an evaluator is not released, delete its file to renew it.
"""

import json
from functools import cache
from pathlib import Path

from tests.certification.scenarios import SCENARIOS, host_of, in_words

FOLDER = Path(__file__).parent / "decisions"


def path_of(version: str) -> Path:
    return FOLDER / f"evaluator-{version}.json"


@cache
def stored(version: str) -> dict[str, list[str]]:
    if not path_of(version).exists():
        return {}
    return json.loads(path_of(version).read_text("utf-8"))


if __name__ == "__main__":
    for version, scenarios in SCENARIOS.items():
        decisions = {name: in_words(host_of(version, name).decide()) for name in scenarios}
        path_of(version).write_text(json.dumps(decisions | stored(version), indent=1) + "\n", "utf-8")
