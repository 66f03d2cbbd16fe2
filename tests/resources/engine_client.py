"""A process with a seat in a project's engine, which a test steers: one Python expression a line."""

import json
import signal
import sys
from pathlib import Path

from medallion_assets.cli.console import open_workspace
from medallion_assets.lakehouse.warm_spark import warm_engine  # noqa: F401

# A shell's background job ignores Ctrl-C, and the tests may be one.
signal.signal(signal.SIGINT, signal.default_int_handler)
workspace = open_workspace(Path(sys.argv[1]))


def sql(query):
    return [list(row) for row in workspace.engine.sql(query).collect()]


def write_slowly(name, seconds):
    """Has the JVM write and commit, under the table's lock. The one task takes this long."""
    query = f"SELECT 7 AS n FROM range(1) WHERE reflect('java.lang.Thread', 'sleep', id + {seconds}000) <> ''"
    with workspace.storage.lock(name):
        table = workspace.location(workspace.project.dataset(name))
        workspace.engine.sql(query).write.format("delta").save(str(table))


for line in sys.stdin:
    print(json.dumps(eval(line), default=str), flush=True)
