"""The parts of a semantic spec in SQL, bound to the versions of its tables."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from sqlglot import exp

from medallion_assets.contracts import grain
from medallion_assets.contracts.semantic_spec import Join, Measure, Semantics
from medallion_assets.contracts.sql import expressions
from medallion_assets.contracts.sql.quoting import all_of, enclose, quote
from medallion_assets.lakehouse.inputs import Inputs
from medallion_assets.semantics import text_arithmetic
from resources.engine import Engine, rows
from resources.errors import UsageError

RATIO_SCALE = 6


@dataclass
class ResolvedSpec:
    spec: Semantics
    inputs: Inputs

    def __post_init__(self) -> None:
        self.engine = self.inputs.workspace.engine
        versions = self.inputs.versions
        self.types = {
            a: {n.lower(): k for n, k in versions[t].columns.items()} for a, t in self.spec.tables.items()
        }
        self.dimensions = [dimension.name for dimension in self.spec.dimensions]
        # Validation did this too, but could not place a bare column of a table that declares none.
        for _, reason in grain.multiplied(self.spec, self.types):
            raise UsageError(reason)

    @cached_property
    def tables(self) -> dict[str, str]:
        """The query behind each alias."""
        whole = {join.alias: join.history == "all" or bool(join.as_of) for join in self.spec.joins}
        whole[self.spec.alias] = self.spec.history == "all"
        return {
            alias: self.inputs.rows(name, history=whole[alias]) for alias, name in self.spec.tables.items()
        }

    def condition(self, join: Join) -> str:
        if not join.as_of:
            return enclose(join.condition)
        alias, moment = quote(join.alias), enclose(join.as_of)
        valid = (
            f"{alias}._valid_from <= {moment} AND ({alias}._valid_to IS NULL OR {moment} < {alias}._valid_to)"
        )
        return all_of([enclose(join.condition), valid])

    @property
    def filters(self) -> list[str]:
        return [self.sql(condition) for condition in self.spec.filters]

    def sql(self, text: str) -> str:
        """A user's expression, as it was written unless it calculates with text."""
        tree = expressions.parse(text).copy()
        uses = list(text_arithmetic.uses(tree))
        scales = [(column, self._scale(column, must=must)) for column, must in uses]
        decimals = [(column, scale) for column, scale in scales if scale is not None]
        for column, scale in decimals:
            column.replace(exp.var(text_arithmetic.as_decimal(column.sql("spark", comments=False), scale)))
        return enclose(tree.sql("spark", comments=False) if decimals else text)

    def grouped(self, rows_from: str, extra: Mapping[str, str] | None = None) -> str:
        """The dimensions and measures over a FROM clause, with `extra` aggregates by name."""
        select = [f"{self.sql(d.expression)} AS {quote(d.name)}" for d in self.spec.dimensions]
        select += [
            f"{_rounded(self.sql(m.expression), m.scale)} AS {quote(m.name)}"
            for m in self.spec.measures
            if m.expression
        ]
        select += [f"{sql} AS {name}" for name, sql in (extra or {}).items()]
        places = ", ".join(str(place) for place in range(1, len(self.dimensions) + 1))
        inner = f"SELECT {', '.join(select)} FROM {rows_from}" + (f" GROUP BY {places}" if places else "")
        return with_ratios(self.engine, inner, self.spec, list(extra or ()))

    def _scale(self, column: exp.Column, *, must: bool) -> int | None:
        alias, name = grain.alias_of(column, self.types), column.name.lower()
        if self.types.get(alias, {}).get(name) != "string":
            return None
        if (alias, name) not in self._probes:
            query = f"SELECT {text_arithmetic.probe(quote(name))} AS found FROM ({self.tables[alias]})"
            self._probes[alias, name] = rows(self.engine.sql(query))[0]["found"]
        found = self._probes[alias, name]
        return found["scale"] if must or found["numeric"] else None

    @cached_property
    def _probes(self) -> dict[tuple[str, str], dict[str, int]]:
        return {}


def with_ratios(engine: Engine, grouped: str, spec: Semantics, extra: Sequence[str] = ()) -> str:
    """Adds the ratios to a query for the other measures, and puts the columns in the spec's order."""
    types = dict(engine.sql(grouped).dtypes) if any(measure.ratio for measure in spec.measures) else {}
    select = [quote(dimension.name) for dimension in spec.dimensions]
    select += [f"{_ratio(m, types)} AS {quote(m.name)}" if m.ratio else quote(m.name) for m in spec.measures]
    return f"SELECT {', '.join([*select, *extra])} FROM ({grouped})"


def _ratio(measure: Measure, types: Mapping[str, str]) -> str:
    """Whole numbers are divided as decimals; Spark would make floats of them."""
    above, below = (
        f"CAST({quote(name)} AS DECIMAL(20,0))" if types[name].endswith("int") else quote(name)
        for name in measure.ratio or ()
    )
    return _rounded(f"{above} / nullif({below}, 0)", RATIO_SCALE if measure.scale is None else measure.scale)


def _rounded(value: str, scale: int | None) -> str:
    return value if scale is None else f"CAST({value} AS DECIMAL({28 + scale},{scale}))"
