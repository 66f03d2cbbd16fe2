"""The commands that read decisions: verify, history, diff and explain. None of them writes."""

import re
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from medallion_assets.cli.console import HERE, Directory, Json, open_workspace, out, print_json
from resources import clock
from resources.errors import DataError, UsageError
from resources.locations import Location

if TYPE_CHECKING:
    from certification.verification import Verification
    from resources.evidence import EvidenceReader, StoredDecision

Product = Annotated[str | None, typer.Argument(help="A product's name; all products if left out.")]
_REFERENCE = "its number in `assay history`, or the start of its bundle's hash"
_PUBLIC_KEY = re.compile(r"ed25519:[0-9a-f]{64}")
_HASH = re.compile(r"[0-9a-f]{64}")


def verify(
    bundle: Annotated[Path, typer.Argument(help="A bundle file.")],
    evidence: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Also check artifacts and chain against this evidence folder."),
    ] = None,
    host: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY", help="A host's public key that you trust, or a file of them."),
    ] = None,
    approver: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY", help="An approver's or a trust root's public key, or a file of them."),
    ] = None,
    directory: Directory = HERE,
    as_json: Json = False,
) -> None:
    """Replay a stored decision from its bundle alone, and say what could be checked."""
    from certification import verification
    from medallion_assets.cli.summary import decision_json

    path = bundle if bundle.exists() else directory / bundle
    result = verification.verify(
        _read(path),
        named=path.stem if _HASH.fullmatch(path.stem) else None,
        hosts=_keys(host or []),
        approvers=_keys(approver or []),
    )
    result = _with_store(result, evidence)
    now = clock.now()
    if as_json:
        # What a bundle that fails claims is not reported, lest a script read it as a verdict.
        believed = [decision_json(result.bundle.decision, now)] if result.bundle and result.ok else []
        place = {"bundle": str(path.absolute()), "bundle_sha256": result.bundle_sha256}
        print_json(result.report() | {"decisions": [decision | place for decision in believed]})
    else:
        _print_verification(result, now)
    if not result.ok:
        raise DataError(f"{path} does not verify.", "Do not rely on it. Ask its issuer for the original.")


def history(
    product: Product = None,
    limit: Annotated[int | None, typer.Option(min=1, help="Only this many of each product's latest.")] = None,
    directory: Directory = HERE,
    as_json: Json = False,
) -> None:
    """List stored decisions, newest first, with what caused each."""
    from medallion_assets.cli.summary import decision_json

    evidence, products = _open(directory, product)
    now, damage = clock.now(), list[DataError]()
    found = {name: _readable_history(evidence, name, limit, damage) for name in products}
    if as_json:
        decisions = [decision_json(stored, now) for chain in found.values() for stored in chain]
        print_json({"decisions": decisions, "damage": [error.cause for error in damage]})
    else:
        for name, chain in found.items():
            _print_history(name, chain, now)
    if damage:
        raise DataError("\n".join(error.cause for error in damage), damage[0].remedy)


def diff(
    product: Product = None,
    older: Annotated[
        str | None, typer.Option("--from", metavar="DECISION", help=f"The earlier decision: {_REFERENCE}.")
    ] = None,
    newer: Annotated[
        str | None,
        typer.Option("--to", metavar="DECISION", help="The later decision; by default the latest."),
    ] = None,
    directory: Directory = HERE,
    as_json: Json = False,
) -> None:
    """Show what changed between two decisions; by default, the last two."""
    from medallion_assets.assurance.comparison import compare

    evidence, products = _open(directory, product)
    now = clock.now()
    decided = _decided(evidence, products)
    comparisons = [compare(evidence, name, older, newer) for name in decided]
    if as_json:
        print_json({"diffs": [comparison.report(now) for comparison in comparisons]})
    else:
        out.print("\n\n".join(comparison.text(now) for comparison in comparisons))


def explain(
    product: Product = None,
    decision: Annotated[
        str | None, typer.Option("--decision", metavar="DECISION", help=f"An earlier decision: {_REFERENCE}.")
    ] = None,
    directory: Directory = HERE,
    as_json: Json = False,
) -> None:
    """Say in words what a decision is, why, and who should do what."""
    from certification import narrative
    from medallion_assets.cli.summary import decision_json

    evidence, products = _open(directory, product)
    now = clock.now()
    chosen = [evidence.find(name, decision) for name in _decided(evidence, products)]
    told = [(stored, narrative.explain(stored.decision, now)) for stored in chosen]
    if as_json:
        print_json({"decisions": [decision_json(stored, now) | {"narrative": text} for stored, text in told]})
    else:
        out.print(
            "\n\n\n".join(
                f"{text}\n\nTo replay it\n  assay verify {stored.location}" for stored, text in told
            )
        )


def _open(directory: Path, product: str | None) -> tuple["EvidenceReader", list[str]]:
    """A product that has left the project can still be asked for by name: its decisions remain."""
    workspace = open_workspace(directory)
    evidence, current = workspace.evidence, sorted(workspace.project.products)
    if product is None:
        return evidence, current
    if product not in (known := sorted({*current, *evidence.products()})):
        raise UsageError(
            f"There is no product named {product}.", f"The products are: {', '.join(known) or 'none'}."
        )
    return evidence, [product]


def _decided(evidence: "EvidenceReader", products: list[str]) -> list[str]:
    if decided := [name for name in products if evidence.links(name)]:
        return decided
    raise DataError(
        f"There is no decision about {', '.join(products) or 'any product'} yet.", "Run `assay run`."
    )


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise UsageError(
            f"{path} can't be read: {error.strerror}.",
            "`assay explain` ends with the path of a decision's bundle.",
        ) from None


def _keys(given: list[str]) -> set[str]:
    keys = set()
    for item in given:
        inline = item.startswith("ed25519:")
        text = item if inline else _read(Path(item)).decode(errors="replace")
        lines = [line.partition("#")[0].strip() for line in text.splitlines()]
        found = set(filter(None, lines))
        if not found or not all(map(_PUBLIC_KEY.fullmatch, found)):
            raise UsageError(
                f"{item} is not a public key, or a file with one on each line.",
                "A public key is `ed25519:` followed by 64 hexadecimal digits.",
            )
        keys |= found
    return keys


def _with_store(result: "Verification", folder: Path | None) -> "Verification":
    from certification.verification import Step
    from resources.evidence import EvidenceReader

    if folder and not (Location.of(folder) / "bundles").is_folder():
        raise UsageError(f"{folder} is not an evidence folder.", "Give the `evidence` folder of the project.")
    if result.bundle is None:
        return result
    if folder is None:
        return result.adding(
            *(Step.skipped(name, "no --evidence folder was given") for name in ("artifacts", "chain"))
        )
    return result.adding(*EvidenceReader(Location.of(folder)).audit(result.bundle, result.bundle_sha256))


def _print_verification(result: "Verification", now: datetime) -> None:
    from rich.text import Text

    from medallion_assets.cli.summary import minute, verdict_text

    colors = {"ok": "green", "failed": "bold red", "skipped": "dim"}
    for step in result.steps:
        out.print(Text.assemble((f"{step.outcome:8}", colors[step.outcome]), f"{step.name:11}{step.detail}"))
    if result.bundle and result.ok:
        decision = result.bundle.decision
        state = "EXPIRED since" if decision.lapsed(now) else "Unless superseded, valid until"
        decided = f" at {minute(decision.evaluated_at)}  {'  '.join(decision.labels)}"
        out.print(
            Text.assemble(
                f"\n{decision.product} was {decision.tier} ", verdict_text(decision.verdict), decided
            )
        )
        out.print(f"{state} {minute(decision.valid_until)}. The bundle is {result.conclusion}.")


def _readable_history(
    evidence: "EvidenceReader", product: str, limit: int | None, damage: list[DataError]
) -> list["StoredDecision"]:
    """One lost bundle must not hide the others, so damage is collected and not raised."""
    links, chain = evidence.links(product), []
    for index in range(len(links))[::-1][:limit]:
        try:
            chain.append(evidence.read_in_chain(links, index))
        except DataError as error:
            damage.append(error)
    return chain


def _print_history(product: str, chain: list["StoredDecision"], now: datetime) -> None:
    from rich.text import Text

    from medallion_assets.cli.summary import minute, verdict_text

    out.print(Text.assemble((product, "bold"), "" if chain else " has no decision to show."))
    for stored in chain:
        decision = stored.decision
        verdict = verdict_text(decision.verdict_at(now))
        if decision.verdict_at(now) is not decision.verdict:
            verdict.append(f" (was {decision.verdict})", style="not bold dim")
        kinds = ", ".join(dict.fromkeys(trigger.kind.value for trigger in decision.triggers))
        start = (
            f"{stored.sequence:5}  {minute(decision.evaluated_at)}  {stored.sha256[:12]}  {decision.tier} "
        )
        out.print(Text.assemble(start, verdict, (f"  after: {kinds}" if kinds else "", "dim")))
