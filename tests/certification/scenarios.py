"""Inputs that between them give every finding, note and deadline, for the decisions in decisions/.

A scenario takes a proven host and breaks it. One that has a stored decision never changes; add another.
"""

from collections.abc import Callable

from certification import Decision
from certification.disclosures import Note
from certification.evaluator import VERSIONS
from certification.records import EarlierReading, Gap, RecertificationTrigger
from certification.signatures import public_key
from certification.values import GateKind, digest, stamp
from tests.certification import signing_host
from tests.certification.simulator import (
    AGENT,
    AUTHORITY,
    BRONZE,
    CALCULATION,
    CONSUMER,
    DAY,
    DISMISSAL,
    GOLD,
    HOUR,
    KEYS,
    MART,
    NOW,
    PRODUCT,
    ROOT,
    RULES,
    SILVER,
    SME,
    SOURCE,
    STAGING,
    Simulator,
    changed,
    definition,
    forged,
    gate,
    hashed,
    id_of,
    proven,
    subject,
)

Scenario = Callable[[Simulator], None]

SCENARIOS: dict[str, dict[str, Scenario]] = {version: {} for version in VERSIONS}
"""By the evaluator's version, and by name."""


def since(first_version: str) -> Callable[[Scenario], Scenario]:
    """Enters a scenario for the first evaluator that can read its input, and for all later ones."""

    def enter(scenario: Scenario) -> Scenario:
        for version, scenarios in SCENARIOS.items():
            if int(version) >= int(first_version):
                scenarios[scenario.__name__] = scenario
        return scenario

    return enter


def host_of(version: str, name: str) -> Simulator:
    host = proven()
    # An input of the first release names no evaluator.
    host.use_evaluator(None if version == "1" else version)
    SCENARIOS[version][name](host)
    return host


def in_words(decision: Decision) -> list[str]:
    """The wording for people to compare. The hash at the end covers all other bytes too."""
    lines = [f"{decision.tier} {decision.verdict}, {' '.join(decision.labels)}"]
    for finding in (*decision.findings, *decision.beyond_target):
        place = finding.gate or "the product"
        lines += [
            f"{finding.code} {finding.verdict} {finding.tier}, {finding.check} on {place}",
            f"  {finding.message} Expected {finding.expected}; observed {finding.observed}.",
            f"  For {finding.owner}: {finding.remedy}",
        ]
    lines += [f"{note.code} on {note.gate or 'the product'}: {note.message}" for note in decision.notes]
    lines += [f"{stamp(deadline.at)} {deadline.reason}" for deadline in decision.deadlines]
    return [*lines, f"sha256 {digest(decision)}"]


@since("1")
def proven_with_every_deadline(host):
    trigger = RecertificationTrigger(kind="code", subject="assay", before="1", after="2", detected_at=NOW)
    host.run = changed(host.run, triggers=[trigger])
    host.set_gate(MART, amounts=hashed("amounts"))
    host.set_result(SOURCE, "operations.freshness", valid_until=NOW + HOUR, detail="It came on time.")
    host.set_result(None, "assurance.monitoring", valid_until=NOW + HOUR)
    host.trust_root()


@since("1")
def run_of_another_policy_in_the_future(host):
    host.run = changed(host.run, policy_id="other", policy_version="7", started_at=NOW + HOUR)


@since("1")
def old_run_with_a_gap_under_a_block(host):
    host.set_policy(blocked={PRODUCT: "Under review."})
    host.run = changed(host.run, started_at=NOW - 2 * DAY)
    host.extra["gaps"] = [Gap(cause="A file does not parse.", tier="T3")]


@since("1")
def product_with_no_facts(host):
    host.set_product(
        purpose="", owner="", steward="", grain=(), sources=(), consumer="", metric_contract=None
    )
    host.redeclare([])
    host.extra["metric_contract"] = None


@since("1")
def not_registered(host):
    host.registry = None


@since("1")
def everything_changed_since_it_was_registered(host):
    entry = changed(
        host.registry.products[PRODUCT],
        topology_hash=hashed("topology"),
        criticality="low",
        domain="payments",
        audiences={"board": hashed("all"), "south": hashed("south only")},
    )
    host.registry = changed(
        host.registry,
        policy_hash=hashed("policy"),
        authorities_hash=hashed("keys"),
        products={PRODUCT: entry},
    )
    host.extra["trust_root"] = public_key(KEYS[ROOT])


@since("1")
def lineage_with_a_short_cut_and_a_dead_end(host):
    short_cut = gate(GateKind.INTERMEDIATE_TO_MART, BRONZE, GOLD)
    aside = gate(GateKind.STAGING_TO_INTERMEDIATE, BRONZE, "main.banking.aside")
    further = gate(GateKind.STAGING_TO_INTERMEDIATE, "main.banking.aside", "main.banking.further")
    farthest = gate(GateKind.STAGING_TO_INTERMEDIATE, "main.banking.further", "main.banking.farthest")
    host.redeclare([*host.gates, short_cut, aside, further, farthest])


@since("1")
def lineage_with_a_cycle_and_an_edge_twice(host):
    back = gate(GateKind.STAGING_TO_INTERMEDIATE, GOLD, SILVER)
    host.redeclare([*host.gates, back, changed(host.gates[0], id="again")])


@since("1")
def lineage_that_is_not_the_declared_one(host):
    host.set_gate(CONSUMER, kind=GateKind.INTERMEDIATE_TO_MART)
    host.redeclare(host.gates)
    host.set_product(sources=["landing.loans"], required_gates=[SOURCE])


@since("1")
def gates_with_no_owner_and_other_versions(host):
    host.set_gate(SOURCE, owner="", upstream_subject=None)
    host.set_gate(MART, upstream_subject=subject(SILVER, version=6), other_consumers=["liquidity_report"])
    host.measure_all()


@since("1")
def results_that_are_missing_or_unbound(host):
    del host.results[SOURCE, "movement.records"]
    del host.results[None, "governance.retention"]
    host.set_result(STAGING, "structure.quarantine", observed=None, cause="The table is gone.")
    host.set_result(CONSUMER, "consumer.labels", observed=None)
    host.set_result(MART, "fidelity.measures", subjects=())
    host.set_result(MART, "movement.watermark", subjects=[subject(GOLD, version=6)])
    figures = host.results[CONSUMER, "consumer.figures"]
    host.duplicates = [changed(figures, examined=5), changed(figures, gate="elsewhere")]


@since("1")
def results_that_are_empty_or_out_of_time(host):
    host.set_result(SOURCE, "movement.records", examined=0)
    host.set_result(SOURCE, "operations.freshness", valid_until=NOW - HOUR)
    host.set_result(MART, "fidelity.measures", observed_at=NOW - 31 * DAY)
    host.set_result(None, "governance.retention", observed_at=NOW + HOUR)


@since("1")
def artifacts_that_prove_nothing(host):
    note = host.artifact("a note", "note")
    host.set_result(MART, "fidelity.measures", artifacts=[note, host.artifact("a letter", "letter")])
    host.set_result(SOURCE, "movement.records", artifacts=())
    host.set_result(STAGING, "structure.quarantine", artifacts=[hashed("lost")])
    both = host.artifact("two things", "measurement")
    host.artifacts["twin"] = changed(host.artifacts[both], kind="sample")
    host.set_result(CONSUMER, "consumer.labels", artifacts=[both])


@since("1")
def checks_that_fail(host):
    host.set_policy(checks={"movement.records": {"tolerance": "0.5"}})
    host.set_result(
        SOURCE, "movement.records", observed=2, detail="One delivery is short.", owner="team:files"
    )
    host.set_result(MART, "movement.watermark", observed=1)
    host.set_result(None, "assurance.routing", observed=1)


@since("1")
def exception_applied_and_one_unused(host):
    host.quarantine(rows=2, owner="team:source")
    host.records.append(host.exception(gate=SOURCE, check="movement.records"))


@since("1")
def exceptions_that_were_never_valid(host):
    def excepted(place, check, signer=AUTHORITY, **changes):
        host.set_result(place, check, observed=2)
        return host.exception(signer, gate=place, check=check, **changes)

    host.records = [
        forged(excepted(SOURCE, "movement.records")),
        excepted(SOURCE, "movement.inventory", AGENT),
        excepted(STAGING, "structure.quarantine", expires_at=NOW + 100 * DAY),
        excepted(MART, "fidelity.measures", owner=AUTHORITY),
    ]


@since("1")
def exceptions_that_do_not_apply(host):
    def excepted(place, check, **changes):
        host.set_result(place, check, observed=2)
        return host.exception(gate=place, check=check, **changes)

    revoked = excepted(SOURCE, "movement.records")
    host.records = [
        revoked,
        host.revocation(revoked),
        excepted(SOURCE, "movement.inventory", policy_id="other", policy_version="7"),
        excepted(STAGING, "structure.quarantine", bound=1),
        excepted(MART, "fidelity.measures", approved_at=NOW + HOUR),
        excepted(CONSUMER, "consumer.labels", expires_at=NOW - HOUR),
    ]


@since("1")
def exception_that_ran_out_under_a_lenient_policy(host):
    host.set_policy(exceptions={"on_expiry": "downgrade"})
    host.quarantine(expires_at=NOW - HOUR)


@since("1")
def product_bound_to_another_contract(host):
    host.set_product(metric_contract={"id": "deposits", "version": "3"})


@since("1")
def approval_missing_and_a_record_damaged(host):
    host.approvals = [changed(host.approval(), payload="bm90IGpzb24=")]


@since("1")
def approval_forged(host):
    host.approvals = [forged(host.approval())]


@since("1")
def approval_by_an_agent(host):
    host.approvals = [host.approval(AGENT)]


@since("1")
def approval_too_long(host):
    host.approvals = [host.approval(expires_at=NOW + 400 * DAY)]


@since("1")
def approval_of_another_version(host):
    host.approvals = [host.approval(contract_version="1")]


@since("1")
def approval_of_other_content(host):
    host.approvals = [host.approval(contract_hash=hashed("earlier"))]


@since("1")
def approval_revoked(host):
    host.records = [host.revocation(host.approvals[0])]


@since("1")
def approval_not_started(host):
    host.approvals = [host.approval(approved_at=NOW + HOUR)]


@since("1")
def approval_expired(host):
    host.approvals = [host.approval(expires_at=NOW - HOUR)]


@since("1")
def incident_open_and_never_exercised(host):
    host.drill = [host.incident("opened", id="late-delivery", drill=False)]


@since("1")
def drill_too_old(host):
    events = ("opened", "acknowledged", "resolved")
    host.drill = [host.incident(event, at=NOW - 200 * DAY) for event in events]


@since("1")
def owners_approve_their_own(host):
    host.set_product(owner=SME)
    host.set_gate(STAGING, owner=AUTHORITY)
    host.quarantine()


@since("2")
def self_approval_forbidden(host):
    host.set_policy(self_approval="forbid")
    host.set_product(owner=SME)


@since("2")
def calculation_and_rules_changed(host):
    host.define()
    host.set_product(
        calculation=CALCULATION
        | {"accounts_silver": definition(filter="closed"), "rates": definition(key="day")},
        rules={"accounts_bronze": definition(calendar="weekdays", tolerance="5")},
    )


@since("2")
def rows_read_under_an_unapproved_contract(host):
    host.define()
    earlier = definition(filter="closed")
    host.extra["earlier_readings"] = [
        EarlierReading(dataset="accounts_silver", files="accounts.csv", definition=earlier)
    ]


@since("2")
def exception_for_other_failures(host):
    host.quarantine(failures=["a", "b"])
    host.set_result(STAGING, "structure.quarantine", failures=["a", "c", "d"])


@since("2")
def records_held_to_their_first_use(host):
    host.set_product(calculation=CALCULATION, rules=RULES)
    host.first_use(id_of(host.approvals[0]), definitions=CALCULATION)
    host.first_use(digest(host.registry.products[PRODUCT]), definitions=RULES)
    host.first_use(id_of(host.quarantine()), failures=["a"])
    host.set_result(STAGING, "structure.quarantine", failures=["a"])


@since("2")
def removals_signed_and_unsigned(host):
    withdrawal = changed(DISMISSAL, id=hashed("file"), gate=SOURCE, kind="withdrawn", rows=1)
    signed = changed(DISMISSAL, id=hashed("signed"), file="loans.csv")
    filtered = changed(DISMISSAL, id=hashed("filtered"), kind="filtered", file=None, needs_signature=False)
    host.extra["removals"] = [changed(DISMISSAL, rows=1200), withdrawal, signed, filtered]
    host.records = [host.consent(signed)]


@since("2")
def load_pending(host):
    host.set_result(
        SOURCE, "movement.inventory", observed=1, detail="One has landed.", awaited_until=NOW + HOUR
    )


@since("2")
def checks_that_do_not_block(host):
    host.add_advisory_check("operations.volume")
    host.add_advisory_check("movement.late", observed=1)
    host.set_result(SOURCE, "operations.volume", observed=2, detail="One is twice as large.")
    host.extra["notes"] = [Note(code="DATES_DIFFER", message="The inputs are of two days.")]


@since("2")
def roles_that_the_policy_does_not_know(host):
    host.add_gates_with_roles()


@since("2")
def a_closed_period_that_has_moved(host):
    signing_host.add_signatories(host)
    host.records = [signing_host.on_period(name) for name in (signing_host.FIRST, signing_host.SECOND)]
    moved = dict.fromkeys(signing_host.FIGURES, hashed("others"))
    signing_host.set_figures(host, moved, files={signing_host.FROZEN.path: hashed("edited")})


@since("2")
def a_closed_period_that_is_gone_with_one_of_its_signatures(host):
    signing_host.add_signatories(host)
    names = (signing_host.FIRST, signing_host.SECOND, signing_host.THIRD)
    host.records = [signing_host.on_period(name, period="January 2031") for name in names]
    signing_host.hand_on(host)
    host.records.pop()


@since("2")
def a_delivery_with_one_signature(host):
    signing_host.add_signatories(host)
    host.extra["signoffs"] = [signing_host.ADJUSTMENT]
    host.records = [signing_host.on_delivery(signing_host.FIRST)]
