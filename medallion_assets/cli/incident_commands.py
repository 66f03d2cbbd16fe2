"""`assay incident`: drills and real incidents."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from medallion_assets.cli import signing
from medallion_assets.cli.console import HERE, Directory, Json, Reason, open_workspace, out, print_json
from medallion_assets.cli.signing import Key, Yes
from resources import clock
from resources.errors import UnavailableError, UsageError

if TYPE_CHECKING:
    from medallion_assets.assurance.governance.incident_response import Answer
    from medallion_assets.contracts.product import ProductSpec
    from medallion_assets.controls.assurance_controls import IncidentTimeline
    from medallion_assets.lakehouse.workspace import Workspace

incident = typer.Typer(help="Open, answer and rehearse incidents.", no_args_is_help=True)

ProductName = Annotated[str, typer.Argument(help="The product's name.")]
Reference = Annotated[str, typer.Argument(help="The incident's id, or a product that has one open.")]
Note = Annotated[str, typer.Option(help="What you found or did; it is kept in the record.")]


@incident.command()
def drill(product: ProductName, directory: Directory = HERE, as_json: Json = False) -> None:
    """Send a real alert to the product's owner, who then acknowledges and resolves it."""
    _open(directory, product, "", as_json, is_drill=True)


@incident.command("open")
def open_incident(
    product: ProductName, reason: Reason, directory: Directory = HERE, as_json: Json = False
) -> None:
    """Alert the owner. The product is NOT_PROVEN until they resolve the incident."""
    _open(directory, product, reason, as_json, is_drill=False)


@incident.command()
def acknowledge(
    reference: Reference, note: Note = "", key: Key = None, yes: Yes = False, directory: Directory = HERE
) -> None:
    """As an owner, sign that the alert reached you."""
    _answer(directory, reference, "acknowledged", note, key, yes)


@incident.command()
def resolve(
    reference: Reference, note: Note = "", key: Key = None, yes: Yes = False, directory: Directory = HERE
) -> None:
    """As an owner, sign that the incident is over."""
    _answer(directory, reference, "resolved", note, key, yes)


@incident.command("list")
def list_incidents(
    product: Annotated[str | None, typer.Argument(help="A product's name; all products if left out.")] = None,
    directory: Directory = HERE,
    as_json: Json = False,
) -> None:
    """List incidents and drills, with the steps that each has taken."""
    workspace = open_workspace(directory)
    wanted = workspace.project.product(product) if product else None
    documents = []
    lines = []
    for affected, timeline in _incidents(workspace):
        if wanted is None or affected == wanted:
            documents.append(_incident_json(affected, timeline))
            lines.append(f"{timeline.id}  {affected.product}  {', '.join(timeline.steps)}")
    if as_json:
        print_json({"incidents": documents})
    else:
        out.print("\n".join(lines) or "There has been no incident or drill.")


def _open(directory: Path, name: str, note: str, as_json: bool, *, is_drill: bool) -> None:
    from medallion_assets.assurance.governance import incident_response

    workspace = open_workspace(directory)
    product = workspace.project.product(name)
    opened = incident_response.open_incident(workspace, product, note, clock.now(), drill=is_drill)
    signing.refresh_pages(workspace)
    if as_json:
        _, timeline = _find(workspace, opened.id)
        print_json(_incident_json(product, timeline))
    else:
        out.print(f"Opened {opened.id}. Next, {product.owner} runs: assay incident acknowledge {opened.id}")
    _require_alert_sent(workspace, product, opened.id)


def _require_alert_sent(workspace: "Workspace", product: "ProductSpec", incident_id: str) -> None:
    from medallion_assets.assurance.alerts.outbox import Outbox

    for alert in Outbox(workspace).waiting():
        if alert.id != incident_id:
            continue
        errors = [attempt.error for attempt in alert.attempts if attempt.error]
        cause = errors[-1] if errors else "the route is missing or down"
        raise UnavailableError(
            f"Its alert has not reached {product.owner}: {cause}.",
            "Check governance/owners.yaml. The sensor, or `assay certify`, will send it again.",
        )


def _answer(directory: Path, reference: str, event: "Answer", note: str, key: Path | None, yes: bool) -> None:
    """Signs, as an owner, that an incident is acknowledged or resolved."""
    from certification.governance import Role
    from medallion_assets.assurance.governance import incident_response

    workspace = open_workspace(directory)
    product, timeline = _find(workspace, reference)
    private_key, holder = signing.signer(workspace, key, Role.OWNER, [product.domain])
    note = workspace.project.redact(note)
    record = incident_response.answer_record(product, timeline, event, holder.identity, note, clock.now())
    signing.sign(workspace, record, private_key, f"You are signing that {timeline.id} is {event}:", yes)


def _incidents(workspace: "Workspace") -> Iterator[tuple["ProductSpec", "IncidentTimeline"]]:
    """Every incident and drill, with its product."""
    from medallion_assets.assurance.governance.incident_response import incident_timelines
    from medallion_assets.assurance.governance.signed_files import Governance

    governance = Governance.read(workspace)
    for product in workspace.project.products.values():
        for timeline in incident_timelines(workspace, product, governance):
            yield product, timeline


def _find(workspace: "Workspace", reference: str) -> tuple["ProductSpec", "IncidentTimeline"]:
    """The incident with this id, or the only open one of the product with this name."""
    matches = []
    for product, timeline in _incidents(workspace):
        is_open = "resolved" not in timeline.steps
        if timeline.id == reference or (product.product == reference and is_open):
            matches.append((product, timeline))
    if len(matches) != 1:
        remedy = "Take its id from `assay incident list`."
        raise UsageError(f"{reference} does not name one open incident.", remedy)
    return matches[0]


def _incident_json(product: "ProductSpec", timeline: "IncidentTimeline") -> dict[str, object]:
    steps = {step: taken_at.isoformat() for step, taken_at in timeline.steps.items()}
    return {"id": timeline.id, "product": product.product, "drill": timeline.drill, "steps": steps}
