"""What can be told of a warm engine with no JVM: when it is out of date, and what a dead one leaves."""

import json
import os
import socket
from pathlib import Path

import pytest

from medallion_assets.lakehouse.warm_spark import warm_engine
from resources.warm import recipe
from resources.warm.engine_files import EngineFiles, KeeperAddress, ProcessId


@pytest.fixture
def project(lake, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    lake.write("jars/delta-spark.jar", b"1")
    lake.write("driver.jar", b"1")
    lake.write("assay.yaml", {"engine": {"jars": "jars"}})
    database = {"url": "jdbc:h2:mem:x", "table": "t", "driver": "org.h2.Driver", "jar": "driver.jar"}
    contract = {"source_id": "t", "format": "jdbc", "columns": {"n": "int"}, "jdbc_options": database}
    lake.write("datasets/t.yaml", {"contract": contract, "target": {"stage": "bronze"}})
    return lake


def recipe_of(lake):
    return warm_engine(lake.workspace).recipe()


CHANGES = {
    "a setting": lambda lake, patch: lake.edit("assay.yaml", "jars: jars", "jars: jars\n  master: local[1]"),
    "Delta's jar": lambda lake, patch: lake.write("jars/delta-spark.jar", b"22"),
    "a driver": lambda lake, patch: lake.write("driver.jar", b"22"),
    "the code": lambda lake, patch: patch.setattr(recipe, "running_code", lambda: "another"),
    "Java's options": lambda lake, patch: patch.setenv("JAVA_TOOL_OPTIONS", "-Da=b"),
    "the import path": lambda lake, patch: patch.setenv("PYTHONPATH", "elsewhere"),
}


@pytest.mark.parametrize("change", CHANGES)
def test_an_engine_is_out_of_date_after_a_change_of(project, monkeypatch, change):
    before = recipe_of(project).digest()
    CHANGES[change](project, monkeypatch)
    assert recipe_of(project).digest() != before


def test_another_folder_or_password_does_not_replace_it(project, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    before = recipe_of(project).digest()
    monkeypatch.chdir(project.root)
    monkeypatch.setenv("DB_PASSWORD", "made-up")
    assert recipe_of(project).digest() == before
    assert "DB_PASSWORD" not in recipe_of(project).environment


def test_it_works_in_the_current_folder_if_a_setting_names_a_file_from_there(project, monkeypatch):
    monkeypatch.chdir(project.root)
    project.write("assay.yaml", {"engine": {"jars": "jars", "conf": {"spark.jars": "driver.jar"}}})
    assert recipe_of(project).working_folder == Path.cwd()


@pytest.mark.parametrize("left", ["damaged", "a number that another process has now"])
def test_what_a_killed_engine_left_is_no_obstacle(project, left):
    files = EngineFiles(project.root.resolve())
    with files.lock():
        files.publish(KeeperAddress(ProcessId(os.getpid(), started=-100), port=0, secret="stale"))
    if left == "damaged":
        files.log.with_suffix(".json").write_text('{"process": [')

    assert warm_engine(project.workspace).find() is None
    assert project.assay("engine", "status", "--json").json["state"] == "stopped"
    assert project.assay("engine", "stop").out == "No engine was running.\n"


def test_the_doctor_warns_of_an_engine_that_does_not_answer(project):
    files = EngineFiles(project.root.resolve())
    with socket.socket() as deaf, files.lock():
        deaf.bind(("127.0.0.1", 0))
        files.publish(KeeperAddress(ProcessId.of(os.getpid()), deaf.getsockname()[1], secret="any"))
        checks = project.assay("doctor", "--json").json["checks"]
    [check] = [each for each in checks if each["subject"] == "Engine"]
    assert (check["state"], check["remedy"]) == ("warning", "`assay engine start` replaces it.")


@pytest.mark.parametrize("note", ["", json.dumps([__file__, [os.getpid(), -100]])], ids=["cut short", "dead"])
def test_a_lock_does_not_wait_for_an_engine_that_is_gone(project, note):
    left = project.write("lakehouse/_locks/t.lock.engine", note)
    with project.workspace.storage.lock("t"):
        assert not left.exists()


def test_a_project_on_a_cluster_is_told_why_it_has_no_warm_engine(project):
    project.write("assay.yaml", {"engine": {"master": "spark://127.0.0.1:1"}})
    said = project.assay("engine", "start")
    assert (said.code, "names a cluster" in said.err) == (2, True)
