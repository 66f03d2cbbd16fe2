"""The evaluator on generated input, against a model small enough to read at a glance."""

from base64 import b64decode, b64encode

from hypothesis import given, settings
from hypothesis import strategies as st

from certification import seal
from certification.governance import Role
from certification.signatures import open_envelope
from tests.certification.simulator import AGENT, DAY, HOST, KEYS, NOW, SME, Simulator, changed, hashed

quick = settings(max_examples=60, derandomize=True, database=None, deadline=None)

SPOILS = {
    "unavailable": {"observed": None, "cause": "It could not run."},
    "unbound": {"subjects": ()},
    "stale": {"observed_at": NOW - 31 * DAY},
    "postdated": {"observed_at": NOW + DAY},
    "unsupported": {"artifacts": [hashed("lost")]},
}
LACKS = ["removed", *SPOILS]
TARGETS = {"low": 2, "high": 3, "critical": 4}
SAMPLE = Simulator()
PLACES = list(SAMPLE.results)
SIGNED = [SAMPLE.approval(), SAMPLE.exception(), SAMPLE.revocation(SAMPLE.approval()), *SAMPLE.drill]

criticalities = st.sampled_from(list(TARGETS))
places = st.sampled_from(PLACES)
states = st.sampled_from(["failed", "excepted", "lapsed"]) | st.sampled_from(LACKS)
damages = st.dictionaries(places, states, max_size=3)
approvals = st.sampled_from(["current", "current", "absent", "expired"])


def build(criticality, damage, approval):
    host = Simulator(criticality)
    for (gate, check), state in damage.items():
        if state == "removed":
            del host.results[gate, check]
        else:
            host.set_result(gate, check, **SPOILS.get(state, {"observed": 2}))
        if state in ("excepted", "lapsed"):
            end = NOW + DAY if state == "excepted" else NOW
            host.records.append(host.exception(gate=gate, check=check, expires_at=end))
    expiries = {"current": [NOW + DAY], "absent": [], "expired": [NOW]}[approval]
    host.approvals = [host.approval(expires_at=end) for end in expiries]
    return host


def model(host, criticality, damage, approval):
    """Each gate's tier, and the product's verdict."""
    target, ceilings, verdicts = TARGETS[criticality], [], {"PASS"}
    for (gate, check), state in damage.items():
        rule = host.policy.checks[check]
        level = int(rule.tier[1])
        if state in LACKS or rule.failure == "unproven":
            ceiling, verdict, counts = level - 1, "NOT_PROVEN", level <= target
        elif state == "excepted":
            ceiling, verdict, counts = 3, "CONDITIONAL", True
        else:
            ceiling, verdict, counts = level - 1, "BLOCKED", level <= target or rule.failure == "fault"
        ceilings.append((gate, ceiling))
        verdicts.add(verdict if counts else "PASS")
    if approval != "current":
        ceilings.append((None, 2))
        verdicts.add("PASS" if target < 3 else "EXPIRED" if approval == "expired" else "NOT_PROVEN")
    tiers = {
        one.id: min([4, *(top for gate, top in ceilings if gate in (one.id, None))]) for one in host.gates
    }
    worst = next(
        one for one in ("BLOCKED", "NOT_PROVEN", "EXPIRED", "CONDITIONAL", "PASS") if one in verdicts
    )
    return {gate: f"T{tier}" for gate, tier in tiers.items()}, worst


@settings(quick, max_examples=150)
@given(criticalities, damages, approvals)
def test_the_tier_is_the_weakest_gates_and_the_verdict_the_models(criticality, damage, approval):
    host = build(criticality, damage, approval)
    decision = host.decide()
    tiers, verdict = model(host, criticality, damage, approval)
    assert {gate.id: gate.tier for gate in decision.gates} == tiers
    assert (decision.tier, decision.verdict) == (min(tiers.values()), verdict)


@quick
@given(criticalities, damages, approvals, places, st.sampled_from(LACKS))
def test_spoiling_evidence_never_raises_a_tier_or_passes_what_needs_it(
    criticality, damage, approval, place, lack
):
    host = build(criticality, damage, approval)
    before, after = host.decide(), build(criticality, damage | {place: lack}, approval).decide()
    needed_for = host.policy.checks[place[1]].tier
    assert after.tier <= before.tier
    assert after.tier < needed_for
    assert not after.verdict.acceptable or needed_for > after.target_tier


@settings(quick, max_examples=20)
@given(damages, st.randoms(use_true_random=True))
def test_the_order_of_the_input_never_changes_the_bundle(damage, random):
    ordered = build("high", damage, "current").input()

    def shuffled(value):
        if isinstance(value, tuple):
            return tuple(random.sample([shuffled(item) for item in value], len(value)))
        if isinstance(value, dict):
            return {key: shuffled(value[key]) for key in random.sample(list(value), len(value))}
        if hasattr(value, "model_copy"):
            return value.model_copy(update=shuffled(dict(value)))
        return value

    other = shuffled(ordered)
    assert other.results != ordered.results
    assert seal(other, NOW, KEYS[HOST]) == seal(ordered, NOW, KEYS[HOST])


@settings(quick, max_examples=300)
@given(st.data())
def test_no_edit_to_a_signed_record_leaves_it_valid(data):
    envelope = data.draw(st.sampled_from(SIGNED))
    signature = envelope.signatures[0]

    def edited(raw):
        at = data.draw(st.integers(0, 2000)) % len(raw)
        return raw[:at] + bytes([raw[at] ^ data.draw(st.integers(1, 127))]) + raw[at + 1 :]

    match data.draw(st.sampled_from(["content", "payload", "payloadType", "keyid", "sig"])):
        case "content":
            envelope = changed(envelope, payload=b64encode(edited(b64decode(envelope.payload))).decode())
        case "payload" | "payloadType" as field:
            envelope = changed(envelope, **{field: edited(getattr(envelope, field).encode()).decode()})
        case field:
            forged = changed(signature, **{field: edited(getattr(signature, field).encode()).decode()})
            envelope = changed(envelope, signatures=[forged])
    statement = open_envelope(envelope)
    assert statement is None or statement.signer is None


@settings(quick, max_examples=25)
@given(
    st.sampled_from([AGENT, HOST]),
    st.sets(st.sampled_from(list(Role))),
    st.sampled_from(["*", "deposits"]),
    st.booleans(),
)
def test_no_key_of_an_agent_or_host_can_approve(signer, roles, domain, poses_as_sme):
    host, name = Simulator(), SME if poses_as_sme else signer
    authorities = [
        changed(one, identity=name, roles=roles, domain=domain) if one.identity == signer else one
        for one in host.authorities.authorities
    ]
    host.authorities = changed(host.authorities, authorities=authorities)
    host.register()
    host.approvals = [host.approval(signer, approver=name)]
    host.quarantine(signer=signer, approver=name)
    assert host.outcome() == (
        "T1",
        "BLOCKED",
        {"CHECK_FAILED", "EXCEPTION_UNAUTHORIZED", "APPROVAL_UNAUTHORIZED"},
    )
