"""Reads bytes as a delivery would be read, and writes workbooks cell by cell."""

import io
import os
import zipfile
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import openpyxl
import pyarrow.parquet as pq
import pytest

from medallion_assets.contracts.file_options import FILE_FORMATS, Limits, ReadingRules
from medallion_assets.sources.feed import Feed
from medallion_assets.sources.files.file_reader import read_file
from medallion_assets.sources.formats import FILE_ADAPTERS
from medallion_assets.sources.landing import sha256
from medallion_assets.sources.reading import Reading
from resources.locations import Location

MONEY = "decimal(18,2)"


@dataclass(frozen=True)
class Result:
    """A reading and the rows that it wrote. `result["name"]` gives a column."""

    reading: Reading
    rows: list[dict[str, Any]]

    def __getitem__(self, column: str) -> list[Any]:
        assert self.reading.rejected is None
        return [row[column] for row in self.rows]

    @property
    def values(self) -> list[tuple[Any, ...]]:
        assert self.reading.rejected is None
        return [tuple(row[name] for name in self.reading.columns) for row in self.rows]

    @property
    def reasons(self) -> list[str]:
        """One text for each row, empty if the row is fine."""
        texts = []
        for faults in self["_reasons"]:
            texts.append("; ".join(fault["reason"] for fault in faults or ()))
        return texts

    @property
    def rejected(self) -> str:
        assert self.reading.rejected is not None, self.rows
        return self.reading.rejected


def read_path(
    path: Path, format: str | None = None, limits: Limits | None = None, after=(), **rules: Any
) -> Result:
    """Also holds every reading to the two promises: rows balance, and a rejection leaves nothing.

    `after` holds the results of the feed's earlier files.
    """
    if format is None:
        format = "xlsx" if path.suffix == ".xlsx" else "csv"
    rules.setdefault("columns", FILE_FORMATS[format].own_columns)
    plan = FILE_ADAPTERS[format].plan(ReadingRules(**rules), limits or Limits())
    plan = replace(plan, feed=Feed.of(("earlier", result.reading.dialect) for result in after))
    file = Location.of(path)
    with TemporaryDirectory() as folder:
        out = Path(folder, "out.parquet")
        reading = read_file(plan, file, sha256(file), "delivery-1", Location.of(out))
        if reading.rejected:
            assert not out.exists()
            return Result(reading, [])
        with pq.ParquetFile(out) as output:
            rows = output.read().to_pylist()
    assert reading.rows + reading.skipped == reading.recount
    assert len({row["_source_row"] for row in rows}) == len(rows) == reading.rows
    return Result(reading, rows)


def read(content: str | bytes, format: str = "csv", **rules: Any) -> Result:
    with TemporaryDirectory() as folder:
        path = Path(folder, "file")
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_path(path, format, **rules)


def read_column(kind: str | dict[str, str], *texts: str, **rules: Any) -> Result:
    """The texts as the column `v`, from line 2 on."""
    lines = "".join(f'{number}|"{text}"\n' for number, text in enumerate(texts))
    return read("n|v\n" + lines, columns={"n": "int", "v": kind}, **rules)


def sample(name: str) -> Path:
    """One of the public sample files. The test is skipped where they are not at hand."""
    if not (folder := os.environ.get("ASSAY_SAMPLES")):
        pytest.skip("ASSAY_SAMPLES is not set")
    return next(Path(folder).rglob(name))


def workbook(*rows: list[Any], **other_sheets: list[list[Any]]) -> bytes:
    """A workbook whose first sheet, `Sheet`, has these rows."""
    book = openpyxl.Workbook()
    file = io.BytesIO()
    for title, sheet_rows in {"Sheet": list(rows), **other_sheets}.items():
        sheet = book[title] if title in book else book.create_sheet(title)
        for row in sheet_rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


def edited(book: bytes, old: str, new: str, part: str = "xl/worksheets/sheet1.xml") -> bytes:
    """The workbook with its XML changed, for what openpyxl does not write."""
    file = io.BytesIO()
    with (
        zipfile.ZipFile(io.BytesIO(book)) as source,
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as target,
    ):
        assert old.encode() in source.read(part)
        for name in source.namelist():
            content = source.read(name)
            if name == part:
                content = content.replace(old.encode(), new.encode())
            target.writestr(name, content)
    return file.getvalue()
