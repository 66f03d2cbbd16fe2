"""The commands for an auditor's questions: trace and export. Neither changes the project."""

import json
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from medallion_assets.cli.console import (
    HERE,
    Directory,
    Json,
    OptionalPeriod,
    PastReference,
    Revision,
    err,
    naming_failures,
    open_workspace,
    out,
    print_json,
)
from medallion_assets.cli.period_commands import ProductName
from resources.errors import UsageError

if TYPE_CHECKING:
    from medallion_assets.assurance.inquiry.past_decision import PastDecision
    from medallion_assets.contracts.template_spec import TemplateCell

_ROWS_SHOWN = 20
# Python indents JSON some ten times slower than it writes it plain.
_MOST_ROWS_INDENTED = 10_000


def trace(
    product: ProductName,
    measure: Annotated[str | None, typer.Option(metavar="NAME", help="The measure.")] = None,
    where: Annotated[
        str | None,
        typer.Option(metavar="SQL", help="A condition on the report's dimensions. Default: all rows."),
    ] = None,
    cell: Annotated[
        str | None, typer.Option(metavar="SHEET!A1", help="A template's cell, in place of those two.")
    ] = None,
    period: OptionalPeriod = None,
    revision: Revision = None,
    decision: PastReference = None,
    limit: Annotated[
        int | None, typer.Option(min=0, help=f"Default: the largest {_ROWS_SHOWN} rows, or all with --json.")
    ] = None,
    directory: Directory = HERE,
    as_json: Json = False,
) -> None:
    """Show the rows behind a figure, down to file and row, at the versions that it was made from."""
    from medallion_assets.assurance.inquiry.past_decision import choose_decision
    from medallion_assets.assurance.tracing.figure_trace import Tracer
    from medallion_assets.cli.figure_text import print_trace

    if bool(cell) == bool(measure) or (cell and where):
        raise UsageError("Say which figure to trace.", "Give --measure, with --where if you like; or --cell.")
    workspace = open_workspace(directory)
    chosen = choose_decision(workspace, product, decision, period, revision)
    if cell:
        named = _template_cell(chosen.past, cell)
        measure = named.measure
        where = named.where
    if limit is None and not as_json:
        limit = _ROWS_SHOWN
    with naming_failures(workspace, "The trace failed"):
        tracer = Tracer(chosen, where, limit)
        found = tracer.trace(str(measure))

    if not as_json:
        scope = " and ".join(filter(None, (tracer.period and f"the period is {tracer.period}", where)))
        out.print(f"At {chosen.in_words()}, {f'where {scope}' if scope else 'over all rows'}:")
        print_trace(found)
        return
    asked = {
        "product": product,
        "decision": chosen.past.stored.sequence,
        "period": tracer.period,
        "revision": chosen.revision.number if chosen.revision else None,
        "where": where,
    }
    if sum(len(each.rows) for each in (found, *found.parts)) > _MOST_ROWS_INDENTED:
        print(json.dumps(asked | found.report()))
    else:
        print_json(asked | found.report())


def _template_cell(past: "PastDecision", address: str) -> "TemplateCell":
    from medallion_assets.contracts.faults import nearest
    from medallion_assets.contracts.template_spec import CellAddress

    template = past.workspace.project.product(past.product_name).consumer.template
    if template is None:
        raise UsageError(
            f"{past.product_name} has no template.", "Name the figure with --measure and --where."
        )
    try:
        wanted = CellAddress.parse(address)
    except ValueError as error:
        raise UsageError(f"--cell: {error}.") from None
    for key, cell in template.cells.items():
        if CellAddress.parse(key) == wanted:
            return cell
    raise UsageError(f"The product does not fill {address}.", nearest(address, template.cells))


def export(
    product: ProductName,
    output: Annotated[Path, typer.Option("--out", metavar="FILE.zip", help="The file to write.")],
    period: OptionalPeriod = None,
    revision: Revision = None,
    decision: PastReference = None,
    directory: Directory = HERE,
    as_json: Json = False,
) -> None:
    """Write one file for an auditor: reports, certificate, evidence, signatures and definitions."""
    from certification.signatures import public_key
    from certification.values import sha256
    from medallion_assets.assurance.governance.keys import has_host_key, host_key
    from medallion_assets.assurance.inquiry.audit_file import AuditFile
    from medallion_assets.cli.places import place_of

    target = place_of(output, directory)
    if not target.name.lower().endswith(".zip") or target.is_folder():
        raise UsageError(f"--out {output} is not the name of a zip file.", "End it in .zip.")
    workspace = open_workspace(directory)
    audit_file = AuditFile.of(workspace, product, decision, period, revision)
    if not has_host_key(workspace):
        remedy = "Export where decisions are made, or set ASSAY_HOST_KEY."
        raise UsageError("The host's key is not here, and an export is signed with it.", remedy)
    key = host_key(workspace)
    content = audit_file.packed(key)
    content_hash = sha256(content)
    hosts = [audit_file.past.stored.host_key, public_key(key)]
    if hosts[0] != hosts[1]:
        options = " ".join(f"--host {host}" for host in hosts)
        err.print(f"Warning: another host made this decision, so `assay verify` needs {options}")
    if target.is_file() and target.sha256() != content_hash:
        err.print(f"Warning: this replaces another file at {target}.")
    target.replace(content)

    number = audit_file.revision.number if audit_file.revision else None
    sequence = audit_file.past.stored.sequence
    if as_json:
        facts = {"product": product, "decision": sequence, "period": audit_file.period, "revision": number}
        print_json(facts | {"file": str(target), "sha256": content_hash, "bytes": len(content)})
        return
    what = f"revision {number} of {audit_file.period}" if number else f"decision {sequence}"
    shown = str(output if target.is_local else target)
    out.print(f"Wrote {shown} with {what}: {len(content):,} bytes, SHA-256 {content_hash}.")
    out.print(f"Its reader starts at START.html, and checks it with: assay verify {shlex.quote(shown)}")
