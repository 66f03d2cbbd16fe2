"""The parts of a semantic spec in SQL, for given versions of its tables."""

from collections.abc import Mapping, Sequence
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
_WHOLE_DIGITS = 28


class ResolvedSpec:
    """A spec's tables, conditions and measures as SQL. The Gold writer and its control each join them."""

    def __init__(self, spec: Semantics, inputs: Inputs) -> None:
        self.spec = spec
        self.inputs = inputs
        self.engine = inputs.workspace.engine
        self.dimensions = [dimension.name for dimension in spec.dimensions]
        # By alias, then by column name in lower case.
        self.types: dict[str, dict[str, str]] = {}
        for alias, table in spec.tables.items():
            self.types[alias] = {name.lower(): kind for name, kind in inputs.versions[table].columns.items()}
        self._text_probes: dict[tuple[str, str], dict[str, int]] = {}
        # Validation did this too, but could not place a bare column of a table that declares none.
        for _, reason in grain.multiplied(spec, self.types):
            raise UsageError(reason)

    @cached_property
    def tables(self) -> dict[str, str]:
        """The query behind each alias."""
        with_history = {join.alias: join.history == "all" or bool(join.as_of) for join in self.spec.joins}
        with_history[self.spec.alias] = self.spec.history == "all"
        return {
            alias: self.inputs.rows(table, history=with_history[alias])
            for alias, table in self.spec.tables.items()
        }

    def condition(self, join: Join) -> str:
        """The join's ON clause. With `as_of`, it takes the SCD2 version that held at that time."""
        if not join.as_of:
            return enclose(join.condition)
        alias = quote(join.alias)
        moment = enclose(join.as_of)
        had_started = f"{alias}._valid_from <= {moment}"
        had_not_ended = f"({alias}._valid_to IS NULL OR {moment} < {alias}._valid_to)"
        return all_of([enclose(join.condition), had_started, had_not_ended])

    @property
    def filters(self) -> list[str]:
        return [self.sql(condition) for condition in self.spec.filters]

    def sql(self, text: str) -> str:
        """A user's expression, as it was written unless it calculates with text."""
        tree = expressions.parse(text).copy()
        casts = []
        for use in text_arithmetic.numeric_uses(tree):
            scale = self._decimal_scale(use)
            if scale is not None:
                casts.append((use.column, scale))
        if not casts:
            return enclose(text)
        for column, scale in casts:
            column.replace(exp.var(text_arithmetic.as_decimal(column.sql("spark", comments=False), scale)))
        return enclose(tree.sql("spark", comments=False))

    def grouped(self, rows_from: str, extra: Mapping[str, str] | None = None) -> str:
        """The dimensions and measures over a FROM clause, with `extra` aggregates by name."""
        extra = extra or {}
        select = []
        for dimension in self.spec.dimensions:
            select.append(f"{self.sql(dimension.expression)} AS {quote(dimension.name)}")
        for measure in self.spec.measures:
            if measure.expression:
                value = _rounded(self.sql(measure.expression), measure.scale)
                select.append(f"{value} AS {quote(measure.name)}")
        select += [f"{sql} AS {name}" for name, sql in extra.items()]
        query = f"SELECT {', '.join(select)} FROM {rows_from}"
        if self.dimensions:
            positions = range(1, len(self.dimensions) + 1)
            query += f" GROUP BY {', '.join(map(str, positions))}"
        return with_ratios(self.engine, query, self.spec, list(extra))

    def _decimal_scale(self, use: text_arithmetic.NumericUse) -> int | None:
        """The decimal places to read a text column with. None for a column that is to stay as it is."""
        alias = grain.alias_of(use.column, self.types)
        name = use.column.name.lower()
        if self.types.get(alias, {}).get(name) != "string":
            return None
        if (alias, name) not in self._text_probes:
            query = f"SELECT {text_arithmetic.probe(quote(name))} AS found FROM ({self.tables[alias]})"
            self._text_probes[alias, name] = rows(self.engine.sql(query))[0]["found"]
        probe = self._text_probes[alias, name]
        if use.needs_number or probe["numeric"]:
            return probe["scale"]
        return None


def with_ratios(engine: Engine, grouped: str, spec: Semantics, extra: Sequence[str] = ()) -> str:
    """Adds the ratios to a query for the other measures, and puts the columns in the spec's order."""
    types: dict[str, str] = {}
    if any(measure.ratio for measure in spec.measures):
        types = dict(engine.sql(grouped).dtypes)
    select = [quote(dimension.name) for dimension in spec.dimensions]
    for measure in spec.measures:
        if measure.ratio:
            select.append(f"{_ratio(measure, types)} AS {quote(measure.name)}")
        else:
            select.append(quote(measure.name))
    return f"SELECT {', '.join([*select, *extra])} FROM ({grouped})"


def _ratio(measure: Measure, types: Mapping[str, str]) -> str:
    numerator, denominator = (_exact_operand(name, types[name]) for name in measure.ratio or ())
    scale = RATIO_SCALE if measure.scale is None else measure.scale
    return _rounded(f"{numerator} / nullif({denominator}, 0)", scale)


def _exact_operand(name: str, kind: str) -> str:
    """Whole numbers are divided as decimals; Spark would make floats of them."""
    if kind.endswith("int"):
        return f"CAST({quote(name)} AS DECIMAL(20,0))"
    return quote(name)


def _rounded(value: str, scale: int | None) -> str:
    if scale is None:
        return value
    return f"CAST({value} AS DECIMAL({_WHOLE_DIGITS + scale},{scale}))"
