import json
import os
from datetime import date
from decimal import Decimal
from pathlib import Path

import jsonschema
import pytest
import typer
import yaml
from typer.testing import CliRunner

from medallion_assets.cli.init_commands import init
from medallion_assets.contracts.datasets import Bronze
from medallion_assets.contracts.file_options import ReadingRules
from medallion_assets.contracts.project import load_project
from medallion_assets.drafting.scaffold import create_project
from medallion_assets.sources.formats import FILE_ADAPTERS
from medallion_assets.sources.landing import discover
from resources.errors import DataError, UsageError
from resources.locations import Location
from tests.sources.harness import read_path, workbook


def loaded(root):
    """Each Bronze dataset's contract, and its landing files as that contract reads them."""
    sources = {}
    for dataset in load_project(root).datasets.values():
        if isinstance(dataset, Bronze):
            contract = dataset.contract
            adapter = FILE_ADAPTERS[contract.format]
            arrivals = discover(Location.of(root), contract.landing_path, contract, adapter.suffix_problem)
            assert arrivals and not any(arrival.problem for arrival in arrivals)
            rules = contract.model_dump(include=set(ReadingRules.model_fields))
            results = [read_path(Path(str(arrival.file)), contract.format, **rules) for arrival in arrivals]
            sources[contract.source_id] = (contract, results)
    return sources


@pytest.fixture
def draft(tmp_path):
    """Drafts from one sample, and gives the contract, the sample as that reads it, and the YAML."""

    def from_content(content, name="feed.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        create_project(tmp_path / "project", [tmp_path / name])
        ((contract, (result,)),) = loaded(tmp_path / "project").values()
        assert not any(result.reasons)
        return contract, result, next(tmp_path.glob("project/datasets/*")).read_text(encoding="utf-8")

    return from_content


def test_the_example_project_loads_from_its_file_to_its_product(tmp_path):
    create_project(tmp_path, [])
    project = load_project(tmp_path)
    assert [name.rpartition("_")[2] for name in project.datasets] == ["bronze", "silver", "gold"]
    assert project.metric_of(project.product("balances_report"))
    _, (result,) = loaded(tmp_path)["accounts"]
    assert result.reading.sums == {"balance": "12215.65"} and not any(result.reasons)
    assert "/lakehouse/" in (tmp_path / ".gitignore").read_text()
    assert "-text" in (tmp_path / ".gitattributes").read_text()


def test_each_yaml_file_meets_the_schema_that_it_points_editors_to(tmp_path):
    (tmp_path / "feed.csv").write_text("ID;Betrag €;Tag\n1;2,50;31.01.26\n2;3;01.02.26\n", encoding="utf-8")
    create_project(tmp_path, [])
    create_project(tmp_path, [tmp_path / "feed.csv"])
    files = list(tmp_path.rglob("*.yaml"))
    assert len(files) == 6
    for file in files:
        text = file.read_text(encoding="utf-8")
        schema = json.loads((file.parent / text.splitlines()[0].partition("$schema=")[2]).read_text())
        for document in yaml.safe_load_all(text):
            jsonschema.Draft202012Validator(schema).validate(document)


def test_types_and_formats_are_drafted(draft):
    contract, result, _ = draft(
        "Account ID;Betrag (€);Tag;Aktiv;Count;Zip;Rate\n"
        "1;1.234,50;31.01.2026;yes;3;01234;0,12345\n"
        "2;-8,10;01.02.2026;no;4;99999;1,5\n"
    )
    assert {name: column.type for name, column in contract.columns.items()} == {
        "account_id": "string",
        "betrag": "decimal(18,2)",
        "tag": "date",
        "aktiv": "boolean",
        "count": "bigint",
        "zip": "string",
        "rate": "decimal(18,6)",
    }
    assert (contract.primary_keys, contract.columns["tag"].format) == ((), "dd.MM.yyyy")
    assert result.values[0] == (
        "1",
        Decimal("1234.50"),
        date(2026, 1, 31),
        True,
        3,
        "01234",
        Decimal("0.12345"),
    )


def test_a_value_with_two_readings_stays_text_with_a_comment(draft):
    _, result, text = draft("day;amt\n03/04/2026;1,234\n")
    assert result.values == [("03/04/2026", "1,234")]
    assert "dd/MM/yyyy or MM/dd/yyyy" in text and "'1,234' has two readings" in text


def test_a_repeated_id_is_no_key(draft):
    contract, _, text = draft("customer_id,amt\n1,5\n1,6\n")
    assert contract.primary_keys == () and "state_model: append" in text


def test_a_value_past_the_sampled_rows_turns_its_column_back_into_text(draft, monkeypatch):
    monkeypatch.setattr("medallion_assets.drafting.samples._SAMPLE_ROWS", 2)
    _, result, text = draft("kind,amt\na,1\nb,2\nc,n/a\n")
    assert result["amt"] == ["1", "2", "n/a"] and "is not a number" in text


def test_awkward_headers_and_names_survive_yaml(draft):
    content = 'no,null,${HOME},"a: #b\n[c]",2026,Сумма,,%,é,e\n' + "a,b,c,d,e,f,g,h,i,j\n"
    _, result, _ = draft(content, "2026 [1] é 50%.export")
    assert result.values == [tuple("abcdefghij")]


def test_a_workbook_with_a_title_and_a_total_is_drafted(draft):
    book = workbook(["Report"], [], ["who", "rate", "on"], ["a", 1.234, date(2026, 3, 4)], ["Total", 1.234])
    _, result, _ = draft(book, "Rates.XLSX")
    assert result.values == [("a", Decimal("1.234"), date(2026, 3, 4))]


def test_daily_files_make_one_dataset_and_from_takes_several_files_either_way(tmp_path):
    paths = [tmp_path / name for name in ("day_20260101.csv", "day_20260102.csv", "other.csv")]
    for number, path in enumerate(paths):
        path.write_text(f"a,b\nx,{number}\n")
    app = typer.Typer()
    app.command()(init)
    arguments = [tmp_path / "project", "--from", paths[0], paths[1], "--from", paths[2]]
    assert CliRunner().invoke(app, list(map(str, arguments))).exit_code == 0
    assert {name: len(files) for name, (_, files) in loaded(tmp_path / "project").items()} == {
        "day": 2,
        "other": 1,
    }


def test_nothing_is_overwritten_or_half_written(tmp_path):
    (tmp_path / "datasets").mkdir()
    (tmp_path / "datasets/balances.yaml").write_text("mine")
    with pytest.raises(UsageError, match="exists already"):
        create_project(tmp_path, [])
    assert [path.read_text() for path in tmp_path.rglob("*") if path.is_file()] == ["mine"]


def test_an_existing_gitignore_is_kept(tmp_path):
    (tmp_path / ".gitignore").write_text("mine")
    assert ".gitignore" not in create_project(tmp_path, [])
    assert (tmp_path / ".gitignore").read_text() == "mine"


def test_a_sample_that_cannot_be_read_leaves_no_project(tmp_path):
    (tmp_path / "empty.csv").touch()
    with pytest.raises(DataError, match="no header and no rows"):
        create_project(tmp_path / "project", [tmp_path / "empty.csv"])
    with pytest.raises(UsageError, match="can't be read"):
        create_project(tmp_path / "project", [tmp_path / "missing.csv"])
    assert not (tmp_path / "project").exists()


@pytest.mark.parametrize("arguments", [["s3://bucket/x"], ["project", "--from", "s3://bucket/a.csv"]])
def test_an_object_store_is_refused_and_becomes_no_folder(tmp_path, monkeypatch, arguments):
    monkeypatch.chdir(tmp_path)
    app = typer.Typer()
    app.command()(init)
    error = CliRunner().invoke(app, arguments).exception
    assert isinstance(error, UsageError) and "the scheme s3" in error.cause
    assert list(tmp_path.iterdir()) == []


def test_the_folder_and_the_samples_may_be_file_urls(tmp_path):
    sample = tmp_path / "my feed.csv"
    sample.write_text("a,b\nx,1\n")
    create_project((tmp_path / "project").as_uri(), [sample.as_uri()])
    assert list(loaded(tmp_path / "project")) == ["my_feed"]


@pytest.mark.skipif(not os.environ.get("ASSAY_SAMPLES"), reason="ASSAY_SAMPLES is not set")
def test_the_draft_of_each_public_sample_reads_it_with_no_reasons_but_faulty_cells(tmp_path):
    paths = [
        path for path in Path(os.environ["ASSAY_SAMPLES"]).rglob("*") if path.suffix in (".csv", ".xlsx")
    ]
    create_project(tmp_path, paths)
    results = [result for _, files in loaded(tmp_path).values() for result in files]
    assert len(results) == len(paths)
    assert all(reason.startswith("the cell") for each in results for reason in each.reasons if reason)
