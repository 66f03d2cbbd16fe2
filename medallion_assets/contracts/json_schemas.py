"""The JSON Schema of each kind of project file, for editors."""

from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from certification.governance import Authorities
from certification.policy import Policy
from medallion_assets.contracts.inheritance import AnyFile
from medallion_assets.contracts.owners import Owners
from medallion_assets.contracts.product import ProductSpec
from medallion_assets.contracts.semantic_spec import MetricContractSpec
from medallion_assets.contracts.settings import Settings

KINDS: dict[str, Any] = {
    "dataset": AnyFile,
    "product": ProductSpec,
    "metric": MetricContractSpec,
    "settings": Settings,
    "owners": Owners,
    "authorities": Authorities,
    "policy": Policy,
}


class _ForEditors(GenerateJsonSchema):
    def str_schema(self, schema: core_schema.StringSchema) -> JsonSchemaValue:
        """An editor takes `1.5` for a number, where Assay reads the text."""
        return super().str_schema(schema) | {"type": ["string", "number"]}

    def time_schema(self, schema: core_schema.TimeSchema) -> JsonSchemaValue:
        return {"type": "string", "x-kind": "time"}

    def decimal_schema(self, schema: core_schema.DecimalSchema) -> JsonSchemaValue:
        return {"type": ["number", "string"], "x-kind": "number"}

    def field_title_should_be_set(self, schema: object) -> bool:
        return False


def json_schema(model: Any) -> dict[str, Any]:
    found = TypeAdapter(model).json_schema(schema_generator=_ForEditors)
    return {"$schema": _ForEditors.schema_dialect} | found


def json_schemas() -> dict[str, dict[str, Any]]:
    schemas = {kind: json_schema(model) for kind, model in KINDS.items()}
    # A project's policy holds only the keys that it overrides, and a null takes a check away.
    policy = schemas["policy"]
    for part in (policy, *policy["$defs"].values()):
        part.pop("required", None)
    checks = policy["properties"]["checks"]["patternProperties"]
    checks |= {name: {"anyOf": [rule, {"type": "null"}]} for name, rule in checks.items()}
    return schemas
