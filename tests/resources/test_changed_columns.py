"""A table keeps its id when its columns change, whichever writer makes the commit."""

import pytest

from resources.repository.spark_writer import identifier
from resources.repository.stamps import Stamp
from tests.lake import delta_table

pytestmark = pytest.mark.spark
LOCAL_TIME = "TIMESTAMP_NTZ '2026-01-31 12:00:00'"


def by_deltas_reader(table):
    rows = table.engine.spark.read.format("delta").load(table.engine.address(table.location))
    return sorted((row.asDict() for row in rows.selectExpr("to_json(struct(*)) AS row").collect()), key=repr)


@pytest.mark.parametrize("store", ["disk", "S3"])
def test_gold_keeps_its_id_through_new_columns_new_types_and_another_tools_change_feed(
    store, tmp_path, request
):
    table = delta_table(tmp_path if store == "disk" else f"{request.getfixturevalue('bucket')}/t")
    ids = set()

    def publish(columns):
        table.replace(table.engine.sql(f"SELECT {columns}"), Stamp("run", columns), {"assay.made": columns})
        snapshot = table.snapshot()
        assert (snapshot.stamp.definition, snapshot.properties["assay.made"]) == (columns, columns)
        ids.add(snapshot.pin.id)

    publish("1 AS a")
    publish(f"'text' AS a, {LOCAL_TIME} AS b")
    assert by_deltas_reader(table) == [{"row": '{"a":"text","b":"2026-01-31T12:00:00.000"}'}]

    name = identifier(table.engine, table.location)
    table.engine.sql(f"ALTER TABLE {name} SET TBLPROPERTIES (delta.enableChangeDataFeed = true)")
    with (table.location.parent / "lock").lock():
        publish("3 AS c")

    assert by_deltas_reader(table) == [{"row": '{"c":3}'}]
    assert (len(ids), table.snapshot().properties["delta.enableChangeDataFeed"]) == (1, "true")


def test_an_append_adds_its_new_columns_and_leaves_out_those_that_it_lacks(tmp_path):
    table = delta_table(tmp_path)

    for columns in ("1 AS a, 'x' AS b", f"{LOCAL_TIME} AS c, 2 AS a"):
        table.append(table.engine.sql(f"SELECT {columns}"), Stamp("run", "definition"))

    assert table.snapshot().columns == {"a": "int", "b": "string", "c": "timestamp_ntz"}
    assert by_deltas_reader(table) == [
        {"row": '{"a":1,"b":"x"}'},
        {"row": '{"a":2,"c":"2026-01-31T12:00:00.000"}'},
    ]
