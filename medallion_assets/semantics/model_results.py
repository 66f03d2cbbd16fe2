"""What a model's SQL or Python gives for given inputs, and what else it could give where rows tie."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, Generic, TypeVar

from medallion_assets.contracts import known_types
from medallion_assets.contracts.base import digest
from medallion_assets.contracts.model_datasets import ModelDataset, SqlModel
from medallion_assets.contracts.sql import query_checks, tie_breaks
from medallion_assets.contracts.sql.queries import parse_query
from medallion_assets.contracts.validation import repeated
from medallion_assets.lakehouse.inputs import Inputs
from resources.engine import explained
from resources.errors import DataError

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

Tables = Mapping[str, str]
"""A query for the rows of each input, by its name."""
M = TypeVar("M", bound=ModelDataset)

_STORABLE_NAME = re.compile(r"[^ ,;{}()\n\t=]+")
_UNSTORABLE_TYPE = re.compile(r"(?:^|[<:,])(void|interval|time)\b(?!:)")
_LINE = re.compile(r"line (\d+),? pos")


def input_rows(model: ModelDataset, inputs: Inputs, name: str, part: str | None = None) -> str:
    """A query for the rows that the model is given, and that its balances account for."""
    return inputs.rows(name, history=name in model.spec.history, part=part)


class ModelResults(ABC, Generic[M]):
    def __init__(self, model: M, inputs: Inputs) -> None:
        self.model = model
        self.inputs = inputs
        self.engine = inputs.workspace.engine

    @abstractmethod
    def _result(self, tables: Tables) -> "DataFrame": ...

    @abstractmethod
    def with_ties_settled(self, tables: Tables, result: "DataFrame") -> list["DataFrame"]:
        """The result with its ties settled one way, and the other. None if no tie could decide it."""

    def whole_inputs(self) -> dict[str, str]:
        return {name: input_rows(self.model, self.inputs, name) for name in self.model.inputs}

    def result(self, tables: Tables) -> "DataFrame":
        """Refuses one that a Delta table could not hold."""
        result = self._result(tables)
        for name in repeated(result.columns):
            raise DataError(f"The result has two columns called {name}.", "Rename one, or leave it out.")
        for name, kind in result.dtypes:
            if not _STORABLE_NAME.fullmatch(name):
                remedy = "Give it a name of letters, digits and _."
                raise DataError(f"The result has a column called {name!r}.", remedy)
            if _UNSTORABLE_TYPE.search(kind):
                remedy = "Cast it to another, as in CAST(NULL AS STRING)."
                raise DataError(f"The column {name} has the type {kind}, which a table can't hold.", remedy)
        return result


class SqlResults(ModelResults[SqlModel]):
    def _result(self, tables: Tables) -> "DataFrame":
        model = self.model
        # Validation did this too, but knew only the types that the YAML declares.
        type_of = known_types.in_query(self.inputs.versions[name].columns for name in model.inputs)
        for fault in model.code.faults(query_checks.clock_faults(model.query, type_of)):
            raise DataError(str(fault))
        query = model.query.reading(self._views(tables))
        try:
            result = self.engine.sql(query)
            result.schema  # noqa: B018 - Spark Connect looks at a query only when it is asked something
        except Exception as error:
            line = _LINE.search(str(error))
            place = f"{model.code.file}:{model.code.first_line + (int(line[1]) - 1 if line else 0)}"
            raise explained(error, place) or error from None
        return result

    def with_ties_settled(self, tables: Tables, result: "DataFrame") -> list["DataFrame"]:
        query = self.model.query
        texts = [tie_breaks.with_ties_settled(query, direction) for direction in tie_breaks.DIRECTIONS]
        return [
            self.engine.sql(parse_query(text).reading(self._views(tables)))
            for text in texts
            if text != query.text
        ]

    def _views(self, tables: Tables) -> dict[str, str]:
        """Each is named after its query, since Spark Connect looks a view up only when rows are wanted."""
        views = {name: f"input_{digest(query)[:16]}" for name, query in tables.items()}
        for name, view in views.items():
            self.engine.sql(tables[name]).createOrReplaceTempView(view)
        return views
