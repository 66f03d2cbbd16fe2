"""Every finding's code, with the verdict that it gives and what to do about it."""

from enum import Enum

from certification.values import Verdict

_BLOCKED = Verdict.BLOCKED
_UNPROVEN = Verdict.NOT_PROVEN
_EXPIRED = Verdict.EXPIRED


class Code(Enum):
    """The names are stable: scripts and alerts may rely on them.

    No two may have the same verdict and remedy, or `Enum` would make one an alias of the other.
    """

    POLICY_BLOCKED = _BLOCKED, "Settle the reason with the policy authority, who can lift the block."
    RUN_INVALID = _UNPROVEN, "Check the host's clock, then run `assay certify` again."
    RUN_EXPIRED = _EXPIRED, "Run `assay certify` to collect current evidence."
    INPUT_UNRESOLVED = _UNPROVEN, "Repair the input, then run `assay certify` again."
    IDENTITY_INCOMPLETE = _UNPROVEN, "Add the missing fact to the product's or the dataset's file."
    NOT_REGISTERED = _UNPROVEN, "Run `assay register`, and have governance/registry.json reviewed."
    REGISTRY_MISMATCH = _UNPROVEN, "Review the change. If it is meant, run `assay register` again."
    REGISTRY_UNTRUSTED = _UNPROVEN, "Have the holder of the trust root sign the registry."
    LINEAGE_INCOMPLETE = _UNPROVEN, "Lead every source through Bronze, Silver and Gold to the report."
    LINEAGE_AMBIGUOUS = _UNPROVEN, "Declare each edge once, with no cycle."
    GATE_UNCHECKED = _UNPROVEN, "Run `assay register` for the present policy, or give the role a T2 check."
    SUBJECT_MISSING = _UNPROVEN, "Run `assay run` to build it, after mending whatever stops it upstream."
    VERSIONS_INCONSISTENT = _UNPROVEN, "Run `assay certify` again, while nothing else writes."
    RECORD_INVALID = _UNPROVEN, "Restore the damaged file in governance/records from version control."

    EVIDENCE_MISSING = _UNPROVEN, "Run `assay run`, so that the check is measured."
    EVIDENCE_UNAVAILABLE = _UNPROVEN, "Remove the cause, then run `assay certify` again."
    EVIDENCE_AMBIGUOUS = _UNPROVEN, "Run `assay certify` again, so that there is one result."
    EVIDENCE_UNBOUND = _UNPROVEN, "Run `assay run`, so that the current versions are measured."
    EVIDENCE_EMPTY = _UNPROVEN, "Load some data, or allow the dataset to be empty in its contract."
    EVIDENCE_STALE = _UNPROVEN, "Run `assay certify` to measure it again."
    EVIDENCE_POSTDATED = _UNPROVEN, "Check the clock of the host that measured it."
    ARTIFACT_MISSING = _UNPROVEN, "Restore the evidence folder, or run `assay certify` to measure again."
    ARTIFACT_UNSUITABLE = _UNPROVEN, "Supply an artifact of a kind that the policy accepts."
    CHECK_FAILED = _BLOCKED, "The policy gives the remedy for each failed check."
    CHECK_UNMET = _UNPROVEN, "The policy gives the remedy for each unmet check."

    EXCEPTION_APPLIED = Verdict.CONDITIONAL, "Follow the exception's remediation plan before it expires."
    EXCEPTION_INVALID = _BLOCKED, "Have a new exception signed with `assay exception`."
    EXCEPTION_UNAUTHORIZED = _BLOCKED, "Have a policy authority, other than its owner, sign the exception."
    EXCEPTION_MISMATCH = _BLOCKED, "Have an exception signed under the current policy version."
    EXCEPTION_REVOKED = _BLOCKED, "Mend the failure; the exception was withdrawn."
    EXCEPTION_PENDING = _BLOCKED, "Mend the failure, or wait until the exception starts."
    EXCEPTION_EXCEEDED = _BLOCKED, "Bring the failure back within the bound, or ask for a new exception."
    EXCEPTION_EXPIRED = _EXPIRED, "Mend the failure, or have a new exception signed with `assay exception`."

    CONTRACT_UNBOUND = _UNPROVEN, "Bind the product to a metric contract: `metric_contract: name@version`."
    APPROVAL_MISSING = _UNPROVEN, "Have an SME review the metric contract and run `assay approve`."
    APPROVAL_INVALID = _UNPROVEN, "Have the SME sign a new approval with `assay approve`."
    APPROVAL_UNAUTHORIZED = _UNPROVEN, "Have a human with the sme role for this domain run `assay approve`."
    APPROVAL_MISMATCH = _UNPROVEN, "Have an SME review the changed contract and run `assay approve`."
    APPROVAL_REVOKED = _UNPROVEN, "Settle the reason for the revocation, then ask for a new approval."
    APPROVAL_PENDING = _UNPROVEN, "Wait until the approval starts, or check the signer's clock."
    APPROVAL_EXPIRED = _EXPIRED, "Have the SME renew the approval with `assay approve`."

    REMOVAL_UNSIGNED = _UNPROVEN, "Have a policy authority review the rows and run `assay sign`."
    DELIVERY_UNSIGNED = _UNPROVEN, "Have two signatories run `assay files approve`, or withdraw the file."
    RESTATEMENT_DUE = _UNPROVEN, "Undo the change, or sign it with `assay restate`."
    PERIOD_FILE_CHANGED = _BLOCKED, "Move that file away. `assay certify` then puts the signed one back."
    LOAD_PENDING = _UNPROVEN, "Run `assay run`, or leave it to the landing sensor."

    INCIDENT_OPEN = _UNPROVEN, "Mend the cause, then have the owner run `assay incident resolve`."
    INCIDENT_UNEXERCISED = _UNPROVEN, "Run `assay incident drill`; the owner acknowledges and resolves it."

    def __init__(self, verdict: Verdict, remedy: str) -> None:
        self.verdict = verdict
        self.remedy = remedy
