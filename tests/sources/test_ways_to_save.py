"""One table, saved as people, Windows and spreadsheets save it."""

import gzip
from datetime import date
from decimal import Decimal

import pytest

from tests.sources.harness import MONEY, read, workbook

COLUMNS = {"id": "string", "full_name": "string", "amount": MONEY, "booked_on": "date"}
VALUES = [
    ("007", "Zoë Müller", Decimal("1234.50"), date(2024, 1, 31)),
    ("008", "Café Süd", Decimal("-8.10"), date(2024, 2, 5)),
    ("009", None, Decimal("7.00"), date(2024, 3, 4)),
]
HEADER = ["id", "full_name", "amount", "booked_on"]
TABLE = [HEADER, *([str(cell or "") for cell in row] for row in VALUES)]


def saved(table=TABLE, delimiter=",", end="\n", cell="{}", line="{}"):
    """The table as text. `cell` and `line` are templates for what stands around each."""
    text = ""
    for row in table:
        cells = [cell.format(value) for value in row]
        text += line.format(delimiter.join(cells)) + end
    return text


def respelled(column, *texts):
    """The table with other texts in one column."""
    table = [list(row) for row in TABLE]
    for row, text in zip(table[1:], texts, strict=True):
        row[column] = text
    return table


LAYOUTS = {
    "plain": saved(),
    "crlf": saved(end="\r\n"),
    "cr": saved(end="\r"),
    "doubled cr": saved(end="\r\r\n"),
    "no final line end": saved().rstrip(),
    "ctrl-z": saved(end="\r\n") + "\x1a",
    "semicolons": saved(delimiter=";"),
    "pipes": saved(delimiter="|"),
    "unicode text": saved(delimiter="\t", end="\r\n").encode("utf-16"),
    "byte order mark": saved(cell='"{}"').encode("utf-8-sig"),
    "windows-1252": saved().encode("cp1252"),
    "gzip": gzip.compress(saved().encode()),
    "sep line": "sep=^\r\n" + saved(delimiter="^"),
    "spaces after commas": saved(delimiter=", ", cell='"{}"'),
    "padded": saved(cell="{:<12}"),
    "empty rows": "\n" + saved(end="\n\n,,,\n  \n"),
    "trailing delimiters": saved(line="{},,"),
    "trailing delimiter below the header": saved(TABLE[:1]) + saved(TABLE[1:], line="{},"),
    "empty first column": saved(line=",{}"),
    "title": "Statement, January 2024\n\n" + saved(delimiter=";"),
    "padded titles": "Statement,,,\nAccount:,12345,,\n,,,\n" + saved(),
    "header in words": saved([["ID", "Full Name", " Amount ", "BOOKED ON"], *TABLE[1:]]),
}
SPELLINGS = {
    "other order": saved([row[::-1] for row in TABLE]),
    "decimal comma": saved(respelled(2, "1.234,50", "-8,10", "7"), ";"),
    "accounting": saved(respelled(2, "$1,234.50", "($8.10)", "$7.00"), cell='"{}"'),
    "dots": saved(respelled(3, "31.01.2024", "5.2.2024", "04.03.2024")),
    "month first": saved(respelled(3, "1/31/2024", "2/5/2024", "3/4/2024")),
}
WORKBOOKS = {
    "typed cells": workbook(HEADER, *map(list, VALUES)),
    "text cells": workbook(*TABLE),
    "title and margins": workbook(["Statement"], [], *([None, *row] for row in [HEADER, *VALUES]), [], [" "]),
}


@pytest.mark.parametrize("way", [*LAYOUTS, *SPELLINGS, *WORKBOOKS])
def test_each_way_gives_the_same_rows_under_a_contract(way):
    content = (LAYOUTS | SPELLINGS | WORKBOOKS)[way]
    file_format = "xlsx" if way in WORKBOOKS else "csv"
    result = read(content, file_format, columns=COLUMNS)
    assert result.values == VALUES
    assert not any(result.reasons)


@pytest.mark.parametrize("way", LAYOUTS)
def test_each_layout_gives_the_same_text_with_no_contract(way):
    result = read(LAYOUTS[way])
    assert list(result.reading.columns) == HEADER
    assert result.values == [tuple(cell or None for cell in row) for row in TABLE[1:]]
    assert not any(result.reasons)
