"""`assay doctor` names each fault with its remedy, goes on after it, and leaves the project as it was."""

import os
import shutil
import socket
from types import SimpleNamespace

import psutil
import pytest

from medallion_assets.assurance.doctor import table_checks
from resources import jars, maven
from tests import harm
from tests.lake import assay

with_a_project = pytest.mark.spark


def found(said, state):
    """Finding and remedy, by subject."""
    texts = {}
    for check in said.json["checks"]:
        if check["state"] == state:
            texts[check["subject"]] = f"{texts.get(check['subject'], '')}{check['finding']} {check['remedy']}"
            assert bool(check["remedy"]) is (state != "ok")
    return texts


def doctor(lake):
    before = harm.files_under(lake.root)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("resources.engine.session", lambda *arguments: pytest.fail("It asked for Spark."))
        said = lake.assay("doctor", "--json")
    assert harm.files_under(lake.root) == before
    return said


def table(lake, name):
    return lake.root / "lakehouse/main/default" / name


@pytest.fixture
def nowhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("ASSAY_PROJECT", raising=False)
    return tmp_path


def test_with_no_project_it_checks_the_machine(nowhere):
    said = assay("doctor", "--json")
    assert (said.code, "Project" in found(said, "warning")) == (0, True)
    assert {"Java", "Storage", "Loopback", "Clock"} <= found(said, "ok").keys()
    assert list(nowhere.iterdir()) == []


def test_a_folder_that_was_named_must_be_a_project(nowhere):
    said = assay("doctor", "-C", nowhere)
    assert (said.code, "is not an Assay project" in said.out, "ok       Loopback" in said.out) == (
        2,
        True,
        True,
    )


def test_it_finds_all_that_is_wrong_with_a_machine_and_fetches_nothing(nowhere, monkeypatch, clock):
    def refuse(*arguments, **options):
        raise OSError("Cannot assign requested address")

    monkeypatch.setenv("JAVA_HOME", str(nowhere))
    monkeypatch.setenv("XDG_CACHE_HOME", str(nowhere))
    monkeypatch.delenv("ASSAY_JARS", raising=False)
    monkeypatch.setattr(socket, "create_server", refuse)
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: SimpleNamespace(free=10**6))
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=10**9, available=10**8))
    monkeypatch.setattr(os, "access", lambda path, mode, **options: not mode & os.W_OK)
    monkeypatch.setattr("importlib.metadata.requires", lambda package: ["pyarrow==1.0", "gone[all]==1"])
    clock.advance(days=-20 * 365)
    said = assay("doctor", "--json")
    assert said.code == 3
    assert found(said, "problem").keys() == {"Python", "Java", "Disk", "Storage", "Loopback"}
    assert found(said, "warning").keys() == {"Python", "Jars", "Memory", "Clock", "Project"}
    assert list(nowhere.iterdir()) == []


def test_a_jar_that_was_cut_short_is_named(nowhere, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(nowhere))
    monkeypatch.delenv("ASSAY_JARS", raising=False)
    jar = jars.cache() / "jars" / maven.pinned("delta")[0].file_name
    jar.parent.mkdir(parents=True)
    jar.write_bytes(b"PK")
    assert str(jar) in found(assay("doctor", "--json"), "problem")["Jars"]
    jar.unlink()
    assert "Jars" in found(assay("doctor", "--json"), "warning")


def test_a_project_that_has_never_run_is_sound(lake):
    lake.bronze("t", {"n": "int"})
    lake.silver("t")
    said = doctor(lake)
    assert (said.code, found(said, "ok")["main.default.t_silver"]) == (0, "It has no table yet. ")


@with_a_project
def test_a_sound_project_has_no_finding(passed):
    said = doctor(passed)
    assert (said.code, found(said, "warning").keys() - {"Memory", "Disk"}) == (0, set()), said.out
    assert {"Ops tables", "main.default.t_gold", "Evidence", "Locks"} <= found(said, "ok").keys()


@with_a_project
def test_it_names_each_damaged_file_with_the_remedy_for_its_kind(passed):
    files = {
        "main.default.t_bronze": harm.data_files(table(passed, "t_bronze_quarantine"))[0],
        "main.default.t_silver": harm.commits(table(passed, "t_silver"))[0],
        "main.default.t_gold": harm.data_files(table(passed, "t_gold"))[0],
        "ops.audit": harm.data_files(passed.root / "lakehouse/_ops/audit")[0],
        "Evidence": next(passed.root.glob("evidence/bundles/p/*.json")),
        "Dagster's home": passed.root / ".assay/history/runs.db",
    }
    for file in files.values():
        file.chmod(0o644)
        harm.scramble(file)
    said = doctor(passed)
    problems = found(said, "problem")
    assert (said.code, problems.keys()) == (3, files.keys())
    assert [subject for subject, file in files.items() if file.name not in problems[subject]] == []
    assert harm.command_in(problems["ops.audit"]) == ["repair"]
    assert harm.command_in(problems["main.default.t_silver"]) == [
        "run",
        "--rebuild",
        "main.default.t_silver+",
    ]

    # With faults in the YAML it still looks at what is stored.
    passed.write("datasets/t_gold.yaml", "semantic_spec: [")
    problems = found(doctor(passed), "problem")
    assert "datasets/t_gold.yaml" in problems["Project"]
    assert {"t_bronze_quarantine", "t_silver", "ops.audit", "Evidence"} <= problems.keys()


def lose_rows_of_bronze(lake):
    lake.tamper("t_bronze", lambda rows: rows[1:])
    return "main.default.t_bronze", "1.csv"


def lose_the_tracker(lake):
    shutil.rmtree(lake.root / "lakehouse/_ops/tracker")
    return "ops.tracker", "assay repair"


def lose_the_audit_table(lake):
    shutil.rmtree(lake.root / "lakehouse/_ops/audit")
    return "p", "assay incident open p"


def lose_bronze(lake):
    shutil.rmtree(table(lake, "t_bronze"))
    return "main.default.t_bronze", "assay run --rebuild main.default.t_bronze+"


def lose_gold(lake):
    shutil.rmtree(table(lake, "t_gold"))
    return "main.default.t_gold", "is gone"


def lose_the_evidence(lake):
    shutil.rmtree(lake.root / "evidence")
    return "Evidence", "no longer in the evidence folder"


@with_a_project
@pytest.mark.parametrize(
    "lose",
    [lose_rows_of_bronze, lose_the_tracker, lose_the_audit_table, lose_bronze, lose_gold, lose_the_evidence],
)
def test_it_misses_what_is_gone(passed, lose):
    subject, words = lose(passed)
    said = doctor(passed)
    assert (said.code, words in found(said, "problem")[subject]) == (1, True), said.out


@with_a_project
def test_it_warns_of_what_stops_no_run(passed):
    passed.edit("datasets/t_bronze.yaml", "stage: bronze", "stage: bronze\n  dataset_name: u")
    passed.edit("datasets/t_silver.yaml", "t_bronze", "u_bronze")
    (passed.root / ".keys/host.pem").unlink()
    with passed.workspace.storage.lock("main.default.t_gold"):
        warnings = found(doctor(passed), "warning")
    assert "assay files adopt NEW main.default.t_bronze" in warnings["Orphans"]
    assert "main.default.t_gold" in warnings["Locks"]
    assert "The key that signed" in warnings["Evidence"]


@with_a_project
def test_maintenance_clears_the_warning_that_asks_for_it(passed):
    passed.write("lakehouse/_scratch/main.default.t_bronze/killed/rows.parquet", b"rows")
    assert passed.assay(*harm.command_in(found(doctor(passed), "warning")["Upkeep"])).code == 0
    assert "Upkeep" in found(doctor(passed), "ok")


@with_a_project
def test_it_asks_about_deletion_vectors_for_a_large_table_until_the_project_says(passed, monkeypatch):
    monkeypatch.setattr(table_checks, "WORTH_DELETION_VECTORS", 1)
    assert "main.default.t_silver again" in found(doctor(passed), "warning")["Upkeep"]
    passed.write("assay.yaml", {"storage": {"deletion_vectors": False}})
    assert "Upkeep" not in found(doctor(passed), "warning")


@with_a_project
@pytest.mark.soak
@pytest.mark.parametrize("name", ["history/runs.db", "history/runs/index.db", "dagster.yaml"])
def test_a_damaged_file_of_dagsters_is_named_and_can_be_moved_away(passed, name):
    file = passed.root / ".assay" / name
    harm.scramble(file)
    assert str(file) in found(doctor(passed), "problem")["Dagster's home"]
    if file.suffix == ".db":
        said = passed.assay("run")
        assert (said.code, str(file) in said.err) == (3, True)
    file.unlink()
    assert passed.assay("run", "--json").verdicts == {"p": "T2 PASS"}
    assert doctor(passed).code == 0
