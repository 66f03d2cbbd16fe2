"""Renders a certificate, or the index of all products, as one self-contained HTML file."""

import re
from base64 import b64encode
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from functools import cache
from hashlib import sha256

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape
from pydantic import ValidationError

from certification import narrative
from certification.closings import PeriodState, RevisionOutcome
from certification.decision import GateDecision, Status
from certification.records import Amounts
from certification.redaction import pseudonym, redact, redact_text
from certification.triggers import describe
from certification.values import Tier, Verdict, quantity
from medallion_assets.assurance.escapes import printable
from medallion_assets.assurance.explanation import worst_first
from medallion_assets.assurance.pages import diagram
from medallion_assets.assurance.pages.addresses import INDEX, page_name
from medallion_assets.assurance.standing import Standing, Undecided, Validity
from medallion_assets.contracts.base import digest
from resources.evidence import EvidenceError, EvidenceReader, StoredDecision

_IN_BACKTICKS = re.compile(r"`([^`]+)`")
_DECISIONS_IN_INDEX = 10
_MARK = "<!-- standing: {} -->"
REPLACED_MARK = _MARK.format("replaced")
# Users' text is escaped, and so can't pass for these comments.
_CARD = re.compile(r"<!-- card: (\w+) -->.*?<!-- end of card -->", re.DOTALL)


def render_latest(standing: Standing | Undecided, evidence: EvidenceReader, now: datetime) -> str:
    """The page under the product's own name."""
    if isinstance(standing, Standing):
        return render_certificate(standing, evidence)
    return _render("undecided.html", mark=mark_of(standing), checked_at=now, undecided=standing)


def render_certificate(
    standing: Standing, evidence: EvidenceReader, *, is_numbered: bool = False, is_exported: bool = False
) -> str:
    """The store is needed for the money, which bundles refer to but do not hold.

    A numbered page lies one folder further down, and its links must allow for that.
    """
    stored = standing.stored
    decision = redact(stored.decision)
    amounts = {gate.id: _amounts(gate, evidence) for gate in decision.gates}
    return _render(
        "certificate.html",
        mark=mark_of(standing),
        checked_at=standing.checked_at,
        standing=standing,
        decision=decision,
        stored=stored,
        top="../" if is_numbered else "",
        is_exported=is_exported,
        bundle_path=stored.location.relative_to(evidence.root),
        picture=diagram.lay_out(decision),
        numbers={gate.id: number for number, gate in enumerate(decision.gates, start=1)},
        amounts=amounts,
    )


def render_exported_certificate(stored: StoredDecision, evidence: EvidenceReader) -> str:
    """As it read when it was decided, with no link to another page. It is the same at any time."""
    return render_certificate(Standing(stored, stored.decision.evaluated_at), evidence, is_exported=True)


def render_start_page(
    stored: StoredDecision, period: str | None, revision: RevisionOutcome | None, members: Iterable[str]
) -> str:
    """The first page of an export. It names the signatories, as the records beside it do."""
    return _render("start.html", stored=stored, period=period, revision=revision, members=sorted(members))


def render_index(cards: Iterable[str]) -> str:
    """Each card says when it was checked, so that one can be renewed without judging all other products."""
    return _render("index.html", cards=[Markup(card) for card in cards])


def render_card(
    product: str, standing: Standing | Undecided, owner: str, evidence: EvidenceReader, now: datetime
) -> str:
    """A product's part of the index: its verdict, its owner and its latest decisions."""
    if isinstance(standing, Undecided):
        values: dict[str, object] = {"standing": None, "damage": standing.damage}
    else:
        values = {"standing": standing, "history": _recent_decisions(evidence, product)}
        owner = owner or standing.stored.decision.owner
    template = _environment().get_template("card.html")
    card = template.render(product=product, owner=pseudonym(owner), checked_at=now, **values)
    return f"<!-- card: {escape(product)} -->{mark_of(standing)}\n{card}\n<!-- end of card -->"


def cards_of(index: str) -> dict[str, str]:
    """The cards of an index that was rendered earlier, by product."""
    return {match[1]: match[0] for match in _CARD.finditer(index)}


def mark_of(standing: Standing | Undecided) -> Markup:
    """A comment in a page or a card that changes with what it says, apart from when it was checked."""
    if isinstance(standing, Undecided):
        return Markup(_MARK.format(digest(standing.damage)[:16]))
    if standing.validity is Validity.REPLACED:
        return Markup(REPLACED_MARK)
    return Markup(_MARK.format(digest(standing.stored.sha256, standing.validity, standing.reasons)[:16]))


def _render(template_name: str, **values: object) -> str:
    script = _inline_file("certificate.js")
    # The page's content security policy lets only the script with this hash run.
    script_hash = b64encode(sha256(script.encode()).digest()).decode()
    template = _environment().get_template(template_name)
    return template.render(
        style=_inline_file("certificate.css"),
        script=script,
        script_hash=script_hash,
        **values,
    )


def _recent_decisions(evidence: EvidenceReader, product: str) -> list[StoredDecision]:
    """The newest first."""
    decisions = []
    for link in reversed(evidence.links(product)[-_DECISIONS_IN_INDEX:]):
        # A lost bundle must not hide the others. `assay history` names it.
        with suppress(EvidenceError):
            decisions.append(evidence.read(link))
    return decisions


def _amounts(gate: GateDecision, evidence: EvidenceReader) -> Amounts | None:
    """The gate's money. None if the artifact is lost, which the page then says."""
    if not gate.amounts:
        return Amounts(columns={})
    try:
        return Amounts.model_validate_json(evidence.artifact(gate.amounts))
    except (EvidenceError, ValidationError):
        return None


def _inline_file(name: str) -> Markup:
    """A file of the templates' folder as it is, neither rendered nor escaped."""
    text, _path, _is_current = _loader().get_source(_environment(), name)
    return Markup(text)


def _loader() -> PackageLoader:
    return PackageLoader("medallion_assets.assurance.pages")


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=_loader(),
        autoescape=True,
        finalize=_as_text,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "number": _number,
        "when": _when,
        "milliseconds": _milliseconds,
        "prose": _prose,
        "worst_first": worst_first,
        "describe": describe,
        "redacted": redact_text,
    }
    environment.globals |= {
        "narrative": narrative,
        "sizes": diagram,
        "page_name": page_name,
        "quantity": quantity,
        "INDEX": INDEX,
        "Validity": Validity,
        "PeriodState": PeriodState,
        "Status": Status,
        "Tier": Tier,
        "Verdict": Verdict,
    }
    return environment


def _number(value: Decimal | int | None) -> str:
    if value is None:
        return "–"
    return f"{Decimal(value):,f}"


def _as_text(value: object) -> object:
    """HTML has no escape for a control character, such as one that turns a name around."""
    if isinstance(value, str) and not isinstance(value, Markup):
        return printable(value)
    return value


def _when(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M} UTC"


def _milliseconds(moment: datetime) -> int:
    """As the page's script counts time."""
    return int(moment.timestamp() * 1000)


def _prose(text: str) -> Markup:
    """Escaped first; then what stands in backticks is set as code."""
    escaped = str(escape(printable(text)))
    return Markup(_IN_BACKTICKS.sub(r"<code>\1</code>", escaped))
