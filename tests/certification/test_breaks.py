"""Gates with roles, and the exceptions that cover a reconciliation's breaks."""

from decimal import Decimal

import pytest
import rfc8785

from certification import narrative
from certification.breaks import BREAKS_CHECK, BreaksOutcome
from certification.difference import diff
from certification.topology import topology_hash
from certification.values import GateRole, sha256
from certification.verification import verify
from tests.certification.simulator import (
    BREAKS,
    CONSUMER,
    DAY,
    GOLD,
    HOUR,
    MART,
    PRODUCT,
    RECONCILED,
    REPORT,
    SME,
    STAGING,
    changed,
    id_of,
    proven,
)

COVERED = ("T3", "CONDITIONAL", {"EXCEPTION_APPLIED"})
EXCEEDED = ("T1", "BLOCKED", {"CHECK_FAILED", "EXCEPTION_EXCEEDED"})
GROWN = (
    "The exception was granted for a break that has since grown or changed its sign.",
    "at most the amount that it names",
    "another amount",
)


def rule(*roles, **changes):
    facts = {"tier": "T2", "counts": "breaks", "failure": "fault", "artifacts": ["measurement"]}
    return facts | {"gates": list(roles), "remedy": "Correct it."} | changes


@pytest.fixture(scope="module")
def template():
    host = proven()
    others = rule("model_input", "model_lookup", "reconciliation_side")
    host.set_policy(checks={BREAKS_CHECK: rule("reconciliation_breaks"), "fidelity.sides": others})
    host.add_gates_with_roles()
    return host


@pytest.fixture
def host(template):
    return template.copy()


def cover(host, breaks, **changes):
    facts = {"gate": BREAKS, "check": BREAKS_CHECK, "bound": len(breaks), "breaks": breaks}
    host.records.append(host.exception(**facts | changes))
    return id_of(host.records[-1])


def states(host):
    return {each.id: each.state for each in host.decide().exceptions}


def refusals(host):
    findings = [each for each in host.decide().findings if each.code.startswith("EXCEPTION_")]
    return [(each.message, each.expected, each.observed) for each in findings]


def test_a_reconciliation_with_no_break_passes(host):
    host.set_breaks()
    assert host.outcome() == ("T4", "PASS", set())
    assert "books_gold has no break." in narrative.explain(host.decide(), host.now)
    assert {gate.id: gate.role for gate in host.decide().gates}[BREAKS] is GateRole.RECONCILIATION_BREAKS


def test_a_break_blocks_and_the_decision_gives_number_sum_and_age(host):
    host.set_breaks()
    before = host.decide()
    host.set_breaks(a=25, b=-25)
    assert host.outcome() == ("T1", "BLOCKED", {"CHECK_FAILED"})
    stated = host.extra["breaks"][0].model_dump(exclude={"listed"})
    assert host.decide().reconciliations == (BreaksOutcome(**stated),)
    text = narrative.explain(host.decide(), host.now)
    assert "has 2 breaks, of 50 EUR in all. The oldest is 3 days old, since 2031-03-01T08:00:00Z." in text
    assert [each.after for each in diff(before, host.decide()) if each.aspect == "breaks"] == ["2, of 50 EUR"]


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(
    ("signed", "now", "is_covered"),
    [
        ("25", "25.00", True),
        ("25", "0.01", True),
        ("25", "25.01", False),
        ("25", "-0.01", False),
        ("0.10", "0.50", False),
    ],
)
def test_an_exception_covers_a_break_up_to_its_amount(host, sign, signed, now, is_covered):
    record = cover(host, {"a": sign * Decimal(signed)})
    host.set_breaks(a=sign * Decimal(now))
    assert host.outcome() == (COVERED if is_covered else EXCEEDED)
    assert states(host) == {record: "applied" if is_covered else "EXCEPTION_EXCEEDED"}
    assert (GROWN in refusals(host)) is not is_covered


def test_breaks_in_other_groups_are_not_covered_and_are_said_once(host):
    record = cover(host, {"a": 25, "gone": 1})
    host.set_breaks(a=25, b=1, c=1)
    assert host.outcome() == EXCEEDED
    assert refusals(host) == [
        ("The exception was granted for other breaks.", "only those that it names", "another")
    ]
    assert states(host) == {record: "applied"}
    assert host.decide().reconciliations[0].covered == ("a",)


def test_several_exceptions_share_the_breaks_and_the_decision_replays(host):
    first = cover(host, {"a": 25}, expires_at=host.now + HOUR)
    second = cover(host, {"b": -5})
    outgrown = cover(host, {"a": 1})
    host.set_breaks(a=20, b=-5)
    assert host.outcome() == COVERED
    assert states(host) == {first: "applied", second: "applied", outgrown: "unused"}
    assert len(host.decide().findings) == 2
    assert host.decide().valid_until == host.now + HOUR
    assert "Exceptions cover 2 of them." in narrative.explain(host.decide(), host.now)
    assert verify(host.seal()).ok


def test_the_exception_that_names_a_break_explains_why_it_is_not_covered(host):
    lapsed = cover(host, {"a": 25}, approved_at=host.now - 2 * DAY, expires_at=host.now - HOUR)
    sound = cover(host, {"b": 5})
    host.set_breaks(a=25, b=5)
    assert host.outcome() == ("T1", "BLOCKED", {"CHECK_FAILED", "EXCEPTION_EXPIRED"})
    assert states(host) == {lapsed: "EXCEPTION_EXPIRED", sound: "applied"}
    assert host.decide().reconciliations[0].covered == ("b",)

    host.set_policy(exceptions={"on_expiry": "downgrade"})
    assert host.outcome() == ("T1", "EXPIRED", {"EXCEPTION_EXPIRED"})
    host.set_breaks(a=26, b=5)
    assert host.outcome() == EXCEEDED


@pytest.mark.parametrize(
    ("changes", "code"),
    [
        ({"signer": SME}, "EXCEPTION_UNAUTHORIZED"),
        ({"policy_version": "0"}, "EXCEPTION_MISMATCH"),
        ({"breaks": {}, "bound": 100}, "EXCEPTION_EXCEEDED"),
    ],
)
def test_an_exception_that_is_not_sound_covers_no_break(host, changes, code):
    facts = {"gate": BREAKS, "check": BREAKS_CHECK, "breaks": {"a": 25}}
    host.records.append(host.exception(**facts | changes))
    host.set_breaks(a=25)
    assert host.outcome() == ("T1", "BLOCKED", {"CHECK_FAILED", code})


def test_an_exception_covers_no_more_breaks_than_its_bound(host):
    cover(host, {"a": 1, "b": 1}, bound=1)
    host.set_breaks(a=1, b=1)
    assert refusals(host) == [("The exception names more breaks than its bound.", "at most 1", "2")]


def test_breaks_that_are_not_listed_cannot_be_covered(host):
    cover(host, {"a": 25})
    host.set_breaks(a=25)
    host.set_result(BREAKS, BREAKS_CHECK, observed=2)
    assert host.outcome() == EXCEEDED
    assert refusals(host) == [
        ("The exception can't cover breaks that the evidence does not list.", "2 listed", "1")
    ]


def test_an_exception_covers_nothing_of_another_reconciliation(host):
    cover(host, {"a": 25})
    host.set_breaks(a=25)
    upstream = changed(host.extra["breaks"][0], dataset="main.banking.aaa_gold", gate=None, artifact="f" * 64)
    host.extra["breaks"] = [*host.extra["breaks"], upstream]
    assert host.outcome() == COVERED
    stated = host.decide().reconciliations
    assert [(each.dataset, each.covered) for each in stated] == [(upstream.dataset, ()), (RECONCILED, ("a",))]
    assert "so they block nothing" in narrative.breaks_in_words(stated[0], host.decide())


def test_other_checks_still_take_one_exception(host):
    host.quarantine()
    assert host.outcome() == COVERED


@pytest.mark.parametrize("changes", [{"blocking": False}, {"tier": "T3"}, {"gates": ["model_input"]}])
def test_a_role_with_no_blocking_t2_check_is_not_proven(host, changes):
    host.set_policy(checks={BREAKS_CHECK: changes})
    host.measure_all()
    assert host.outcome() == ("T1", "NOT_PROVEN", {"GATE_UNCHECKED"})
    (finding,) = host.decide().findings
    assert (finding.gate, finding.check, finding.tier) == (BREAKS, "registration.policy", "T2")
    assert (finding.message, finding.expected, finding.observed) == (
        "The policy in force has no blocking T2 check for a gate with the role reconciliation_breaks.",
        "a T2 check",
        "none",
    )


def test_the_topology_covers_a_role_and_is_as_it_was_without_one(host):
    host.set_gate(MART, role=GateRole.MODEL_LOOKUP)
    assert "REGISTRY_MISMATCH" in host.outcome()[2]

    plain = proven()
    edges = sorted((gate.id, gate.kind.value, gate.upstream, gate.downstream) for gate in plain.gates)
    released = sha256(rfc8785.dumps({"product": PRODUCT, "consumer": REPORT, "edges": edges}))
    assert topology_hash(plain.product, plain.gates) == released


@pytest.mark.parametrize(
    ("twin", "role", "codes"),
    [(CONSUMER, "reconciliation_breaks", set()), (STAGING, "model_input", {"LINEAGE_AMBIGUOUS"})],
)
def test_only_the_edge_for_breaks_may_run_beside_another(host, twin, role, codes):
    original = next(gate for gate in host.gates if gate.id == twin)
    host.redeclare([*host.gates, changed(original, id=f"{GOLD} again", role=role)])
    assert host.outcome()[2] == codes
