import json

import pytest

from tests.sources.harness import MONEY, read

COLUMNS = {"id": "int", "debit": MONEY, "credit": MONEY}


def test_columns_match_by_name_and_not_by_position():
    first = read("id,debit,credit\n1,5,0", columns=COLUMNS)
    second = read("id,credit,debit\n2,7,0", columns=COLUMNS)
    assert (first.values, second.values) == ([(1, 5, 0)], [(2, 0, 7)])


def test_names_match_whatever_their_case_spaces_and_underscores_or_by_alias():
    columns = {"account_id": "int", "amount": {"type": MONEY, "aliases": ["Betrag (€)"]}}
    result = read(" ACCOUNT  Id ;betrag (€)\n1;2\n", columns=columns)
    assert result.values == [(1, 2)]
    assert result.reading.dialect["columns"]["amount"] == {"position": 2, "header": "betrag (€)"}


@pytest.mark.parametrize("mode", ["strict", "additive", "rescue"])
@pytest.mark.parametrize(
    "rules",
    [
        {"columns": COLUMNS, "primary_keys": ["id"]},
        {"columns": COLUMNS | {"id": {"type": "int", "mandatory": True}}},
        {"primary_keys": ["id"]},
    ],
)
def test_a_missing_key_or_mandatory_column_rejects_the_file_in_every_mode(mode, rules):
    assert "lacks id" in read("debit,credit\n1,2\n", schema_mode=mode, **rules).rejected


def test_strict_names_the_missing_and_the_unexpected_column():
    rejected = read("id,debit,credits\n1,2,3\n", columns=COLUMNS).rejected
    assert "lacks credit (is it credits?)" in rejected and "schema_mode" in rejected


def test_additive_adds_new_columns_as_text_and_leaves_absent_ones_null():
    result = read("id,debit,Fee (EUR)\n1,2,03\n", columns=COLUMNS, schema_mode="additive")
    assert result.reading.columns == COLUMNS | {"fee_eur": "string"}
    assert result.values == [(1, 2, None, "03")]


def test_rescue_keeps_new_columns_as_json():
    result = read('id,note,x\n1,"a ""b""\\\n\tč",y\n2,,\n3,,z\n', columns=COLUMNS, schema_mode="rescue")
    both, neither, one = result["_rescued"]
    assert json.loads(both) == {"note": 'a "b"\\\n\tč', "x": "y"}
    assert neither is None
    assert json.loads(one) == {"x": "z"}


def test_with_no_contract_no_column_is_dropped_or_takes_a_lineage_name():
    result = read("a,A,,_raw,x;y=z,,\n1,2,3,4,5,,\n")
    assert list(result.reading.columns) == ["a", "a_2", "column_3", "raw", "x_y_z"]
    assert result.values == [("1", "2", "3", "4", "5")]


def test_a_repeated_header_needs_a_position():
    content = "id,v,v\n1,a,b\n"
    assert "position" in read(content, columns={"id": "int", "v": "string"}, schema_mode="additive").rejected
    assert read(content, columns={"id": "int", "v": "string", "w": {"position": 2}}).values == [(1, "b", "a")]


def test_a_position_never_overrides_another_name():
    assert "'credit'" in read("id,credit\n1,2\n", columns={"id": "int", "debit": {"position": 2}}).rejected


def test_a_late_value_under_no_header_is_not_dropped():
    result = read("a,b,\n" + "x,y,\n" * 300 + "x,y,late\n")
    assert result.reasons[-2:] == ["", "the record has a value in a column with no header"]


def test_a_file_with_no_header_takes_the_contracts_order():
    options = {"header": False}
    assert read("1,2,3\n4,5,6\n", columns=COLUMNS, csv_options=options).values == [(1, 2, 3), (4, 5, 6)]
    assert "lacks credit" in read("1,2\n", columns=COLUMNS, csv_options=options).rejected
    assert "position 4" in read("1,2,3,4\n", columns=COLUMNS, csv_options=options).rejected


def test_header_row_wins_over_detection():
    result = read("a,b\n2025,5\n1,2\n", csv_options={"header_row": 2})
    assert (list(result.reading.columns), result.reading.skipped) == (["2025", "5"], 1)


def test_a_header_with_years_is_not_taken_for_a_title():
    assert read("name,2025,2026\nx,1,2\ny,none,none\n")["name"] == ["x", "y"]


def test_a_header_shorter_than_its_rows_is_not_taken_for_a_title():
    result = read("a,b\n1,2,3\n4,5,6\n")
    assert result["a"] == ["1", "4"] and all(result.reasons)
