"""`assay validate` refuses what Dagster would. Real Dagster is the judge, on generated cases."""

import keyword
import random
from datetime import UTC, datetime

import pytest
from dagster import AssetSpec, DagsterInvalidDefinitionError, Definitions, ScheduleDefinition
from dagster._core.definitions.utils import DISALLOWED_NAMES
from dagster._utils.schedules import schedule_execution_time_iterator
from pydantic import TypeAdapter, ValidationError

from medallion_assets.contracts import ProjectError, load_project
from medallion_assets.contracts.cron import Cron
from medallion_assets.contracts.dagster_names import Owner, ScheduleName
from medallion_assets.graph import build_definitions
from tests.lake import Lake

CRON_VALUES = (
    ("0", "5", "59", "07"),
    ("0", "6", "23"),
    ("1", "10", "28", "30", "31", "L", "LW", "l"),
    ("1", "2", "2", "4", "FEB", "dec"),
    ("0", "1", "5", "7", "SUN", "fri", "5L", "L5", "1#2", "FRI#5", "7#1", "3#4"),
)


def accepted(kind, values):
    adapter = TypeAdapter(kind)
    found = []
    for value in values:
        try:
            found.append(adapter.validate_python(value))
        except ValidationError:
            continue
    return found


def cron_field(chance, values):
    if chance.random() < 0.5:
        return "*"
    terms = []
    for _ in range(chance.choice([1, 1, 2])):
        first, last = chance.choices(values, k=2)
        step = chance.choice([1, 2, 7, 40])
        forms = [first, first, first, f"{first}-{last}", f"*/{step}", f"{first}/{step}"]
        terms.append(chance.choice([*forms, f"{first}-{last}/{step}"]))
    return ",".join(terms)


@pytest.mark.filterwarnings("ignore:Found a cron schedule with an interval greater")
def test_dagster_finds_the_next_tick_of_each_cron_that_is_accepted():
    chance = random.Random(0)
    crons = [" ".join(cron_field(chance, values) for values in CRON_VALUES) for _ in range(1500)]
    sound = accepted(Cron, crons)
    assert 300 < len(sound) < len(crons)
    start = datetime(2026, 1, 1, tzinfo=UTC).timestamp()
    for cron in sound:
        ScheduleDefinition(name="a", job_name="b", cron_schedule=cron)
        assert next(schedule_execution_time_iterator(start, cron, "UTC")).timestamp() >= start


def test_the_usual_crons_are_accepted():
    usual = [
        "0 6 L * *",
        "0 6 * * MON-FRI",
        "*/15 8-18 * * 1-5",
        "0 6 * * 1#1,1#3",
        "0 6 29 2 *",
        "0 6 1 JUL *",
    ]
    assert accepted(Cron, usual) == usual


def dagster_takes(make, values):
    found = []
    for value in values:
        try:
            make(value)
        except DagsterInvalidDefinitionError:
            continue
        found.append(value)
    return found


def test_an_email_is_accepted_exactly_if_dagster_takes_it():
    emails = [
        f"{person}@{host}.{ending}"
        for person in ("a", "a.b", "_a", ".a", "+a", "-a", "%a", "a+", "1", "é")
        for host in ("b", "b-c.d", "b_c", "-", ".", "1")
        for ending in ("x", "de", "example", "insurance", "c1", "c_d", "COM")
    ]
    taken = dagster_takes(lambda owner: Definitions(assets=[AssetSpec("a", owners=[owner])]), emails)
    assert accepted(Owner, emails) == taken
    assert 0 < len(taken) < len(emails)


def test_a_schedules_name_is_accepted_exactly_if_dagster_takes_it():
    names = sorted({*DISALLOWED_NAMES, *keyword.softkwlist, "Import", "daily", "inputs"} - {"_"})
    taken = dagster_takes(
        lambda name: ScheduleDefinition(name, job_name="b", cron_schedule="0 6 * * *"), names
    )
    assert accepted(ScheduleName, names) == taken


def source(lake, name, **contract):
    catalog, schema, table = name.split(".")
    target = {"stage": "silver", "catalog": catalog, "schema": schema, "dataset_name": table}
    contract = {"landing_path": "landing", "columns": {"n": "int"}, "primary_keys": "n"} | contract
    lake.write(f"datasets/{name}.yaml", {"contract": contract, "target": target})


def generate(lake, chance):
    """A small project whose names are made of so few parts that they often run together."""
    names = ["a.b__c.t", "a__b.c.t", "a.b_c.t", "a_b.c.t", "report.x.t", "a.b.t_silver_to_t", "a.b.t"]
    first, second = chance.sample(names, 2)
    upstream = ["x/y", "x_y", "x-y", "x.y", "in", "a/b/t_silver", "landing_a_b_t_silver", "1/2", "report/p"]
    source(lake, first, upstream_assets=chance.sample(upstream, chance.choice([0, 0, 1, 2])))
    source(lake, second)
    join = {"table": f"{second}_silver AS r", "condition": "l.n = r.n"}
    spec = {"name": "g", "catalog": "main", "schema": "default", "source_table": f"{first}_silver AS l"}
    spec |= {
        "measures": [{"name": "total", "expression": "sum(l.n)"}],
        "joins": [join] * chance.randint(0, 1),
    }
    lake.write("datasets/gold.yaml", {"semantic_spec": spec})
    lake.product(chance.choice(["p", "x__t_silver", "p_selection", "import"]), "g")
    name = chance.choice(["noon", "pipeline", "report__p", "maintain", "maintenance", "landing"])
    schedule = {"name": name, "cron": "0 6 * * *", "select": chance.choice([[], ["g_gold"]])}
    lake.write("assay.yaml", {"schedules": [schedule], "maintenance": {"cron": "0 3 * * 0"}})


def require_whole(definitions):
    """Dagster loads them, and orders each step after all its inputs."""
    Definitions.validate_loadable(definitions)
    for asset in definitions.resolve_asset_graph().assets_defs:
        if asset.is_executable:
            assert {dep.asset_key for dep in asset.get_asset_spec().deps} <= set(
                asset.keys_by_input_name.values()
            )


@pytest.mark.project
@pytest.mark.parametrize("count", [40, pytest.param(600, marks=pytest.mark.soak)])
def test_dagster_loads_each_generated_project_that_is_accepted(tmp_path, count):
    loaded = 0
    for seed in range(count):
        lake = Lake(tmp_path / str(seed))
        generate(lake, random.Random(seed))
        try:
            project = load_project(lake.root)
        except ProjectError:
            continue
        require_whole(build_definitions(project, prefix=[None, "bank"][seed % 2]))
        loaded += 1
    assert count / 4 < loaded < count


def faults(lake):
    said = lake.assay("validate")
    assert said.code == 2
    return " ".join((said.out + said.err).split())


def test_two_datasets_with_one_name_in_dagster_are_refused(lake):
    source(lake, "a.b__c.t")
    source(lake, "a__b.c.t")
    assert "a__b.c.t_silver and a.b__c.t_silver would both be a__b__c__t_silver in Dagster" in faults(lake)


def test_two_gates_with_one_id_are_refused(lake):
    source(lake, "main.default.a")
    source(lake, "main.default.a_silver_to_b")
    # Both a_silver to b_silver_to_c_bronze and a_silver_to_b_silver to c_bronze.
    for name, upstream in (("b_silver_to_c", "a"), ("c", "a_silver_to_b")):
        table = {"format": "table", "table_options": {"source_table": f"main.default.{upstream}_silver"}}
        lake.write(
            f"datasets/{name}.yaml", {"contract": table, "target": {"stage": "bronze", "dataset_name": name}}
        )
        lake.silver(f"last_{name}", name)
    join = {"table": "main.default.last_c_silver AS r", "condition": "l.n = r.n"}
    lake.gold("g", "last_b_silver_to_c_silver AS l", {"total": "sum(l.n)"}, joins=[join])
    lake.product("p", "g")
    assert "would both be a_silver_to_b_silver_to_c_bronze" in faults(lake)


@pytest.mark.parametrize(
    ("contract", "fault"),
    [
        ({"upstream_assets": "a b"}, "is not an asset key"),
        ({"upstream_assets": "main/default/t_silver"}, "is one of this project's assets"),
        ({"upstream_assets": ["x/y", "x_y"]}, "would both be x_y in Dagster"),
    ],
)
def test_an_upstream_asset_that_dagster_cannot_follow_is_refused(lake, contract, fault):
    lake.bronze("t", {"n": "int"}, **contract)
    lake.silver("t")
    assert fault in faults(lake)


def test_only_a_source_outside_the_project_has_upstream_assets(lake):
    lake.bronze("t", {"n": "int"})
    lake.silver("t", contract={"upstream_assets": "exports/t"})
    assert "contract.upstream_assets: this is for a source outside the project" in faults(lake)
