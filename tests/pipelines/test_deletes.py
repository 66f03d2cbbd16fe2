"""A delete may hold only its key. Neither a filter nor a rule on its other columns keeps it from applying."""

import shutil

import pytest

from tests.lake import Lake, table

pytestmark = pytest.mark.spark
COLUMNS = {"id": "string", "seq": "int", "kind": "string", "ccy": "string", "amt": "decimal(9,2)"}
MANDATORY = {"amt": {"type": "decimal(9,2)", "mandatory": True}}
RULES = [
    {"rule": "currency", "column": "ccy", "nulls": "fail"},
    {"rule": "expression", "name": "not_negative", "sql": "coalesce(amt, -1) >= 0"},
]
ROWS = {
    "sound": "A,1,I,EUR,100 / B,1,I,EUR,7 / DOLLAR,1,I,USD,50",
    "a delete with only its key": "A,2,D,,",
    "no delete, and no amount": "C,1,I,EUR,",
    "a delete with no key": ",2,D,,",
    "a delete with no sequence": "B,,D,,",
    "a delete with a wrong value": "B,3,D,EURO,",
}
FILE = " / ".join(["id,seq,kind,ccy,amt", *ROWS.values()])
DELETES = {"state_model": "latest", "sequence_by": "seq", "filter": "ccy = 'EUR'"}


@pytest.fixture(scope="module")
def feed(tmp_path_factory):
    lake = Lake(tmp_path_factory.mktemp("deletes"))
    lake.bronze("strict", COLUMNS | MANDATORY, primary_keys=["id"], quality=RULES)
    lake.silver(
        "strict",
        rename={"kind": "op"},
        derived={"is_delete": "op = 'D' AND _source_file = 'a.csv'"},
        delete_when="is_delete",
        **DELETES,
    )
    lake.silver("all_rows", "strict", {"primary_keys": []})

    lake.bronze("loose", COLUMNS)
    own = {"primary_keys": ["id"], "columns": MANDATORY, "quality": RULES}
    lake.silver("loose", contract=own, delete_when="kind = 'D'", **DELETES)

    files = own | {"source_id": "direct", "landing_path": "landing/direct", "columns": COLUMNS | MANDATORY}
    target = {"stage": "silver", "delete_when": "kind = 'D'"} | DELETES
    lake.write("datasets/direct.yaml", {"contract": files, "target": target})

    for name in ("strict", "loose", "direct"):
        lake.land(f"{name}/a.csv", FILE)
    lake.build()
    return lake


@pytest.mark.parametrize("name", ["strict_silver", "loose_silver", "direct_silver"])
def test_a_delete_with_only_its_key_deletes_wherever_the_rules_stand(feed, name):
    assert feed.rows(name, "id amt") == table("B,7.00")
    assert feed.balance(name, "amt")["filtered"] == 50
    assert set(feed.failures(name)) <= {"structure.quarantine"}


def test_other_rows_and_faulty_deletes_are_still_quarantined(feed):
    assert feed.rows("loose_silver_quarantine", "_source_row") == table("6 / 7 / 8 / 9")
    # Bronze's contract asks for no sequence, so Silver catches the delete that lacks it.
    assert feed.rows("strict_bronze_quarantine", "_source_row") == table("6 / 7 / 9")
    assert feed.rows("strict_silver_quarantine", "_source_row") == table("8")
    assert not {"structure.required", "structure.rules"} & set(feed.failures("strict_bronze"))


def test_a_dataset_that_takes_a_spared_row_for_no_delete_quarantines_it(feed):
    assert feed.rows("all_rows_silver", "id") == table("A / B / DOLLAR")
    (first, _) = feed.rows("all_rows_silver_quarantine", "_source_row _reasons")
    assert first[0] == "5"
    assert all(label in first[1] for label in ("not_null_amt", "currency_ccy", "not_negative"))


def test_bronze_is_measured_again_once_no_dataset_takes_its_spared_rows_for_deletes(feed, tmp_path):
    lake = Lake(shutil.copytree(feed.root, tmp_path / "copy"))
    before = lake.failures("strict_bronze")
    lake.edit("datasets/strict_silver.yaml", "  delete_when: is_delete\n", "")
    assert lake.failures("strict_bronze").keys() - before.keys()
