"""Files from public repositories, read from the folder that ASSAY_SAMPLES names."""

import json
from datetime import date
from decimal import Decimal

import pytest

from tests.sources.harness import MONEY, read_path, sample

NO_HEADER = {"header": False}


def typed(name, **columns):
    """Reads a sample with these columns typed, and its others as text."""
    return read_path(sample(name), columns=columns, schema_mode="additive")


def test_jaffle_shop():
    payments = typed("raw_payments.csv", amount=MONEY).reading
    assert (payments.rows, payments.sums) == (113, {"amount": "167200.00"})
    assert read_path(sample("raw_customers.csv")).reading.rows == 100
    assert read_path(sample("raw_orders.csv")).reading.rows == 99


@pytest.mark.parametrize(
    "name",
    [
        "comma_in_quotes",
        "empty",
        "escaped_quotes",
        "json",
        "newlines",
        "quotes_and_newlines",
        "simple",
        "utf8",
    ],
)
def test_csv_spectrum(name):
    expected = json.loads(sample(f"{name}.json").read_bytes())
    result = read_path(sample(f"{name}.csv"))
    assert list(result.reading.columns) == list(expected[0])
    assert result.values == [tuple(value or None for value in row.values()) for row in expected]


def test_gls():
    result = typed("gls.csv", Betrag=MONEY, Kontostand=MONEY, Buchungstag="date", Währung="string")
    assert [row[:4] for row in result.values] == [
        (Decimal("-98.76"), Decimal("1234.56"), date(2017, 10, 10), "EUR")
    ]


def test_schwab():
    result = typed("schwab-checking.csv", Date="date", Withdrawal=MONEY, RunningBalance=MONEY)
    assert (result.reading.rows, result.reading.sums["Withdrawal"]) == (4, "235.27")
    assert result.values[-1][:3] == (date(2022, 8, 4), Decimal("57.27"), Decimal("1036.47"))


def test_ubs():
    result = typed("ubs-ch-fr_trimmed.csv", Débit=MONEY, Crédit=MONEY, Solde=MONEY)
    assert result.reading.sums.items() >= {"Débit": "210.00", "Crédit": "240.00"}.items()
    assert (result.reading.rows, result["Solde"][0]) == (3, Decimal("11373.94"))


def test_lines_above_the_header_with_and_without_a_contract():
    result = typed(
        "invalid_header_example.csv", amount={"type": MONEY, "aliases": ["Montant de l'opération"]}
    )
    assert (result["amount"], result.reading.skipped) == ([Decimal("50.00"), Decimal("-8.10")], 3)
    assert read_path(sample("invalid_header_example.csv"))["montant_de_l_opération"] == ["50,00", "-8,10"]


def test_nationwide():
    columns = {"day": "date", "kind": "string", "memo": "string", "out": MONEY, "in": MONEY, "left": MONEY}
    result = read_path(sample("nationwide.csv"), columns=columns, csv_options=NO_HEADER)
    assert (result.reading.rows, result["day"][0]) == (4, date(2013, 11, 7))
    assert result.reading.sums.items() >= {"out": "139.77", "in": "500.00"}.items()


def test_some_other():
    columns = {"kind": "string", "day": "date", "memo": "string", "amt": MONEY}
    amounts = read_path(sample("some_other.csv"), columns=columns, csv_options=NO_HEADER)["amt"]
    assert len(amounts) == 9
    assert [str(amounts[row - 1]) for row in (2, 5, 6, 8)] == ["-20.00", "1558.52", "0.23", "-116.22"]


@pytest.mark.parametrize(
    ("name", "start"),
    [
        ("date_1904.xlsx", ["2021-01-01", "2021-01-02"]),
        ("has_x000D_.xlsx", ["ABC\r\nDEF"]),
        ("fixture-sheets-different-visibilities.xlsx", ["visible 1"]),
    ],
)
def test_the_first_column_of_a_sheet_with_no_header(name, start):
    result = read_path(sample(name), xlsx_options=NO_HEADER)
    assert (result["column_1"][: len(start)], result.reading.warnings) == (start, [])


@pytest.mark.parametrize(
    ("name", "column", "start"),
    [
        ("header-row.xlsx", "_source_row", [10]),
        ("big-texty-numbers-xlsx.xlsx", "number", ["blah blah", "2147483647", "2147483648"]),
        ("inlineStr.xlsx", "id", ["RQ11610"]),
        ("inlineStr.xlsx", "outline_number", ["1."]),
        ("currency-formats-xlsx.xlsx", "cost_eur", ["0.5", "10000"]),
        ("currency-formats-xlsx.xlsx", "cost_chf", ["0.5", "10000"]),
        ("currency-formats-xlsx.xlsx", "cost_mixed", ["0.5", "10000"]),
        ("plain_number.xlsx", "only_numbers", ["12345678901", "123456789012", "-0.12345678901"]),
    ],
)
def test_the_first_values_of_a_column(name, column, start):
    assert read_path(sample(name))[column][: len(start)] == start


def test_big_numbers_as_text():
    result = read_path(sample("big-texty-numbers-xlsx.xlsx"))
    assert {"2147483648", "-2147483649"} <= set(result["number_as_text"])


def test_error_cells_are_not_blanks():
    reasons = read_path(sample("errors.xlsx"), xlsx_options=NO_HEADER).reasons
    assert [reason[:27] for reason in reasons] == [f"the cell A{row} holds the error" for row in range(1, 8)]


def test_a_merged_value_counts_once():
    rows = read_path(sample("merge_cells.xlsx"), xlsx_options=NO_HEADER).values
    assert [cell for row in rows for cell in row if cell] == [
        "Row Merge",
        "Not Merged",
        "Column Merge",
        "Chunk Merged",
    ]


def test_a_formula_with_no_stored_value():
    result = read_path(sample("missing-v-node-xlsx.xlsx"))
    assert result.values == [("1", "2", None)] and "C2" in result.reasons[0]


def test_two_programs_save_the_same_iris_rows():
    excel = read_path(sample("iris-excel-xlsx.xlsx")).values
    google = read_path(sample("iris-google-doc.xlsx")).values
    assert excel == google and len(excel) == 150


@pytest.mark.parametrize(
    ("name", "no_dates"), [("datetime-rounding.xlsx", 0), ("dates-leap-year-1900-xlsx.xlsx", 1)]
)
def test_date_cells_equal_their_texts(name, no_dates):
    result = typed(name, dttm="timestamp", dttm_string="timestamp")
    assert result["dttm"] == result["dttm_string"]
    assert result["dttm"].count(None) == sum(map(bool, result.reasons)) == no_dates


def test_unnamed_and_repeated_columns_are_kept():
    assert read_path(sample("unnamed-duplicated-columns.xlsx")).values[0] == ("1", "a", "1.1", "aa")


@pytest.mark.parametrize("name", ["issue_944_faulty_dimension.xlsx", "issue_965_blank_rows.xlsx"])
def test_faulty_dimensions_and_blank_rows(name):
    assert read_path(sample(name)).values == [tuple("ABCDE"), ("A1", "B1", "C1", "D1", "E1")]


def test_empty_rows_above_the_header():
    result = typed("test_skip_lines.xlsx", date="date")
    assert (result.reading.dialect["header_row"], result.reading.rows) == (4, 3)
    assert result["date"][0] == date(2015, 11, 4)
