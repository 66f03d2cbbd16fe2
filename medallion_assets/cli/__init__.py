"""The assay command.

An expected failure ends with its cause, a remedy and its exit status, and never with a traceback. Each
command imports what it needs when it runs, so that `--help` and the short commands start quickly. The
docstring of a command is its help text.

It may import any package of Assay's, and reaches Dagster only through `graph`.
"""

import atexit
import gc
import os
import sys
from collections.abc import Callable, Sequence
from typing import NoReturn

import typer

from medallion_assets.cli import (
    adoption_commands,
    agent_commands,
    audit_commands,
    catalog_commands,
    decision_commands,
    delivery_commands,
    engine_commands,
    governance_commands,
    incident_commands,
    init_commands,
    maintenance_commands,
    period_commands,
    plan_commands,
    project_commands,
    removal_commands,
    repair_commands,
    run_commands,
    signoff_commands,
    status_commands,
)
from medallion_assets.cli.console import err, is_verbose, print_json
from resources.errors import AssayError, UnavailableError

_GROUPS_THAT_LIST = ("files", "quarantine")
_SUBCOMMANDS_AND_HELP = (
    "list",
    "replace",
    "withdraw",
    "approve",
    "adopt",
    "abandon",
    "replay",
    "dismiss",
    "--help",
    "-h",
)

app = typer.Typer(
    help="Load a bank's files into a Delta lakehouse under contracts, and certify each report edge by edge.",
    epilog="Commands take -C DIR for the project's folder, and --verbose for Spark's and Dagster's logs.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
_PANELS: dict[str, Sequence[Callable[..., None]]] = {
    "Start": (run_commands.demo, init_commands.init, project_commands.validate, plan_commands.plan),
    "Load": (run_commands.run, status_commands.status, project_commands.query, project_commands.ui),
    "Certify": (
        run_commands.certify,
        decision_commands.explain,
        decision_commands.history,
        decision_commands.diff,
        decision_commands.verify,
        agent_commands.mcp,
    ),
    "Close and audit": (
        period_commands.periods,
        period_commands.close,
        period_commands.restate,
        audit_commands.trace,
        audit_commands.export,
    ),
    "Mend": (repair_commands.doctor, repair_commands.repair),
    "Govern": (
        governance_commands.register,
        governance_commands.keygen,
        governance_commands.approve,
        governance_commands.exception,
        removal_commands.sign,
        governance_commands.revoke,
    ),
}
for _panel, _commands in _PANELS.items():
    for _command in _commands:
        app.command(rich_help_panel=_panel)(_command)
app.command(rich_help_panel="Load")(maintenance_commands.maintain)
app.command(rich_help_panel="Load")(catalog_commands.catalog)
delivery_commands.files.command()(signoff_commands.approve)
delivery_commands.files.command()(adoption_commands.adopt)
delivery_commands.files.command()(adoption_commands.abandon)
app.add_typer(delivery_commands.files, name="files", rich_help_panel="Load")
app.add_typer(delivery_commands.quarantine, name="quarantine", rich_help_panel="Load")
app.add_typer(engine_commands.engine, name="engine", rich_help_panel="Load")
app.add_typer(incident_commands.incident, name="incident", rich_help_panel="Govern")


def main(arguments: Sequence[str] | None = None) -> None:
    """Runs one command, by default the one on the command line, and exits with its status."""
    if arguments is None:  # The process is ours alone.
        _collect_garbage_less_often()
    words = list(sys.argv[1:] if arguments is None else arguments)
    if "--verbose" in words:
        words.remove("--verbose")
        # In the environment, so that the processes which the command starts see it too.
        os.environ["ASSAY_VERBOSE"] = "1"
    words = _with_directory_last(words)
    try:
        app(_with_default_subcommand(words), prog_name="assay")
    except AssayError as error:
        _exit_with(error, as_json="--json" in words)
    except OSError as error:
        unavailable = UnavailableError(f"{error}.", "Check the storage and its permissions.")
        _exit_with(unavailable, as_json="--json" in words)


def _collect_garbage_less_often() -> None:
    """To search the libraries' objects for cycles, at import and at exit, takes a quarter of a short run."""
    gc.set_threshold(100_000, 20, 100)
    atexit.register(gc.freeze)


def _with_directory_last(words: list[str]) -> list[str]:
    """`-C DIR` may stand before a command, as with git, but Typer takes it only after one."""
    if len(words) > 2 and words[0] == "-C":
        return [*words[2:], *words[:2]]
    return words


def _with_default_subcommand(words: list[str]) -> list[str]:
    """`assay files` is `assay files list`, and so for quarantine."""
    if not words or words[0] not in _GROUPS_THAT_LIST:
        return words
    group, *rest = words
    rest = _with_directory_last(rest)
    if rest and rest[0] in _SUBCOMMANDS_AND_HELP:
        return [group, *rest]
    return [group, "list", *rest]


def _exit_with(error: AssayError, *, as_json: bool) -> NoReturn:
    """Call it while the exception is being handled, so that --verbose can print the traceback."""
    if is_verbose():
        err.print_exception()
    err.print(str(error))
    if as_json:
        # Only a `ProjectError` has faults, and to import that class would slow every command.
        faults = [vars(fault) for fault in getattr(error, "faults", ())]
        print_json({"error": error.cause, "remedy": error.remedy, "faults": faults})
    sys.exit(error.exit_code)
