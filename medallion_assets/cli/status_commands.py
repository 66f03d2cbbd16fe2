"""`assay status`. It reads what earlier runs stored, and starts neither Spark nor Dagster.

The one thing that it writes is a certificate page that no longer says what holds.
"""

from contextlib import suppress
from dataclasses import asdict, dataclass, field
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from medallion_assets.cli.console import (
    HERE,
    Directory,
    Json,
    open_workspace,
    out,
    print_json,
    print_table,
    short_name,
)
from resources import clock
from resources.errors import AssayError, DataError
from resources.locations import Location

if TYPE_CHECKING:
    from medallion_assets.assurance.standing import Standing
    from medallion_assets.controls.measurement import Control, Measurement
    from medallion_assets.lakehouse.workspace import Workspace
    from medallion_assets.pipelines.dataset_status import DatasetStatus

# The names under which the fields of a `Balance` are shown, in their order.
_DISPOSITIONS = ("in", "published", "quarantined", "repeated", "superseded", "filtered")
_CONTROL_FIELDS = {"check", "upstream", "observed", "tolerance", "examined", "detail"}
_SAMPLES_SHOWN = 3
_REASONS_SHOWN = 5


@dataclass
class ProductStatus:
    """The fields are the keys that --json prints. The defaults describe a product with no decision."""

    product: str
    tier: str = ""
    verdict: str = "none"
    valid_until: str = ""
    note: str = ""
    next: str = "assay certify"
    """The command to type."""
    reopened_by: list[str] = field(default_factory=list)

    @property
    def is_trouble(self) -> bool:
        return self.verdict not in ("PASS", "CONDITIONAL", "none")


def status(
    name: Annotated[
        str | None,
        typer.Argument(
            metavar="[DATASET]",
            help="Shows its balance and controls. A product will do too.",
            show_default=False,
        ),
    ] = None,
    directory: Directory = HERE,
    as_json: Json = False,
) -> None:
    """Where datasets and products stand, and the next command to type."""
    from medallion_assets.pipelines.kinds import dataset_pipeline

    workspace = _open_or_mark_pages(directory)
    project = workspace.project
    now = clock.now()
    product_names = [product for product in project.products if name is None or product == name]
    shows_one_dataset = False
    if not name:
        chosen = list(project.datasets.values())
    elif name in project.products:
        chosen = list(project.lineage_of(project.products[name]))
    else:
        chosen = [project.dataset(name)]
        shows_one_dataset = True

    datasets = [dataset_pipeline(workspace, dataset.name).status(now) for dataset in chosen]
    products, decisions = _products_and_decisions(workspace, product_names, now)
    next_command = _next_command(datasets, products)
    if as_json:
        document = {
            "datasets": [_dataset_json(dataset) for dataset in datasets],
            "products": [asdict(product) for product in products],
            "decisions": decisions,
            "next": next_command,
        }
        print_json(document)
    else:
        _print_overview(datasets, products)
        if shows_one_dataset and datasets[0].measurement:
            _print_measurement(datasets[0].measurement)
        out.print(f"Next: {next_command}" if next_command else "Nothing is left to do.")

    if any(dataset.is_trouble for dataset in datasets) or any(product.is_trouble for product in products):
        raise typer.Exit(DataError.exit_code)


def _open_or_mark_pages(directory: Path) -> "Workspace":
    """While the YAML does not load, nothing shows that a decision still holds, and its page must say so."""
    from medallion_assets.contracts.faults import ProjectError

    try:
        return open_workspace(directory)
    except ProjectError:
        from medallion_assets.assurance.pages.publishing import refresh_pages_without_project
        from medallion_assets.lakehouse.ownership import recorded_evidence
        from resources.evidence import EvidenceReader

        root = Location.of(directory)
        with suppress(AssayError, OSError):
            refresh_pages_without_project(EvidenceReader(recorded_evidence(root)), root)
        raise


def _products_and_decisions(
    workspace: "Workspace", names: list[str], now: datetime
) -> tuple[list[ProductStatus], list[dict[str, Any]]]:
    """The status of each product, and as JSON the latest decision of those that have one."""
    from medallion_assets.assurance.pages.publishing import listed_products, refresh_stale_pages
    from medallion_assets.assurance.standing import Standing, latest_standings
    from medallion_assets.cli.summary import decision_json

    standings = latest_standings(workspace, now, listed_products(workspace))
    refresh_stale_pages(workspace, standings)
    products = []
    decisions = []
    for name in names:
        standing = standings[name]
        if isinstance(standing, Standing):
            products.append(_product_status(standing))
            money = workspace.evidence.removed_money(standing.stored.decision)
            decisions.append(decision_json(standing, now, money))
        elif standing.damage:
            products.append(ProductStatus(name, verdict="NOT_PROVEN", note=standing.damage))
        else:
            products.append(ProductStatus(name))

    if not (workspace.root / "governance" / "registry.json").exists():
        for product in products:
            product.next = "assay register"
    return products, decisions


def _product_status(standing: "Standing") -> ProductStatus:
    from certification.values import quantity, stamp

    decision = standing.stored.decision
    product = ProductStatus(
        decision.product,
        decision.tier.value,
        standing.verdict.value,
        stamp(decision.valid_until),
        reopened_by=list(standing.reasons),
    )
    trigger_kinds = ", ".join(dict.fromkeys(trigger.kind.value for trigger in standing.triggers))
    if not standing.is_current:
        product.note = f"reopened by {trigger_kinds}" if trigger_kinds else "reopened"
    elif standing.triggers:
        product.note = f"it holds; a new decision is due after {trigger_kinds}"
    elif decision.verdict.acceptable:
        product.next = ""
        if decision.notes:
            product.note = f"{quantity(len(decision.notes), 'note')}: assay explain {decision.product}"
    else:
        product.next = f"assay explain {decision.product}"
    return product


def _next_command(datasets: "list[DatasetStatus]", products: list[ProductStatus]) -> str | None:
    """The most urgent one. Quarantined rows stop no data, so they come last."""
    commands = [dataset.next for dataset in datasets if dataset.state != "quarantine"]
    commands += [product.next for product in products]
    commands += [dataset.next for dataset in datasets if dataset.state == "quarantine"]
    for command in commands:
        if command:
            return command
    return None


def _balances(measurement: "Measurement") -> dict[str, dict[str, Any]]:
    """For the rows and for each amount: how much came in, and where it went."""
    balances = {}
    for name, balance in measurement.balances.items():
        balances[name] = dict(zip(_DISPOSITIONS, dict(balance).values(), strict=True))
    return balances


def _dataset_json(dataset: "DatasetStatus") -> dict[str, Any]:
    balance = None
    controls = []
    if measurement := dataset.measurement:
        balance = _balance_json(measurement)
        controls = [_control_json(control) for control in (*measurement.controls, *measurement.details)]
    return {
        "dataset": dataset.dataset,
        "state": dataset.state,
        "note": dataset.note,
        "version": dataset.version,
        "rows": dataset.rows,
        "balance": balance,
        "controls": controls,
    }


def _balance_json(measurement: "Measurement") -> dict[str, Any] | None:
    amounts = _balances(measurement)
    row_counts = amounts.pop("rows", None)
    if not row_counts:
        return None
    rows = {disposition: int(count) for disposition, count in row_counts.items()}
    return {"rows": rows, "amounts": amounts}


def _control_json(control: "Control") -> dict[str, Any]:
    return control.model_dump(mode="json", include=_CONTROL_FIELDS) | {"status": control.status}


def _print_overview(datasets: "list[DatasetStatus]", products: list[ProductStatus]) -> None:
    dataset_rows = [
        [dataset.dataset, dataset.version, dataset.rows, dataset.state, dataset.note] for dataset in datasets
    ]
    print_table(["Dataset", "Version", "Rows", "State", ""], dataset_rows)
    out.print()
    if products:
        product_rows = [
            [product.product, product.tier, product.verdict, product.valid_until, product.note]
            for product in products
        ]
        print_table(["Product", "Tier", "Verdict", "Valid until", ""], product_rows)
        out.print()
    for product in products:
        if product.reopened_by:
            _print_reasons(product)


def _print_reasons(product: ProductStatus) -> None:
    out.print(f"{product.product} is reopened:")
    for reason in product.reopened_by[:_REASONS_SHOWN]:
        out.print(f"  {reason}")
    if hidden := len(product.reopened_by[_REASONS_SHOWN:]):
        out.print(f"  and {hidden} more: assay explain {product.product}")
    out.print()


def _print_measurement(measurement: "Measurement") -> None:
    balance_rows = [[name, *amounts.values()] for name, amounts in _balances(measurement).items()]
    print_table(["Balance", *_DISPOSITIONS], balance_rows)
    out.print()
    control_rows = [_control_row(control) for control in (*measurement.controls, *measurement.details)]
    print_table(["Control", "Observed", "Examined", "Status", ""], control_rows)
    out.print()


def _control_row(control: "Control") -> list[object]:
    label = f"{control.check} {short_name(control.upstream or '')}"
    detail = " ".join([control.detail, *control.samples[:_SAMPLES_SHOWN]]).strip()
    return [label, control.observed, control.examined, control.status, detail]
