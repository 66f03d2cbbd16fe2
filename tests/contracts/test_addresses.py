"""Every key that names a place takes a path or a file URL, and refuses other schemes at its line."""

import pytest

from medallion_assets.contracts import load_project
from medallion_assets.lakehouse.workspace import Workspace
from resources.errors import UsageError
from tests.contracts.projects import ORDERS, REPORT, SALES

TABLE = """\
contract:
  format: table
  table_options:
    source_table: '{}'
target: {{stage: bronze, dataset_name: t}}
"""
PLACES = {
    "storage.root": ("assay.yaml", "storage:\n  root: '{}'".format, 2),
    "engine.jars": ("assay.yaml", "engine:\n  jars: '{}'".format, 2),
    "contract.landing_path": ("datasets/orders.yaml", lambda url: ORDERS.replace("landing/orders", url), 3),
    "target.path": (
        "datasets/orders.yaml",
        lambda url: ORDERS.replace("stage: bronze", f"stage: bronze, path: '{url}'"),
        10,
    ),
    "contract.table_options.source_table": ("datasets/t.yaml", TABLE.format, 4),
    "semantic_spec.path": ("datasets/sales.yaml", lambda url: f"{SALES}  path: {url}\n", 7),
    "consumer.path": ("products/sales.yaml", lambda url: REPORT.replace("reports/sales.csv", f"'{url}'"), 5),
    "default.file": ("governance/owners.yaml", "default:\n  file: '{}'".format, 2),
}


@pytest.mark.parametrize("key", PLACES)
def test_an_address_in_an_object_store_is_a_fault_at_its_line(shop, key):
    file, content, line = PLACES[key]

    fault = shop.write({file: content("s3://user:Hunter2@bucket/x.csv")}).fault()

    assert fault.startswith(f"{file}:{line}: {key}: Assay works on local folders only")
    assert "scheme s3" in fault and "Hunter2" not in fault


@pytest.mark.parametrize("key", PLACES)
def test_a_file_url_is_accepted(shop, key, tmp_path):
    file, content, _ = PLACES[key]

    assert shop.write({file: content(f"{tmp_path.as_uri()}/x.csv")}).load().datasets


@pytest.mark.parametrize("key", [key for key in PLACES if not key.endswith("source_table")])
def test_a_file_url_is_refused_while_the_first_releases_folder_for_it_is_there(shop, key):
    file, content, line = PLACES[key]
    (shop.root / "file:/data/x.csv").mkdir(parents=True)

    fault = shop.write({file: content("file:///data/x.csv")}).fault()

    assert fault.startswith(f"{file}:{line}: {key}: this URL names /data/x.csv")
    assert "./file:/data/x.csv" in fault
    assert shop.write({file: content("./file:/data/x.csv")}).load().datasets


def test_a_glob_is_refused_while_it_matches_in_the_first_releases_folder(shop):
    file, content, _ = PLACES["contract.landing_path"]
    shop.write({"file:/data/orders.csv": "id", file: content("file:///data/*.csv")})

    assert "the project holds file:/data/*.csv" in shop.fault()


def test_a_table_in_sparks_spelling_is_refused_too(shop):
    assert "scheme abfss" in shop.write({"datasets/t.yaml": TABLE.format("delta.`abfss://c@a/t`")}).fault()


def test_a_file_url_and_its_path_are_one_place(shop, tmp_path):
    elsewhere = tmp_path / "the lake"
    shop.write({"assay.yaml": f"storage: {{root: '{elsewhere.as_uri()}'}}"})

    assert str(Workspace(shop.load()).storage.root) == str(elsewhere)


def test_two_reports_cannot_share_a_file_by_spelling_it_in_two_ways(shop):
    other = REPORT.replace("sales_report", "other").replace("reports/", f"{shop.root.as_uri()}/reports/")

    assert "is also used at" in shop.write({"products/twin.yaml": other}).fault()


def test_a_project_itself_must_be_local(shop):
    assert load_project(shop.root.as_uri()).root == shop.root
    with pytest.raises(UsageError, match="scheme s3"):
        load_project("s3://bucket/project")
