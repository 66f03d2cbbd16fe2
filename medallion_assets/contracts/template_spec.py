"""A report's template: a workbook of the user's, and the figure that each of its cells is to hold."""

import hashlib
import io
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self
from zipfile import ZipFile

from pydantic import Field, ModelWrapValidatorHandler, PrivateAttr, ValidationInfo, model_validator
from pydantic.json_schema import SkipJsonSchema

from medallion_assets.contracts.base import Model, Name

if TYPE_CHECKING:
    from openpyxl import Workbook

_ADDRESS = re.compile(r"(?P<sheet>.+)!\$?(?P<column>[A-Za-z]{1,3})\$?(?P<row>[1-9][0-9]{0,6})")
_LAST_COLUMN = "XFD"
_LAST_ROW = 1_048_576
# A template is held in memory whole, cell by cell.
_MAX_UNPACKED_BYTES = 2**27


class CellAddress(NamedTuple):
    """Excel tells sheets apart in no letter case, so `sheet` is in lower case."""

    sheet: str
    coordinate: str

    @classmethod
    def parse(cls, text: str) -> "CellAddress":
        """Reads `F18!D11`, and also `'Own funds'!$D$11`, as Excel writes it."""
        match = _ADDRESS.fullmatch(text)
        if match is None:
            raise ValueError(f"{text!r} is not one cell. Write the sheet and the cell, such as F18!D11")
        column = match["column"].upper()
        if column.rjust(3) > _LAST_COLUMN or int(match["row"]) > _LAST_ROW:
            raise ValueError(f"{text!r} lies outside the sheet, which ends at {_LAST_COLUMN}{_LAST_ROW}")
        sheet = match["sheet"]
        if sheet.startswith("'") and sheet.endswith("'"):
            sheet = sheet[1:-1].replace("''", "'")
        return cls(sheet.lower(), column + match["row"])


class TemplateCell(Model):
    measure: Name = Field(description="The measure that the cell shows.")
    where: str | None = Field(
        None, description="A SQL condition over the report's dimensions. Default: all rows."
    )
    allow_empty: bool = Field(
        False, description="Whether it may match no row. A sum or a count is then 0, and all else is empty."
    )


class Template(Model):
    file: str = Field(description="An `.xlsx` workbook, by its path from the project's root.")
    cells: dict[str, TemplateCell] = Field(
        min_length=1, description="The figure for each cell, by an address such as `F18!D11`."
    )
    # It is no key of the YAML. As a field, it goes into each hash of the product, and into the registry.
    sha256: SkipJsonSchema[str | None] = None
    _content: bytes | None = PrivateAttr(None)

    @model_validator(mode="wrap")
    @classmethod
    def _read_file(cls, data: Any, handler: ModelWrapValidatorHandler[Self], info: ValidationInfo) -> Self:
        """The file is read once, so that the writer and the controls go by the bytes that were hashed."""
        template = handler(data)
        if info.context is None:
            return template
        if template.sha256 is not None:
            raise ValueError("there is no key 'sha256'. Remove it: Assay takes the hash from the file")
        try:
            content = Path(info.context["root"], template.file).read_bytes()
        except (OSError, ValueError):
            return template  # `check_report` says so, on the line of `file`.
        template = template.model_copy(update={"sha256": hashlib.sha256(content).hexdigest()})
        template._content = content
        return template

    @property
    def is_readable(self) -> bool:
        return self._content is not None

    @property
    def content(self) -> bytes:
        assert self._content is not None, "A project with an unreadable template does not load."
        return self._content

    @property
    def conditions(self) -> list[str]:
        """Each different `where`, once."""
        return list(dict.fromkeys(cell.where for cell in self.cells.values() if cell.where))


def open_workbook(data: bytes, *, stored_values: bool = False) -> "Workbook":
    """For reading only. It raises whatever openpyxl raises, which can be any exception."""
    # A command on a project with no template does not need it.
    from openpyxl import load_workbook

    if sum(part.file_size for part in ZipFile(io.BytesIO(data)).infolist()) > _MAX_UNPACKED_BYTES:
        raise OverflowError
    with warnings.catch_warnings():
        # It warns of the parts that it would lose in saving, and Assay never saves with it.
        warnings.simplefilter("ignore")
        return load_workbook(io.BytesIO(data), data_only=stored_values)


def filled_cells(sheet: Any) -> Iterator[Any]:
    """`iter_rows` would make a cell for each gap, and one stray cell can leave billions of them."""
    return (cell for cell in list(sheet._cells.values()) if cell.value not in (None, ""))


def array_results(sheet: Any) -> set[str]:
    """The cells that an array formula or a data table fills, apart from the one that holds it."""
    from openpyxl.utils import rows_from_range

    results = set()
    for cell in filled_cells(sheet):
        if area := getattr(cell.value, "ref", None):
            results |= {each for row in rows_from_range(area) for each in row} - {cell.coordinate}
    return results
