"""The parts of a semantic spec in SQL, for given versions of its tables."""

from collections.abc import Mapping, Sequence
from functools import cached_property, partial

from sqlglot import exp

from medallion_assets.contracts import grain, known_types
from medallion_assets.contracts.semantic_spec import Join, Measure, Semantics
from medallion_assets.contracts.sql import clock_reads, decimal_places, expressions, local_times, spans
from medallion_assets.contracts.sql.quoting import enclose, quote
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
        self._datasets = inputs.workspace.project.datasets
        self._type_of = known_types.in_tables(self.types)
        self._resolved: dict[tuple[str, bool], str] = {}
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

    @property
    def joined(self) -> str:
        """A FROM clause: the source, with each join as it is declared."""
        spec = self.spec
        clause = f"({self.tables[spec.alias]}) {quote(spec.alias)}"
        for join in spec.joins:
            clause += (
                f" {join.type} JOIN ({self.tables[join.alias]}) {quote(join.alias)} ON {self.condition(join)}"
            )
        return clause

    def condition(self, join: Join) -> str:
        """The join's ON clause."""
        return self._in_local_time(join.matching)

    @property
    def filters(self) -> list[str]:
        return [self.sql(condition) for condition in self.spec.filters]

    def sql(self, text: str, *, will_be_rounded: bool = False) -> str:
        """A user's expression as it was written, but for text in arithmetic, the zone and cut decimals."""
        key = (text, will_be_rounded)
        if key not in self._resolved:
            typed = self._in_local_time(self._with_text_as_decimal(text))
            precise = decimal_places.keep_digits(typed, self._types_of, will_be_rounded=will_be_rounded)
            self._resolved[key] = enclose(precise)
        return self._resolved[key]

    def grouped(self, rows_from: str, extra: Mapping[str, str] | None = None) -> str:
        """The dimensions and measures over a FROM clause, with `extra` aggregates by name."""
        extra = extra or {}
        select = []
        for dimension in self.spec.dimensions:
            select.append(f"{self.sql(dimension.expression)} AS {quote(dimension.name)}")
        for measure in self.spec.measures:
            if measure.expression:
                value = self.sql(measure.expression, will_be_rounded=measure.scale is not None)
                select.append(f"{_rounded(value, measure.scale)} AS {quote(measure.name)}")
        select += [f"{sql} AS {name}" for name, sql in extra.items()]
        query = f"SELECT {', '.join(select)} FROM {rows_from}"
        if self.dimensions:
            positions = range(1, len(self.dimensions) + 1)
            query += f" GROUP BY {', '.join(map(str, positions))}"
        return with_ratios(self.engine, query, self.spec, list(extra))

    def _with_text_as_decimal(self, text: str) -> str:
        casts: list[tuple[exp.Expr, str]] = []
        for use in text_arithmetic.numeric_uses(expressions.parse(text)):
            scale = self._decimal_scale(use)
            if scale is not None:
                casts.append((use.column, text_arithmetic.as_decimal(spans.source(use.column), scale)))
        return spans.replaced(text, casts)

    def _in_local_time(self, text: str) -> str:
        refuse_clock_text(text, self._type_of)
        zone = known_types.zone_of(self.spec, self._datasets)
        if zone is None:
            return text
        return local_times.in_zone(local_times.as_instants(text, self._stored_zone), zone, self._type_of)

    def _stored_zone(self, column: exp.Column) -> str | None:
        if self._type_of(column) != "timestamp":
            return None
        table = self.spec.tables[grain.alias_of(column, self.types)]
        return known_types.stored_zone(self._datasets[table], self._datasets)

    def _types_of(self, texts: Sequence[str]) -> list[str]:
        tables = [f"({query}) {quote(alias)}" for alias, query in self.tables.items()]
        return analysed_types(self.engine, " CROSS JOIN ".join(tables), texts)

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


def analysed_types(engine: Engine, rows_from: str, texts: Sequence[str]) -> list[str]:
    """Spark's type for each expression over a FROM clause. No row is read."""
    select = ", ".join(map(enclose, texts))
    return [kind for _, kind in engine.sql(f"SELECT {select} FROM {rows_from}").dtypes]


def refuse_clock_text(text: str, type_of: expressions.TypeOf) -> None:
    """Validation did this too, but knew only the types that the YAML declares."""
    if fault := clock_reads.fault(text, type_of):
        raise UsageError(f"In {' '.join(text.split())}, {fault}")


def with_ratios(engine: Engine, grouped: str, spec: Semantics, extra: Sequence[str] = ()) -> str:
    """Adds the ratios to a query for the other measures, and puts the columns in the spec's order."""
    types: dict[str, str] = {}
    if any(measure.ratio for measure in spec.measures):
        types = dict(engine.sql(grouped).dtypes)
    select = [quote(dimension.name) for dimension in spec.dimensions]
    for measure in spec.measures:
        if measure.ratio:
            select.append(f"{_ratio(engine, measure, types)} AS {quote(measure.name)}")
        else:
            select.append(quote(measure.name))
    return f"SELECT {', '.join([*select, *extra])} FROM ({grouped})"


def _ratio(engine: Engine, measure: Measure, types: Mapping[str, str]) -> str:
    names = measure.ratio or ()
    numerator, denominator = (_exact_operand(name, types[name]) for name in names)
    # One row of NULLs has the same types as the groups, and takes Spark less time to analyse.
    nulls = ", ".join(f"CAST(NULL AS {types[name]}) AS {quote(name)}" for name in dict.fromkeys(names))
    types_of = partial(analysed_types, engine, f"(SELECT {nulls})")
    quotient = f"{numerator} / nullif({denominator}, 0)"
    scale = RATIO_SCALE if measure.scale is None else measure.scale
    return _rounded(decimal_places.keep_digits(quotient, types_of, will_be_rounded=True), scale)


def _exact_operand(name: str, kind: str) -> str:
    """Whole numbers are divided as decimals; Spark would make floats of them."""
    if kind.endswith("int"):
        return f"CAST({quote(name)} AS DECIMAL(20,0))"
    return quote(name)


def _rounded(value: str, scale: int | None) -> str:
    if scale is None:
        return value
    return f"CAST({value} AS DECIMAL({_WHOLE_DIGITS + scale},{scale}))"
