"""Runs a Python model, and looks in Spark's plan for what its text does not show."""

import re
import sys
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from types import MappingProxyType, ModuleType
from typing import TYPE_CHECKING

from medallion_assets.contracts import python_checks
from medallion_assets.contracts.model_datasets import PythonModel
from medallion_assets.lakehouse.checksums import row_hash
from medallion_assets.semantics import plan_groups
from medallion_assets.semantics.model_results import ModelResults, Tables
from resources.engine import explained
from resources.errors import DataError

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_MODULE = "assay_model"
_UNREPEATABLE = re.compile(
    r"\b(?:current_date|current_timestamp|current_time|localtimestamp|curdate|now|current_user"
    r"|randn?|random|uniform|randstr|uuid|shuffle|monotonically_increasing_id|spark_partition_id)\("
    r"|\b(?:cast|to_date|to_timestamp)\((?i:now|today|yesterday|tomorrow)\b(?!#)"
)
# What can turn on the order of the rows, and what hides the steps before it.
_MAY_GO_BY_ORDER = re.compile(
    r"\b(?:row_number|ntile|lag|lead|nth_value|first|last|first_value|last_value|any_value|max_by|min_by|mode"
    r"|collect_list|collect_set|array_agg|listagg)\("
    r"|RowFrame|Deduplicate|Limit|Offset|Sample|InPandas|InArrow|LocalRelation|LogicalRDD"
)


class PythonResults(ModelResults[PythonModel]):
    def _result(self, tables: Tables) -> "DataFrame":
        frames = {name: self.engine.sql(query) for name, query in tables.items()}
        result = self._call(frames)
        file = self.model.code.file
        if found := _UNREPEATABLE.search(self._plan(result)):
            cause = f"{file}: {found[0]}…) reads the clock or gives another result each time."
            raise DataError(cause, "Take it out, so that anyone can replay the model.")
        given = {path for name in self.model.inputs for path in self._files_of(name)}
        if foreign := set(result.inputFiles()) - given:
            remedy = "Load that as a dataset, and list it under `balances` or `lookups`."
            raise DataError(f"{file} reads {min(foreign)}, which is not among its inputs.", remedy)
        return result

    def with_ties_settled(self, tables: Tables, result: "DataFrame") -> list["DataFrame"]:
        """Calls the function on the same rows in one order, and in the opposite one."""
        if not _MAY_GO_BY_ORDER.search(self._plan(result)):
            return []
        results = []
        for direction in ("ASC", "DESC"):
            frames = {}
            for name, query in tables.items():
                hashed = row_hash(self.inputs.versions[name].columns)
                # The checkpoint keeps Spark from dropping a sort that it takes to be of no use.
                frames[name] = self.engine.sql(
                    f"SELECT * FROM ({query}) ORDER BY {hashed} {direction}"
                ).localCheckpoint()
            results.append(self._call(frames))
        return results

    def mixing(self) -> str | None:
        """Where the function may mix the groups of `incremental_by`, in words. None if it surely does not."""
        model = self.model
        if action := python_checks.first_action(model):
            return f"what {action}() gives"
        plan = self._plan(self._result(self.whole_inputs())).partition("== Analyzed Logical Plan ==")[2]
        views = [self.inputs.workspace.relation(self.inputs.versions[name]) for name in model.grouped_inputs]
        if not all(view in plan for view in views):
            return "steps that Spark's plan does not show"
        return next(
            filter(None, (plan_groups.mixing(plan, name, views) for name in model.spec.incremental_by)), None
        )

    def _files_of(self, name: str) -> list[str]:
        return self.inputs.workspace.frame(self.inputs.versions[name]).inputFiles()

    def _call(self, frames: Mapping[str, "DataFrame"]) -> "DataFrame":
        from pyspark.sql import DataFrame

        code = self.model.code
        module = ModuleType(_MODULE)
        module.__file__ = str(self.inputs.workspace.project.root / code.file)
        # What it prints must not get into the JSON of a command.
        with self._settings_kept(), self.engine.own_environment(), redirect_stdout(sys.stderr):
            try:
                with _registered(module):
                    # The very text that the definition was hashed from, whatever the file holds by now.
                    exec(compile(code.text, code.file, "exec"), vars(module))
                result = getattr(module, self.model.function)(self.engine.spark, MappingProxyType(frames))
            except (Exception, SystemExit) as error:
                raise self._failure(error) from error
        if not isinstance(result, DataFrame):
            cause = f"{code.file}: {self.model.function} returns {type(result).__name__}."
            raise DataError(cause, "Have it return a Spark DataFrame.")
        return result

    def _failure(self, error: BaseException) -> Exception:
        file = self.model.code.file
        lines = [each.lineno for each in traceback.extract_tb(error.__traceback__) if each.filename == file]
        place = f"{file}:{lines[-1] if lines else 1}"
        if isinstance(error, Exception) and (known := explained(error, place)):
            return known
        remedy = "Correct the function, and run again."
        if isinstance(error, KeyError):
            remedy = f"Its inputs are called {', '.join(self.model.inputs)}."
        return DataError(f"{place}: {type(error).__name__}: {error}.", remedy)

    @contextmanager
    def _settings_kept(self) -> Iterator[None]:
        """The session is shared, so a setting that a model changed would change other datasets."""
        conf = self.engine.spark.conf
        before = dict(conf.getAll)
        try:
            yield
        finally:
            changed = {key for key, _ in before.items() ^ conf.getAll.items()}
            for key in changed:
                if key in before:
                    conf.set(key, before[key])
                else:
                    conf.unset(key)
        if changed:
            cause = f"{self.model.code.file} changes the setting {min(changed)}."
            raise DataError(cause, "Set it under engine.conf in assay.yaml.")

    def _plan(self, result: "DataFrame") -> str:
        """As Spark has analysed it, before it has worked out any constant."""
        with self.engine.configured({"spark.sql.debug.maxToStringFields": "100000"}):
            plans = self.engine.sql(
                "EXPLAIN EXTENDED SELECT * FROM model_result", model_result=result
            ).collect()[0][0]
        return str(plans).partition("== Optimized Logical Plan ==")[0]


@contextmanager
def _registered(module: ModuleType) -> Iterator[None]:
    """A dataclass looks its module up while it is made. Later, Spark must not: its workers don't have it."""
    sys.modules[_MODULE] = module
    try:
        yield
    finally:
        del sys.modules[_MODULE]
