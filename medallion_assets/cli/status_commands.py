"""`assay status`. It reads what earlier runs stored, and starts neither Spark nor Dagster."""

from dataclasses import asdict, dataclass
from datetime import datetime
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
from resources.errors import DataError

if TYPE_CHECKING:
    from medallion_assets.controls.measurement import Control, Measurement
    from medallion_assets.lakehouse.workspace import Workspace
    from medallion_assets.pipelines.dataset_status import DatasetStatus

# The names under which the fields of a `Balance` are shown, in their order.
_DISPOSITIONS = ("in", "published", "quarantined", "repeated", "superseded", "filtered")
_CONTROL_FIELDS = {"check", "upstream", "observed", "tolerance", "examined", "detail"}
_SAMPLES_SHOWN = 3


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

    workspace = open_workspace(directory)
    project = workspace.project
    now = clock.now()
    product_names = [product for product in project.products if name is None or product == name]
    shows_one_dataset = False
    if not name:
        chosen = list(project.datasets.values())
    elif name in project.products:
        chosen = list(project.upstream(project.products[name].mart))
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


def _products_and_decisions(
    workspace: "Workspace", names: list[str], now: datetime
) -> tuple[list[ProductStatus], list[dict[str, Any]]]:
    """The status of each product, and as JSON the latest decision of those that have one."""
    if not names:
        return [], []

    from medallion_assets.assurance.recertification import due
    from medallion_assets.cli.summary import decision_json
    from resources.evidence import EvidenceError

    triggers_of = due(workspace, now, names)
    products = []
    decisions = []
    for name in names:
        product = ProductStatus(name)
        products.append(product)
        try:
            stored = workspace.evidence.latest(name)
        except EvidenceError as error:
            product.verdict = "NOT_PROVEN"
            product.note = error.cause
            continue
        if not stored:
            continue

        decision = decision_json(stored, now)
        decisions.append(decision)
        product.tier = decision["tier"]
        product.verdict = decision["verdict"]
        product.valid_until = decision["valid_until"]
        if name in triggers_of:
            trigger_kinds = dict.fromkeys(trigger.kind.value for trigger in triggers_of[name])
            product.note = f"reopened by {', '.join(trigger_kinds)}"
        elif stored.decision.verdict.acceptable:
            product.next = ""
        else:
            product.next = f"assay explain {name}"

    if not (workspace.root / "governance" / "registry.json").exists():
        for product in products:
            product.next = "assay register"
    return products, decisions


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
