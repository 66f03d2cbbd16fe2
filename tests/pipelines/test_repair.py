"""Damage is named and stops the run, and the remedy that the message offers brings all back as it was."""

import shutil

import pytest
from deltalake import DeltaTable

from medallion_assets.assurance.certify import certify
from medallion_assets.controls import removed_deliveries
from medallion_assets.lakehouse.deliveries import TrackerState
from medallion_assets.pipelines.kinds import pipeline_of
from resources.errors import AssayError
from tests import harm
from tests.lake import Lake, table

pytestmark = pytest.mark.spark
soak = pytest.mark.soak
BRONZE = "main.default.t_bronze"
LINEAGE = "_source_file _source_row _delivery_id _run_id"


@pytest.fixture(scope="module")
def loaded_once(tmp_path_factory):
    """a.csv is plain, b.csv has a dismissed row, and c.csv is withdrawn but still in the landing folder."""
    lake = Lake(tmp_path_factory.mktemp("loaded"))
    lake.bronze("t", {"id": "int", "amt": "decimal(18,2)"})
    lake.land("t/a.csv", "id,amt / 1,1.00 / 2,2.00")
    lake.run()
    lake.land("t/b.csv", "id,amt / 3,4.00 / x,8.00")
    lake.land("t/c.csv", "id,amt / 5,16.00")
    lake.run()
    assert lake.assay("quarantine", "dismiss", "t", "--reason", "noise").code == 0
    assert lake.assay("files", "withdraw", "t", "c.csv", "--reason", "a test file").code == 0
    lake.build()
    return lake.root


@pytest.fixture
def loaded(loaded_once, tmp_path):
    return Lake(shutil.copytree(loaded_once, tmp_path / "copy"))


def folder(lake, name):
    """Without opening the table, which this process would then remember as it was."""
    return lake.root / "lakehouse" / ("_ops" if "_" not in name else "main/default") / name


def contents(lake):
    return (
        lake.rows("t_bronze", f"id amt {LINEAGE}"),
        lake.rows("t_bronze_quarantine", f"_raw _values {LINEAGE}"),
        lake.workspace.ops.tracker.of(BRONZE),
    )


def complaint(lake, name):
    """What a run says of this dataset: its error, or else what its gate found, with the remedy."""
    outcome = lake.run(name)[name]
    if isinstance(outcome, AssayError):
        return str(outcome)
    blockers = lake.evidence(name).blockers
    assert blockers
    pipeline = pipeline_of(lake.workspace, lake.workspace.project.dataset(name).name)
    return " ".join([*(control.detail for control in blockers), pipeline.remedy])


def follow(lake, message):
    """As the command would, but with no Dagster."""
    words = harm.command_in(message)
    if words[:2] == ["run", "--rebuild"]:
        return lake.build(*words[2:], rebuild=True)
    assert lake.assay(*words).code == 0
    return lake.build()


def first_data_file(damage):
    def harm_it(table):
        file = harm.data_files(table)[0]
        damage(file)
        return file.name

    return harm_it


def commit(index, damage):
    def harm_it(table):
        file = harm.commits(table)[index]
        damage(file)
        return file.name

    return harm_it


def scramble_a_data_file(table):
    return first_data_file(harm.scramble)(table)


def cut_a_commit_between_two_lines(table):
    """Only the rows that it lacks show that."""
    harm.keep_first_line(harm.commits(table)[1])
    return "b.csv"


def cut_the_first_commit_between_two_lines(table):
    harm.keep_first_line(harm.commits(table)[0])
    return "Version 0"


def cut_the_checkpoint_short(table):
    file = harm.checkpoint(table)
    harm.cut_short(file)
    return file.name


def cut_the_only_checkpoint_short(table):
    harm.clean_log(table)
    return cut_the_checkpoint_short(table)


def restore_and_vacuum(table):
    delta = DeltaTable(str(table))
    delta.alter.set_table_properties({"delta.appendOnly": "false"})
    delta.restore(0)
    DeltaTable(str(table)).vacuum(0, dry_run=False, enforce_retention_duration=False)
    return "b.csv"


def delete_the_table(table):
    shutil.rmtree(table)
    return "b.csv"


def delete_the_log(table):
    shutil.rmtree(table / "_delta_log")
    return "b.csv"


def put_back_an_older_copy(table):
    for file in harm.commits(table)[1:]:
        file.unlink()
    return "b.csv"


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("t_bronze", scramble_a_data_file),
        ("t_bronze", restore_and_vacuum),
        ("t_bronze", cut_the_checkpoint_short),
        pytest.param("t_bronze", first_data_file(harm.empty), marks=soak),
        pytest.param("t_bronze", commit(1, harm.cut_short), marks=soak),
        pytest.param("t_bronze", cut_a_commit_between_two_lines, marks=soak),
        pytest.param("t_bronze", cut_the_only_checkpoint_short, marks=soak),
        pytest.param("t_bronze", delete_the_table, marks=soak),
        pytest.param("t_bronze", put_back_an_older_copy, marks=soak),
        pytest.param("t_bronze_quarantine", scramble_a_data_file, marks=soak),
        pytest.param("t_bronze_quarantine", commit(-1, harm.cut_short), marks=soak),
        pytest.param("t_bronze_quarantine", delete_the_table, marks=soak),
    ],
)
def test_bronze_is_mended_with_its_corrections(loaded_once, loaded, name, damage):
    named = damage(folder(loaded, name))
    message = complaint(loaded, "t_bronze")
    assert named in message

    assert follow(loaded, message)["t_bronze"].warnings
    assert contents(loaded) == contents(Lake(loaded_once))
    assert loaded.workspace.ops.audit.of(BRONZE, event="repaired")
    notes = [note.code for each in loaded.evidence("t_bronze").measurements for note in each.notes]
    assert notes.count("RECORDS_LOST") == (damage is not cut_the_checkpoint_short)
    assert loaded.run()["t_bronze"].summary == "up to date"


@soak
def test_a_lost_log_needs_no_landing_file(loaded_once, loaded):
    delete_the_log(folder(loaded, "t_bronze"))
    for file in loaded.root.glob("landing/t/*"):
        file.unlink()
    follow(loaded, complaint(loaded, "t_bronze"))
    assert contents(loaded) == contents(Lake(loaded_once))


@soak
def test_changed_rows_and_money_are_mended_under_a_contract_that_has_moved_on(loaded):
    loaded.edit("datasets/t_bronze.yaml", "id: int", "id: string")
    loaded.build()
    before = contents(loaded)
    loaded.tamper("t_bronze", lambda rows: [rows[0], *rows, rows[0] | {"_delivery_id": "forged"}])
    follow(loaded, complaint(loaded, "t_bronze"))
    assert contents(loaded) == before


@soak
def test_changed_money_in_quarantine_is_read_again(loaded_once, loaded):
    loaded.tamper("t_bronze_quarantine", lambda rows: [row | {"_values": '{"amt":9}'} for row in rows])
    follow(loaded, complaint(loaded, "t_bronze"))
    assert contents(loaded) == contents(Lake(loaded_once))


@soak
@pytest.mark.parametrize("way_on", ["put back", "replace", "withdraw"])
def test_a_delivery_that_cannot_be_brought_back_keeps_failing_the_gate(loaded, way_on):
    scramble_a_data_file(folder(loaded, "t_bronze"))
    loaded.land("t/a.csv", "id,amt / 1,1.00 / 2,2.50")
    assert "The rows of a.csv could not be" in loaded.run(rebuild=True)["t_bronze"].warnings[1]
    assert loaded.failures("t_bronze")["movement.records"] == 2

    if way_on == "put back":
        loaded.land("t/a.csv", "id,amt / 1,1.00 / 2,2.00")
        loaded.build(rebuild=True)
        assert loaded.balance("t_bronze", "amt")["published"] == 7
        return
    # The changed file is held, and the first withdrawal closes only that.
    for _ in range(2 if way_on == "withdraw" else 1):
        assert loaded.assay("files", way_on, "t", "a.csv", "--reason", "lost").code == 0
    loaded.build()
    assert loaded.failures("t_bronze")["movement.records"] == 2  # The certificate still misses them.


@soak
def test_lost_rows_of_a_withdrawn_file_come_back_with_a_rebuild(loaded_once, loaded):
    loaded.tamper("t_bronze", lambda rows: [row for row in rows if row["_source_file"] != "c.csv"])
    assert "a run with --rebuild brings them back" in str(loaded.evidence("t_bronze").controls)
    loaded.build(rebuild=True)
    assert (contents(loaded), loaded.failures("t_bronze")) == (contents(Lake(loaded_once)), {})


def test_what_people_took_out_is_still_listed_once_its_receipts_are_given_up(loaded):
    def taken_out():
        workspace = loaded.workspace
        bronze = workspace.project.dataset(BRONZE)
        found = removed_deliveries.by_people(workspace, bronze, TrackerState.of(workspace, bronze))
        return [each for each in found if each.kind != "dismissed"]

    loaded.land("t/a.csv", "id,amt / 1,1.50")
    assert loaded.assay("files", "replace", "t", "a.csv", "--reason", "corrected").code == 0
    before = taken_out()
    assert [(each.file, each.rows, each.amounts["amt"], each.needs_signature) for each in before] == [
        ("c.csv", 1, 16, True),
        ("a.csv", 2, 3, False),
    ]

    delete_the_table(folder(loaded, "t_bronze"))
    shutil.rmtree(loaded.root / "lakehouse/_originals", ignore_errors=True)
    message = complaint(loaded, "t_bronze")
    assert "bring it back first" in message
    outcome = follow(loaded, message)["t_bronze"]
    assert "struck from ops.tracker" in outcome.warnings[0]
    assert taken_out() == before
    assert loaded.rows("t_bronze", "id") == table("1 / 3")


@soak
def test_a_deleted_table_whose_files_are_gone_says_what_is_lost_and_keeps_withdrawals(loaded):
    delete_the_table(folder(loaded, "t_bronze"))
    (loaded.root / "landing/t/a.csv").unlink()
    outcome = follow(loaded, complaint(loaded, "t_bronze"))["t_bronze"]
    assert "It no longer has a.csv" in outcome.warnings[0]
    assert loaded.rows("t_bronze", "id") == table("3")
    # That event would answer for the loss in the next decision.
    assert loaded.workspace.ops.audit.of(BRONZE, event="discarded") == []


@soak
def test_the_receipts_of_a_load_that_crashed_do_not_count_after_a_repair(loaded, monkeypatch):
    loaded.land("t/d.csv", "id,amt / 6,32.00")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("resources.repository.delta.DeltaRepository.append", interrupt)
        loaded.run()
    scramble_a_data_file(folder(loaded, "t_bronze"))
    loaded.build(rebuild=True)
    assert loaded.balance("t_bronze", "amt")["published"] == 39


@soak
def test_a_repair_that_is_killed_is_finished_by_the_next(loaded_once, loaded, monkeypatch):
    scramble_a_data_file(folder(loaded, "t_bronze"))
    (loaded.root / "landing/t/c.csv").unlink()
    for method in (
        "resources.repository.salvage.create_empty",
        "resources.repository.delta.DeltaRepository.publish",
    ):
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(method, interrupt)
            loaded.run(rebuild=True)
    loaded.build(rebuild=True)
    assert contents(loaded) == contents(Lake(loaded_once))


def interrupt(*arguments):
    raise KeyboardInterrupt


# The tracker.


def lose_one_receipt(lake):
    tracker = lake.workspace.ops.tracker.table
    rows = tracker.snapshot().arrow()
    tracker.overwrite_arrow(rows.filter([file != "b.csv" for file in rows["file"].to_pylist()]))


def lose_the_withdrawal(lake):
    harm.commits(folder(lake, "tracker"))[-1].unlink()


def lose_the_tracker(lake):
    shutil.rmtree(folder(lake, "tracker"))


def lose_all_ops_tables(lake):
    shutil.rmtree(lake.root / "lakehouse/_ops")


def corrupt_the_tracker(lake):
    scramble_a_data_file(folder(lake, "tracker"))


def cut_its_log_short(lake):
    harm.cut_short(harm.commits(folder(lake, "tracker"))[1])


@pytest.mark.parametrize(
    "damage",
    [
        lose_the_tracker,
        lose_one_receipt,
        lose_the_withdrawal,
        lose_all_ops_tables,
        corrupt_the_tracker,
        cut_its_log_short,
    ],
)
def test_lost_receipts_stop_the_load_and_are_put_back(loaded_once, loaded, damage):
    damage(loaded)
    before = harm.files_under(loaded.root / "lakehouse/main")
    message = loaded.run()["t_bronze"]
    assert "ops.tracker" in str(message)
    assert loaded.assay("files", "withdraw", "t", "a.csv", "--reason", "no").code == 1
    assert harm.files_under(loaded.root / "lakehouse/main") == before

    assert harm.command_in(message) == ["repair"]
    follow(loaded, message)
    assert contents(loaded) == contents(Lake(loaded_once))


@soak
def test_bronze_and_the_ops_tables_that_are_lost_together_come_back_with_their_corrections(
    loaded_once, loaded
):
    lose_all_ops_tables(loaded)
    shutil.rmtree(loaded.root / "lakehouse/main")
    assert loaded.assay(*harm.command_in(loaded.run()["t_bronze"])).code == 0
    follow(loaded, loaded.run()["t_bronze"])
    assert contents(loaded) == contents(Lake(loaded_once))


@soak
def test_with_no_copy_of_the_receipts_the_source_is_loaded_anew_once_it_is_whole(loaded):
    lose_the_tracker(loaded)
    shutil.rmtree(loaded.root / "lakehouse/_receipts")
    (loaded.root / "landing/t/a.csv").rename(loaded.root / "a.csv")
    assert harm.command_in(loaded.run()["t_bronze"])[:2] == ["run", "--rebuild"]
    message = loaded.run(rebuild=True)["t_bronze"]
    assert "no longer in the source: a.csv" in str(message)

    (loaded.root / "a.csv").rename(loaded.root / "landing/t/a.csv")
    follow(loaded, message)
    assert loaded.rows("t_bronze", "id") == table("1 / 2 / 3 / 5")
    assert loaded.rows("t_bronze_quarantine", "_source_file") == table("b.csv")
    assert loaded.run()["t_bronze"].summary == "up to date"


def test_expired_transaction_numbers_erase_no_receipt_and_load_nothing_twice(loaded_once, loaded):
    harm.expire_transactions(folder(loaded, "t_bronze"))
    harm.clean_log(folder(loaded, "t_bronze"))
    shutil.rmtree(folder(loaded, "audit"))
    loaded.land("t/d.csv", "id,amt / 6,32.00")
    loaded.build()
    assert loaded.rows("t_bronze", "id") == table("1 / 2 / 3 / 5 / 6")
    assert contents(loaded)[2][:-1] == contents(Lake(loaded_once))[2]


# Tables that follow from Bronze, and the verdict.


def verdict(lake):
    decision = certify(lake.workspace, "p").decision
    return decision.verdict.value, " ".join(finding.message for finding in decision.findings)


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("t_silver", commit(-1, harm.cut_short)),
        pytest.param("t_silver", cut_the_first_commit_between_two_lines, marks=soak),
        pytest.param("t_silver", scramble_a_data_file, marks=soak),
        pytest.param("t_silver_quarantine", commit(0, harm.empty), marks=soak),
        pytest.param("t_gold", commit(0, harm.cut_short), marks=soak),
        pytest.param("t_gold", first_data_file(harm.delete), marks=soak),
        pytest.param("t_bronze", commit(0, harm.delete), marks=soak),
    ],
)
def test_a_damaged_table_is_not_proven_until_the_rebuild_that_the_command_names(passed, name, damage):
    named = damage(folder(passed, name))
    said = passed.assay("run", "--json")
    assert (said.code, said.verdicts["p"].split()[1], named in said.err) == (1, "NOT_PROVEN", True), said.err
    said = passed.assay(*harm.command_in(said.err), "--json")
    assert said.verdicts == {"p": "T2 PASS"}, said.err
    assert passed.rows("t_gold", "total") == table("4.00")


def test_a_query_names_the_damaged_file_and_the_remedy(passed):
    named = scramble_a_data_file(folder(passed, "t_gold"))
    said = passed.assay("query", "SELECT * FROM t_gold")
    assert (said.code, named in said.err, "--rebuild" in said.err) == (1, True, True), said.err


@soak
def test_a_damaged_view_and_a_damaged_model_are_built_again(passed):
    passed.gold("v", "t_silver", {"total": "sum(amt)"}, materialization="view")
    model = {"name": "m", "stage": "silver", "sql": "SELECT id, amt FROM main.default.t_silver"}
    balances = [{"input": "main.default.t_silver", "amounts": {"amt": "amt"}}]
    passed.write("datasets/m.yaml", {"model": model | {"primary_keys": ["id"], "balances": balances}})
    passed.build()
    lake = Lake(shutil.copytree(passed.root, passed.root.parent / "again"))
    harm.cut_short(next(folder(lake, "v_gold").glob("_view/*.json")))
    harm.cut_short(harm.commits(folder(lake, "m_silver"))[0])
    for name in ("v_gold", "m_silver"):
        message = complaint(lake, name)
        assert "is corrupt or cut short" in message
        follow(lake, message)


@soak
def test_a_damaged_deletion_vector_is_named_and_voids_the_stored_measurement(passed):
    silver = passed.table("t_silver")
    name = f"delta.`{silver.location}`"
    silver.engine.sql(f"ALTER TABLE {name} SET TBLPROPERTIES ('delta.enableDeletionVectors' = 'true')")
    silver.overwrite(silver.read(silver.snapshot()).coalesce(1), silver.snapshot().stamp)
    silver.engine.sql(f"DELETE FROM {name} WHERE id = 1")
    harm.checkpoint(folder(passed, "t_silver"))
    snapshot = silver.snapshot()
    signature = snapshot.files_signature()
    assert snapshot.damaged_files() == []

    [vector] = folder(passed, "t_silver").rglob("deletion_vector_*.bin")
    vector.write_bytes(vector.read_bytes()[:-1] + b"?")
    assert snapshot.files_signature() != signature
    message = complaint(passed, "t_silver")
    assert vector.name in message
    follow(passed, message)
    assert passed.rows("t_gold", "total") == table("4.00")


@soak
def test_a_deleted_table_is_built_again_with_a_warning(passed):
    delete_the_table(folder(passed, "t_gold"))
    assert "was gone, and is built again" in passed.build()["t_gold"].warnings[0]


@pytest.mark.parametrize("has_kept_stamps", [True, False])
def test_silver_builds_after_a_checkpoint_has_cleaned_out_the_version_that_it_was_built_from(
    passed, has_kept_stamps
):
    passed.land("t/3.csv", "id,amt / 3,3.00")
    passed.run("t_bronze")
    harm.clean_log(folder(passed, "t_bronze"))
    if not has_kept_stamps:
        shutil.rmtree(folder(passed, "t_bronze") / "_assay")
    assert passed.assay("run", "--json").verdicts == {"p": "T2 PASS"}
    assert passed.rows("t_gold", "total") == table("7.00")


@pytest.mark.parametrize(
    ("name", "damage", "afterwards"),
    [
        ("audit", first_data_file(harm.cut_short), "NOT_PROVEN"),
        pytest.param("audit", commit(2, harm.cut_short), "PASS", marks=soak),
        pytest.param("audit", cut_the_checkpoint_short, "PASS", marks=soak),
        ("reconciliation", scramble_a_data_file, "PASS"),
        ("reconciliation", commit(-1, harm.cut_short), "PASS"),
        pytest.param("reconciliation", commit(1, harm.delete), "PASS", marks=soak),
        pytest.param("tracker", first_data_file(harm.delete), "PASS", marks=soak),
    ],
)
def test_a_damaged_ops_table_is_not_proven_and_a_repair_hides_no_loss(passed, name, damage, afterwards):
    named = damage(folder(passed, name))
    status = passed.assay("status")
    assert (status.code, "NOT_PROVEN" in status.out) == (1, True), status
    said = passed.assay("run", "--json")
    assert (said.code, said.verdicts["p"].split()[1], named in said.err) == (1, "NOT_PROVEN", True), said.err
    assert named in said.out

    follow(passed, said.err)
    found, findings = verdict(passed)
    assert found == afterwards, findings
    assert ("assay incident open p" in findings) is (afterwards == "NOT_PROVEN")


@soak
def test_a_deleted_reconciliation_table_is_measured_again_with_a_warning(passed):
    delete_the_table(folder(passed, "reconciliation"))
    assert "ops.reconciliation is gone" in passed.build()["t_bronze"].warnings[0]
    assert verdict(passed)[0] == "PASS"
