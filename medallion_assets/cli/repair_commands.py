"""The commands doctor and repair."""

from typing import TYPE_CHECKING

import typer

from medallion_assets.cli.console import HERE, Directory, Json, open_workspace, out, print_json

if TYPE_CHECKING:
    from medallion_assets.assurance.doctor.diagnoses import Diagnosis

_JSON_KEYS = ("subject", "state", "finding", "remedy")


def doctor(directory: Directory = HERE, as_json: Json = False) -> None:
    """Check this machine and the project's stored state, and name each remedy. It changes nothing."""
    from certification.values import quantity
    from medallion_assets.assurance.doctor.checkup import check_up

    found = []
    for diagnosis in check_up(None if directory == HERE else directory):
        found.append(diagnosis)
        if not as_json:
            _print_diagnosis(diagnosis)
    if as_json:
        print_json({"checks": [{key: getattr(each, key) for key in _JSON_KEYS} for each in found]})
    else:
        states = [diagnosis.state for diagnosis in found]
        problems = quantity(states.count("problem"), "problem")
        out.print(f"\n{problems}, {quantity(states.count('warning'), 'warning')}.")
    raise typer.Exit(max(diagnosis.exit_code for diagnosis in found))


def repair(directory: Directory = HERE, as_json: Json = False) -> None:
    """Make damaged ops tables readable, and put lost receipts back. Nothing is deleted."""
    from medallion_assets.pipelines.writers import ops_repair

    repairs = ops_repair.repair(open_workspace(directory))
    if as_json:
        print_json({"repairs": repairs})
    elif repairs:
        out.print("\n".join([*repairs, "Next: assay run"]))
    else:
        out.print("There is nothing that this command can mend. `assay doctor` checks the rest.")


def _print_diagnosis(diagnosis: "Diagnosis") -> None:
    first, *more = f"{diagnosis.subject}: {diagnosis.finding}".split("\n")
    out.print(f"{diagnosis.state:<9}{first}")
    for line in filter(None, [*more, diagnosis.remedy]):
        out.print(f"{'':<9}{line}")
