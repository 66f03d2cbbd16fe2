"""Which fields of nested records become columns. A field's path is its keys and indices, joined by dots."""

from collections.abc import Collection
from typing import NamedTuple

from medallion_assets.sources.files.column_matching import match_columns
from medallion_assets.sources.files.header import name_key
from medallion_assets.sources.files.plan import ReadPlan
from medallion_assets.sources.reading import past_limit, quoted


class ChosenFields(NamedTuple):
    paths: list[str]
    """A path may lead to nothing, in some records or in all."""
    warnings: list[str]


def choose_fields(leaves: Collection[str], plan: ReadPlan, *, may_omit_nulls: bool) -> ChosenFields:
    """`leaves` are the paths of the file's values. An array is one value, which a path may lead into."""
    if len(leaves) > plan.limits.max_columns:
        raise past_limit("The number of fields", "max_columns", plan.limits.max_columns)
    paths = list(leaves)
    matched = match_columns(plan.columns, paths)
    covered = set()
    for column in plan.columns:
        if column.name in matched:
            continue
        wanted = column.headers[0]
        inner = [leaf for leaf in leaves if _lies_in(leaf, wanted)]
        outer = [leaf for leaf in leaves if _lies_in(wanted, leaf)]
        covered.update(inner + outer)
        if inner:  # A whole object, which is read as JSON.
            paths.append(".".join(inner[0].split(".")[: wanted.count(".") + 1]))
        elif outer or (may_omit_nulls and not column.required):
            paths.append(wanted)

    in_use = {paths[index] for index in matched.values()}
    left_out = []
    if plan.rules.schema_mode == "strict":
        # A contract that picks fields out of an object need not name all the others in it.
        roots = {name_key(column.headers[0].partition(".")[0]) for column in plan.columns if column.keys.path}
        left_out = [leaf for leaf in leaves if name_key(leaf.partition(".")[0]) in roots]
        left_out = [leaf for leaf in left_out if leaf not in in_use and leaf not in covered]
    warnings = []
    if left_out:
        warnings.append(
            f"Nested fields that no column names ({len(left_out):,}) were not read, such as "
            f"{quoted(left_out[0])}. To keep them, declare them, or set schema_mode to additive or rescue."
        )
    dropped = (covered - in_use) | set(left_out)
    return ChosenFields([path for path in paths if path not in dropped], warnings)


def value_at(value: object, path: str) -> object:
    """None where the path leads to nothing. A key may itself hold a dot."""
    if isinstance(value, dict) and path in value:
        return value[path]
    steps = path.split(".")
    for count in range(1, len(steps) + 1):
        step = ".".join(steps[:count])
        if isinstance(value, dict) and step in value:
            found = value_at(value[step], ".".join(steps[count:]))
        elif isinstance(value, list) and step.isdecimal() and int(step) < len(value):
            found = value[int(step)] if step == path else value_at(value[int(step)], ".".join(steps[count:]))
        else:
            continue
        if found is not None:
            return found
    return None


def obstacle(value: object, path: str) -> object:
    """What stands on the path in place of the object or array that it goes through. None if nothing does."""
    for step in path.split("."):
        if isinstance(value, dict) and (step in value or not step.isdecimal() or not value):
            value = value.get(step)
        elif isinstance(value, list) and (step.isdecimal() or not value):
            value = value_at(value, step)
        else:
            return value
    return None


def _lies_in(path: str, outer: str) -> bool:
    return name_key(path).startswith(name_key(outer) + ".")
