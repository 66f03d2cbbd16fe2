"""The commands validate, query and ui."""

import os
import signal
import sys
from typing import TYPE_CHECKING, Annotated, Any

import typer

from medallion_assets.cli.console import (
    HERE,
    Directory,
    Json,
    OptionalPeriod,
    PastReference,
    Revision,
    err,
    is_verbose,
    naming_failures,
    open_workspace,
    out,
    print_json,
    print_table,
)
from resources.errors import UnavailableError, UsageError

if TYPE_CHECKING:
    from medallion_assets.lakehouse.query import PastVersions
    from medallion_assets.lakehouse.workspace import Workspace

_ROWS_SHOWN = 200
# Dagster warns that `dg dev` supersedes `dagster dev`. But dg is another package, with its own project
# layout, and a user can do nothing about it. Python reads -W before it can import Dagster's
# SupersessionWarning, so the filter names its base class.
_IGNORE_DG_ADVICE = "ignore:Function `dev_command` is superseded:FutureWarning"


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
        print_json({"faults": [], "warnings": [vars(each) for each in project.warnings], **counts})
    else:
        for warning in project.warnings:
            err.print(f"Warning: {warning}")
        datasets = quantity(counts["datasets"], "dataset")
        products = quantity(counts["products"], "product")
        metric_contracts = quantity(counts["metric_contracts"], "metric contract")
        out.print(f"No faults in {datasets}, {products}, {metric_contracts}.")


def query(
    sql: Annotated[str, typer.Argument(help="One SELECT in Spark SQL.", show_default=False)],
    limit: Annotated[
        int | None, typer.Option(min=0, help=f"Default: {_ROWS_SHOWN} rows, or all with --json.")
    ] = None,
    product: Annotated[
        str | None, typer.Option(help="Read the tables at the versions of this product's decision.")
    ] = None,
    decision: PastReference = None,
    period: OptionalPeriod = None,
    revision: Revision = None,
    directory: Directory = HERE,
    as_json: Json = False,
) -> None:
    """Read-only SQL over the project's tables, such as main.banking.accounts_silver or ops.tracker."""
    from medallion_assets.lakehouse.query import run_query
    from medallion_assets.semantics.json_values import json_value

    workspace = open_workspace(directory)
    if limit is None and not as_json:
        limit = _ROWS_SHOWN
    past = None
    if product or decision or period or revision:
        workspace, past = _as_decided(workspace, product, decision, period, revision)

    with naming_failures(workspace, "The query failed"):
        frame = run_query(workspace, sql, past)
        names = _unique_names(frame.columns)
        if limit is not None:
            frame = frame.limit(limit + 1)  # The extra row tells whether there are more.
        rows = frame.toDF(*names).toArrow().to_pylist()

    shown = rows[:limit]
    if as_json:
        print_json(json_value(shown))
    else:
        print_table(names, map(_cells, shown))
    if len(rows) > len(shown):
        err.print(f"These are the first {limit} rows; --limit shows more.")


def _as_decided(
    workspace: "Workspace",
    product: str | None,
    decision: str | None,
    period: str | None,
    revision: int | None,
) -> tuple["Workspace", "PastVersions"]:
    from medallion_assets.assurance.inquiry.past_decision import choose_decision
    from medallion_assets.lakehouse.query import PastVersions

    products = list(workspace.project.products)
    if product is None and len(products) != 1:
        raise UsageError("Decisions and periods are each product's own.", "Name the product with --product.")
    chosen = choose_decision(workspace, product or products[0], decision, period, revision)
    err.print(f"The tables are as they were at {chosen.in_words()}.")
    past = chosen.past
    return past.workspace, PastVersions(past.pins, past.stored.decision.evaluated_at)


def _unique_names(columns: list[str]) -> list[str]:
    """A name that comes again gets its position as a suffix, since each row becomes a dict."""
    names = []
    for index, name in enumerate(columns):
        if name in columns[:index]:
            names.append(f"{name}_{index + 1}")
        else:
            names.append(name)
    return names


def _cells(row: dict[str, Any]) -> list[object]:
    return ["NULL" if value is None else value for value in row.values()]


def ui(
    port: Annotated[int, typer.Option(min=1, max=65535)] = 3000,
    pages_port: Annotated[
        int | None,
        typer.Option(min=1, max=65535, help="For the certificate pages. Default: --port + 1, if free."),
    ] = None,
    directory: Directory = HERE,
) -> None:
    """Open Dagster's UI and the certificate pages on loopback, with the sensors and schedules running."""
    from medallion_assets.assurance.pages.addresses import record_served_url
    from medallion_assets.cli.page_process import start_page_process
    from medallion_assets.graph.home import dagster_home, opened_instance

    workspace = open_workspace(directory)
    root = workspace.project.root
    _require_free_port(port, "--port")
    pages_port = _port_for_pages(port, pages_port)
    home = dagster_home(root)
    with opened_instance(home):
        pass  # Dagster's own servers would meet storage that can't be used with a traceback.
    # From the project's own folder, a definitions.py or a resources package there would shadow Assay's.
    os.chdir(home)
    pages_url, _page_process = start_page_process(root, pages_port)
    record_served_url(workspace, pages_url)
    _keep_an_engine(workspace)
    err.print(f"The certificates are at {pages_url}.")
    err.print(f"Starting Dagster at http://127.0.0.1:{port}; Ctrl-C stops both.")
    # A script's background job inherits an ignored SIGINT, and Dagster then ignores SIGTERM too.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    level = "info" if is_verbose() else "warning"
    options = ["-m", "definitions", "-h", "127.0.0.1", "-p", str(port), "--log-level", level]
    environment = os.environ | {
        "ASSAY_PROJECT": str(root),
        "DAGSTER_HOME": str(home),
    }
    command = [sys.executable, "-W", _IGNORE_DG_ADVICE, "-m", "dagster", "dev", *options]
    os.execve(sys.executable, command, environment)


def _keep_an_engine(workspace: "Workspace") -> None:
    from medallion_assets.lakehouse.warm_spark import warm_engine

    if workspace.engine.options.why_not_warm:
        return
    try:
        warm_engine(workspace).hold()
    except (UnavailableError, OSError) as error:
        err.print(f"Warning: there is no warm engine, so each run starts its own Spark. {error}")


def _port_for_pages(ui_port: int, chosen: int | None) -> int:
    """0 stands for any free port."""
    if chosen == ui_port:
        raise UsageError("The UI and the pages can't share a port.", "Choose another with --pages-port.")
    if chosen:
        _require_free_port(chosen, "--pages-port")
        return chosen
    return 0 if _why_unusable(ui_port + 1) else ui_port + 1


def _require_free_port(port: int, option: str) -> None:
    if reason := _why_unusable(port):
        raise UnavailableError(f"Port {port} can't be used: {reason}.", f"Choose another with {option}.")


def _why_unusable(port: int) -> str | None:
    import socket

    with socket.socket() as probe:
        # As the servers do, so that the connections of one that has just ended do not count.
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind(("127.0.0.1", port))
        except OSError as error:
            return error.strerror
        except OverflowError:
            return "there is no such port"
    return None
