"""Faults in a report's template: in the workbook, and in the cells that the product names."""

import io
from collections.abc import Collection
from typing import Any
from zipfile import ZipFile

from medallion_assets.contracts.faults import Found, nearest
from medallion_assets.contracts.sql.expressions import TypeOf
from medallion_assets.contracts.template_spec import CellAddress, Template, array_results, open_workbook
from medallion_assets.contracts.validation import check_row_sql

_KEYS = ("consumer", "template")
# The parts that a filled copy would make untrue, by the folder that they lie in.
_REFUSED_PARTS = {
    "xl/pivotcache/": "has a pivot table, which would keep its old figures. Remove it, or use formulas.",
    "_xmlsignatures/": "is digitally signed, and a filled copy would break that. Use an unsigned copy.",
}


def check_template(
    template: Template, dimensions: Collection[str], measures: Collection[str], type_of: TypeOf
) -> Found:
    addresses: dict[CellAddress, str] = {}
    for key, cell in template.cells.items():
        keys = (*_KEYS, "cells", key)
        if cell.measure.lower() not in measures:
            message = f"there is no measure {cell.measure!r}. {nearest(cell.measure, measures)}"
            yield (*keys, "measure"), message
        yield from check_row_sql((*keys, "where"), cell.where, list(dimensions), type_of)
        try:
            address = CellAddress.parse(key)
        except ValueError as error:
            yield keys, f"{error}."
            continue
        if address in addresses:
            yield keys, f"this is the same cell as {addresses[address]!r}. Remove one of them."
        addresses.setdefault(address, key)
    yield from _check_workbook(template, addresses)


def _check_workbook(template: Template, addresses: dict[CellAddress, str]) -> Found:
    file_key = (*_KEYS, "file")
    if not template.file.lower().endswith(".xlsx"):
        yield file_key, "a template must be an .xlsx workbook. Save it as one."
        return
    if not template.is_readable:
        yield file_key, f"there is no readable file {template.file!r}. Give its path from the project's root."
        return
    try:
        sheets = {sheet.title.lower(): sheet for sheet in open_workbook(template.content).worksheets}
        calculated = {name: array_results(sheet) for name, sheet in sheets.items()}
    except OverflowError:
        yield file_key, f"{template.file} is too large for a template. Remove the sheets that it can spare."
        return
    except Exception:  # openpyxl has no exception of its own for a damaged file.
        yield file_key, f"{template.file} is not a readable workbook. Save it as .xlsx, with no password."
        return

    parts = [name.lower() for name in ZipFile(io.BytesIO(template.content)).namelist()]
    for folder, reason in _REFUSED_PARTS.items():
        if any(part.startswith(folder) for part in parts):
            yield file_key, f"{template.file} {reason}"
    for address, key in addresses.items():
        keys = (*_KEYS, "cells", key)
        if address.sheet not in sheets:
            titles = [sheet.title for sheet in sheets.values()]
            written = key.rpartition("!")[0].strip("'")
            yield keys, f"{template.file} has no sheet {written!r}. {nearest(written, titles)}"
        elif fault := _why_not_fillable(sheets[address.sheet], address.coordinate, calculated[address.sheet]):
            yield keys, fault


def _why_not_fillable(sheet: Any, coordinate: str, calculated: Collection[str]) -> str | None:
    for area in sheet.merged_cells.ranges:
        first = area.start_cell.coordinate
        if coordinate in area and coordinate != first:
            return f"this cell lies inside the merged cells {area.coord}, and would not show. Name {first}."
    if sheet[coordinate].data_type == "f" or coordinate in calculated:
        return "this cell holds a formula, which the figure would replace. Name another, or clear it."
    return None
