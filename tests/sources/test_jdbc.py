"""The format `jdbc`, on a real PostgreSQL."""

import shutil

import pytest

from medallion_assets.drafting.database_draft import draft_database
from medallion_assets.lakehouse.deliveries import TrackerState
from resources.errors import DataError, UnavailableError, UsageError
from resources.jars import postgresql_jar
from tests.lake import assay, table
from tests.postgres import PASSWORD, USER, running_postgres
from tests.processes import free_port

pytestmark = pytest.mark.spark
VARIABLE = "LEDGER_PASSWORD"
COLUMNS = {"id": "int", "amount": "decimal(18,2)"}


@pytest.fixture(scope="module")
def postgres():
    with running_postgres() as server:
        yield server


@pytest.fixture(autouse=True)
def password(monkeypatch):
    monkeypatch.setenv(VARIABLE, PASSWORD)


def declare(lake, postgres, name, columns, contract=None, **options):
    options = {"url": postgres.url, "user": USER, "password_env": VARIABLE} | options
    source = {"source_id": name, "format": "jdbc", "jdbc_options": options, "columns": columns}
    document = {"contract": source | (contract or {}), "target": {"stage": "bronze"}}
    lake.write(f"datasets/{name}_bronze.yaml", document)


def live(lake, name):
    workspace = lake.workspace
    return TrackerState.of(workspace, workspace.project.dataset(f"{name}_bronze")).live


def live_rows(lake, name, columns):
    ids = {delivery.id for delivery in live(lake, name)}
    return [row[:-1] for row in lake.rows(f"{name}_bronze", f"{columns} _delivery_id") if row[-1] in ids]


def load(lake, name):
    return lake.run(f"{name}_bronze")[f"{name}_bronze"]


def how_read(lake, name):
    return live(lake, name)[-1].receipts[0].dialect["read"]


def files_with(text, lake):
    return [file for file in lake.root.rglob("*") if file.is_file() and text.encode() in file.read_bytes()]


def test_a_drafted_table_loads_whole_and_is_rejected_where_it_misses_the_databases_sum(
    lake, postgres, monkeypatch
):
    postgres.sql("""
        CREATE TABLE "Open Items" (id int PRIMARY KEY, "Net ""EUR"" .x" numeric, booked timestamp,
            paid timestamptz, due date, tags int[]);
        INSERT INTO "Open Items" VALUES
            (1, 10.5, '2026-07-01 12:00', '2026-07-01 12:00+02', '0001-01-01', '{1}'),
            (2, -0.25, NULL, NULL, '9999-12-31', NULL)""")
    name = "open_items"
    source = ("--jdbc", postgres.url, "--table", 'public."Open Items"')
    assert assay("init", lake.root, *source, "--user", USER, "--password-env", VARIABLE).code == 0
    assert "primary_keys: [id]" in (lake.root / "datasets/open_items.yaml").read_text()
    lake.edit("datasets/open_items.yaml", "timezone: UTC", "timezone: Europe/Prague")

    said = lake.assay("run")
    assert said.code == 0, said.err
    assert lake.rows("open_items_silver", "id net_eur_x booked paid due") == table(
        "1,10.500000000000000000,2026-07-01 10:00:00+00:00,2026-07-01 10:00:00+00:00,0001-01-01 / "
        "2,-0.250000000000000000,,,9999-12-31"
    )
    version = lake.version("open_items_bronze")
    load(lake, name)
    assert lake.version("open_items_bronze") == version

    # Spark keeps 18 places, and would round this to nothing.
    postgres.sql('INSERT INTO "Open Items" VALUES (3, 0.0000000000000000001)')
    (problem,) = load(lake, name).problems
    assert "'10.2500000000000000001', but the rows that came give '10.25" in problem
    assert "movement.inventory" in lake.failures("open_items_bronze")
    postgres.sql('DELETE FROM "Open Items" WHERE id = 3')
    assert load(lake, name).problems == []
    assert live_rows(lake, name, "id") == table("1 / 2")

    monkeypatch.setenv(VARIABLE, "wr0ng-Xk4!pw")
    refused = lake.assay("run", "open_items_bronze")
    assert refused.code == 3
    assert "password authentication failed" in refused.err
    assert "Traceback" not in refused.err
    audit = str(lake.workspace.ops.audit.of("main.banking.open_items_bronze"))
    for secret in (PASSWORD, "wr0ng-Xk4!pw"):
        assert secret not in said.out + said.err + refused.out + refused.err + audit
        assert files_with(secret, lake) == []


def test_a_cursor_with_no_keys_loads_each_row_once_however_late_it_comes(lake, postgres):
    postgres.sql("""CREATE TABLE entries (id int, amount numeric(18,3));
        INSERT INTO entries VALUES (1, 1), (5, 5), (NULL, 7), (2, 0.001)""")
    declare(lake, postgres, "entries", COLUMNS, table="entries", cursor="ID")
    load(lake, "entries")
    postgres.sql("INSERT INTO entries VALUES (6, 6)")
    assert load(lake, "entries").summary == "1 delivery, 1 row loaded"
    assert how_read(lake, "entries") == "past the mark"

    # A twin of the row at the mark, a late commit, another NULL, and a new row.
    postgres.sql("INSERT INTO entries VALUES (6, 6), (3, 3), (NULL, 7), (8, 8)")
    assert load(lake, "entries").summary == "1 delivery, 4 rows loaded"
    everything = table("1,1.00 / 3,3.00 / 5,5.00 / 6,6.00 / 6,6.00 / 8,8.00 / ,7.00 / ,7.00")
    assert live_rows(lake, "entries", "id amount") == everything
    assert len(lake.rows("entries_bronze_quarantine", "_raw")) == 1

    assert lake.assay("files", "withdraw", "entries_bronze", "database-2", "--reason", "A test").code == 0
    assert load(lake, "entries").summary == "1 delivery, 1 row loaded"
    assert live_rows(lake, "entries", "id amount") == everything

    postgres.sql("UPDATE entries SET amount = 50 WHERE id = 5")
    (problem,) = load(lake, "entries").problems
    assert "assay files replace main.default.entries_bronze database-1" in problem
    replaced = lake.assay("files", "replace", "entries_bronze", "database-1", "--reason", "Corrected")
    assert replaced.code == 0, replaced.err
    assert lake.build()["entries_bronze"].problems == []
    assert live_rows(lake, "entries", "id amount") == table(
        "1,1.00 / 3,3.00 / 5,50.00 / 6,6.00 / 6,6.00 / 8,8.00 / ,7.00 / ,7.00"
    )

    declare(lake, postgres, "entries", COLUMNS, table="entries")
    assert "a whole read would double them" in str(load(lake, "entries"))


def test_a_cursor_with_keys_follows_updates_and_says_what_was_deleted(lake, postgres):
    postgres.sql("""CREATE TABLE accounts (id int, amount numeric(18,2), state text, changed timestamptz);
        INSERT INTO accounts VALUES
            (1, 10, 'open', '2026-01-01Z'), (2, 20, 'open', '2026-01-02 10:00:00.000001Z')""")
    columns = COLUMNS | {"state": "string", "changed": "timestamp"}
    query = "SELECT * FROM accounts -- All of them.\n;"
    declare(lake, postgres, "accounts", columns, {"primary_keys": ["id"]}, query=query, cursor="changed")
    lake.silver("accounts", state_model="latest")
    load(lake, "accounts")
    postgres.sql("UPDATE accounts SET amount = 11, changed = '2026-01-03Z' WHERE id = 1")
    assert load(lake, "accounts").summary == "1 delivery, 1 row loaded"
    assert how_read(lake, "accounts") == "past the mark"

    # No figure changes, and nor does the cursor.
    for state in ("frozen", "open"):
        postgres.sql(f"UPDATE accounts SET state = '{state}' WHERE id = 1")
        assert load(lake, "accounts").summary == "1 delivery, 1 row loaded"

    # A late row takes the place of a deleted one in the count, and in the sum of the amounts.
    postgres.sql(
        "DELETE FROM accounts WHERE id = 2; INSERT INTO accounts VALUES (3, 20, 'late', '2026-01-01Z')"
    )
    (warning,) = lake.build()["accounts_bronze"].warnings
    assert "1 key that was loaded is no longer in the database" in warning
    assert lake.rows("accounts_silver", "id amount state") == table(
        "1,11.00,open / 2,20.00,open / 3,20.00,late"
    )

    version = lake.version("accounts_bronze")
    load(lake, "accounts")
    assert lake.version("accounts_bronze") == version


def test_a_source_that_cannot_be_read_gives_its_place_and_a_remedy_and_loads_nothing(lake, postgres):
    postgres.sql("CREATE TABLE one (id int, note text); INSERT INTO one VALUES (1, 'a'); CREATE SEQUENCE n")
    shutil.copy(postgresql_jar(), lake.write("my drivers/own.jar", ""))
    closed = f"jdbc:postgresql://127.0.0.1:{free_port()}/postgres"
    cases = {
        "down": ({"table": "one", "url": closed}, UnavailableError, "refused"),
        "unset": ({"table": "one", "password_env": "NOT_SET"}, UnavailableError, "NOT_SET is not set"),
        "no_class": ({"table": "one", "driver": "a.Driver"}, UnavailableError, "a.Driver was not found"),
        "no_jar": ({"table": "one", "jar": "a.jar"}, UnavailableError, "jar does not exist"),
        "no_table": ({"table": "two", "jar": "my drivers/own.jar"}, DataError, '"two" does not exist'),
        "syntax": ({"query": "SELEC 1"}, DataError, "syntax error"),
        "raises": ({"query": "SELECT 1 / (id - 1) AS id FROM one"}, DataError, "division by zero"),
        "writes": ({"query": "SELECT nextval('n') AS id"}, DataError, "read-only"),
        "endless": ({"query": "SELECT timestamp 'infinity' AS at"}, DataError, "such as infinity"),
        "no_cursor": ({"table": "one", "cursor": "idd"}, DataError, "no column 'idd'"),
        "text_cursor": ({"table": "one", "cursor": "note"}, DataError, "can't be a cursor"),
    }
    for name, (options, _, _) in cases.items():
        declare(lake, postgres, name, {}, **options)
    declare(lake, postgres, "for_ever", {}, query="SELECT 1 AS id, date 'infinity' AS until")
    declare(lake, postgres, "unsteady", {}, query="SELECT CAST(random() * 1e15 AS bigint) AS id")
    outcomes = lake.run()
    assert "The column until holds infinity" in outcomes["for_ever_bronze"].problems[0]
    assert "The database gives sum(id) as" in outcomes["unsteady_bronze"].problems[0]
    for name, (_, kind, words) in cases.items():
        error = outcomes[f"{name}_bronze"]
        assert isinstance(error, kind), name
        assert error.cause.startswith(f"datasets/{name}_bronze.yaml:")
        assert words in str(error)
        assert error.remedy
        assert lake.table(f"{name}_bronze").snapshot() is None


def test_a_draft_refuses_a_password_in_its_url_and_does_not_repeat_it():
    with pytest.raises(UsageError, match="--jdbc: it holds a password") as refused:
        draft_database(f"jdbc:postgresql://127.0.0.1/bank?password={PASSWORD}", "accounts")
    assert PASSWORD not in str(refused.value)
