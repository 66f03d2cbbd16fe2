"""The certificate page: one self-contained HTML file about one stored decision."""

import re
from base64 import b64encode
from datetime import datetime
from decimal import Decimal
from functools import cache
from hashlib import sha256

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape
from pydantic import ValidationError

from certification import narrative
from certification.decision import GateDecision, Status
from certification.records import Amounts, Balance
from certification.redaction import redact
from certification.triggers import describe
from certification.values import Tier, Verdict
from medallion_assets.assurance.pages import diagram
from resources.evidence import EvidenceError, EvidenceReader, StoredDecision

_IN_BACKTICKS = re.compile(r"`([^`]+)`")


def render_page(stored: StoredDecision, evidence: EvidenceReader, now: datetime) -> str:
    """The store is needed for the money balances, which bundles refer to but do not hold."""
    decision = redact(stored.decision)
    script = _inline_file("certificate.js")
    # The page's content security policy lets only the script with this hash run.
    script_hash = b64encode(sha256(script.encode()).digest()).decode()
    template = _environment().get_template("certificate.html")
    return template.render(
        decision=decision,
        stored=stored,
        bundle_path=stored.location.relative_to(evidence.root),
        lapsed=decision.lapsed(now),
        picture=diagram.lay_out(decision),
        numbers={gate.id: number for number, gate in enumerate(decision.gates, start=1)},
        amounts={gate.id: _amounts(gate, evidence) for gate in decision.gates},
        style=_inline_file("certificate.css"),
        script=script,
        script_hash=script_hash,
    )


def _amounts(gate: GateDecision, evidence: EvidenceReader) -> dict[str, Balance] | None:
    """The gate's balance of each money column. None if the artifact is lost, which the page then says."""
    if not gate.amounts:
        return {}
    try:
        return Amounts.model_validate_json(evidence.artifact(gate.amounts)).columns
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
        loader=_loader(), autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"number": _number, "when": _when, "prose": _prose, "describe": describe}
    environment.globals |= {
        "narrative": narrative,
        "sizes": diagram,
        "Status": Status,
        "Tier": Tier,
        "Verdict": Verdict,
    }
    return environment


def _number(value: Decimal | int | None) -> str:
    if value is None:
        return "–"
    return f"{Decimal(value):,f}"


def _when(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M} UTC"


def _prose(text: str) -> Markup:
    """Escaped first; then what stands in backticks is set as code."""
    escaped = str(escape(text))
    return Markup(_IN_BACKTICKS.sub(r"<code>\1</code>", escaped))
