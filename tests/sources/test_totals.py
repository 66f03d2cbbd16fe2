import pytest

from tests.sources.harness import MONEY, read, read_path, workbook

COLUMNS = {"id": "int", "amt": MONEY}
BODY = "id;amt\n1;1000,50\n2;2,25\n"
BY_PLACE = {"row_count": 2, "sums": {"amt": 3}}
BY_LABEL = {"row_count": "rows", "sums": {"amt": "total"}}


@pytest.mark.parametrize(
    ("trailer", "totals"),
    [
        ("T;000002;1.002,75\n\n", BY_PLACE),
        ("END;rows=2;Total: 1002.75", BY_LABEL),
        ("Rows;2;Total;1002,75\n", BY_LABEL),
    ],
)
def test_a_matching_trailer_is_counted_as_skipped(trailer, totals):
    result = read(BODY + trailer, columns=COLUMNS, control_totals=totals)
    assert result["id"] == [1, 2] and result.reading.skipped >= 1


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (BODY + "T;3;1002,75", "the row count as '3', but the records give 2"),
        (BODY + "T;2;1002,76", "the sum of amt as '1002,76', but the records give 1002.75"),
        (BODY + "3;x\nT;3;1003,75", "without 1 unreadable"),
        (BODY, "cut short"),
        ("id;amt\n", "no trailer"),
    ],
)
def test_a_file_that_does_not_match_its_trailer_is_rejected(content, cause):
    assert cause in read(content, columns=COLUMNS, control_totals=BY_PLACE).rejected


def test_a_workbook_can_have_a_trailer():
    book = workbook(["id", "amt"], [1, 2.5], ["Total", 1, 2.5])
    assert read(book, "xlsx", columns=COLUMNS, control_totals=BY_PLACE)["id"] == [1]


@pytest.mark.parametrize(
    ("sidecar", "totals"),
    [
        ('{"rows": 2, "total": 1002.75}', BY_LABEL),
        ("rows=2\r\ntotal = 1.002,75\r\n", BY_LABEL),
        ("file,rows,total\nday.csv,2,1002.75\n", BY_LABEL),
        ("day.csv|2|1002.75\n", BY_PLACE),
    ],
)
def test_a_sidecar_is_checked_in_each_of_its_forms(tmp_path, sidecar, totals):
    rules = {"columns": COLUMNS, "control_totals": totals | {"sidecar": ".ctl"}}
    (tmp_path / "day.csv").write_text(BODY)
    assert "missing" in read_path(tmp_path / "day.csv", **rules).rejected
    (tmp_path / "day.ctl").write_text(sidecar)
    assert read_path(tmp_path / "day.csv", **rules)["id"] == [1, 2]
    (tmp_path / "day.csv").write_text(BODY + "3;0\n")
    assert "The sidecar day.ctl states" in read_path(tmp_path / "day.csv", **rules).rejected
