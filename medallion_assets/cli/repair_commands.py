"""The commands doctor and repair."""

from dataclasses import asdict

import typer

from medallion_assets.cli.console import HERE, Directory, Json, open_workspace, out, print_json


def doctor(directory: Directory = HERE, as_json: Json = False) -> None:
    """Check this machine and the project's stored state, and name each remedy. It changes nothing."""
    from medallion_assets.cli.checkup import check_up

    checks = []
    for check in check_up(directory):
        checks.append(check)
        if not as_json:
            out.print(f"{check.state:<8}{check.subject}: {check.finding}")
            if check.remedy:
                out.print(f"{'':<8}{check.remedy}")
    problems = [check for check in checks if check.state == "problem"]
    if as_json:
        fields = ("subject", "state", "finding", "remedy")
        print_json({"checks": [{name: asdict(check)[name] for name in fields} for check in checks]})
    else:
        from certification.values import quantity

        warnings = sum(check.state == "warning" for check in checks)
        out.print(f"\n{quantity(len(problems), 'problem')}, {quantity(warnings, 'warning')}.")
    raise typer.Exit(max((check.exit_code for check in problems), default=0))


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
