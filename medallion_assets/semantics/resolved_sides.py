"""The two sides of a reconciliation in SQL, and the types in which they are compared."""

import re
from decimal import ROUND_DOWN, Decimal

from medallion_assets.contracts import known_types
from medallion_assets.contracts.reconcile_spec import Side
from medallion_assets.contracts.reconciled import AMOUNTS, Reconciled
from medallion_assets.contracts.semantic_spec import Dimension, Measure, Semantics
from medallion_assets.contracts.sql.quoting import quote
from medallion_assets.lakehouse.inputs import Inputs
from medallion_assets.semantics.resolved_spec import ResolvedSpec
from resources.errors import UsageError

_MOST_DIGITS = 38
# One less than Spark has, so that it takes no decimal place off a difference.
_AMOUNT_DIGITS = 37
_INTEGER_DIGITS = {"tinyint": 3, "smallint": 5, "int": 10, "bigint": 19}


class ResolvedSides:
    """Each side is a spec with the dimensions `key_0`, `key_1` and so on, and the measure `amount`.

    Raises where the sides can't be compared exactly.
    """

    def __init__(self, dataset: Reconciled, inputs: Inputs) -> None:
        self.dataset = dataset
        self.inputs = inputs
        self.engine = inputs.workspace.engine
        # The column of the result behind each dimension.
        self.keys = {f"key_{index}": name for index, name in enumerate(dataset.keys)}
        self.specs = {name: ResolvedSpec(self._as_spec(side), inputs) for name, side in dataset.sides.items()}
        self._side_types = {}
        for name, resolved in self.specs.items():
            grouped = resolved.grouped(self.table(name))
            self._side_types[name] = dict(self.engine.sql(grouped).dtypes)
        self.key_types = {key: self._key_type(key) for key in self.keys}
        self._places = max(self._amount_places(name) for name in self.specs)
        self.amount_type = f"decimal({_AMOUNT_DIGITS},{self._places})"

    def table(self, side: str) -> str:
        """A FROM clause for all rows of the side's table."""
        resolved = self.specs[side]
        alias = resolved.spec.alias
        return f"({resolved.tables[alias]}) {quote(alias)}"

    @property
    def typed_keys(self) -> list[str]:
        """Selects a side's dimensions in the types that both sides share."""
        return [f"CAST({key} AS {kind}) AS {key}" for key, kind in self.key_types.items()]

    @property
    def columns(self) -> dict[str, str]:
        """The result's columns, with their types."""
        keys = {name: self.key_types[key] for key, name in self.keys.items()}
        return keys | dict.fromkeys(AMOUNTS, self.amount_type) | {"is_break": "boolean"}

    @property
    def tolerance(self) -> str:
        """In the amounts' type. No difference has further places, so to cut them off changes no result."""
        largest = Decimal(f"{'9' * _AMOUNT_DIGITS}E-{self._places}")
        cut = min(self.dataset.spec.tolerance, largest).quantize(Decimal(f"1E-{self._places}"), ROUND_DOWN)
        return f"CAST('{cut:f}' AS {self.amount_type})"

    def _as_spec(self, side: Side) -> Semantics:
        by = {name.lower(): text for name, text in side.by.items()}
        dimensions = [Dimension(name=key, expression=by[name.lower()]) for key, name in self.keys.items()]
        # With this unit, a currency column counts even where no contract names it.
        amount = Measure(name="amount", expression=side.amount, unit="currency")
        return Semantics(
            source_table=side.table, dimensions=tuple(dimensions), filters=side.filters, measures=(amount,)
        )

    def _key_type(self, key: str) -> str:
        """Left to itself, Spark would match '007' with 7, and a date only with its midnight."""
        name = self.keys[key]
        left = self._side_types["left"][key]
        right = self._side_types["right"][key]
        where = self.dataset.place.where(("reconcile", "right", "by", name))
        shared = _shared_type(left, right)
        if shared is None:
            raise UsageError(
                f"{where}: {name} is {left} on the left and {right} on the right.",
                f"Say how they match, as with CAST(… AS {left.upper()}) on the right.",
            )
        datasets = self.inputs.workspace.project.datasets
        zones = {known_types.zone_of(resolved.spec, datasets) or "UTC" for resolved in self.specs.values()}
        if shared == "timestamp" and len(zones) > 1:
            cause = f"{where}: the sides give {name} in different time zones, {' and '.join(sorted(zones))}."
            raise UsageError(cause, "Compare two datasets that have the same `timezone`.")
        return shared

    def _amount_places(self, side: str) -> int:
        kind = self._side_types[side]["amount"]
        digits = _digits(kind)
        if digits is None:
            where = self.dataset.place.where(("reconcile", side, "amount"))
            raise UsageError(
                f"{where}: the {side} amount is {kind}, which can't be compared exactly.",
                "Make it a decimal inside the aggregate, as in sum(CAST(amount AS DECIMAL(18,2))).",
            )
        return digits[1]


def _shared_type(left: str, right: str) -> str | None:
    """A type that holds each value of both unchanged, if there is one."""
    kinds = {left, right} - {"void"}  # That of a bare NULL.
    if len(kinds) < 2:
        return next(iter(kinds), "string")
    if kinds <= _INTEGER_DIGITS.keys():
        return "bigint"
    left_digits = _digits(left)
    right_digits = _digits(right)
    if left_digits is None or right_digits is None:
        return None
    whole, places = map(max, left_digits, right_digits)
    if whole + places > _MOST_DIGITS:
        return None
    return f"decimal({whole + places},{places})"


def _digits(kind: str) -> tuple[int, int] | None:
    """Those before and after the decimal point. None for anything but an exact number."""
    if kind in _INTEGER_DIGITS:
        return _INTEGER_DIGITS[kind], 0
    if match := re.fullmatch(r"decimal\((\d+),(\d+)\)", kind):
        return int(match[1]) - int(match[2]), int(match[2])
    return None
