"""Today's code opens the project that the release made, reads the same from it, and carries on with it."""

import json
import shutil
from decimal import Decimal

import pytest

from tests.lake import Lake
from tests.release import released, steps

TABLES = list(released.contents()["tables"])
EVERY_STEP = {"format", "name", "signature", "replay", "approvers", "artifacts", "chain"}


def narrowed(found, pinned):
    """`found` without the keys that `pinned` lacks, since later releases may add some."""
    if isinstance(found, dict) and isinstance(pinned, dict):
        return {key: narrowed(found[key], pinned[key]) for key in pinned if key in found}
    if isinstance(found, list) and isinstance(pinned, list) and len(found) == len(pinned):
        return [narrowed(*pair) for pair in zip(found, pinned, strict=True)]
    return found


def assert_released_rows(name, found):
    header, *rows = released.contents()["tables"][name]
    assert sorted(([row[column] for column in header] for row in found), key=repr) == rows, name


def verification_steps(lake, bundle):
    root = released.contents()["trust_root"]
    said = lake.assay("verify", bundle, "--evidence", lake.root / "evidence", "--approver", root, "--json")
    assert said.code == 0, said.out
    return {step["name"] for step in said.json["steps"] if step["outcome"] == "ok"}


@pytest.mark.parametrize("folder", ["project", "demo"])
def test_each_dataset_has_the_definition_hash_that_it_had(unpacked, folder):
    assert released.definition_hashes(unpacked / folder) == released.contents()["definitions"][folder]


@pytest.mark.parametrize("folder", ["project", "demo"])
def test_registering_again_only_pins_the_rules_and_moves_on_to_policy_2(tmp_path, folder):
    lake = Lake(released.unpack(tmp_path) / folder)
    registry = json.loads((lake.root / "governance/registry.json").read_bytes())
    assert lake.workspace.project.policy.version == "1"

    registered = lake.assay("register", "--json").json["registry"]
    assert lake.workspace.project.policy.version == "2"
    assert registered["policy_hash"] != registry["policy_hash"]
    assert narrowed(registered, registry) == registry | {"policy_hash": registered["policy_hash"]}
    assert lake.assay("register", "--json").json["changes"] == []


def test_another_delta_reader_finds_the_rows_that_the_release_read(old):
    assert {*released.delta_tables(old.root), released.VIEW} == set(TABLES)
    for name in released.delta_tables(old.root):
        assert_released_rows(name, released.delta_rows(old.root, name))


@pytest.mark.spark
def test_a_query_finds_the_rows_that_the_release_read(old):
    for name in TABLES:
        assert_released_rows(name, released.query(old, name))


@pytest.mark.parametrize(
    ("words", "key", "pin"),
    [
        ("files", "files", "files"),
        ("quarantine", "rows", "quarantine"),
        ("incident list", "incidents", "incidents"),
    ],
)
def test_deliveries_quarantined_rows_and_incidents_are_listed_as_they_were(old, words, key, pin):
    pinned = released.contents()[pin]
    assert narrowed(old.assay(*words.split(), "--json").json[key], pinned) == pinned


def test_the_history_lists_each_decision_as_it_was_made(old):
    pinned = released.contents()["history"]
    assert narrowed(released.history(old), pinned) == pinned


def test_each_bundle_verifies_with_its_artifacts_and_its_chain(old):
    bundles = list(old.root.glob("evidence/bundles/*/*.json"))
    assert {each.stem for each in bundles} == {
        each["bundle_sha256"] for each in released.contents()["history"]
    }
    for bundle in bundles:
        assert verification_steps(old, bundle) >= EVERY_STEP


@pytest.mark.spark
def test_the_old_tables_and_reports_pass_when_they_are_measured_again(tmp_path):
    lake = Lake(released.unpack(tmp_path) / "project")
    # Stored measurements are found through this table.
    shutil.rmtree(lake.root / "lakehouse/_ops/reconciliation")
    assert lake.assay("certify", "--json").verdicts == released.VERDICTS
    measured = {row["dataset"] for row in released.delta_rows(lake.root, "ops.reconciliation")}
    assert measured >= {"main.bank.branches_bronze", "main.bank.payments_silver", released.VIEW}


@pytest.mark.spark
def test_the_verdicts_do_not_depend_on_the_year_in_which_the_tests_run(journal):
    assert journal.outputs["certify, as a what-if"].verdicts == released.VERDICTS


@pytest.mark.spark
def test_a_run_with_nothing_new_rebuilds_nothing(journal):
    said = journal.outputs["run, with nothing new"]
    assert journal.states["run, with nothing new"] == journal.states["released"]
    assert said.verdicts == released.VERDICTS
    troubled = [each["dataset"] for each in said.json["datasets"] if each["status"] != "ok"]
    assert troubled == ["main.bank.fees_bronze"]  # Its held and rejected files are still open.


@pytest.mark.spark
def test_a_new_delivery_loads_exactly_once(journal):
    assert journal.outputs["run"].code == journal.outputs["run, again"].code == 0
    assert journal.states["run, again"] == journal.states["run"]

    rows = released.delta_rows(journal.lake.root, "main.bank.accounts_bronze")
    new = [row["account_id"] for row in rows if row["_source_file"] == steps.NEW_FILE]
    assert sorted(new) == ["A1", "A6"]
    earlier = [row for row in rows if row["_source_file"] != steps.NEW_FILE]
    assert_released_rows("main.bank.accounts_bronze", earlier)

    tracker = released.delta_rows(journal.lake.root, "ops.tracker")
    assert [row["status"] for row in tracker if row["file"] == steps.NEW_FILE] == ["loaded"]


@pytest.mark.spark
def test_the_new_delivery_reaches_silver_and_gold(journal):
    versions = released.delta_rows(journal.lake.root, "main.bank.accounts_silver")
    assert sorted((row["account_id"], row["balance"], row["_is_current"]) for row in versions) == [
        ("A1", "100.00", False),
        ("A1", "150.00", False),
        ("A1", "175.00", True),
        ("A2", "200.00", False),
        ("A2", "250.00", True),
        ("A3", "300.00", False),
        ("A4", "400.00", True),
        ("A6", "600.00", True),
    ]
    latest = released.delta_rows(journal.lake.root, "main.bank.balances_silver")
    assert sorted((row["account_id"], row["amount"]) for row in latest) == [
        ("A1", "175.00"),
        ("A2", "250.00"),
        ("A4", "400.00"),
        ("A6", "600.00"),
    ]
    gold = journal.outputs["query"].json
    assert [(row["region"], Decimal(row["balance"]), row["accounts"]) for row in gold] == [
        ("east", 1250, 3),
        ("north", 175, 1),
    ]


@pytest.mark.spark
def test_the_old_approval_exception_and_signed_registry_still_count(journal):
    said = journal.outputs["certify"]
    assert said.verdicts == released.VERDICTS
    assert all("ROOT-ATTESTED" in decision["labels"] for decision in said.decisions.values())


@pytest.mark.spark
@pytest.mark.parametrize("product", released.VERDICTS)
def test_new_decisions_continue_the_old_chain(journal, product):
    before = [each["bundle_sha256"] for each in released.contents()["history"] if each["product"] == product]
    chain = journal.lake.assay("history", product, "--json").json["decisions"]
    assert len(chain) > len(before)
    assert [each["bundle_sha256"] for each in chain[-len(before) :]] == before
    assert [each["sequence"] for each in chain] == list(range(len(chain), 0, -1))
    assert verification_steps(journal.lake, chain[0]["bundle"]) >= EVERY_STEP


@pytest.mark.spark
def test_the_alert_that_was_waiting_is_sent_once(old, journal):
    (waiting,) = old.root.glob("lakehouse/_ops/alerts/waiting/*.json")
    lines = (journal.lake.root / "alerts/payments.jsonl").read_text(encoding="utf-8").splitlines()
    assert [json.loads(line)["id"] for line in lines].count(waiting.stem) == 1


@pytest.mark.spark
def test_rows_and_files_that_were_left_open_can_be_closed(journal):
    for step in ("quarantine replay", "quarantine dismiss", "files replace", "files withdraw"):
        assert journal.outputs[step].code == 0, journal.outputs[step].err
    assert journal.lake.assay("quarantine", "fees", "--json").json["rows"] == []
    files = journal.lake.assay("files", "fees", "--json").json["files"]
    assert sorted((each["file"], each["status"], each.get("rows_loaded")) for each in files) == [
        ("a.csv", "loaded", 2),
        ("b.csv", "loaded", 1),
        ("b.csv", "replaced", 1),
        ("c.csv", "withdrawn", None),
    ]
