"""The command status."""

from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Any

import typer

from medallion_assets.cli.console import HERE, Directory, Json, open_workspace, out, print_json, print_table
from resources import clock

if TYPE_CHECKING:
    from medallion_assets.controls.measurement import Measurement
    from medallion_assets.lakehouse.workspace import Workspace
    from medallion_assets.pipelines.dataset_status import DatasetStatus

_DISPOSITIONS = ("in", "published", "quarantined", "repeated", "superseded", "filtered")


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

    workspace, now = open_workspace(directory), clock.now()
    project = workspace.project
    products = [each for each in project.products if name in (None, each)]
    single = [project.dataset(name)] if name and not products else []
    chosen = single or (project.upstream(project.products[name].mart) if name else project.datasets.values())
    datasets = [dataset_pipeline(workspace, dataset.name).status(now) for dataset in chosen]
    decisions, lines = _products(workspace, products, now)
    steps = [each.next for each in datasets if each.state != "quarantine"] + [line["next"] for line in lines]
    step = next(filter(None, (*steps, *(each.next for each in datasets))), None)
    if as_json:
        print_json(
            {
                "datasets": list(map(_as_json, datasets)),
                "products": lines,
                "decisions": decisions,
                "next": step,
            }
        )
    else:
        _print(datasets, lines, datasets[0].measurement if single else None)
        out.print(f"Next: {step}" if step else "Nothing is left to do.")
    unproven = any(each["verdict"] not in ("PASS", "CONDITIONAL", "none") for each in lines)
    raise typer.Exit(int(unproven or any(each.is_trouble for each in datasets)))


def _products(
    workspace: "Workspace", names: list[str], now: datetime
) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    from medallion_assets.assurance.recertification import due
    from medallion_assets.cli.summary import decision_json
    from resources.evidence import EvidenceError

    reopened, decisions, lines = due(workspace, now, names) if names else {}, [], []
    registered = (workspace.project.root / "governance" / "registry.json").exists()
    for name in names:
        line = {
            "product": name,
            "tier": "",
            "verdict": "none",
            "valid_until": "",
            "note": "",
            "next": "assay certify",
        }
        try:
            stored = workspace.evidence.latest(name)
        except EvidenceError as error:
            stored, line = None, line | {"verdict": "NOT_PROVEN", "note": error.cause}
        if stored:
            decisions.append(shown := decision_json(stored, now))
            line |= {key: shown[key] for key in ("tier", "verdict", "valid_until")}
            if name in reopened:
                line["note"] = "reopened by " + ", ".join(
                    dict.fromkeys(each.kind.value for each in reopened[name])
                )
            else:
                line["next"] = "" if stored.decision.verdict.acceptable else f"assay explain {name}"
        lines.append(line if registered else line | {"next": "assay register"})
    return decisions, lines


def _balances(found: "Measurement | None") -> dict[str, dict[str, Any]]:
    lines = found.balances if found else {}
    return {
        name: dict(zip(_DISPOSITIONS, dict(balance).values(), strict=True)) for name, balance in lines.items()
    }


def _as_json(each: "DatasetStatus") -> dict[str, Any]:
    amounts, controls = (
        _balances(each.measurement),
        each.measurement.controls + each.measurement.details if each.measurement else (),
    )
    rows = {disposition: int(count) for disposition, count in amounts.pop("rows", {}).items()}
    return {key: getattr(each, key) for key in ("dataset", "state", "note", "version", "rows")} | {
        "balance": {"rows": rows, "amounts": amounts} if rows else None,
        "controls": [
            control.model_dump(
                mode="json", include={"check", "upstream", "observed", "tolerance", "examined", "detail"}
            )
            | {"status": control.status}
            for control in controls
        ],
    }


def _print(
    datasets: "list[DatasetStatus]", products: list[dict[str, Any]], found: "Measurement | None"
) -> None:
    print_table(
        ["Dataset", "Version", "Rows", "State", ""],
        ([d.dataset, d.version, d.rows, d.state, d.note] for d in datasets),
    )
    out.print()
    if products:
        print_table(
            ["Product", "Tier", "Verdict", "Valid until", ""], (list(line.values())[:5] for line in products)
        )
        out.print()
    if found:
        print_table(
            ["Balance", *_DISPOSITIONS],
            ([name, *dispositions.values()] for name, dispositions in _balances(found).items()),
        )
        out.print()
        rows = (
            [
                f"{c.check} {c.upstream.rpartition('.')[2] if c.upstream else ''}",
                c.observed,
                c.examined,
                c.status,
                " ".join([c.detail, *c.samples[:3]]).strip(),
            ]
            for c in (*found.controls, *found.details)
        )
        print_table(["Control", "Observed", "Examined", "Status", ""], rows)
        out.print()
