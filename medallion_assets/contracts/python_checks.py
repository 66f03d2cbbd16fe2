"""What can be told of a Python model from its text. Nothing here runs it."""

import ast
from pathlib import Path

from medallion_assets.contracts.faults import nearest
from medallion_assets.contracts.model_datasets import PythonModel
from medallion_assets.contracts.sql.queries import CodeFaults

_CLOCK = {
    "now",
    "utcnow",
    "today",
    "curdate",
    "current_date",
    "current_timestamp",
    "localtimestamp",
    "time_ns",
}
_CHANCE = {"rand", "randn", "uuid", "uuid1", "uuid4", "monotonically_increasing_id", "randomSplit"}
# These bring rows, or figures about them, into Python, or cut a DataFrame off from its plan.
_ACTIONS = {
    "collect",
    "head",
    "take",
    "tail",
    "toPandas",
    "toArrow",
    "toLocalIterator",
    "isEmpty",
    "rdd",
    "stat",
}
_ACTIONS |= {"approxQuantile", "corr", "cov", "checkpoint", "localCheckpoint", "pandas_api", "write", "pivot"}
_CHANCE_MODULES = {"random", "secrets"}


def faults(model: PythonModel, root: Path) -> CodeFaults:
    try:
        module = ast.parse(model.code.text)
    except (SyntaxError, ValueError) as error:
        yield getattr(error, "lineno", None) or 1, f"this is not Python: {error.args[0]}. Correct it."
        return
    yield from _function(module, model.function)
    folders = (root, (root / model.code.file).parent)
    for node in ast.walk(module):
        if isinstance(node, ast.Import | ast.ImportFrom):
            yield from _import(node, folders)
        elif isinstance(node, ast.Call):
            yield from _call(node)


def first_action(model: PythonModel) -> str | None:
    """The name of a method by which the function may look at rows itself, unseen by Spark's plan."""
    for node in ast.walk(ast.parse(model.code.text)):
        if isinstance(node, ast.Attribute) and node.attr in _ACTIONS:
            return node.attr
        match node:
            case ast.Call(func=ast.Attribute(attr="first" | "count" as name), args=[]):
                return name
    return None


def _function(module: ast.Module, name: str) -> CodeFaults:
    functions = {node.name: node for node in module.body if isinstance(node, ast.FunctionDef)}
    if name not in functions:
        yield 1, f"there is no function {name!r} in this file. {nearest(name, functions)}"
        return
    arguments = functions[name].args
    positional = len(arguments.posonlyargs) + len(arguments.args)
    if positional - len(arguments.defaults) > 2 or (positional < 2 and not arguments.vararg):
        yield functions[name].lineno, f"a model is given two arguments. Write `def {name}(spark, inputs):`."


def _import(node: ast.Import | ast.ImportFrom, folders: tuple[Path, ...]) -> CodeFaults:
    """An approval binds the model's own file, so a change in another would move figures unseen."""
    modules = [each.name for each in node.names] if isinstance(node, ast.Import) else [node.module or ""]
    is_relative = isinstance(node, ast.ImportFrom) and node.level > 0
    for module in modules:
        top = module.partition(".")[0]
        is_local = any((each / f"{top}.py").is_file() or any((each / top).glob("*.py")) for each in folders)
        if is_relative or is_local:
            yield node.lineno, "only this file is a part of the model's definition. Move that code into it."
        elif top in _CHANCE_MODULES:
            yield node.lineno, f"{top} gives another result each time. Take it out."


def _call(node: ast.Call) -> CodeFaults:
    called = ast.unparse(node.func)
    name = called.rpartition(".")[2]
    if name in _CLOCK or called == "time.time":
        yield node.lineno, f"{name}() reads the clock, so no one could replay it. Use a column with the date."
    elif name in _CHANCE or ".random." in called:
        yield node.lineno, f"{name}() gives another result each time. Take it out."
