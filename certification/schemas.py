"""The JSON Schema of each portable record."""

from typing import Any

from certification.bundles import Bundle
from certification.closings import DeliverySignature, PeriodSignature
from certification.decision import Decision
from certification.governance import (
    Approval,
    Authorities,
    Incident,
    PolicyException,
    Registry,
    RemovalConsent,
    Revocation,
)
from certification.policy import Policy
from certification.records import (
    Artifact,
    CheckResult,
    EvaluationInput,
    Gate,
    MetricContract,
    Product,
    RecertificationTrigger,
    Run,
)
from certification.values import Record

RECORDS: dict[str, type[Record]] = {
    "product": Product,
    "gate": Gate,
    "check_result": CheckResult,
    "artifact": Artifact,
    "metric_contract": MetricContract,
    "approval": Approval,
    "exception": PolicyException,
    "run": Run,
    "decision": Decision,
    "recertification_trigger": RecertificationTrigger,
    "policy": Policy,
    "authorities": Authorities,
    "registry": Registry,
    "revocation": Revocation,
    "incident": Incident,
    "removal_consent": RemovalConsent,
    "period_signature": PeriodSignature,
    "delivery_signature": DeliverySignature,
    "evaluation_input": EvaluationInput,
    "bundle": Bundle,
}


def json_schema(record: str) -> dict[str, Any]:
    """The schema of the record that has this name in `RECORDS`."""
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **RECORDS[record].model_json_schema()}
