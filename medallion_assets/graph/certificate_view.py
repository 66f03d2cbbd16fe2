"""How a product's latest decision appears in Dagster: the certificate's metadata, and the checks.

Anyone who opens the UI can read these, so they are made from the redacted decision. What a person reads comes
first, in paragraphs that fit the screen. The wide tables and hashes, which programs read, come last.
"""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

from dagster import AssetCheckResult, AssetCheckSeverity, MetadataValue

from certification import narrative
from certification.decision import Decision, Finding
from certification.redaction import redact_bundle, redact_text
from certification.values import Tier, Verdict, quantity, stamp
from medallion_assets.assurance.comparison import BREAK_CODES
from medallion_assets.assurance.explanation import removal_in_words, worst_first
from medallion_assets.assurance.pages.addresses import INDEX, page_name, pages_url
from medallion_assets.assurance.pages.publishing import certificate_page
from medallion_assets.assurance.standing import Standing, Undecided, Validity
from medallion_assets.contracts.base import digest
from medallion_assets.graph import metadata
from medallion_assets.graph.asset_keys import CERTIFICATE_CHECK, VERDICT_CHECK, certificate_key, key_of
from medallion_assets.lakehouse.workspace import Workspace
from medallion_assets.semantics.report import report_name

_GATES_HEADER = ("Gate", "Kind", "Tier", "Verdict", "Owner")
_FINDINGS_HEADER = ("Code", "Gate", "Check", "Finding", "Owner", "Remedy")
_TRIGGERS_HEADER = ("Trigger", "Subject", "Before", "After")
_PERIODS_HEADER = ("Period", "State", "Revision")
_CONTROLS_HEADER = ("Status", "Control", "Observed", "Tolerance")
_BUNDLE_NOTE = (
    "The bundle shown here is redacted, so it has another hash and can't be verified. "
    "The signed one is at bundle_location."
)


class CertificateView:
    """One product's latest decision, as it stands."""

    def __init__(
        self, workspace: Workspace, standing: Standing | Undecided, prefix: str | None = None
    ) -> None:
        self._workspace = workspace
        self._pages_url = pages_url(workspace)
        self._standing: Standing | None = None
        self._why_undecided = ""
        if isinstance(standing, Standing):
            self.product = standing.stored.decision.product
            self._standing = standing.redacted()
        else:
            self.product = standing.product
            self._why_undecided = redact_text(standing.damage) or "There is no decision about it."
        self.key = certificate_key(self.product, prefix)
        self._report_key = key_of(report_name(self.product), prefix)

    @property
    def has_decision(self) -> bool:
        return self._standing is not None

    @property
    def data_version(self) -> str:
        """The start of the bundle's hash."""
        return self._standing.stored.sha256[:16] if self._standing else "none"

    @property
    def state(self) -> str:
        """A short hash that changes whenever Dagster should show something else."""
        validity = self._standing.validity if self._standing else None
        reasons = self._standing.reasons if self._standing else self._why_undecided
        return digest(self.data_version, validity, reasons, self._pages_url)[:16]

    def metadata(self) -> dict[str, Any]:
        standing = self._standing
        if standing is None:
            meaning = metadata.paragraph(self._why_undecided)
            return {"verdict": Verdict.NOT_PROVEN.value, "meaning": meaning, **self._links()}
        stored = standing.stored
        decision = stored.decision
        root = self._workspace.root
        page = certificate_page(self._workspace, self.product, stored.sequence)
        disclosures = {
            **metadata.numbered("finding", _findings(decision, decision.findings)),
            **_periods(decision),
            **metadata.numbered("signed file", map(narrative.signoff_in_words, reversed(decision.signoffs))),
            **metadata.numbered("reconciliation", _reconciliations(decision)),
            **metadata.numbered("note", _notes(decision)),
            **metadata.numbered("removal", self._removals(decision)),
        }
        return {
            "verdict": _verdict_in_words(standing, decision.verdict),
            "tier": decision.tier.value,
            "meaning": metadata.paragraph(_meaning(standing, decision.verdict)),
            **self._links(),
            **{name: metadata.paragraph(text) for name, text in disclosures.items()},
            "valid_until": stamp(decision.valid_until),
            "decided_verdict": decision.verdict.value,
            "labels": ", ".join(decision.labels),
            "bundle": MetadataValue.json(redact_bundle(self._workspace.evidence.bundle(stored))),
            "bundle_note": metadata.paragraph(_BUNDLE_NOTE),
            "bundle_sha256": stored.sha256,
            "bundle_location": stored.location.shown_from(root),
            "certificate_page": page.relative_to(root),
            **_tables(standing),
        }

    def check_result(self, name: str) -> AssetCheckResult:
        """The certificate's check for a gate or the verdict, or the report's for its certificate."""
        is_on_report = name == CERTIFICATE_CHECK
        key = self._report_key if is_on_report else self.key
        standing = self._standing
        if standing is None:
            description = metadata.description(f"{Verdict.NOT_PROVEN}. {self._why_undecided}")
            return AssetCheckResult(asset_key=key, check_name=name, passed=False, description=description)

        decision = standing.stored.decision
        tier, decided = _tier_and_verdict(decision, name)
        verdict = standing.reading(decided)
        is_gate = name not in (VERDICT_CHECK, CERTIFICATE_CHECK)
        # A CONDITIONAL product may be relied on. Only the gate whose control fails shows a warning.
        passed = verdict is Verdict.PASS if is_gate else verdict.acceptable
        findings = [one for one in decision.findings if not is_gate or one.gate in (name, None)]
        sentences = [f"{tier} {_verdict_in_words(standing, decided)}.", _meaning(standing, decided)]
        # The UI sorts a check's metadata by name, which puts the findings below the long table.
        if findings and standing.is_current:
            sentences.append(f"{findings[0].message} For {findings[0].owner}: {findings[0].remedy}")
        facts = {**self._links(), **metadata.numbered("finding", _findings(decision, findings))}
        if not is_on_report:
            facts["owner"] = next((gate.owner for gate in decision.gates if gate.id == name), decision.owner)
            facts["controls"] = _controls(decision, name if is_gate else None)
        return AssetCheckResult(
            asset_key=key,
            check_name=name,
            passed=passed,
            severity=AssetCheckSeverity.WARN if verdict.acceptable else AssetCheckSeverity.ERROR,
            description=metadata.description(" ".join(sentences)),
            metadata=facts,
        )

    def _links(self) -> dict[str, Any]:
        if not self._pages_url:
            return {}
        sequence = self._standing.stored.sequence if self._standing else None
        return {
            "page": MetadataValue.url(f"{self._pages_url}/{page_name(self.product, sequence)}"),
            "all_products": MetadataValue.url(f"{self._pages_url}/{INDEX}"),
        }

    def _removals(self, decision: Decision) -> Iterator[str]:
        """Rows that a person took out come first."""
        money = self._workspace.evidence.removed_money(decision)
        edges = _edges(decision)
        for removal in sorted(decision.removals, key=lambda removal: not removal.needs_signature):
            place = edges.get(removal.gate, removal.gate)
            yield f"{place}: {removal_in_words(removal, money.get(removal.id, {}))}"


def _tables(standing: Standing) -> dict[str, MetadataValue[Any]]:
    decision = standing.stored.decision
    gates = [
        (gate.id, gate.kind.value, gate.tier, standing.reading(gate.verdict), gate.owner)
        for gate in decision.gates
    ]
    findings = [
        (one.code, one.gate, one.check, one.message, one.owner, one.remedy) for one in decision.findings
    ]
    triggers = [(one.kind.value, one.subject, one.before, one.after) for one in decision.triggers]
    tables: dict[str, MetadataValue[Any]] = {
        "gates": metadata.table(_GATES_HEADER, gates),
        "findings": metadata.table(_FINDINGS_HEADER, findings),
        "triggers": metadata.table(_TRIGGERS_HEADER, triggers),
    }
    if decision.periods:
        periods = [(each.period, each.state, each.revision) for each in reversed(decision.periods)]
        tables["periods"] = metadata.table(_PERIODS_HEADER, periods)
    return tables


def _periods(decision: Decision) -> dict[str, str]:
    """Those that need someone, and then the others from the latest on."""
    latest_first = reversed(decision.periods)
    ordered = sorted(latest_first, key=lambda each: not (each.changed or each.waiting))
    return metadata.numbered("period", map(narrative.period_in_words, ordered))


def _edges(decision: Decision) -> dict[str, str]:
    """Each gate by its two ends. Its id is one long word, which would be cut in two."""
    names = decision.short_names
    return {gate.id: f"{names[gate.upstream]} → {names[gate.downstream]}" for gate in decision.gates}


def _tier_and_verdict(decision: Decision, check_name: str) -> tuple[Tier, Verdict]:
    for gate in decision.gates:
        if gate.id == check_name:
            return gate.tier, gate.verdict
    if check_name in (VERDICT_CHECK, CERTIFICATE_CHECK):
        return decision.tier, decision.verdict
    # The gate has joined the graph since, or the decision could not establish it.
    return Tier.T0, Verdict.NOT_PROVEN


def _verdict_in_words(standing: Standing, decided: Verdict) -> str:
    """With no daemon, nothing takes a PASS off the screen. So it says by itself when it ends."""
    until = _minute(standing.stored.decision.valid_until)
    verdict = standing.reading(decided)
    if verdict.acceptable:
        return f"{verdict} until {until}"
    if verdict is Verdict.EXPIRED and standing.validity is Validity.LAPSED:
        return f"{verdict} since {until}"
    return verdict.value


def _meaning(standing: Standing, decided: Verdict) -> str:
    if standing.validity is Validity.REOPENED:
        return f"It was decided {decided}, and is reopened: {'; '.join(standing.reasons)}."
    sentences = [narrative.VERDICT_MEANINGS[standing.reading(decided)]]
    if notes := standing.stored.decision.notes:
        sentences.append(f"The certificate has {quantity(len(notes), 'note')}.")
    return " ".join(sentences)


def _reconciliations(decision: Decision) -> Iterator[str]:
    for outcome in decision.reconciliations:
        yield narrative.breaks_in_words(outcome, decision)


def _notes(decision: Decision) -> Iterator[str]:
    edges = _edges(decision)
    for note in sorted(decision.notes, key=lambda note: note.code not in BREAK_CODES):
        if note.gate in edges:
            yield f"{edges[note.gate]}: {note.message}"
        else:
            yield note.message


def _findings(decision: Decision, findings: Sequence[Finding]) -> Iterator[str]:
    edges = _edges(decision)
    for group in narrative.grouped(findings):
        first = group[0]
        place = f" on {edges[first.gate]}" if first.gate in edges else ""
        heading = f"{first.code}, {narrative.check_names(group)}{place}"
        yield f"{heading}: {first.message} For {first.owner}: {first.remedy}"


def _controls(decision: Decision, gate_id: str | None) -> MetadataValue[Any]:
    """With no gate, those of the product as a whole."""
    checks = worst_first(check for check in decision.checks if check.gate == gate_id)
    rows = [[one.status, one.check, one.observed, one.tolerance] for one in checks]
    return metadata.table(_CONTROLS_HEADER, rows)


def _minute(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M} UTC"
