"""Describes Assay's public interface as plain data. The release's description is what the tests pin."""

import importlib
import inspect
import json
from collections import defaultdict
from enum import Enum
from pathlib import Path

import typer
from pydantic import BaseModel

from medallion_assets.cli import app

CHECKOUT = Path(__file__).parents[2]
PUBLIC_MODULES = ("certification", "medallion_assets.contracts", "medallion_assets.graph")


def commands():
    """Each command's parameters. An option goes by each of its flags, and an argument by its position."""
    return dict(_commands(typer.main.get_command(app), "assay"))


def _commands(command, name):
    parameters = {}
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    for position, argument in enumerate(arguments, start=1):
        parameters[f"argument {position}"] = _traits(argument)
    for option in command.params:
        if option.param_type_name == "option":
            for flag in (*option.opts, *option.secondary_opts):
                parameters[flag] = _traits(option)
    yield name, parameters
    for word, subcommand in getattr(command, "commands", {}).items():
        yield from _commands(subcommand, f"{name} {word}")


def _traits(parameter):
    traits = ["flag" if getattr(parameter, "is_flag", False) else "value"]
    if not parameter.required:
        traits.append("optional")
    if parameter.multiple or parameter.nargs == -1:
        traits.append("repeats")
    if parameter.envvar:
        traits.append(f"env {parameter.envvar}")
    if isinstance(parameter.default, Enum):
        traits += [f"choice {choice.value}" for choice in type(parameter.default)]
    return traits


def json_keys(document):
    """The keys of each object in a document, by its path. The items of a list share one path."""
    found = defaultdict(set)

    def visit(value, path):
        if isinstance(value, list):
            for item in value:
                visit(item, f"{path}[]")
        elif isinstance(value, dict):
            found[path].update(value)
            for key, item in value.items():
                visit(item, f"{path}.{key}")

    visit(document, "$")
    return {path: sorted(keys) for path, keys in sorted(found.items())}


def python_names():
    """The parameters of each public function and class, and the members of each enum."""
    found = {}
    for module in map(importlib.import_module, PUBLIC_MODULES):
        for name in sorted(module.__all__):
            found[f"{module.__name__}.{name}"] = _parameters(getattr(module, name))
    return found


def _parameters(public):
    if inspect.isclass(public) and issubclass(public, Enum):
        return {member.name: [f"value {member.value}", "optional"] for member in public}
    found = {}
    if inspect.isclass(public) and issubclass(public, BaseModel):
        # A model has no signature until its first use.
        for name, field in public.model_fields.items():
            found[field.alias or name] = [] if field.is_required() else ["optional"]
        return found
    for position, parameter in enumerate(inspect.signature(public).parameters.values(), start=1):
        if parameter.name.startswith("_"):
            continue
        traits = []
        if inspect.isfunction(public) and parameter.kind is parameter.POSITIONAL_OR_KEYWORD:
            traits.append(f"position {position}")
        is_variadic = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        if is_variadic or parameter.default is not parameter.empty:
            traits.append("optional")
        found[parameter.name] = traits
    return found


def yaml_keys():
    """The forms that each mapping of a project's files can take, by its path, from `schemas/`.

    A form lists its keys, with `key=value` for each fixed choice, and the keys that it requires. Paths are
    made of keys, so the models behind the schemas can be renamed.
    """
    found = defaultdict(list)
    for file in sorted((CHECKOUT / "schemas").glob("*.json")):
        schema = json.loads(file.read_text(encoding="utf-8"))
        for path, form in _forms(schema, schema.get("$defs", {}), file.stem):
            if form not in found[path]:
                found[path].append(form)
    return dict(found)


def _forms(schema, definitions, path):
    for option in _options(schema, definitions):
        properties = option.get("properties", {})
        if properties:
            keys = []
            for key, value in properties.items():
                keys += [key, *(f"{key}={choice}" for choice in _choices(value, definitions))]
            yield path, {"keys": keys, "required": list(option.get("required", []))}
        for key, value in properties.items():
            yield from _forms(value, definitions, f"{path}.{key}")
        for value in (option.get("additionalProperties"), *option.get("patternProperties", {}).values()):
            if isinstance(value, dict):
                yield from _forms(value, definitions, f"{path}.*")
        if "items" in option:
            yield from _forms(option["items"], definitions, f"{path}[]")


def _options(schema, definitions):
    """The plain schemas behind references and unions."""
    if "$ref" in schema:
        yield from _options(definitions[schema["$ref"].rpartition("/")[2]], definitions)
    elif union := schema.get("anyOf") or schema.get("oneOf"):
        for member in union:
            yield from _options(member, definitions)
    else:
        yield schema


def _choices(schema, definitions):
    for option in _options(schema, definitions):
        yield from option.get("enum", [])
        if "const" in option:
            yield option["const"]
        if "items" in option:
            yield from _choices(option["items"], definitions)
