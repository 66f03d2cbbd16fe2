"""An incremental model computes only the groups that changed, and equals its rebuild."""

import random
from collections import defaultdict
from decimal import Decimal

import pytest

from medallion_assets.lakehouse.inputs import Inputs
from medallion_assets.semantics.python_results import PythonResults
from tests.lake import table, texts
from tests.loan_book import MONEY, write_model

pytestmark = pytest.mark.spark

PAID = "main.default.paid_silver"
FEES = "main.default.fees_silver"
DAILY = {
    "name": "daily",
    "stage": "silver",
    "sql": f"""SELECT day, account, sum(amount) AS amount, sum(amount * fee) AS fee,
            rank() OVER (PARTITION BY day ORDER BY sum(amount) DESC) AS place
        FROM {PAID} CROSS JOIN {FEES} GROUP BY day, account""",
    "balances": [{"input": PAID, "by": ["day"], "amounts": ["amount"], "rows": False}],
    "lookups": [FEES],
    "incremental_by": ["day"],
}
COLUMNS = "day account amount fee place"
RUNNING = f"""\
def build(spark, inputs):
    total = "sum(amount) OVER (PARTITION BY account ORDER BY day) AS total"
    return inputs["{PAID}"].selectExpr("day", "account", "amount", total)
"""


@pytest.fixture
def feed(lake):
    lake.bronze(
        "paid",
        {"day": "date", "account": "string", "amount": MONEY},
        changed_file="replace",
        allow_empty=True,
    )
    lake.silver("paid", overlap="keep")
    lake.bronze("fees", {"fee": "int"}, changed_file="replace")
    lake.silver("fees")
    lake.land("fees/fee.csv", "fee / 2")
    return lake


def deliver(lake, name, rows):
    lake.land(f"paid/{name}", " / ".join(["day,account,amount", *(",".join(map(str, row)) for row in rows)]))


def worked_out(deliveries, fee=2):
    sums = defaultdict(Decimal)
    for rows in deliveries.values():
        for day, account, amount in rows:
            sums[day or None, account] += amount
    return texts(
        (
            day,
            account,
            amount,
            amount * fee,
            1 + sum(d == day and other > amount for (d, _), other in sums.items()),
        )
        for (day, account), amount in sums.items()
    )


@pytest.mark.parametrize(
    ("seed", "steps"), [(1, 3), *(pytest.param(seed, 15, marks=pytest.mark.soak) for seed in (2, 3))]
)
def test_it_equals_its_rebuild_after_late_replaced_and_withdrawn_deliveries(feed, seed, steps):
    chance = random.Random(seed)
    days = ["", *(f"2026-01-0{day}" for day in range(1, 6))]

    def some_rows(count):
        return [
            (chance.choice(days), chance.choice("xyz"), Decimal(chance.randrange(-9999, 9999)).scaleb(-2))
            for _ in range(count)
        ]

    deliveries = {"first.csv": some_rows(12)}
    deliver(feed, "first.csv", deliveries["first.csv"])
    write_model(feed, DAILY)
    feed.build()
    for step in range(steps):
        before = {name: list(rows) for name, rows in deliveries.items()}
        action = (
            ["late", "replace", "withdraw"][step % 3]
            if step < 3
            else chance.choice(["late", "replace", "withdraw"])
        )
        name = (
            f"late_{step}.csv"
            if action == "late" or len(deliveries) < 2
            else chance.choice(sorted(deliveries))
        )
        if action == "withdraw" and name in deliveries:
            assert feed.assay("files", "withdraw", "paid", name, "--reason", "sent in error").code == 0
            del deliveries[name]
        else:
            deliveries[name] = some_rows(2)
            deliver(feed, name, deliveries[name])
        summary = feed.build("paid+")["daily_silver"].summary
        assert feed.rows("daily_silver", COLUMNS) == worked_out(deliveries), (step, action)
        touched = {row[0] for version in (before, deliveries) for row in version.get(name, ())}
        assert summary.startswith(f"{len(touched)} group"), (step, action)

    incremental = feed.rows("daily_silver", COLUMNS)
    by_delta = feed.workspace.engine.spark.read.format("delta").load(str(feed.folder("daily_silver")))
    assert texts(by_delta.collect()) == incremental
    assert feed.build("daily_silver", rebuild=True)["daily_silver"].summary == "audited and published"
    assert feed.rows("daily_silver", COLUMNS) == incremental


def test_a_new_group_leaves_the_files_alone_and_a_changed_lookup_or_a_damaged_table_computes_all(feed):
    deliveries = {f"{day}.csv": [(f"2026-01-0{day}", "x", Decimal("1.50"))] for day in (1, 2, 3)}
    write_model(feed, DAILY)
    deliver(feed, "1.csv", deliveries["1.csv"])
    feed.build()
    files = set(feed.table("daily_silver").snapshot().files)
    deliver(feed, "2.csv", deliveries["2.csv"])
    feed.build()
    assert files < set(feed.table("daily_silver").snapshot().files)

    feed.tamper("daily_silver", lambda rows: rows[0].update(fee=Decimal(9)))
    deliver(feed, "3.csv", deliveries["3.csv"])
    assert feed.build()["daily_silver"].summary == "audited and published"
    assert feed.rows("daily_silver", COLUMNS) == worked_out(deliveries)

    feed.land("fees/fee.csv", "fee / 3")
    assert feed.build()["daily_silver"].summary == "audited and published"
    assert feed.rows("daily_silver", COLUMNS) == worked_out(deliveries, fee=3)


PYTHON_STEPS = {
    "paid.where('amount > 0').withColumn('x', F.lit(1)).orderBy('amount')": None,
    "paid.unionAll(paid).join(F.broadcast(fees.groupBy().agg(F.max('fee').alias('fee'))), how='cross')": None,
    "paid.groupBy('day', 'account').agg(F.sum('amount').alias('amount'))": None,
    "paid.withColumn('x', F.rank().over(W.partitionBy('account', 'day').orderBy('amount')))": None,
    "paid.join(paid.groupBy('day').agg(F.sum('amount').alias('x')), 'day', 'full')": None,
    "paid.withColumn('day', F.last_day('day'))": None,
    "paid.withColumn('x', F.sum('amount').over(W.partitionBy('account').orderBy('day')))": "Window",
    "paid.groupBy('account').agg(F.max('day').alias('day'))": "Aggregate",
    "paid.rollup('day').agg(F.sum('amount').alias('amount'))": "Expand",
    "paid.join(paid.select('account'), 'account')": "Join",
    "fees.join(paid, fees.fee == paid.amount, 'left')": "Join",
    "paid.join(paid.select(F.date_add('day', 1).alias('day')), 'day')": "a calculation of day",
    "paid.dropDuplicates(['account'])": "Deduplicate",
    "paid.orderBy('amount').limit(3)": "Limit",
    "paid.withColumn('x', paid.select(F.sum('amount')).scalar())": "Project",
    "paid.withColumn('x', F.lit(paid.count()))": "count()",
    "paid.withColumn('x', F.lit(paid.agg(F.max('day')).collect()[0][0]))": "collect()",
}


def test_a_python_model_is_incremental_only_where_its_plan_keeps_the_groups_apart(feed):
    deliver(feed, "1.csv", [("2026-01-01", "x", 1)])
    feed.build()
    write_model(feed, DAILY, sql=None, python="m.py:build")
    wrong = {}
    for step, place in PYTHON_STEPS.items():
        feed.write(
            "m.py",
            f"""\
            from pyspark.sql import Window as W, functions as F
            def build(spark, inputs):
                paid, fees = inputs["{PAID}"], inputs["{FEES}"]
                return {step}
            """,
        )
        workspace = feed.workspace
        model = workspace.project.dataset("daily_silver")
        found = PythonResults(model, Inputs.latest(workspace, model.inputs)).mixing()
        if (found is None) != (place is None) or (place or "") not in (found or ""):
            wrong[step] = found
    assert wrong == {}


def test_a_running_balance_that_is_wrongly_called_incremental_is_computed_whole(feed):
    base = DAILY | {"lookups": None, "balances": [{"input": PAID, "by": ["day"], "amounts": ["amount"]}]}
    running = "sum(amount) OVER (PARTITION BY account ORDER BY day) AS total"
    write_model(feed, base, name="in_sql", sql=f"SELECT day, account, amount, {running} FROM {PAID}")
    write_model(feed, base, name="in_python", sql=None, python="running.py:build")
    write_model(feed, base, name="by_day", sql=None, python="by_day.py:build")
    feed.write("running.py", RUNNING)
    feed.write("by_day.py", RUNNING.replace("BY account", "BY day"))
    deliver(feed, "1.csv", [("2026-01-01", "x", 1), ("2026-01-02", "y", 2), ("2026-01-04", "x", 4)])
    feed.build()
    deliver(feed, "2.csv", [("2026-01-01", "x", 10)])
    outcomes = feed.build()
    for name in ("in_sql_silver", "in_python_silver"):
        assert outcomes[name].warnings[0].startswith("incremental_by: ")
        assert feed.rows(name, "amount total") == table("1.00,11.00 / 10.00,11.00 / 2.00,2.00 / 4.00,15.00")
    assert outcomes["by_day_silver"].summary.startswith("1 group computed")
    assert feed.rows("by_day_silver", "amount total") == table(
        "1.00,11.00 / 10.00,11.00 / 2.00,2.00 / 4.00,4.00"
    )
