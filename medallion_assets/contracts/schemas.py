"""The JSON Schema of each kind of project file, for editors."""

from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from certification.governance import Authorities
from certification.policy import Policy
from medallion_assets.contracts.dataset import DatasetFile
from medallion_assets.contracts.owners import Owners
from medallion_assets.contracts.product import Product
from medallion_assets.contracts.semantic import GoldFile, MetricContract
from medallion_assets.contracts.settings import Settings

KINDS: dict[str, Any] = {
    "dataset": DatasetFile | GoldFile,
    "product": Product,
    "metric": MetricContract,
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
        return {"type": "string"}


def json_schemas() -> dict[str, dict[str, Any]]:
    schemas = {
        kind: TypeAdapter(model).json_schema(schema_generator=_ForEditors) for kind, model in KINDS.items()
    }
    # A project's policy holds only the keys that it overrides.
    for part in (schemas["policy"], *schemas["policy"]["$defs"].values()):
        part.pop("required", None)
    return schemas
