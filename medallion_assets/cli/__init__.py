"""The assay command. Each command imports what it needs when it runs."""

import os
import sys
import warnings
from collections.abc import Sequence

import typer

from medallion_assets.cli import (
    agent,
    decisions,
    deliveries,
    governance,
    incident,
    init,
    project,
    run,
    startup,
    status,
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
    "Start": (run.demo, init.init, project.validate),
    "Load": (run.run, status.status, project.query, project.ui),
    "Certify": (
        run.certify,
        decisions.explain,
        decisions.history,
        decisions.diff,
        decisions.verify,
        agent.mcp,
    ),
    "Govern": (
        governance.register,
        governance.keygen,
        governance.approve,
        governance.exception,
        governance.revoke,
    ),
}
for _panel, _commands in _PANELS.items():
    for _command in _commands:
        app.command(rich_help_panel=_panel)(_command)
app.add_typer(deliveries.files, name="files", rich_help_panel="Load")
app.add_typer(deliveries.quarantine, name="quarantine", rich_help_panel="Load")
app.add_typer(incident.incident, name="incident", rich_help_panel="Govern")


def main(arguments: Sequence[str] | None = None) -> None:
    if arguments is None:
        startup.trim(sys.argv[1:])
    words = list(sys.argv[1:] if arguments is None else arguments)
    if "--verbose" in words:
        words.remove("--verbose")
        os.environ["ASSAY_VERBOSE"] = "1"
    else:
        warnings.simplefilter("ignore")
    if words[:1] == ["-C"] and len(words) > 2:
        words = [*words[2:], *words[:2]]
    try:
        app(deliveries.with_default_command(words), prog_name="assay")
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
