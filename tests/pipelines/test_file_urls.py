"""Addresses that are URLs, from the landing folder to the report."""

import json

import pytest

pytestmark = pytest.mark.spark


def test_a_project_runs_on_file_urls_and_on_folders_that_the_first_release_made_of_other_urls(lake, tmp_path):
    outside = tmp_path / "shared drive"
    lake.write("assay.yaml", {"storage": {"root": f"{outside.as_uri()}/lake"}})
    lake.write(outside / "in/a.csv", "id,amt\n1,2.50\n2,4.00\n")
    lake.bronze("t", {"id": "int", "amt": "decimal(9,2)"}, landing_path=f"{outside.as_uri()}/in/*.csv")
    lake.gold("t", "t_bronze AS a", {"total": "sum(a.amt)"})
    lake.product("p", "t", f"{outside.as_uri()}/r.csv")
    lake.build()
    assert (outside / "r.csv").read_text("utf-8-sig").split() == ["total", "6.50"]
    assert not (lake.root / "lakehouse").exists()

    # As the first release left a report whose path was s3://bucket/r.csv, and as docs/upgrading.md mends it.
    record = outside / "lake/_reports/p.json"
    published = json.loads(record.read_text())
    (hashed,) = published["files"].values()
    record.write_text(json.dumps(published | {"files": {"s3://bucket/r.csv": hashed}}))
    lake.product("p", "t", "./s3:/bucket/r.csv")
    assert lake.build()["t_bronze"].summary == "up to date"
    assert (lake.root / "s3:/bucket/r.csv").read_bytes() == (outside / "r.csv").read_bytes()
