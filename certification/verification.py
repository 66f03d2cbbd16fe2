"""Verifying a bundle. The result says what was checked, and also what was not."""

from collections.abc import Collection
from enum import StrEnum

from certification.bundles import Bundle, BundleError, parse, signed_by
from certification.decision import Label
from certification.evaluator import VERSIONS, evaluate
from certification.signatures import open_envelope
from certification.values import Value, canonical, sha256


class StepOutcome(StrEnum):
    OK = "ok"
    FAILED = "failed"
    SKIPPED = "skipped"


class Step(Value):
    """One thing that was checked about a bundle, or that could not be."""

    name: str
    outcome: StepOutcome
    detail: str

    @classmethod
    def of(cls, name: str, holds: bool, if_so: str, if_not: str) -> "Step":
        """A step that passed if `holds`, with the detail for either case."""
        if holds:
            return cls.passed(name, if_so)
        return cls.failed(name, if_not)

    @classmethod
    def passed(cls, name: str, detail: str) -> "Step":
        return cls(name=name, outcome=StepOutcome.OK, detail=detail)

    @classmethod
    def failed(cls, name: str, detail: str) -> "Step":
        return cls(name=name, outcome=StepOutcome.FAILED, detail=detail)

    @classmethod
    def skipped(cls, name: str, why: str) -> "Step":
        return cls(name=name, outcome=StepOutcome.SKIPPED, detail=why)


class Verification(Value):
    """All steps of verifying one bundle, and what they amount to."""

    bundle_sha256: str
    steps: tuple[Step, ...]
    bundle: Bundle | None = None
    """Absent if the bytes could not be read as one."""

    @property
    def ok(self) -> bool:
        """Whether no step failed. Some may have been skipped."""
        return all(step.outcome is not StepOutcome.FAILED for step in self.steps)

    @property
    def authenticated(self) -> bool:
        """Whether it also rests only on keys that the caller trusts."""
        passed = {step.name for step in self.steps if step.outcome is StepOutcome.OK}
        return self.ok and {"host", "approvers"} <= passed

    @property
    def conclusion(self) -> str:
        if not self.ok:
            return "does not verify"
        if self.authenticated:
            return "consistent and authenticated"
        return "consistent, not authenticated"

    def adding(self, *steps: Step) -> "Verification":
        """With further steps, such as those that need the evidence store."""
        return self.model_copy(update={"steps": (*self.steps, *steps)})

    def report(self) -> dict[str, object]:
        """The result as JSON data, without the bundle."""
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
        return Verification(bundle_sha256=sha256(data), steps=(Step.failed("format", str(error)),))
    steps = (
        _check_format(bundle, data),
        _check_name(data, named),
        _check_signature(bundle, data),
        _check_replay(bundle),
        _check_host(bundle, hosts),
        _check_approvers(bundle, approvers),
    )
    return Verification(bundle_sha256=sha256(data), steps=steps, bundle=bundle)


def _check_format(bundle: Bundle, data: bytes) -> Step:
    if canonical(bundle) != data:
        return Step.failed("format", "the bytes are not in canonical form")
    return Step.passed("format", "canonical JSON")


def _check_name(data: bytes, named: str | None) -> Step:
    if named is None:
        return Step.skipped("name", "the file is not named by a hash")
    actual = sha256(data)
    if actual != named:
        return Step.failed("name", f"the content hashes to {actual}")
    return Step.passed("name", "the content has the hash in its name")


def _check_signature(bundle: Bundle, data: bytes) -> Step:
    if not signed_by(bundle.host_key, data):
        return Step.failed("signature", "the content does not match the signature")
    return Step.passed("signature", "unchanged since the key inside it signed it")


def _check_replay(bundle: Bundle) -> Step:
    version = bundle.evaluator_version
    if version not in VERSIONS:
        detail = f"evaluator {version} is unknown here; use the Assay that wrote the bundle, or a later one"
        return Step.failed("replay", detail)
    replayed = evaluate(bundle.input, bundle.evaluated_at)
    if replayed.evaluator_version != version or canonical(replayed) != canonical(bundle.decision):
        detail = f"evaluator {version} reaches another decision: {replayed.tier} {replayed.verdict}"
        return Step.failed("replay", detail)
    return Step.passed("replay", f"evaluator {version} reaches the same decision, byte for byte")


def _check_host(bundle: Bundle, hosts: Collection[str]) -> Step:
    if not hosts:
        return Step.skipped("host", "no trusted host key was given")
    if bundle.host_key not in hosts:
        return Step.failed("host", f"signed by {bundle.host_key}, which is not a trusted host")
    return Step.passed("host", "signed by a trusted host")


def _check_approvers(bundle: Bundle, trusted: Collection[str]) -> Step:
    # The registry pins the authorities, so a root that signed it vouches for every approver.
    if Label.ROOT_ATTESTED in bundle.decision.labels and bundle.input.trust_root in trusted:
        return Step.passed("approvers", "a trusted root signed the registry")
    record_ids = bundle.decision.records_relied_on
    if not record_ids:
        return Step.passed("approvers", "it rests on no approval or exception")
    if not trusted:
        return Step.skipped("approvers", "no trusted approver or root key was given")
    untrusted = sorted(_signers_of(record_ids, bundle) - set(trusted))
    if untrusted:
        return Step.failed("approvers", f"it rests on untrusted {', '.join(untrusted)}")
    return Step.passed("approvers", "trusted keys signed what it rests on")


def _signers_of(record_ids: set[str], bundle: Bundle) -> set[str]:
    signers = set()
    for envelope in bundle.input.records:
        statement = open_envelope(envelope)
        if statement and statement.signer and statement.id in record_ids:
            signers.add(statement.signer)
    return signers
