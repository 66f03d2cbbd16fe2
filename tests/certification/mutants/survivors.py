"""Holds the survivors of `mutmut run` against equivalents.toml. `make mutants` runs both."""

import sys
import tomllib
from collections import Counter
from pathlib import Path
from typing import NamedTuple

EQUIVALENTS = Path(__file__).with_name("equivalents.toml")


class Mutant(NamedTuple):
    """Named by what it changes, since mutmut's numbers shift with each edit to a function."""

    function: str
    change: str


def mutant_of(name: str, diff: str) -> Mutant:
    """From a name such as `certification.evaluator.case.xǁCaseǁowner__mutmut_3`, and its unified diff."""
    module, _, mangled = name.removeprefix("certification.evaluator.").rpartition(".")
    function = mangled.partition("__mutmut_")[0][len("x_") :].replace("ǁ", ".")
    lines = diff.splitlines()[2:]
    added = [line[1:].strip() for line in lines if line.startswith("+")]
    removed = [line[1:].strip() for line in lines if line.startswith("-")]
    return Mutant(f"{module}.{function}", " ".join(added) or f"without {' '.join(removed)}")


def explained(text: str) -> list[Mutant]:
    entries = tomllib.loads(text).get("equivalent", [])
    return [
        Mutant(entry["function"], change)
        for entry in entries
        for change in entry["changes"]
        if entry["reason"].strip()
    ]


def complaints(survivors: list[Mutant], listed: list[Mutant]) -> list[str]:
    """They are counted, so that one entry can't excuse a second mutant that reads alike."""
    unexplained = Counter(survivors) - Counter(listed)
    stale = Counter(listed) - Counter(survivors)
    return [
        *(f"Survives in {each.function}: {each.change}" for each in unexplained.elements()),
        *(f"Listed, but no survivor, in {each.function}: {each.change}" for each in stale.elements()),
    ]


def main() -> int:
    # Only `make mutants` installs mutmut, and the rest of this file is tested without it.
    from mutmut.mutation.data import SourceFileMutationData
    from mutmut.mutation.diff_apply import get_diff_for_mutant
    from mutmut.stats import status_by_exit_code
    from mutmut.utils.file_utils import walk_mutatable_files

    statuses = Counter()
    survivors = []
    for path in sorted(walk_mutatable_files()):
        results = SourceFileMutationData(path=path)
        results.load()
        for name, exit_code in results.exit_code_by_key.items():
            status = status_by_exit_code[exit_code]
            statuses[status] += 1
            # One that timed out, or that no test reached, was not seen to die.
            if status != "killed":
                survivors.append(mutant_of(name, get_diff_for_mutant(name, path=path)))

    counts = ", ".join(f"{count:,} {status}" for status, count in statuses.most_common())
    print(f"{statuses.total():,} mutants: {counts}.")
    if problems := complaints(survivors, explained(EQUIVALENTS.read_text("utf-8"))):
        print(*problems, sep="\n")
        print(f"Kill each survivor with a test, or say in {EQUIVALENTS} why none can. Delete stale entries.")
        return 1
    print("Each survivor is explained.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
