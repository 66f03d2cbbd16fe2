"""Old versions that something rests on outlive their retention. The tables are made with no Spark."""

import pyarrow as pa
import pytest
from deltalake import DeltaTable

from resources.repository.stamps import Stamp
from resources.repository.views import View
from tests.lake import on_disk

BRONZE = "main.default.t_bronze"
SILVER = "main.default.t_silver"


def build(lake, name, value, inputs=None):
    """Gives the new version."""
    table = lake.table(name)
    table.overwrite_arrow(pa.table({"amt": [value]}), lake.workspace.retention)
    table.commit_stamp(table.snapshot(), Stamp("run", "definition", inputs or {}))
    DeltaTable(str(table.location)).create_checkpoint()
    return table.snapshot()


@pytest.fixture
def versions(lake, clock):
    """Silver has three, of which a view reads the second. That was built from the second of Bronze."""
    lake.write("assay.yaml", {"storage": {"keep_versions": "1d"}})
    lake.bronze("t", {"amt": "bigint"})
    lake.silver("t")
    lake.gold("t", "t_silver", {"total": "sum(amt)"}, materialization="view")
    built = {"t_bronze": [], "t_silver": []}
    for value in range(3):
        built["t_bronze"].append(build(lake, "t_bronze", value))
        built["t_silver"].append(build(lake, "t_silver", value, {BRONZE: built["t_bronze"][-1].pin}))
    for silver in built["t_silver"][:2]:
        stamp = Stamp("run", "definition", {SILVER: silver.pin})
        View(lake.table("t_gold").location).publish("SELECT 1", {}, {}, 1, stamp)
    clock.advance(days=2)
    return built


def test_a_view_keeps_the_version_that_it_reads_and_those_behind_it(lake, versions):
    planned = lake.assay("maintain", "--json", "--dry-run").json["tables"]
    assert lake.assay("maintain", "--json").json["tables"] == planned
    for name, (first, read, latest) in versions.items():
        assert [each.has_its_files() for each in (first, read, latest)] == [False, True, True]
        assert pa.table(DeltaTable(lake.folder(name), version=read.number).scan())["amt"].to_pylist() == [1]
        assert not (lake.folder(name) / f"_delta_log/{first.number:020}.json").exists()
    assert len(list(lake.folder("t_gold").glob("_view/*.json"))) == 1
    assert not any(
        each["removed_files"] or each["problem"] for each in lake.assay("maintain", "--json").json["tables"]
    )


def test_nothing_goes_from_the_tables_before_one_that_cannot_be_read(lake, versions):
    on_disk(lake.table("t_silver").location / "_delta_log/00000000000000000007.json").write_text("{cut")
    said = lake.assay("maintain")
    assert (said.code, f"Not maintained, {BRONZE}" in said.out) == (1, True)
    assert all(each.has_its_files() for each in versions["t_bronze"])


def test_the_default_keeps_every_version_for_ten_years(lake, versions, clock):
    (lake.root / "assay.yaml").unlink()
    clock.advance(days=3650)
    lake.assay("maintain")
    assert all(each.has_its_files() for each in versions["t_silver"])
