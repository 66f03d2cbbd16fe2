"""A project whose landing files, tables, reports and evidence all lie in a real S3 store."""

import shutil
from dataclasses import replace

import pytest

from medallion_assets.assurance.certify import certify
from medallion_assets.demo import prepare, scenario_named
from medallion_assets.pipelines.kinds import pipeline_of
from medallion_assets.sources.scan import SourceScan
from resources.errors import DataError, UnavailableError, UsageError
from resources.locations import Location
from tests.lake import Lake, assay, table
from tests.minio import REFUSED, SECRET, move_into_s3

pytestmark = pytest.mark.process


def land(bucket, name, lines):
    Location.of(f"{bucket}/landing/{name}").replace((lines.replace(" / ", "\n") + "\n").encode())


def content(repository):
    rows = repository.snapshot().arrow()
    columns = sorted(set(rows.column_names) - {"_run_id", "_ingested_at"})
    return sorted(map(repr, rows.select(columns).to_pylist()))


def is_read_by_spark(request, place):
    return request.method == "GET" and place in request.key and "Hadoop" in request.headers["user-agent"]


def downloads(gateway):
    return [each.key for each in gateway.requests if each.method == "GET" and "landing/" in each.key]


@pytest.mark.spark
def test_a_project_lives_in_s3_from_its_first_file_to_a_verified_bundle(lake, bucket, gateway, tmp_path):
    folder = f"{bucket}/Bank [1] é 50%"
    lake.bronze("t", {"id": "int", "amt": "decimal(9,2)"}, primary_keys=["id"], schema_mode="additive")
    lake.silver("t", state_model="latest")
    lake.gold("t", "t_silver AS a", {"total": "sum(a.amt)"})
    lake.product("p", "t")
    lake.land("t/a+b #1.csv", "id,amt / 1,1 / 2,2")
    move_into_s3(lake.root, folder)
    lake.assay("register")
    lake.build()
    gold = lake.version("t_gold")

    land(folder, "t/b.csv", "id,amt,note / 2,20,new / 3,x,bad")
    lake.gold("t", "t_silver AS a", {"total": "sum(a.amt)", "n": "count(*)"})
    lake.assay("register")
    said = lake.assay("run", "--json")

    assert lake.rows("t_silver", "id amt note") == table("1,1.00, / 2,20.00,new")
    assert (lake.rows("t_gold", "total n"), lake.version("t_gold").id) == (table("21.00,2"), gold.id)
    assert [each["check"] for each in said.decisions["p"]["findings"]] == ["structure.quarantine"]
    assert len(Location.of(f"{folder}/lakehouse/_originals").names()) == 1
    assert Location.of(f"{folder}/reports/r.xlsx").is_file()
    assert not any((lake.root / name).exists() for name in ("lakehouse", "evidence", "reports/r.xlsx"))
    verified = assay("verify", said.decisions["p"]["bundle"], "--evidence", f"{folder}/evidence")
    assert (verified.code, "unbroken" in verified.out) == (0, True)

    writes = [each for each in gateway.requests if each.method not in ("GET", "HEAD")]
    of_evidence = [each for each in writes if "/evidence/" in each.key]
    commits = [each for each in writes if "/_delta_log/" in each.key and each.key.endswith(".json")]
    for requests in (of_evidence, commits):
        assert {(each.method, each.headers.get("if-none-match")) for each in requests} == {("PUT", "*")}
    assert not any(SECRET.encode() in each.body for each in writes)
    assert not any(SECRET.encode() in file.read_bytes() for file in lake.root.rglob("*") if file.is_file())

    # Another host, which has never seen the landing files.
    other = Lake(shutil.copytree(lake.root, tmp_path / "other", ignore=shutil.ignore_patterns(".assay")))
    gateway.requests.clear()
    assert other.assay("status", "--json").verdicts == said.verdicts
    assert {each.summary for each in other.run().values()} == {"up to date"}
    assert other.assay("doctor").code == other.assay("maintain", "--dry-run").code == 0
    assert downloads(gateway) == []

    # An outage is no damage, and no finding.
    gateway.rule = lambda request: REFUSED if "t_silver/_delta_log/" in request.key else None
    land(folder, "t/c.csv", "id,amt / 4,4")
    assert isinstance(other.run()["t_silver"], UnavailableError)
    gateway.rule = lambda request: REFUSED if is_read_by_spark(request, "t_silver/part-") else None
    assert isinstance(other.run()["t_silver"], UnavailableError)
    gateway.rule = lambda request: None
    other.build()

    # Damage is, and the usual remedy mends it.
    other.table("t_silver").snapshot().files[0].remove()
    assert "--rebuild" in other.assay("doctor").out
    other.build("t_silver+", rebuild=True)
    assert other.rows("t_gold", "total n") == table("25.00,3")


def test_a_landing_folder_is_listed_and_each_version_of_a_file_is_downloaded_once(lake, bucket, gateway):
    lake.bronze("t", {"id": "int"}, landing_path=f"{bucket}/landing/*/t_*.csv", ready_marker=".done")
    for day in range(20):
        land(bucket, f"2026/t_{day:02}.csv", f"id / {day}")
        land(bucket, f"2026/t_{day:02}.done", "")
    land(bucket, "2026/t_late.csv", "id / 1")
    land(bucket, "2026/other.csv", "id / 1")

    def scan():
        gateway.requests.clear()
        workspace = lake.workspace
        found = SourceScan(workspace, workspace.project.dataset("t_bronze"))
        return {each.name: each.sha256 for each in found.pending}, [each.name for each in found.waiting]

    first, waiting = scan()
    assert (len(first), waiting, len(downloads(gateway))) == (20, ["2026/t_late.csv"], 20)
    assert scan() == (first, waiting)
    assert {each.method for each in gateway.requests if each.key.endswith("csv")} <= {"HEAD"}
    assert len(gateway.requests) < 10

    land(bucket, "2026/t_03.csv", "id / 4")
    assert [name for name, hashed in scan()[0].items() if hashed != first[name]] == ["2026/t_03.csv"]


def test_a_misspelt_landing_folder_is_named_and_the_remedy_works(lake, bucket):
    lake.bronze("t", {"id": "int"}, landing_path=f"{bucket}/landing/t")

    with pytest.raises(DataError, match=f"nothing lies under {bucket}/landing/t"):
        pipeline_of(lake.workspace, "main.default.t_bronze").run()

    assert "Nothing lies under" in lake.assay("doctor").out

    land(bucket, "t/.keep", "")
    assert "Nothing lies under" not in lake.assay("doctor").out
    assert lake.run()["t_bronze"].summary == "waiting for its first delivery"


@pytest.mark.spark
def test_a_project_moves_from_a_disk_into_s3_only_with_its_tables_and_its_evidence(demo, bucket, tmp_path):
    def copy(name):
        for file in Location.of(demo.root / name).walk():
            file.copy_to(Location.of(bucket) / file.relative_to(Location.of(demo.root)))

    move = {"storage": {"root": f"{bucket}/lakehouse", "evidence": f"{bucket}/evidence"}, "synthetic": True}
    before = demo.workspace.project.settings
    demo.write("assay.yaml", before.model_dump(mode="json", exclude_unset=True, by_alias=True) | move)
    with pytest.raises(UsageError, match="belong to the lakehouse"):
        certify(demo.workspace, "deposits_report")
    copy("lakehouse")
    with pytest.raises(UsageError, match="does not hold them all"):
        certify(demo.workspace, "deposits_report")
    copy("evidence")

    stored = certify(demo.workspace, "deposits_report")
    assert (stored.sequence, stored.decision.verdict, stored.location.is_local) == (2, "PASS", False)

    # Another host has only what is in git. A slip in either address would start a second history.
    outputs = shutil.ignore_patterns("lakehouse", "evidence", "reports", ".assay")
    other = Lake(shutil.copytree(demo.root, tmp_path / "other", ignore=outputs))
    for right, slip, refusal in [
        (f"{bucket}/lakehouse", f"{bucket}/lakehuose", "belong to the lakehouse"),
        (f"{bucket}/lakehouse", "lake", "belong to the lakehouse"),
        (f"{bucket}/evidence", f"{bucket}/evidnece", "does not hold them all"),
        (f"{bucket}/evidence", "./decisions", "does not hold them all"),
    ]:
        other.edit("assay.yaml", f": {right}\n", f": {slip}\n")
        said = other.assay("run")
        assert (said.code, refusal in " ".join(said.err.split())) == (2, True)
        other.edit("assay.yaml", f": {slip}\n", f": {right}\n")

    # With assay.yaml unreadable, the last PASS must still be taken back, in the store that holds it.
    demo.write("assay.yaml", "storage: [")
    assert demo.assay("run").code == 2
    assert len(Location.of(f"{bucket}/evidence/bundles/deposits_report").names()) == 3


def demo_in_s3(root, bucket, landing):
    """With these very landing files, since a workbook that is made again has other bytes."""
    scenario = scenario_named("healthy")

    def create(folder, today):
        scenario.create(folder, today)
        shutil.rmtree(folder / "landing")
        shutil.copytree(landing, folder / "landing")
        move_into_s3(folder, bucket)

    prepare(root, replace(scenario, create=create))
    return Lake(root)


@pytest.mark.spark
@pytest.mark.soak
def test_the_demo_gives_the_same_tables_and_verdicts_as_on_a_disk(first_demo, bucket, tmp_path):
    lake = demo_in_s3(tmp_path / "bank", bucket, first_demo[0] / "landing")

    said = lake.assay("run", "--json")

    on_disk = Lake(first_demo[0]).workspace
    assert said.verdicts == first_demo[1].verdicts
    for dataset in on_disk.project.datasets.values():
        assert content(lake.workspace.table(dataset)) == content(on_disk.table(dataset)), dataset.name
        if dataset.has_quarantine and on_disk.quarantine(dataset).snapshot():
            assert content(lake.workspace.quarantine(dataset)) == content(on_disk.quarantine(dataset))
    for decision in said.decisions.values():
        assert assay("verify", decision["bundle"], "--evidence", f"{bucket}/evidence").code == 0
    assert lake.assay("maintain").code == lake.assay("doctor").code == 0
