"""Users' conditions run as they are written, and an error on one row sets only that row aside."""

import pytest

from tests.lake import table

pytestmark = pytest.mark.spark


def reasons(lake, name):
    return dict(lake.rows(f"{name}_quarantine", "_source_row _reasons"))


def test_a_row_on_which_an_expression_raises_is_quarantined_and_all_others_load(lake):
    columns = dict.fromkeys(("id", "memo", "page", "op"), "string") | dict.fromkeys(("a", "b"), "int")
    lake.bronze("t", columns, skip_rows_where="memo = 'Solde d''ouverture' OR CAST(page AS INT) = 0 -- title")
    lake.silver(
        "t",
        contract={"primary_keys": ["id"]},
        state_model="latest",
        filter="10 / a BETWEEN 1 AND 99 AND 10 / a <> 7",
        derived={"share": "10 div b"},
        delete_when="CAST(op AS INT) = 1",
    )
    rows = {
        2: "sound,x,1,0,1,2",
        3: "skipped,Solde d'ouverture,1,0,1,1",
        4: "skip raises,x,one,0,1,1",
        5: "filter raises,x,1,0,0,1",
        6: "derived raises,x,1,0,1,0",
        7: "delete raises,x,1,D,1,1",
        8: "filtered first,x,1,D,20,0",
        9: "deleted,x,1,0,1,1",
        10: "deleted,x,1,1,0,0",
    }
    lake.land("t/a.csv", " / ".join(["id,memo,page,op,a,b", *rows.values()]))
    lake.build()
    assert lake.balance("t_bronze") == {"incoming": 9, "published": 7, "quarantined": 1, "filtered": 1}
    assert "makes skip_rows_where raise an error" in reasons(lake, "t_bronze")["4"]

    assert lake.rows("t_silver", "id share") == table("sound,5")
    assert lake.failures("t_silver") == {"structure.quarantine": 3}
    found = reasons(lake, "t_silver")
    for row, place in {"5": "filter", "6": "the derived column share", "7": "delete_when"}.items():
        assert f"makes {place} raise an error" in found[row]


def test_derived_columns_keep_their_digits_and_may_form_a_long_chain(lake):
    wide = "decimal(38,10)"
    lake.bronze("d", {"part": "string", "whole": wide, "notional": wide})
    chain = {f"c{n}": f"coalesce(c{n - 1}, 0)" for n in range(1, 22)}
    derived = {"share": "part / whole * notional", "c0": "1"} | chain
    lake.silver("d", contract={"columns": {"part": wide}}, derived=derived)
    lake.land("d/a.csv", "part,whole,notional / 1,3,3000000000")
    lake.build()
    assert lake.rows("d_silver", "share c21") == table("1000000000.000000,1")
