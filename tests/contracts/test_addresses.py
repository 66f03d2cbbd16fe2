"""Every key that names a place takes a path, a file URL or an S3 address, and refuses other schemes."""

from textwrap import dedent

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
    "storage.evidence": ("assay.yaml", "storage:\n  evidence: '{}'".format, 2),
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
def test_an_address_in_another_store_is_a_fault_at_its_line(shop, key):
    file, content, line = PLACES[key]

    fault = shop.write({file: content("gs://user:Hunter2@bucket/x.csv")}).fault()

    assert fault.startswith(f"{file}:{line}: {key}: Assay works on local folders and on S3")
    assert "scheme gs" in fault and "Hunter2" not in fault


@pytest.mark.parametrize("key", [key for key in PLACES if key != "engine.jars"])
def test_an_address_in_s3_is_accepted_with_no_keys_at_hand_but_not_with_keys_in_it(shop, key):
    file, content, line = PLACES[key]

    assert shop.write({file: content("s3://bucket/x.csv")}).load().datasets
    fault = shop.write({file: content("s3://user:Hunter2@bucket/x.csv")}).fault()
    assert fault.startswith(f"{file}:{line}: {key}: This S3 address does not start with a bucket's name")
    assert "Hunter2" not in fault


def test_jars_must_be_local(shop):
    assert "must be on a local disk" in shop.write({"assay.yaml": "engine: {jars: s3://bucket/jars}"}).fault()


def test_an_address_in_s3_is_refused_while_the_first_releases_folder_for_it_is_there(shop):
    (shop.root / "s3:/bucket/lake").mkdir(parents=True)

    assert "./s3:/bucket/lake" in shop.write({"assay.yaml": "storage: {root: s3://bucket/lake}"}).fault()


@pytest.mark.parametrize(
    ("storage", "said"),
    [
        ("options: {endpont_url: 'https://s3.bank.example'}", "Did you mean endpoint_url?"),
        ("options: {fs.s3a.fast.upload: true}", "go under engine.conf"),
        ("options: {AWS_SECRET_ACCESS_KEY: Hunter2}", "comes from the environment"),
        ("options: {endpoint: 'https://user:Hunter2@s3.bank.example'}", "with no user or password"),
        ("options: {secret_access_key: '${NOT_SET}'}", "NOT_SET"),
        ("options: {allow_http: perhaps}", "true or false"),
        ("options: {server_side_encryption: kms}", "aws:kms"),
        ("root: s3://bucket/lake, evidence: s3://bucket/lake/", "a folder of its own"),
    ],
)
def test_a_storage_option_that_would_be_ignored_or_leak_is_a_fault(shop, storage, said, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "Hunter2")
    fault = shop.write({"assay.yaml": f"storage: {{{storage}}}"}).fault()

    assert said in fault and "Hunter2" not in fault


def test_options_go_before_the_environment_in_the_words_of_each_client(shop, monkeypatch):
    variables = {"AWS_ENDPOINT_URL_S3": "http://127.0.0.1:1", "AWS_SESSION_TOKEN": "of-other-keys"}
    for name, value in (variables | {"KEY": "made-up", "SECRET": "Hunter2"}).items():
        monkeypatch.setenv(name, value)
    settings = """
        storage:
          root: s3://bucket/lake
          options:
            AWS_ENDPOINT_URL: http://127.0.0.1:2
            aws_access_key_id: ${KEY}
            secret_access_key: ${SECRET}
            server_side_encryption: aws:kms
            aws_conditional_put: etag
    """
    project = shop.write({"assay.yaml": dedent(settings)}).load()
    root = Workspace(project).places.lakehouse
    hadoop = {key.removeprefix("fs.s3a.bucket.bucket."): value for key, value in root.hadoop_settings.items()}

    assert root.delta_options["aws_endpoint_url_s3"] == hadoop["endpoint"] == "http://127.0.0.1:2"
    assert root.delta_options["aws_secret_access_key"] == hadoop["secret.key"] == "Hunter2"
    assert (hadoop["encryption.algorithm"], hadoop["path.style.access"]) == ("SSE-KMS", "true")
    assert "session.token" not in hadoop and "aws_session_token" not in root.delta_options
    assert "Hunter2" not in repr((root, project.settings, Workspace(project).engine.options))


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
