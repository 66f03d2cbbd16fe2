"""A pytest plugin for mutmut's runs, which makes a mutant die early.

Nearly every test reaches nearly every function. But the mutants of one function follow each other, and mostly
die of the same few tests. So the tests that killed last run first.
"""

from pathlib import Path

# In mutmut's folder, the latest first. Each mutant has a process of its own, so this can't be a variable.
KILLERS = Path("killers.txt")


def _killers() -> list[str]:
    if not KILLERS.exists():
        return []
    return KILLERS.read_text("utf-8").splitlines()


def pytest_collection_modifyitems(items):
    places = {test: place for place, test in enumerate(_killers())}
    items.sort(key=lambda item: places.get(item.nodeid, len(places)))


def pytest_runtest_logreport(report):
    if report.failed:
        KILLERS.write_text("\n".join(dict.fromkeys([report.nodeid, *_killers()])), "utf-8")
