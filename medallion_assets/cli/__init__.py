"""The assay command. Each command imports what it needs when it runs."""

import os
import sys
from collections.abc import Sequence

import typer

from medallion_assets.cli import (
    agent_commands,
    decision_commands,
    delivery_commands,
    governance_commands,
    incident_commands,
    init_commands,
    project_commands,
    run_commands,
    status_commands,
)
from medallion_assets.cli.console import err, print_json
from resources.errors import AssayError, UnavailableError

app = typer.Typer(
    help="Load a bank's files into a Delta lakehouse under contracts, and certify each report edge by edge.",
    epilog="Commands take -C DIR for the project's folder, and --verbose for Spark's and Dagster's logs.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
_PANELS = {
    "Start": (run_commands.demo, init_commands.init, project_commands.validate),
    "Load": (run_commands.run, status_commands.status, project_commands.query, project_commands.ui),
    "Certify": (
        run_commands.certify,
        decision_commands.explain,
        decision_commands.history,
        decision_commands.diff,
        decision_commands.verify,
        agent_commands.mcp,
    ),
    "Govern": (
        governance_commands.register,
        governance_commands.keygen,
        governance_commands.approve,
        governance_commands.exception,
        governance_commands.revoke,
    ),
}
for _panel, _commands in _PANELS.items():
    for _command in _commands:
        app.command(rich_help_panel=_panel)(_command)
app.add_typer(delivery_commands.files, name="files", rich_help_panel="Load")
app.add_typer(delivery_commands.quarantine, name="quarantine", rich_help_panel="Load")
app.add_typer(incident_commands.incident, name="incident", rich_help_panel="Govern")


def main(arguments: Sequence[str] | None = None) -> None:
    words = list(sys.argv[1:] if arguments is None else arguments)
    if "--verbose" in words:
        words.remove("--verbose")
        os.environ["ASSAY_VERBOSE"] = "1"
    if words[:1] == ["-C"] and len(words) > 2:
        words = [*words[2:], *words[:2]]
    try:
        app(delivery_commands.with_default_command(words), prog_name="assay")
    except (AssayError, OSError) as error:
        if os.environ.get("ASSAY_VERBOSE"):
            err.print_exception()
        known = (
            error
            if isinstance(error, AssayError)
            else UnavailableError(f"{error}.", "Check the storage and its permissions.")
        )
        err.print(str(known))
        if "--json" in words:
            faults = [vars(fault) for fault in getattr(known, "faults", ())]
            print_json({"error": known.cause, "remedy": known.remedy, "faults": faults})
        sys.exit(known.exit_code)
