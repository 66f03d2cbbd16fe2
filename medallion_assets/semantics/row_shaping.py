"""Casts, renames, derives and filters Bronze rows as a Silver contract says, one row at a time.

An expression that raises an error on a row gives that row a reason to be quarantined, and stops no other.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from medallion_assets.contracts import known_types
from medallion_assets.contracts.datasets import LINEAGE, Silver
from medallion_assets.contracts.sql import decimal_places, expressions
from medallion_assets.contracts.sql.quoting import any_of, as_json, enclose, names, quote
from medallion_assets.semantics import row_errors
from medallion_assets.semantics.key_sets import Keys
from medallion_assets.semantics.resolved_spec import analysed_types, refuse_clock_text
from medallion_assets.sources.casts import collected, conform
from resources.engine import Engine


def columns_read(condition: str, derived: Mapping[str, str]) -> set[str]:
    """The names that a condition reads, itself or through derived columns, in lower case."""
    read = expressions.column_names(condition)
    # From the last, since a derived column reads only earlier ones.
    for name, sql in reversed(list(derived.items())):
        if name.lower() in read:
            read |= expressions.column_names(sql)
    return read


class RowShaper:
    """Takes rows with the columns `bronze_types` to the columns of `silver`, without judging them."""

    def __init__(self, engine: Engine, silver: Silver, bronze_types: Mapping[str, str]) -> None:
        self._engine = engine
        self._silver = silver
        self._precise: dict[str, str] = {}
        self._bronze_types = bronze_types
        tolerated = ["_rescued"]
        # Bronze has already applied the same schema mode to its undeclared columns.
        if silver.contract.schema_mode == silver.source.contract.schema_mode:
            tolerated.extend(bronze_types)
        source = silver.source.contract
        self._casts = conform(
            engine,
            silver.source.name,
            bronze_types,
            silver.declared,
            silver.contract,
            tolerated=tolerated,
            point_is_certain=source.options_for(source.format).decimal != ",",
        )

    @property
    def cast_types(self) -> dict[str, str]:
        """The type of each column after the cast, under its name before any rename."""
        return dict(self._casts.types)

    def typed(self, rows: str, carried: Sequence[str] = ()) -> str:
        """The first steps of `apply`: cast and renamed, with `_reasons`, `_raw` and the columns `carried`."""
        kept = names((*LINEAGE, *carried))
        return f"SELECT {self._rename()}, {kept} FROM (SELECT {self._cast()}, {kept} FROM ({rows}))"

    def apply(self, rows: str, *, has_breaches: bool = False, only: Keys | None = None) -> str:
        """The data and lineage columns, and these:

        `_reasons`  why the row can't be used, such as a value that could not be cast; else empty
        `_raw`      the row as Bronze holds it, in JSON, for the quarantine table
        `_gone`     whether it deletes its key
        `_wanted`   whether the filter keeps the row. It keeps every delete, which may hold only its key
        `_batch`    as `QualityPolicy.apply` needs it; NULL for a readable row that the filter drops

        With `has_breaches`, the rows have `_breaches`: reasons that count in a wanted row that is no delete.
        With `only`, rows of other keys are left out. No column of those keys may be derived.
        """
        self._refuse_clock_reads()
        early = self._derived_before_filter()
        late = [name for name in self._silver.target.derived if name not in early]
        faults = [self._errors()]
        if has_breaches:
            faults.append("if(_wanted, _breaches, array())")
        reasons = f"if(_gone, _reasons, concat(_reasons, {', '.join(faults)}))"
        shaped = self.typed(rows, ["_breaches"] if has_breaches else [])
        if only:
            shaped = only.narrow(shaped)
        shaped = self._filter(self._mark_deletes(self._derive(shaped, early, "true")))
        shaped = self._derive(shaped, late, "_wanted")
        shaped = f"SELECT * EXCEPT (_reasons), {reasons} AS _reasons FROM ({shaped})"
        return f"SELECT *, if(_wanted OR size(_reasons) > 0, _delivery_id, NULL) AS _batch FROM ({shaped})"

    def with_delete_flag(self, rows: str, flag: str) -> str:
        """Bronze's rows as they are, with the column `flag`: whether Silver takes the row for a delete."""
        target = self._silver.target
        read = columns_read(str(target.delete_when), target.derived)
        known = {name.lower() for name in (*self._casts.types, *target.derived, *LINEAGE)}
        known |= {self._silver.renamed(name).lower() for name in self._casts.types}
        shaped = self.typed(f"SELECT *, struct(*) AS _whole FROM ({rows})", ["_whole"])
        # A load may lack an undeclared column that others have brought.
        for name in sorted(read - known):
            shaped = f"SELECT *, CAST(NULL AS STRING) AS {quote(name)} FROM ({shaped})"
        shaped = self._derive(shaped, self._derived_read_by(target.delete_when), "true")
        return f"SELECT _whole.*, _gone AS {flag} FROM ({self._mark_deletes(shaped)})"

    def _cast(self) -> str:
        return (
            f"{self._casts.select}, {self._casts.reasons} AS _reasons, {as_json(self._bronze_types)} AS _raw"
        )

    def _rename(self) -> str:
        """A renamed column stays visible under its old name, so that users' SQL may use either."""
        new_names = {old: self._silver.renamed(old) for old in self._casts.types}
        taken = {name.lower() for name in (*new_names.values(), *self._silver.target.derived)}
        select = [f"{quote(old)} AS {quote(new)}" for old, new in new_names.items()]
        select += [quote(old) for old in new_names if old.lower() not in taken]
        return f"{', '.join(select)}, _reasons, _raw"

    def _derived_before_filter(self) -> list[str]:
        """The filter goes first where it can: it may be what keeps an expression from dividing by zero."""
        target = self._silver.target
        if self._derived_read_by(target.filter):
            return list(target.derived)
        return self._derived_read_by(target.delete_when)

    def _derived_read_by(self, condition: str | None) -> list[str]:
        derived = self._silver.target.derived
        read = columns_read(condition or "true", derived)
        return [name for name in derived if name.lower() in read]

    def _derive(self, rows: str, columns: Sequence[str], where: str) -> str:
        """Adds these derived columns, each with its `_raised` flag. They are NULL unless `where` holds."""
        derived = self._silver.target.derived
        for written in _layers({name: derived[name] for name in columns}):
            layer = {name: self._with_right_digits(sql, rows) for name, sql in written.items()}
            flags = {_raised(name): f"{where} AND {row_errors.raises(sql)}" for name, sql in layer.items()}
            values = [
                f"if({where} AND NOT {_raised(name)}, {enclose(sql)}, NULL) AS {quote(name)}"
                for name, sql in layer.items()
            ]
            rows = f"SELECT *, {', '.join(values)} FROM {row_errors.with_outcomes(rows, flags)}"
        return rows

    def _with_right_digits(self, sql: str, rows: str) -> str:
        if sql not in self._precise:
            self._precise[sql] = decimal_places.keep_digits(
                sql, partial(analysed_types, self._engine, f"({rows})")
            )
        return self._precise[sql]

    def _refuse_clock_reads(self) -> None:
        target = self._silver.target
        types = {}
        for name, kind in self._casts.types.items():
            types[name.lower()] = kind
            types[self._silver.renamed(name).lower()] = kind
        for sql in (target.filter, target.delete_when, *target.derived.values()):
            if sql:
                refuse_clock_text(sql, known_types.in_table(types))

    def _mark_deletes(self, rows: str) -> str:
        condition = self._silver.target.delete_when
        if not condition:
            return f"SELECT *, false AS _gone FROM ({rows})"
        decided = row_errors.with_outcomes(rows, {"_deletes": self._decided(condition)})
        return f"SELECT *, coalesce(_deletes, false) AS _gone FROM {decided}"

    def _filter(self, rows: str) -> str:
        condition = self._silver.target.filter
        if not condition:
            return f"SELECT *, true AS _wanted FROM ({rows})"
        decided = row_errors.with_outcomes(rows, {"_passes": self._decided(condition)})
        return f"SELECT *, _gone OR coalesce(_passes, false) AS _wanted FROM {decided}"

    def _decided(self, condition: str) -> str:
        """SQL for whether the condition holds. NULL where it, or a derived column that it reads, raises."""
        lacks_input = any_of(map(_raised, self._derived_read_by(condition)))
        return f"if({lacks_input}, NULL, {row_errors.holds(condition)})"

    def _errors(self) -> str:
        """SQL for the reasons of the expressions that raise. Of a filtered row, only the filter counts."""
        target = self._silver.target
        errors = []
        if target.filter:
            errors.append(("_passes IS NULL", row_errors.error_reason("filter", target.filter)))
        if target.delete_when:
            why = row_errors.error_reason("delete_when", target.delete_when)
            errors.append(("_wanted AND _deletes IS NULL", why))
        for name, sql in target.derived.items():
            why = row_errors.error_reason(f"the derived column {name}", sql)
            errors.append((f"_wanted AND {_raised(name)}", why))
        return collected(errors)


def _raised(derived_column: str) -> str:
    """The name of its flag, which needs no quotes."""
    return f"_raised_{derived_column}"


def _layers(derived: Mapping[str, str]) -> Iterator[dict[str, str]]:
    """Runs of columns that don't read each other. Spark limits how deeply queries nest."""
    layer: dict[str, str] = {}
    for name, sql in derived.items():
        if expressions.column_names(sql) & {earlier.lower() for earlier in layer}:
            yield layer
            layer = {}
        layer[name] = sql
    if layer:
        yield layer
