import pytest

from medallion_assets.contracts import bound_definitions
from medallion_assets.contracts.faults import ProjectError

URL = "jdbc:postgresql://127.0.0.1/bank"
SECRET = "Zq7pw9"


def declare(lake, contract=None, **options):
    source = {"source_id": "a", "format": "jdbc", "jdbc_options": {"url": URL, "table": "t"} | options}
    lake.write("datasets/a.yaml", {"contract": source | (contract or {}), "target": {"stage": "bronze"}})
    return lake.workspace.project


@pytest.mark.parametrize(
    ("options", "contract", "words"),
    [
        ({"url": f"{URL}?user=a&PassWord={SECRET}"}, {}, "it holds a password"),
        ({"url": f"jdbc:mysql://a:{SECRET}@127.0.0.1/bank"}, {}, "it holds a password"),
        ({"url": f"jdbc:oracle:thin:a/{SECRET}@127.0.0.1:1521/bank"}, {}, "it holds a password"),
        ({"url": f"jdbc:sqlserver://127.0.0.1;pwd={SECRET}"}, {}, "it holds a password"),
        ({"url": URL + "?password=${THE_PASSWORD}"}, {}, "it holds a password"),
        ({"password": SECRET}, {}, "password_env"),
        ({"password_env": SECRET}, {}, "the variable's name"),
        ({"password_env": "${THE_PASSWORD}"}, {}, "the variable's name"),
        ({"url": "postgresql://127.0.0.1/bank"}, {}, "no JDBC URL"),
        ({"url": "jdbc:oracle:thin:@//127.0.0.1:1521/bank"}, {}, "needs driver"),
        ({"query": "SELECT 1"}, {}, "either table or query"),
        ({"table": "t; DROP TABLE t"}, {}, "no table's name"),
        ({"cursor": "id"}, {"delivery": "snapshot"}, "a cursor delivers changes"),
        ({"cursor": "id"}, {"changed_file": "replace"}, "Remove changed_file"),
        ({"cursor": "id"}, {"skip_rows_where": "id = '1'"}, "jdbc_options.query"),
        ({}, {"format": "csv", "landing_path": "a"}, "needs `format: jdbc`"),
    ],
)
def test_a_fault_says_what_to_write_and_repeats_no_password(lake, monkeypatch, options, contract, words):
    monkeypatch.setenv("THE_PASSWORD", SECRET)
    with pytest.raises(ProjectError) as faults:
        declare(lake, contract, **options)

    assert words in str(faults.value)
    assert SECRET not in str(faults.value)


def test_only_the_choice_of_rows_is_defined_and_an_address_is_approved_as_it_is_written(lake, monkeypatch):
    def hashes(**options):
        project = declare(lake, **options)
        bronze = project.dataset("a_bronze")
        return bronze.definition, bound_definitions.reading(project, bronze.name).hash

    definition, approved = hashes()
    assert hashes(password_env="OTHER", jar="a.jar", driver="a.Driver") == (definition, approved)
    elsewhere = hashes(url=f"{URL}2")
    assert elsewhere[0] == definition
    assert elsewhere[1] != approved
    assert hashes(table="other")[0] != definition

    monkeypatch.setenv("DATABASE", URL)
    in_test = hashes(url="${DATABASE}")
    monkeypatch.setenv("DATABASE", f"{URL}2")
    assert hashes(url="${DATABASE}") == in_test
