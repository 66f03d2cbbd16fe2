"""The evaluator on generated input, against a model small enough to read at a glance.

Each test takes a few seeded examples, and many under the marker `soak`.
"""

from base64 import b64decode, b64encode
from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from certification import seal
from certification.governance import Role
from certification.signatures import open_envelope
from tests.certification.simulator import (
    AGENT,
    DAY,
    DISMISSAL,
    HOST,
    KEYS,
    NOW,
    SME,
    changed,
    default_policy,
    definition,
    hashed,
    proven,
)

# The ways in which a result can be there and prove nothing.
SPOILED_RESULTS = {
    "unavailable": {"observed": None, "cause": "It could not run."},
    "unbound": {"subjects": ()},
    "stale": {"observed_at": NOW - 31 * DAY},
    "postdated": {"observed_at": NOW + DAY},
    "unsupported": {"artifacts": [hashed("lost")]},
    "pending": {"observed": 2, "awaited_until": NOW + DAY},
}
UNPROVEN_STATES = ["removed", *SPOILED_RESULTS]
FAILED_STATES = ["failed", "excepted", "lapsed", "excepted for others"]
EXCEPTIONS = {
    "excepted": {"failures": ["a", "b"]},
    "lapsed": {"failures": ["a", "b"], "expires_at": NOW},
    "excepted for others": {"failures": ["a", "c"]},
}
APPROVALS = {
    "current": [{}],
    "absent": [],
    "expired": [{"expires_at": NOW}],
    "outdated": [{"calculation": {"accounts_silver": definition(filter="earlier")}}],
}
TARGETS = {"low": 2, "high": 3, "critical": 4}
WORST_FIRST = ["BLOCKED", "NOT_PROVEN", "EXPIRED", "CONDITIONAL", "PASS"]


@cache
def policy():
    """The default one, and a check that does not block."""
    checks = default_policy().checks
    advisory = changed(checks["structure.schema"], blocking=False)
    return changed(default_policy(), checks=checks | {"structure.oddities": advisory})


SAMPLE = proven(policy=policy)
SIGNED = [
    SAMPLE.approval(),
    SAMPLE.consent(),
    SAMPLE.exception(),
    SAMPLE.revocation(SAMPLE.approval()),
    *SAMPLE.drill,
]

criticalities = st.sampled_from(list(TARGETS))
places = st.sampled_from(list(SAMPLE.results))
blocking_places = places.filter(lambda place: policy().checks[place[1]].blocking)
states = st.sampled_from(FAILED_STATES) | st.sampled_from(UNPROVEN_STATES)
damages = st.dictionaries(places, states, max_size=3)
approvals = st.sampled_from(["current", "current", "absent", "expired", "outdated"])
# The gates on which rows were dismissed, each with whether an authority signed for that.
dismissals = st.dictionaries(st.sampled_from([gate.id for gate in SAMPLE.gates]), st.booleans(), max_size=2)
rules_changes = st.sampled_from([False, False, False, True])


def few_and_many(few, many):
    """Runs a test with each number of `examples`, the larger only under `soak`."""
    return pytest.mark.parametrize("examples", [few, pytest.param(many, marks=pytest.mark.soak)])


def seeded(examples):
    return settings(max_examples=examples, derandomize=True, database=None, deadline=None)


def damaged_host(criticality, damage, approval):
    """`damage` gives a state to some results, by gate and check."""
    host = proven(criticality, policy)
    host.define()
    for (gate, check), state in damage.items():
        if state == "removed":
            del host.results[gate, check]
        elif state in SPOILED_RESULTS:
            host.set_result(gate, check, **SPOILED_RESULTS[state])
        else:
            host.set_result(gate, check, observed=2, failures=["a", "b"])
        if state in EXCEPTIONS:
            host.records.append(host.exception(gate=gate, check=check, **EXCEPTIONS[state]))
    host.approvals = [host.approval(**changes) for changes in APPROVALS[approval]]
    return host


def dismiss(host, dismissed):
    removals = [changed(DISMISSAL, id=hashed(gate), gate=gate) for gate in dismissed]
    host.extra["removals"] = removals
    host.records += [host.consent(removal) for removal in removals if dismissed[removal.gate]]


def model_of_check(rule, state, target):
    """The highest tier that a damaged check leaves, and the verdict that it gives."""
    level = int(rule.tier.removeprefix("T"))
    if not rule.blocking:
        return 4, "PASS"
    if state in UNPROVEN_STATES or rule.failure == "unproven":
        return level - 1, "NOT_PROVEN" if level <= target else "PASS"
    if state == "excepted":
        return 3, "CONDITIONAL"
    if level <= target or rule.failure == "fault":
        return level - 1, "BLOCKED"
    return level - 1, "PASS"


def model_of_approval(approval, target):
    """The highest tier that the approval leaves, and the verdict that it gives."""
    if approval == "current":
        return 4, "PASS"
    if target < 3:
        return 2, "PASS"
    if approval == "expired":
        return 2, "EXPIRED"
    return 2, "NOT_PROVEN"


def model(host, criticality, damage, approval, dismissed, rules_changed):
    """Each gate's tier, and the product's verdict."""
    target = TARGETS[criticality]
    ceiling, verdict = model_of_approval(approval, target)
    levels = {gate.id: ceiling for gate in host.gates}
    verdicts = [verdict]
    for (place, check), state in damage.items():
        ceiling, verdict = model_of_check(host.policy.checks[check], state, target)
        verdicts.append(verdict)
        for gate_id in levels:
            if place in (gate_id, None):
                levels[gate_id] = min(levels[gate_id], ceiling)
    for gate_id, is_signed in dismissed.items():
        if not is_signed:
            levels[gate_id] = min(levels[gate_id], 2)
            verdicts.append("NOT_PROVEN" if target >= 3 else "PASS")
    if rules_changed and target >= 3:
        levels = dict.fromkeys(levels, 0)
        verdicts.append("NOT_PROVEN")
    tiers = {gate_id: f"T{level}" for gate_id, level in levels.items()}
    return tiers, min(verdicts, key=WORST_FIRST.index)


def shuffled(value, random):
    """The same value with every tuple and mapping in another order. It is not validated, which would sort."""
    if isinstance(value, tuple):
        items = [shuffled(item, random) for item in value]
        return tuple(random.sample(items, len(items)))
    if isinstance(value, dict):
        keys = random.sample(list(value), len(value))
        return {key: shuffled(value[key], random) for key in keys}
    if hasattr(value, "model_copy"):
        return value.model_copy(update=shuffled(dict(value), random))
    return value


@few_and_many(25, 300)
def test_the_tier_is_the_weakest_gates_and_the_verdict_the_models(examples):
    @seeded(examples)
    @given(criticalities, damages, approvals, dismissals, rules_changes)
    def holds(criticality, damage, approval, dismissed, rules_changed):
        host = damaged_host(criticality, damage, approval)
        dismiss(host, dismissed)
        if rules_changed:
            host.set_product(rules={"accounts_bronze": definition()})
        decision = host.decide()
        tiers, verdict = model(host, criticality, damage, approval, dismissed, rules_changed)
        assert {gate.id: gate.tier for gate in decision.gates} == tiers
        assert (decision.tier, decision.verdict) == (min(tiers.values()), verdict)

    holds()


@few_and_many(5, 60)
def test_spoiling_evidence_never_raises_a_tier_or_passes_what_needs_it(examples):
    @seeded(examples)
    @given(criticalities, damages, approvals, blocking_places, st.sampled_from(UNPROVEN_STATES))
    def holds(criticality, damage, approval, place, state):
        before = damaged_host(criticality, damage, approval).decide()
        after = damaged_host(criticality, damage | {place: state}, approval).decide()
        _, check = place
        needed_for = SAMPLE.policy.checks[check].tier
        assert after.tier <= before.tier
        assert after.tier < needed_for
        assert not after.verdict.acceptable or needed_for > after.target_tier

    holds()


@few_and_many(2, 20)
def test_the_order_of_the_input_never_changes_the_bundle(examples):
    @seeded(examples)
    @given(damages, st.randoms(use_true_random=True))
    def holds(damage, random):
        host = damaged_host("high", damage, "current")
        dismiss(host, {gate.id: True for gate in host.gates})
        ordered = host.input()
        other = shuffled(ordered, random)
        assert other.results != ordered.results
        assert seal(other, NOW, KEYS[HOST]) == seal(ordered, NOW, KEYS[HOST])

    holds()


def with_edit(envelope, part, offset, bits):
    """The envelope with some bits of one byte flipped, in one of its fields or in its decoded content."""

    def flipped(raw):
        edited = bytearray(raw)
        edited[offset % len(raw)] ^= bits
        return bytes(edited)

    def with_field_flipped(record):
        text = getattr(record, part)
        return changed(record, **{part: flipped(text.encode()).decode()})

    if part == "content":
        content = flipped(b64decode(envelope.payload))
        return changed(envelope, payload=b64encode(content).decode())
    if part in ("payload", "payloadType"):
        return with_field_flipped(envelope)
    return changed(envelope, signatures=[with_field_flipped(envelope.signatures[0])])


@few_and_many(8, 60)
@pytest.mark.parametrize("part", ["content", "payload", "payloadType", "keyid", "sig"])
def test_no_edit_to_a_signed_record_leaves_it_valid(examples, part):
    @seeded(examples)
    @given(st.sampled_from(SIGNED), st.integers(0, 2000), st.integers(1, 127))
    def holds(envelope, offset, bits):
        statement = open_envelope(with_edit(envelope, part, offset, bits))
        assert statement is None or statement.signer is None

    holds()


@few_and_many(4, 25)
def test_no_key_of_an_agent_or_host_can_approve(examples):
    signers = st.sampled_from([AGENT, HOST])
    role_sets = st.sets(st.sampled_from(list(Role)))
    domains = st.sampled_from(["*", "deposits"])

    @seeded(examples)
    @given(signers, role_sets, domains, st.booleans())
    def holds(signer, roles, domain, poses_as_sme):
        host = proven()
        name = SME if poses_as_sme else signer
        holders = {holder.identity: holder for holder in host.authorities.authorities}
        holders[signer] = changed(holders[signer], identity=name, roles=roles, domain=domain)
        host.authorities = changed(host.authorities, authorities=list(holders.values()))
        host.register()
        host.approvals = [host.approval(signer, approver=name)]
        host.quarantine(signer=signer, approver=name)
        codes = {"CHECK_FAILED", "EXCEPTION_UNAUTHORIZED", "APPROVAL_UNAUTHORIZED"}
        assert host.outcome() == ("T1", "BLOCKED", codes)

    holds()
