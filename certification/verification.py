"""Verifying a bundle. The result says what was checked, and also what was not."""

from collections.abc import Collection
from enum import StrEnum

from certification.bundles import EVALUATORS, Bundle, BundleError, parse, signed_by
from certification.decision import Decision, Label
from certification.signatures import open_envelope
from certification.values import Value, canonical, sha256


class Outcome(StrEnum):
    OK = "ok"
    FAILED = "failed"
    SKIPPED = "skipped"


class Step(Value):
    name: str
    outcome: Outcome
    detail: str

    @classmethod
    def of(cls, name: str, holds: bool, if_so: str, if_not: str) -> "Step":
        return cls(
            name=name, outcome=Outcome.OK if holds else Outcome.FAILED, detail=if_so if holds else if_not
        )

    @classmethod
    def skipped(cls, name: str, why: str) -> "Step":
        return cls(name=name, outcome=Outcome.SKIPPED, detail=why)


class Verification(Value):
    bundle_sha256: str
    steps: tuple[Step, ...]
    bundle: Bundle | None = None
    """Absent if the bytes could not be read as one."""

    @property
    def ok(self) -> bool:
        return all(step.outcome is not Outcome.FAILED for step in self.steps)

    @property
    def authenticated(self) -> bool:
        passed = {step.name for step in self.steps if step.outcome is Outcome.OK}
        return self.ok and {"host", "approvers"} <= passed

    @property
    def conclusion(self) -> str:
        if not self.ok:
            return "does not verify"
        return "consistent and authenticated" if self.authenticated else "consistent, not authenticated"

    def adding(self, *steps: Step) -> "Verification":
        return self.model_copy(update={"steps": (*self.steps, *steps)})

    def report(self) -> dict[str, object]:
        return {
            "ok": self.ok,
            "authenticated": self.authenticated,
            "conclusion": self.conclusion,
            "bundle_sha256": self.bundle_sha256,
            "steps": [step.model_dump(mode="json") for step in self.steps],
        }


def verify(
    data: bytes, *, named: str | None = None, hosts: Collection[str] = (), approvers: Collection[str] = ()
) -> Verification:
    """`named` is the hash that the bundle is filed under; `hosts` and `approvers` are trusted public keys."""
    try:
        bundle = parse(data)
    except BundleError as error:
        malformed = Step(name="format", outcome=Outcome.FAILED, detail=str(error))
        return Verification(bundle_sha256=sha256(data), steps=(malformed,))
    steps = (
        Step.of("format", canonical(bundle) == data, "canonical JSON", "the bytes are not in canonical form"),
        _name(data, named),
        Step.of(
            "signature",
            signed_by(bundle.host_key, data),
            "unchanged since the key inside it signed it",
            "the content does not match the signature",
        ),
        _replay(bundle),
        _host(bundle, hosts),
        _approvers(bundle, approvers),
    )
    return Verification(bundle_sha256=sha256(data), steps=steps, bundle=bundle)


def _name(data: bytes, named: str | None) -> Step:
    if named is None:
        return Step.skipped("name", "the file is not named by a hash")
    actual = sha256(data)
    return Step.of(
        "name", actual == named, "the content has the hash in its name", f"the content hashes to {actual}"
    )


def _replay(bundle: Bundle) -> Step:
    version = bundle.evaluator_version
    if version not in EVALUATORS:
        detail = f"evaluator {version} is unknown here; use the Assay that wrote the bundle, or a later one"
        return Step(name="replay", outcome=Outcome.FAILED, detail=detail)
    replayed = EVALUATORS[version](bundle.input, bundle.evaluated_at)
    return Step.of(
        "replay",
        canonical(replayed) == canonical(bundle.decision),
        f"evaluator {version} reaches the same decision, byte for byte",
        f"evaluator {version} reaches another decision: {replayed.tier} {replayed.verdict}",
    )


def _host(bundle: Bundle, hosts: Collection[str]) -> Step:
    if not hosts:
        return Step.skipped("host", "no trusted host key was given")
    untrusted = f"signed by {bundle.host_key}, which is not a trusted host"
    return Step.of("host", bundle.host_key in hosts, "signed by a trusted host", untrusted)


def _approvers(bundle: Bundle, trusted: Collection[str]) -> Step:
    given, relied_on = bundle.input, _relied_on(bundle.decision)
    if Label.ROOT_ATTESTED in bundle.decision.labels and given.trust_root in trusted:
        return Step(name="approvers", outcome=Outcome.OK, detail="a trusted root signed the registry")
    if not relied_on:
        return Step(name="approvers", outcome=Outcome.OK, detail="it rests on no approval or exception")
    if not trusted:
        return Step.skipped("approvers", "no trusted approver or root key was given")
    opened = (open_envelope(envelope) for envelope in given.records)
    signers = {one.signer for one in opened if one and one.signer and one.id in relied_on}
    strangers = ", ".join(sorted(signers - set(trusted)))
    return Step.of(
        "approvers",
        not strangers,
        "trusted keys signed what it rests on",
        f"it rests on untrusted {strangers}",
    )


def _relied_on(decision: Decision) -> set[str]:
    applied = {exception.id for exception in decision.exceptions if exception.state == "applied"}
    return applied | ({decision.approval.id} if decision.approval else set())
