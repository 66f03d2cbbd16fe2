"""What `assay init` writes down, and what it leaves to a person."""

import json
from decimal import Decimal

import pyarrow as pa
import pytest
import yaml

from tests.lake import assay
from tests.sources.harness import read_path
from tests.sources.statement_files import WRITERS, made
from tests.sources.test_structured_formats import RECORDS, parquet


@pytest.fixture
def init(tmp_path):
    """Drafts from one file. Gives what was said, and the documents with the sample as they read it."""

    def run(content, *options, name="export.csv"):
        file = tmp_path / name
        file.write_bytes(
            content if isinstance(content, bytes) else content.replace(" / ", "\n").encode() + b"\n"
        )
        said = assay("init", tmp_path / "project", "--from", file, *options)
        if said.code == 0:
            assert assay("validate", "-C", tmp_path / "project").code == 0
            said.text = next((tmp_path / "project/datasets").iterdir()).read_text()
            bronze, said.silver = yaml.safe_load_all(said.text)
            said.contract = bronze["contract"]
            rules = {
                key: value for key, value in said.contract.items() if key not in ("source_id", "landing_path")
            }
            said.read = read_path(file, **rules)
        return said

    return run


@pytest.mark.parametrize(
    ("footer", "count"),
    [
        ("Closing balance,,,7399.00", 1),
        ("Transactions Total,,399.00", 1),
        ("Saldo,,,7399.00", 1),
        (",,399.00,", 1),
        ("2026-01-31,Closing balance,7399.00,7399.00", 1),
        ("Date downloaded 01/31/2026 10:15 am", 1),
        (' / "The bank is not liable, whatever happens." / Call us for any question.', 2),
        ("Total,,399.00, / All figures are in euros.", 2),
        ("2026-01-27,Total Wine,-20.00,7379.00", 0),
    ],
)
def test_a_footer_is_drafted_and_the_date_stays_a_date(init, footer, count):
    said = init(
        "date,text,amount,balance / 2026-01-25,RENT,-501.00,6499.00 / 2026-01-26,PAY,900.00,7399.00 / "
        f"{footer}"
    )
    assert said.contract["csv_options"].get("skip_footer", 0) == count
    assert said.contract["columns"]["date"] == "date"
    assert said.read["amount"][:2] == [-501, 900] and not any(said.read.reasons)


def test_a_last_record_that_starts_like_a_total_is_kept(init):
    assert init("shop,amount / Bakery,5.00 / Total Wine,20.00").read["amount"] == [5, 20]


@pytest.mark.parametrize(
    ("name", "text", "model"),
    [
        ("jan.csv", "date,reference,amount / Jan 25,RENT,-500 / Jan 28,SALARY,900", "append"),
        ("payments.csv", "account_id,amount / A1,5 / A2,6", "append"),
        ("export.csv", "id,amount / " + " / ".join(f"{n},5" for n in range(1, 30)), "append"),
        ("export.csv", "id,amount / " + " / ".join(f"T{n},5" for n in range(1, 30)), "latest"),
        ("accounts.csv", "account_id,amount / A1,5 / A2,6", "latest"),
    ],
    ids=["reference", "foreign key", "row number", "id", "named for the table"],
)
def test_a_key_is_taken_only_on_good_evidence_and_else_suggested(init, name, text, model):
    said = init(text, name=name)
    assert said.silver["target"]["state_model"] == model
    assert ("primary_keys" in said.contract) == (model == "latest")
    assert "primary_keys: [" in said.text


def test_digits_stay_text_unless_they_plainly_count(init):
    said = init(
        "Auftragskonto;BLZ;Filiale;Anzahl;Kontostand / 1244001;10020030;12;3;500 / 1244002;10020030;14;4;70"
    )
    assert list(said.contract["columns"].values()) == [
        "string",
        "string",
        "string",
        "bigint",
        "decimal(18,2)",
    ]


@pytest.mark.parametrize(
    ("text", "note"),
    [
        ("day,n / 26-01-15,1 / 26-01-16,2", "year may come first"),
        ("Sort Code,n / 20-11-45,1 / 20-11-46,2", ""),
        ("Konto,n / 1,1 / 22,2", ""),
        ("amount;n / 800,00 S;1 / 5,00 H;2", "letter for their sign"),
    ],
)
def test_what_only_resembles_a_date_or_a_number_stays_text(init, text, note):
    said = init(text)
    assert next(iter(said.contract["columns"].values())) == "string" and note in said.text


def test_a_reading_that_comes_from_another_column_is_pointed_out(init):
    assert "'1.085' is read as 1085" in init("rate;amount / 1.085;1.250,00").text


@pytest.mark.parametrize(
    "text",
    [
        'Name:,Current / Account:,123 / Balance:,"£5.00" /  / '
        "date,text,kind,amount / 2026-01-05,Rent,DD,-5.00",
        '; / "Neuer Kontostand";"2.700,00 EUR"; /  / "date";"text";"amount"; / '
        '"25.01.2026";"Rent";"-5,00"; /  / "Alter Kontostand";"2.705,00 EUR";',
    ],
    ids=["details", "quoted balances"],
)
def test_a_block_of_details_is_not_taken_for_the_table_in_a_quiet_month(init, text):
    assert init(text).read["amount"] == [-5]


def test_header_and_trailer_records_are_left_out(init):
    said = init("H,20260131,7 / D,A1,100.00 / D,A2,200.00 / T,2,300.00")
    assert said.read["column_3"] == [100, 200]


def test_a_fixed_width_header_with_dashes_and_names_of_two_words(init):
    records = " / ".join(f"JOHN SMITH{n}     20260115    {n}.50" for n in range(6))
    said = init(f"Name            Date      Amount / {'-' * 32} / {records}", name="export.txt")
    assert list(said.contract["columns"]) == ["name", "date", "amount"]
    assert said.contract["columns"]["name"]["length"] == 16
    assert said.read["name"] == [f"JOHN SMITH{n}" for n in range(6)]


def test_a_refusal_names_the_commands_option(init):
    assert "--encoding" in init("town\nť\n".encode("cp1250")).err


def test_quotes_do_not_mislead_the_delimiter(init):
    said = init('Konto;Betrag;Text / 1;150,00;"a";"b"')
    assert list(said.contract["columns"]) == ["konto", "betrag", "text"]


def test_what_has_two_readings_is_written_down(init):
    said = init("day;amount;town\n22/06/2026;3,50;Köln\n".encode("cp1252"))
    assert said.contract["csv_options"] == {"decimal": ",", "encoding": "cp1252"}
    assert said.contract["columns"]["day"]["format"] == "dd/MM/yyyy"


@pytest.mark.parametrize(
    "amounts", ["1,250 / a;2,500 / a;12,000 / a;3,50", "80.00 / a;30.00 Cr", "€5 / a;$7"]
)
def test_amounts_that_would_be_a_guess_stay_text_with_a_note(init, amounts):
    said = init(f"text;amount / a;{amounts}")
    assert said.contract["columns"]["amount"] == "string" and "amount: string  # Check" in said.text


def test_options_overrule_the_guesses(init):
    content = "day;amount;town\n03.04.2026;1.250;Plzeň\n04.04.2026;1.000;End\n".encode("cp1250")
    said = init(
        content, "--encoding", "cp1250", "--decimal", ",", "--date-order", "month_first", "--skip-footer", 1
    )
    ((day, amount, town),) = said.read.values
    assert (str(day), amount, town) == ("2026-03-04", 1250, "Plzeň")


@pytest.mark.parametrize("option", [("--encoding", "klingon"), ("--decimal", ";"), ("--format", "ofx")])
def test_a_wrong_option_is_a_usage_error(init, option):
    said = init("a,b / x,y", *option)
    assert said.code == 2 and option[0] in said.err


@pytest.mark.parametrize("format", WRITERS)
def test_statements_are_drafted_with_no_columns(init, format):
    said = init(WRITERS[format](made(0, "5.25")).encode(), name="statement.txt")
    assert (said.contract["format"], said.read["amount"]) == (format, [Decimal("5.25")])
    assert "columns" not in said.contract


def test_json_lines_are_drafted_with_paths(init):
    said = init(" / ".join(map(json.dumps, RECORDS)), name="export.json")
    assert said.contract["columns"]["payer_iban"]["path"] == "payer.iban"
    assert said.read["payer_iban"] == ["CZ1", None]


def test_parquet_is_drafted_with_its_own_types(init):
    said = init(
        parquet({"rate": pa.array([Decimal(1)], pa.decimal128(12, 6)), "n": [7]}), name="export.parquet"
    )
    assert said.contract["columns"] == {"rate": "decimal(12,6)", "n": "bigint"}


def test_aligned_text_is_drafted_as_fixed_width_with_no_gaps(init):
    said = init(
        "Account  Name          Amount / 0001     Corner Shop    12,50 / 0002     Mill         -130,00",
        name="export.txt",
    )
    assert said.read.values == [("0001", "Corner Shop", Decimal("12.50")), ("0002", "Mill", -130)]
    assert sum(column["length"] for column in said.contract["columns"].values()) == 29


@pytest.mark.parametrize(
    ("content", "name"),
    [
        ("OFXHEADER:100 / DATA:OFXSGML /  / <OFX>", "OFX"),
        ('<?xml version="1.0"?> / <?OFX OFXHEADER="200"?> / <OFX></OFX>', "OFX"),
        ("!Type:Bank / D01/25/2026 / T-500.00 / ^", "QIF"),
        ('[ / {"a": 1}, / {"a": 2} / ]', "JSON"),
        ('{ /   "rows": [] / }', "JSON"),
        ("00012026010500000012550EUR / 00022026010600000000100EUR", "fixed-width"),
    ],
    ids=lambda value: value[:8],
)
def test_what_cannot_be_drafted_is_refused_by_its_name(init, content, name):
    said = init(content, name="export.txt")
    assert said.code == 1 and name in said.err
