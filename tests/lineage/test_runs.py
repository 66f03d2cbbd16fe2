"""Whole runs, from the command line and from Dagster. Every value in the data is marked."""

import shutil
import subprocess
import sys

import pytest
from dagster import AssetSelection, DagsterInstance, Definitions, define_asset_job

from medallion_assets.demo import prepare, scenario_named
from medallion_assets.graph import build_definitions
from medallion_assets.pipelines.lineage import event_sender
from tests.lake import Lake
from tests.lineage.receiver import assertions_of, columns_of, ends, influences_on, receiving
from tests.minio import SECRET, move_into_s3

pytestmark = [pytest.mark.spark, pytest.mark.project]

MONEY = "decimal(18,2)"
LOANS = "main.default.loans_silver"
RATES = "main.default.rates_bronze"
HEADER = "id,ccy,Amt,status"
# In text, in amounts and their sums, in a currency, and in a file's name.
MARKS = ("zq", "7654", "xqx")
ANY_DIGITS = ("runId", "bundleSha256", "datasetVersion", "eventTime", "evaluatedAt", "validUntil", "size")
DATASETS = ["rates_bronze", "loans_bronze", "loans_silver", "book_silver", "totals_gold", "tie_gold"]


def declare(lake):
    lake.bronze("rates", {"Code": "string", "Rate": "decimal(12,4)"}, primary_keys=["Code"])
    amount = {"type": MONEY, "currency": "ccy", "description": "What is owed."}
    columns = {"id": "string", "ccy": "string", "Amt": amount, "status": "string"}
    short_id = {"rule": "expression", "name": "short_id", "sql": "length(id) < 9"}
    lake.bronze("loans", columns, primary_keys=["id"], quality=[short_id], schema_mode="rescue")
    lake.silver(
        "loans",
        contract={"quality": [{"rule": "references", "column": "ccy", "table": RATES}]},
        state_model="latest",
        rename={"amt": "Principal"},
        derived={"Twice": "principal * 2", "thrice": "twice + amt", "one": "1"},
        filter="status <> 'W'",
    )
    model = {
        "name": "book",
        "stage": "silver",
        "sql": f"WITH l AS (SELECT * FROM {LOANS}) SELECT id, ccy, principal, twice + one AS more FROM l",
        "primary_keys": ["id"],
        "balances": [{"input": LOANS, "by": {"ccy": "ccy"}, "amounts": {"principal": "principal"}}],
    }
    lake.write("datasets/book.yaml", {"model": model})
    measures = {
        "owed": {"expression": "sum(b.principal)", "label": "Owed"},
        "euros": "sum(b.principal * rate)",
        "loans": "count(*)",
        "mean": {"ratio": ["owed", "loans"]},
    }
    lake.gold(
        "totals",
        "book_silver AS b",
        measures,
        joins=[{"table": f"{RATES} AS r", "condition": "b.ccy = r.code"}],
        dimensions=["b.ccy"],
        filters=["b.id <> ''"],
        controls=[{"name": "small", "source": "sum(least(b.principal, 8000))", "target": "sum(owed)"}],
    )
    sides = {
        "left": {"table": LOANS, "amount": "sum(twice)", "by": {"ccy": "ccy"}, "filters": ["one = 1"]},
        "right": {"table": "main.default.book_silver", "amount": "sum(principal)", "by": {"ccy": "ccy"}},
    }
    lake.write("datasets/tie.yaml", {"reconcile": {"name": "tie"} | sides})
    audiences = {"all": {}, "some": {"rows": "ccy <> ''", "hide": ["euros"]}}
    lake.product("debts", "totals", "reports/{audience}.csv", {"audiences": audiences})
    lake.edit("datasets/loans_bronze.yaml", "target:", "owner: team:lending\ntarget:")
    lake.edit("datasets/rates_bronze.yaml", "target:", "owner: rates@bank.example\ntarget:")
    lake.land("rates/zq_1.csv", "Code,Rate / XQX,1.7654")
    lake.land("loans/zq_1.csv", f"{HEADER} / zq1,XQX,7654.32,zqA / zq2,XQX,0.00,zqA / zq3,XQX,7654.11,W")


def send_to(lake, receiver):
    lake.write("assay.yaml", {"openlineage": {"url": receiver.url, "namespace": "bank"}})


def take_unmarked(receiver):
    events = receiver.take()
    assert [text for text in texts_in(events) if is_marked(text)] == []
    return events


def texts_in(value):
    """Every key and value, apart from those that may hold any digits."""
    if isinstance(value, dict):
        for key, each in value.items():
            if key not in ANY_DIGITS:
                yield from texts_in([key, each])
    elif isinstance(value, list):
        for each in value:
            yield from texts_in(each)
    else:
        yield str(value)


def is_marked(text):
    return any(mark in text.lower().replace(",", "") for mark in MARKS)


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    lake = Lake(tmp_path_factory.mktemp("lineage") / "project")
    declare(lake)
    with receiving() as receiver:
        send_to(lake, receiver)
        said = lake.assay("run", "--json")
        assert [each["status"] for each in said.json["datasets"]] == ["ok"] * 7, said.err
        assert "lineage events" not in said.err
        return lake, said, ends(take_unmarked(receiver))


@pytest.fixture
def jobs(first_run):
    return first_run[2]


@pytest.fixture
def built(first_run, tmp_path, receiver):
    """A copy of the project after its first run, with a receiver that has heard nothing yet."""
    lake = Lake(shutil.copytree(first_run[0].root, tmp_path / "project"))
    send_to(lake, receiver)
    return lake


def test_each_build_and_gate_is_a_job_of_dagsters_run(jobs):
    builds = [*DATASETS, "report.debts"]
    assert set(jobs) == {*builds, *(f"{name}.gate" for name in builds), "certificate.debts"}
    assert {event["eventType"] for event in jobs.values()} == {"COMPLETE"}
    parents = [event["run"]["facets"]["parent"] for event in jobs.values()]
    runs = {(each["job"]["namespace"], each["job"]["name"], each["run"]["runId"]) for each in parents}
    assert sorted(run[:2] for run in runs) == [("bank", "certification"), ("bank", "pipeline")]


def test_a_table_has_its_place_name_schema_version_and_size(first_run, jobs):
    lake = first_run[0]
    (source,) = jobs["loans_bronze"]["inputs"]
    (table,) = jobs["loans_bronze"]["outputs"]
    facets = table["facets"]

    assert (source["namespace"], source["name"]) == ("file", str(lake.root / "landing/loans"))
    assert (table["namespace"], table["name"]) == ("file", str(lake.folder("loans_bronze")))
    symlink = {"namespace": "bank", "name": "main.default.loans_bronze", "type": "TABLE"}
    assert facets["symlinks"]["identifiers"] == [symlink]
    assert {"name": "Amt", "type": MONEY, "description": "What is owed."} in facets["schema"]["fields"]
    assert facets["version"]["datasetVersion"] == str(lake.version("loans_bronze").version)
    assert jobs["loans_silver"]["inputs"][0]["facets"]["version"] == facets["version"]
    assert facets["ownership"]["owners"] == [{"name": "team:lending"}]
    assert "bank.example" not in str(jobs)
    written = [jobs[name]["outputs"][0]["outputFacets"]["outputStatistics"] for name in DATASETS]
    assert [each["rowCount"] for each in written] == [1, 3, 2, 2, 1, 1]
    assert written[1]["size"] == sum(
        file.stat().st_size for file in lake.folder("loans_bronze").glob("*.parquet")
    )


def test_each_kind_of_dataset_has_its_column_lineage(jobs):
    found = {name: columns_of(jobs[name]["outputs"][0]) for name in DATASETS}

    assert found["loans_bronze"] == {name: f"loans.{name}" for name in HEADER.split(",")}
    assert found["loans_silver"] == {
        **{name: f"loans_bronze.{name}" for name in ("id", "ccy", "status", "_rescued")},
        **dict.fromkeys(("Principal", "Twice", "thrice"), "loans_bronze.Amt"),
    }
    assert found["book_silver"] == {
        "id": "loans_silver.id",
        "ccy": "loans_silver.ccy",
        "principal": "loans_silver.Principal",
        "more": "loans_silver.one loans_silver.Twice",
    }
    assert found["totals_gold"] == {
        "ccy": "book_silver.ccy",
        "owed": "book_silver.principal",
        "euros": "book_silver.principal rates_bronze.Rate",
        "mean": "book_silver.principal",
    }
    assert found["tie_gold"] == {
        "ccy": "book_silver.ccy loans_silver.ccy",
        "left_amount": "loans_silver.Twice",
        "right_amount": "book_silver.principal",
        **dict.fromkeys(("difference", "is_break"), "book_silver.principal loans_silver.Twice"),
    }


def test_filters_lookups_joins_and_groups_are_indirect_lineage(jobs):
    assert influences_on(jobs["loans_silver"]["outputs"][0]) == {
        "FILTER loans_bronze.status",
        "JOIN loans_bronze.ccy",
        "JOIN rates_bronze.Code",
    }
    assert influences_on(jobs["totals_gold"]["outputs"][0]) == {
        "JOIN book_silver.ccy",
        "JOIN rates_bronze.Code",
        "FILTER book_silver.id",
        "GROUP_BY book_silver.ccy",
    }
    assert "FILTER loans_silver.one" in influences_on(jobs["tie_gold"]["outputs"][0])


def test_each_audiences_file_has_the_columns_that_it_shows(first_run, jobs):
    everything, part = jobs["report.debts"]["outputs"]
    file = first_run[0].root / "reports/some.csv"

    assert part["name"] == str(file)
    assert list(columns_of(part)) == file.read_text(encoding="utf-8-sig").splitlines()[0].split(",")
    assert columns_of(everything) == columns_of(part) | {"euros": "totals_gold.euros"}
    assert columns_of(part)["Owed"] == "totals_gold.owed"
    assert influences_on(part) == {"FILTER totals_gold.ccy"}


def test_a_gate_asserts_each_of_its_controls(first_run, jobs):
    found = assertions_of(jobs["loans_bronze.gate"])
    breaks = [each for each in assertions_of(jobs["tie_gold.gate"]).values() if not each["success"]]

    assert set(found) >= {control.check for control in first_run[0].evidence("loans_bronze").controls}
    assert (found["rule.short_id"]["status"], found["rule.short_id"]["actual"]) == ("pass", "0")
    assert {(each["description"], each["actual"], each["severity"]) for each in breaks} == {
        ("Counts: breaks.", "1", "warn")
    }


def test_a_certification_gives_its_verdict(first_run, jobs):
    decision = first_run[1].decisions["debts"]
    event = jobs["certificate.debts"]
    certificate = event["run"]["facets"]["assay_certificate"]
    found = assertions_of(event)

    assert (certificate["tier"], certificate["verdict"]) == (decision["tier"], decision["verdict"])
    assert found["debts"]["actual"] == first_run[1].verdicts["debts"]
    assert found["debts"]["success"] == (first_run[1].code == 0)
    assert set(found) == {"debts", *(gate["id"] for gate in decision["gates"])}


def test_bad_data_fails_its_gates_and_none_of_it_is_sent(built, receiver):
    rows = "zq4,XQX,97654.00,zqA / zq_too_long,XQX,7654.01,zqA / zq5,XQX,zq7654,zqA / zq6,ZQZ,7654.02,zqA"
    built.land("loans/zq_2.csv", f"{HEADER} / {rows}")
    built.land("loans/zq_3.csv", "zq7,XQX / zq8,7654")

    said = built.assay("run", "+totals_gold")

    jobs = ends(take_unmarked(receiver))
    assert is_marked(said.err)
    assert jobs["totals_gold"]["eventType"] == jobs["totals_gold.gate"]["eventType"] == "FAIL"
    assert "A gate refused" in jobs["totals_gold"]["run"]["facets"]["errorMessage"]["message"]
    assert "version" not in jobs["totals_gold.gate"]["inputs"][0]["facets"]
    assert assertions_of(jobs["totals_gold.gate"])["control.small"]["status"] == "fail"
    assert assertions_of(jobs["loans_bronze.gate"])["structure.quarantine"]["actual"] == "2"
    assert not assertions_of(jobs["certificate.debts"])["debts"]["success"]
    (bronze,) = jobs["loans_bronze"]["outputs"]
    assert bronze["outputFacets"]["outputStatistics"]["rowCount"] == 2
    assert bronze["facets"]["dataQualityMetrics"]["rowCount"] == 5


def test_an_error_that_quotes_a_row_is_sent_only_by_its_kind(built, receiver):
    built.edit("datasets/book.yaml", "twice + one", "CAST(id AS INT)")

    said = built.assay("run", "book_silver")

    assert "zq" in said.err
    assert ends(take_unmarked(receiver))["book_silver"]["eventType"] == "FAIL"


def test_a_hanging_receiver_costs_one_warning_and_the_next_run_catches_up(built, receiver, monkeypatch):
    monkeypatch.setattr(event_sender, "PATIENCE_SECONDS", 1)
    receiver.delay = 600
    during = built.assay("run", "+loans_silver", "--json")
    assert during.err.count("Some lineage events were not sent") == len(receiver.requests) == 1

    receiver.delay = 0
    after = built.assay("run", "+loans_silver", "--json")
    assert (during.code, during.verdicts) == (after.code, after.verdicts)
    (silver,) = ends(receiver.take())["loans_silver"]["outputs"]
    assert columns_of(silver)["Principal"] == "loans_bronze.Amt"
    assert silver["outputFacets"]["outputStatistics"]["rowCount"] == 0

    built.assay("run", "+loans_silver")
    assert set(ends(receiver.take())) == {"certificate.debts"}


def test_a_run_of_dagsters_sends_what_is_new_and_logs_a_warning(built, receiver):
    definitions = build_definitions(built.root)
    job = definitions.resolve_job_def("pipeline")
    rates = [key for key in job.asset_layer.executable_asset_keys if key.path[-1] == "rates_bronze"]

    def run(instance):
        run_id = job.execute_in_process(instance=instance, asset_selection=rates).run_id
        return run_id, [
            entry for entry in instance.all_logs(run_id) if "lineage events" in entry.user_message
        ]

    with DagsterInstance.ephemeral() as instance:
        receiver.status = 503
        (warning,) = run(instance)[1]
        assert "answered 503" in warning.user_message

        receiver.status = 200
        run_id, warnings = run(instance)
        assert warnings == []
        assert ends(receiver.take())["rates_bronze"]["run"]["facets"]["parent"]["run"]["runId"] == run_id

        run(instance)
        assert receiver.take() == []

        shutil.rmtree(built.root / ".assay/lineage")
        run(instance)
        assert set(ends(receiver.take())) == {"rates_bronze", "rates_bronze.gate"}

        checks = define_asset_job("checks", AssetSelection.checks_for_assets(*rates))
        merged = Definitions.merge(definitions, Definitions(jobs=[checks]))
        merged.resolve_job_def("checks").execute_in_process(instance=instance)
        assert set(ends(receiver.take())) == {"rates_bronze.gate"}


def test_plans_and_questions_send_nothing(built, receiver, tmp_path):
    in_use = Lake(shutil.copytree(built.root, tmp_path / "in_use"))
    built.edit("datasets/totals_gold.yaml", "count(*)", "count(*) + 1")

    assert "figures move" in built.assay("plan", "--against", in_use.root).out
    for command in ("status", "validate", "explain debts", "doctor", "certify --as-of 2100-01-01"):
        assert in_use.assay(*command.split()).code in (0, 1)
    assert receiver.requests == []


@pytest.mark.soak
@pytest.mark.parametrize("scenario", ["healthy", "month-end"])
def test_each_table_and_report_of_a_demo_has_column_lineage(tmp_path, receiver, scenario):
    lake = Lake(prepare(tmp_path / "demo", scenario_named(scenario)).root)
    settings = lake.root / "assay.yaml"
    settings.write_text(f"{settings.read_text()}\nopenlineage: {{url: '{receiver.url}'}}\n")

    said = lake.assay("run", "--json")

    jobs = ends(receiver.take())
    assert (said.code, "lineage events" in said.err) == (0, False)
    for each in said.json["datasets"]:
        event = jobs[each["dataset"]]
        has_static_rows = not event["inputs"]
        assert event["outputs"]
        assert has_static_rows or all(columns_of(output) for output in event["outputs"])


@pytest.mark.soak
def test_copies_views_and_python_and_external_models_have_the_lineage_that_is_known(built, receiver):
    copied = {"format": "table", "landing_path": None, "table_options": {"source_table": "other/rates"}}
    shutil.copytree(built.folder("rates_bronze"), built.root / "other/rates")
    built.bronze(
        "copy", {"Code": "string", "price": {"type": "decimal(12,4)", "aliases": ["Rate"]}}, **copied
    )
    built.gold("seen", "book_silver AS b", {"owed": "sum(principal)"}, materialization="view")
    balanced = {"balances": [{"input": LOANS, "amounts": {"principal": "principal"}}], "stage": "silver"}
    built.write(
        "models/own.py", f"def build(spark, inputs):\n    return inputs[{LOANS!r}].select('id', 'principal')"
    )
    built.write("datasets/own.yaml", {"model": {"name": "own", "python": "models/own.py:build"} | balanced})
    shutil.copytree(built.folder("book_silver"), built.root / "other/book")
    built.write("datasets/theirs.yaml", {"model": {"name": "theirs", "external": "other/book"} | balanced})
    names = ("copy_bronze", "seen_gold", "own_silver", "theirs_silver")

    said = built.assay("run", *names)

    jobs = ends(take_unmarked(receiver))
    assert "lineage events" not in said.err
    assert [columns_of(jobs[name]["outputs"][0]) for name in names] == [
        {"Code": "rates.Code"},
        {"owed": "book_silver.principal"},
        {"principal": "loans_silver.Principal"},
        {"principal": "loans_silver.Principal"},
    ], said.err


@pytest.mark.soak
@pytest.mark.process
def test_a_project_in_s3_is_named_by_bucket_and_key(lake, bucket, receiver):
    declare(lake)
    send_to(lake, receiver)
    move_into_s3(lake.root, bucket)

    words = [sys.executable, "-m", "medallion_assets.cli", "run", "-C", lake.root]
    said = subprocess.run(words, capture_output=True, text=True, timeout=600)

    events = receiver.take()
    jobs = ends(events)
    assert "lineage events" not in said.stderr
    assert {event["eventType"] for event in jobs.values()} == {"COMPLETE"}, said.stderr
    assert {each["namespace"] for event in events for each in event["inputs"] + event["outputs"]} == {bucket}
    assert jobs["loans_bronze"]["inputs"][0]["name"] == "landing/loans"
    assert jobs["loans_silver"]["outputs"][0]["outputFacets"]["outputStatistics"]["rowCount"] == 2
    assert columns_of(jobs["report.debts"]["outputs"][0])["Owed"] == "totals_gold.owed"
    assert SECRET not in str(events)
