"""The commands validate, query and ui."""

import math
import os
import signal
import sys
from datetime import date
from decimal import Decimal
from typing import Annotated, Any

import typer

from medallion_assets.cli.console import (
    HERE,
    Directory,
    Json,
    err,
    open_workspace,
    out,
    print_json,
    print_table,
)
from resources.errors import UnavailableError, UsageError

_ROWS_SHOWN = 200


def validate(directory: Directory = HERE, as_json: Json = False) -> None:
    """Check every YAML file and SQL expression, and list all faults with file and line."""
    from certification.values import quantity
    from medallion_assets.contracts import load_project

    project = load_project(directory)
    counts = {
        "datasets": len(project.datasets),
        "products": len(project.products),
        "metric_contracts": len(project.metrics),
    }
    if as_json:
        print_json({"faults": [], **counts})
    else:
        found = (quantity(count, kind[:-1].replace("_", " ")) for kind, count in counts.items())
        out.print(f"No faults in {', '.join(found)}.")


def query(
    sql: Annotated[str, typer.Argument(help="One SELECT in Spark SQL.", show_default=False)],
    limit: Annotated[
        int | None, typer.Option(min=0, help=f"Default: {_ROWS_SHOWN} rows, or all with --json.")
    ] = None,
    directory: Directory = HERE,
    as_json: Json = False,
) -> None:
    """Read-only SQL over the project's tables, such as main.banking.accounts_silver or ops.tracker."""
    from medallion_assets.lakehouse.query import run_query
    from resources.engine import explained

    workspace, limit = open_workspace(directory), _ROWS_SHOWN if limit is None and not as_json else limit
    try:
        frame = run_query(workspace, sql)
        names = [
            name if frame.columns.index(name) == n else f"{name}_{n + 1}"
            for n, name in enumerate(frame.columns)
        ]
        found = (frame if limit is None else frame.limit(limit + 1)).toDF(*names).toArrow().to_pylist()
    except Exception as error:
        known = explained(error, "The query failed")
        if known and type(error).__name__ in ("AnalysisException", "ParseException"):
            raise UsageError(known.cause) from error
        raise known or error from None
    if as_json:
        print_json(_plain(found[:limit]))
    else:
        print_table(
            names, (["NULL" if value is None else value for value in row.values()] for row in found[:limit])
        )
    if limit is not None and len(found) > limit:
        err.print(f"These are the first {limit} rows; --limit shows more.")


def _plain(value: Any) -> Any:
    """Decimals as text, times in ISO form, and nothing that JSON does not have."""
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    return (
        format(value, "f")
        if isinstance(value, Decimal)
        else value.isoformat()
        if isinstance(value, date)
        else value
    )


def ui(port: Annotated[int, typer.Option(min=1, max=65535)] = 3000, directory: Directory = HERE) -> None:
    """Open Dagster's UI on loopback, with the sensors and schedules running."""
    import socket

    from medallion_assets.graph.home import dagster_home

    root = open_workspace(directory).project.root
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind(("127.0.0.1", port))
        except OSError as error:
            raise UnavailableError(
                f"Port {port} can't be used: {error.strerror}.", "Choose another with --port."
            ) from None
    home = dagster_home(root)
    err.print(f"Starting Dagster at http://127.0.0.1:{port}; Ctrl-C stops it.")
    # From the project's own folder, a definitions.py or a resources package there would shadow Assay's.
    os.chdir(home)
    # A script's background job inherits an ignored SIGINT, and Dagster then ignores SIGTERM too.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    level = "info" if os.environ.get("ASSAY_VERBOSE") else "warning"
    options = ["-m", "definitions", "-h", "127.0.0.1", "-p", str(port), "--log-level", level]
    environment = os.environ | {
        "ASSAY_PROJECT": str(root),
        "DAGSTER_HOME": str(home),
    }
    os.execve(sys.executable, [sys.executable, "-m", "dagster", "dev", *options], environment)
