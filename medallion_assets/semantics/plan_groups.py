"""Whether Spark's plan for a Python model keeps the groups of `incremental_by` apart.

The plan is read as text, and a group's column is known there only by its name. So wherever input rows meet,
a column of that name must keep them apart, and nothing may give the name to another value. A step that is
not known counts as mixing the groups.
"""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

_LINE = re.compile(r"(?P<indent>[ :+-]*)(?P<operator>\w+)(?P<arguments>.*)")
_ROW_BY_ROW = {"Project", "Filter", "Union", "Generate", "Sort", "SubqueryAlias", "View", "ResolvedHint"}
_ROW_BY_ROW |= {"Repartition", "RepartitionByExpression"}
_GROUPING = {"Aggregate", "Deduplicate", "FlatMapGroupsInPandas", "FlatMapGroupsInArrow"}
_SUBQUERY = re.compile(r"\b(scalar-subquery|exists|list|lateral-subquery)#\d+ \[")


@dataclass
class _PlanNode:
    depth: int
    operator: str
    arguments: str
    children: list["_PlanNode"] = field(default_factory=list)


def mixing(plan: str, column: str, grouped_views: Collection[str]) -> str | None:
    """Where the analysed plan may mix groups, in words. The views hold the inputs that have groups."""
    name = rf"(?<![\w#]){re.escape(column.lower())}#\d+[Ll]?"
    steps = list(_steps_above(_tree(plan), grouped_views))
    meeting = [step for step in steps if _lets_rows_meet(step, grouped_views)]
    for step in meeting:
        if not _keeps_apart(step, name):
            return f"Spark's step {step.operator}"
    # A full join on a name gives it to the COALESCE of both sides.
    given_anew = re.compile(rf"(?<!@) AS {name}", re.IGNORECASE)
    same_value = re.compile(rf"coalesce\({name}, {name}\)|{name}(?= AS )", re.IGNORECASE)
    if meeting and any(given_anew.search(same_value.sub("@", step.arguments)) for step in steps):
        return f"a calculation of {column}"
    return None


def _tree(plan: str) -> _PlanNode:
    root = _PlanNode(-1, "Project", "")
    path = [root]
    for match in filter(None, map(_LINE.fullmatch, plan.splitlines())):
        step = _PlanNode(len(match["indent"]), match["operator"], match["arguments"])
        while path[-1].depth >= step.depth:
            path.pop()
        path[-1].children.append(step)
        path.append(step)
    return root


def _steps_above(step: _PlanNode, views: Collection[str]) -> Iterator[_PlanNode]:
    """Those that take rows of the views, however far down."""
    if not _is_one_of(step, views) and _reads(step, views):
        yield step
        for child in step.children:
            yield from _steps_above(child, views)


def _is_one_of(step: _PlanNode, views: Collection[str]) -> bool:
    return step.operator == "SubqueryAlias" and step.arguments.strip() in views


def _reads(step: _PlanNode, views: Collection[str]) -> bool:
    return _is_one_of(step, views) or any(_reads(child, views) for child in step.children)


def _lets_rows_meet(step: _PlanNode, views: Collection[str]) -> bool:
    if step.operator == "Join":
        first, second = (_reads(child, views) for child in step.children[-2:])
        # A lookup's row that is kept for having no match depends on the rows of all groups.
        return not (first and not second and re.match(" (Inner|Cross|Left)", step.arguments))
    return step.operator not in _ROW_BY_ROW or bool(_SUBQUERY.search(step.arguments))


def _keeps_apart(step: _PlanNode, name: str) -> bool:
    arguments = step.arguments.lower()
    if _SUBQUERY.search(arguments):
        return False
    if step.operator == "Join":
        return (
            " or " not in arguments
            and "not " not in arguments
            and bool(re.search(rf"\({name} = {name}\)", arguments))
        )
    if step.operator == "Window":
        # Each is the partition's columns, then the order's, which are followed by their direction.
        windows = [
            each.partition("specifiedwindowframe")[0] for each in arguments.split("windowspecdefinition(")[1:]
        ]
        return all(any(re.fullmatch(name, part) for part in each.split(", ")) for each in windows)
    if step.operator in _GROUPING:
        return any(re.fullmatch(name, part) for part in arguments.strip(" [").partition("]")[0].split(", "))
    return False
