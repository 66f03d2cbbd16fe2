import pytest
from pydantic import ValidationError

from medallion_assets.contracts.file_options import Column, CsvOptions, ReadingRules


@pytest.mark.parametrize(
    ("written", "canonical"),
    [
        ("INTEGER", "int"),
        ("Long", "bigint"),
        ("NUMERIC(18, 2)", "decimal(18,2)"),
        ("decimal", "decimal(10,0)"),
    ],
)
def test_a_bare_type_is_a_column_and_is_spelled_as_spark_does(written, canonical):
    assert ReadingRules(columns={"a": written}).columns["a"] == Column(type=canonical)


def test_a_tab_can_be_written_as_a_word():
    assert CsvOptions(delimiter="tab").delimiter == CsvOptions(delimiter="\\t").delimiter == "\t"


@pytest.mark.parametrize(
    ("rules", "advice"),
    [
        ({"columns": {"a": "timestmp"}}, "did you mean timestamp"),
        ({"columns": {"a": "varchar(20)"}}, "did you mean string"),
        ({"columns": {"a": "decimal(18"}}, "in quotes"),
        ({"columns": {"a": "decimal(40,2)"}}, "precision from 1 to 38"),
        ({"columns": {"a": {"type": "date", "format": "%d.%m.%Y"}}}, "strftime"),
        ({"columns": {"a": {"type": "date", "format": "dd.mm.yyyy"}}}, "mm is the minute"),
        ({"columns": {"a": {"type": "date", "format": "DD.MM.YYYY"}}}, "'DD' is not part"),
        ({"columns": {"a": {"type": "timestamp", "format": "yyyy-MM-dd hh:mm"}}}, "use HH"),
        ({"columns": {"a": {"type": "int", "format": "yyyyMM"}}}, "date and timestamp columns"),
        ({"timezone": "Europe/Prag"}, "Europe/Prague"),
        ({"csv_options": {"encoding": "klingon"}}, "not an encoding"),
        ({"csv_options": {"delimiter": "||"}}, "one ASCII character"),
        ({"xlsx_options": {"range": "F1:B9"}}, "top left"),
        ({"as_of": {"pattern": "("}}, "not a regular expression"),
        ({"as_of": {"format": "yyMMdd"}}, "two_digit_year_start"),
        ({"control_totals": {"sums": {"amt": 2}}}, "declare it"),
        ({"control_totals": {}}, "row_count or sums"),
    ],
)
def test_a_faulty_rule_is_refused_with_advice(rules, advice):
    with pytest.raises(ValidationError, match=advice):
        ReadingRules(**rules)
