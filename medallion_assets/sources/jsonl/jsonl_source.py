"""A file with one JSON object on each line, as a source of records. No number passes through a float."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from decimal import Decimal
from itertools import accumulate
from typing import Any

from medallion_assets.sources.files.batches import CellKind, HeadRow, Records, Source
from medallion_assets.sources.files.decoding import TextFile
from medallion_assets.sources.files.nested_fields import choose_fields, obstacle, value_at
from medallion_assets.sources.files.parsed_rows import Cell, ParsedRow, in_batches
from medallion_assets.sources.files.plan import ReadPlan
from medallion_assets.sources.files.recount import count_records
from medallion_assets.sources.reading import RejectedError, past_limit, quoted
from resources.locations import Location

_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[][{}]')
_DEPTH_CHANGES = {"{": 1, "[": 1, "}": -1, "]": -1}
_SURROGATE = re.compile("[\ud800-\udfff]")
_EXPONENT = re.compile(r"[eE][-+]?0*[0-9]{1,2}$")


class _Number(str):
    """A number as it was written."""


class JsonlSource(Source):
    """It reads the file twice, since any line may bring a new field."""

    def __init__(self, file: Location, plan: ReadPlan) -> None:
        self._plan = plan
        self._text = TextFile(file, plan)
        self._decoder = json.JSONDecoder(
            parse_float=_Number, parse_int=_Number, parse_constant=_Number, object_pairs_hook=_as_object
        )
        self._paths, self.warnings = choose_fields(self._leaves(), plan, may_omit_nulls=True)
        self._declared_paths = [column.headers[0] for column in plan.columns if column.keys.path]
        self.head = [HeadRow(0, 0, self._paths)]
        self.dialect = {"encoding": self._text.encoding, "gzip": self._text.is_gzip}

    def batches(self, after_row: int, width: int) -> Iterator[Records]:
        self.passed = 0
        return in_batches(self._rows(), width, self._plan)

    def recount(self) -> int:
        with self._text.open() as text:
            return count_records(text)

    def _leaves(self) -> list[str]:
        leaves: dict[str, bool] = {}
        first_fault = None
        has_records = False
        for number, line in self._text.lines():
            try:
                _add_leaves(self._parse(number, line), "", leaves)
                has_records = True
            except ValueError as error:
                if line.strip() and not first_fault:
                    first_fault = f"Line {number} {error}"
            if len(leaves) > self._plan.limits.max_columns:
                break
        if not has_records:
            cause = first_fault or "The file holds no records"
            raise RejectedError(f"{cause}. Have it sent with one JSON object on each line, or withdraw it.")
        # A field that is null in one line and an object in another is no value of its own.
        objects = {path[:at] for path in leaves for at, character in enumerate(path) if character == "."}
        return [path for path, has_value in leaves.items() if has_value or path not in objects]

    def _rows(self) -> Iterator[ParsedRow]:
        for number, line in self._text.lines():
            if not line.strip():
                self.passed += 1
                continue
            try:
                record = self._parse(number, line)
            except ValueError as error:
                yield ParsedRow(number, [], line, f"the line {error}")
                continue
            cells = [_cell(column, value_at(record, path)) for column, path in enumerate(self._paths, 1)]
            blocked = (path for path in self._declared_paths if obstacle(record, path) not in (None, ""))
            faults = (f"the line has another shape than the path {path} goes through" for path in blocked)
            yield ParsedRow(number, [cell for cell in cells if cell[1]], line, next(faults, None))

    def _parse(self, number: int, line: str) -> dict[str, Any]:
        """Raises ValueError with what is wrong."""
        limit = self._plan.limits.max_depth
        if line.count("{") + line.count("[") > limit:
            changes = (_DEPTH_CHANGES.get(token, 0) for token in _STRING_OR_BRACKET.findall(line))
            if max(accumulate(changes)) > limit:
                raise past_limit(f"The nesting on line {number}", "max_depth", limit)
        try:
            record = self._decoder.decode(line.lstrip("\ufeff"))
        except json.JSONDecodeError as error:
            raise ValueError(f"is not valid JSON at character {error.pos + 1}") from None
        if not isinstance(record, dict):
            raise ValueError("is not a JSON object")
        if "\\u" in line and _SURROGATE.search(_as_json(record)):
            raise ValueError("holds half of a character")
        return record


def _as_object(members: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(members)
    if len(record) < len(members):
        repeated, _ = Counter(key for key, _ in members).most_common(1)[0]
        raise ValueError(f"has the key {quoted(repeated)} twice")
    return record


def _add_leaves(record: dict[str, Any], prefix: str, leaves: dict[str, bool]) -> None:
    """Notes each path, and whether it has held anything."""
    for key, value in record.items():
        if isinstance(value, dict) and value:
            _add_leaves(value, f"{prefix}{key}.", leaves)
        elif not leaves.get(prefix + key):
            leaves[prefix + key] = value not in (None, {})


def _cell(column: int, value: object) -> Cell:
    if isinstance(value, _Number):
        if _EXPONENT.search(value):
            value = f"{Decimal(value):f}"
        return column, str(value), CellKind.NUMBER, None
    if isinstance(value, bool):
        return column, _as_json(value), CellKind.BOOLEAN, None
    if value is None or isinstance(value, str):
        return column, value or "", CellKind.TEXT, None
    return column, _as_json(value), CellKind.TEXT, None


def _as_json(value: object) -> str:
    """With each number as it was written."""
    if isinstance(value, _Number):
        return value
    if isinstance(value, dict):
        return "{" + ",".join(f"{_as_json(key)}:{_as_json(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_as_json, value)) + "]"
    return json.dumps(value, ensure_ascii=False)
