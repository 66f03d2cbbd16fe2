"""Writes docs/reference.md and schemas/ from the models. Run it in the checkout, as `make reference` does."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, get_args

from jinja2 import Template

from certification.governance import Authorities
from certification.policy import Policy
from medallion_assets.contracts import syntax
from medallion_assets.contracts.inheritance import AnyFile
from medallion_assets.contracts.json_schemas import json_schema, json_schemas
from medallion_assets.contracts.owners import Owners
from medallion_assets.contracts.policies import default_policy
from medallion_assets.contracts.product import ProductSpec
from medallion_assets.contracts.semantic_spec import MetricContractSpec
from medallion_assets.contracts.settings import Settings
from medallion_assets.contracts.sql import expressions

Schema = Mapping[str, Any]
_MODELS = (*get_args(AnyFile), ProductSpec, MetricContractSpec, Settings, Owners, Authorities, Policy)
_WORDS = {"string": "text", "integer": "whole number", "boolean": "true or false"}
_UNDESCRIBED = {"schema_version": "The version of this format."}
_SHARED_BY_RULES = ("name", "on_failure", "nulls")


def generated() -> dict[str, str]:
    """The content of each file, by its path in the checkout."""
    files = {
        f"schemas/{kind}.json": json.dumps(each, indent=2) + "\n" for kind, each in json_schemas().items()
    }
    template = Template(Path(__file__).with_name("reference.md.jinja").read_text(encoding="utf-8"))
    tables = _Tables()
    page = template.render(
        keys={model.__name__: tables.of(json_schema(model)) for model in _MODELS},
        rules=tables.rules(),
        syntax=syntax,
        expressions=expressions,
    )
    return files | {"docs/reference.md": page + "\n"}


@dataclass
class _Tables:
    """One table for each model, under the keys at which it first occurs. Later uses link to it."""

    definitions: dict[str, Schema] = field(default_factory=dict)
    headings: dict[str, str] = field(default_factory=dict)
    pending: list[tuple[str, Schema]] = field(default_factory=list)

    def of(self, schema: Schema) -> str:
        """The tables of one kind of file, and of the models under it that have none yet."""
        self.definitions |= schema["$defs"]
        given = default_policy() if schema["title"] == "Policy" else {}
        parts = [self._table(schema["properties"], schema, "", given)]
        while self.pending:
            path, model = self.pending.pop(0)
            table = self._table(model["properties"], model, f"{path}.", given.get(path, {}))
            parts += filter(None, (f"### `{path}`", model.get("description"), table))
        return "\n\n".join(parts)

    def rules(self) -> str:
        rules = [each for each in self.definitions.values() if "rule" in each.get("properties", ())]
        shared = {key: self.definitions["Range"]["properties"][key] for key in _SHARED_BY_RULES}
        parts = [self._table(shared, {}, "", {})]
        for rule in rules:
            names = rule["properties"]["rule"].get("enum") or [rule["properties"]["rule"]["const"]]
            own = {key: each for key, each in rule["properties"].items() if key not in ("rule", *shared)}
            description = rule["description"]
            if "nulls" in rule["properties"]:
                description += " A NULL passes, unless the rule says `nulls: fail`."
            heading = ", ".join(f"`{name}`" for name in names)
            parts += [f"### {heading}", description, self._table(own, rule, "", {})]
        return "\n\n".join(parts)

    def _table(self, keys: Mapping[str, Schema], model: Schema, prefix: str, given: Mapping[str, Any]) -> str:
        lines = ["| Key | Type | Default | Meaning |", "|---|---|---|---|"]
        for key, each in keys.items():
            required = key in model.get("required", ()) and key not in given
            default = "required" if required else _default(given.get(key, each.get("default")))
            meaning = each.get("description") or _UNDESCRIBED.get(key, "")
            cells = (f"`{key}`", self._type(each, prefix + key), default, meaning)
            lines.append(f"| {' | '.join(map(_cell, cells))} |")
        return "\n".join(lines)

    def _type(self, schema: Schema, path: str) -> str:
        if kind := schema.get("x-kind") or schema.get("format"):
            return str(kind)
        if "[dhms]" in schema.get("pattern", ""):
            return "duration"
        if "$ref" in schema:
            return self._named(schema["$ref"].rpartition("/")[2], path)
        if "discriminator" in schema:
            return "[rules](#quality-rules)"
        if "anyOf" in schema:
            return " or ".join(
                self._type(each, path) for each in schema["anyOf"] if each.get("type") != "null"
            )
        if "enum" in schema or "const" in schema:
            return ", ".join(f"`{value}`" for value in schema.get("enum") or [schema["const"]])
        if schema["type"] == "array":
            return f"list of {self._type(schema.get('items') or schema['prefixItems'][0], path)}"
        if schema["type"] == "object":
            values = next(iter(schema.get("patternProperties", {}).values()), None)
            return f"map to {self._type(values or schema['additionalProperties'], f'{path}.*')}"
        kind = schema["type"] if isinstance(schema["type"], str) else schema["type"][0]
        return _WORDS.get(kind, kind) + "".join(_bounds(schema))

    def _named(self, name: str, path: str) -> str:
        """A link to the model's table, which is queued if this is its first use."""
        model = self.definitions[name]
        if "properties" not in model:
            return self._type(model, path)
        if name not in self.headings:
            self.headings[name] = path
            self.pending.append((path, model))
        anchor = "".join(each for each in self.headings[name] if each not in ".*")
        return f"[keys](#{anchor})"


def _cell(text: str) -> str:
    """On one line, and with no bar that would end the cell."""
    return " ".join(text.split()).replace("|", "\\|")


def _bounds(schema: Schema) -> Iterator[str]:
    for key, word in (("minimum", "from"), ("maximum", "to")):
        if key in schema:
            yield f" {word} {schema[key]:,}"


def _default(value: object) -> str:
    """A default that needs words stands in the key's description."""
    if value is None or isinstance(value, dict) or value in ([], ""):
        return ""
    if isinstance(value, list):
        return f"`[{', '.join(value)}]`"
    return f"`{value}`" if isinstance(value, str) else f"`{json.dumps(value)}`"


if __name__ == "__main__":
    for name, content in generated().items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(content, encoding="utf-8")
