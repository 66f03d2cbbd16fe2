"""Makes a command's many small writes to Dagster's SQLite files cheap."""

import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager

from sqlalchemy import Engine, event


@contextmanager
def cheap_history_writes() -> Iterator[None]:
    """Dagster connects anew for each event, and SQLite flushes and folds its log as the last one closes.

    In the block, each file keeps one more connection, and is flushed at the end. A power cut can then cost
    the last events of a run, but can't damage the file. It holds no decision and no receipt.
    """
    kept_open: set[str] = set()

    def on_connect(connection: object, record: object) -> None:
        if not isinstance(connection, sqlite3.Connection):
            return
        if connection.execute("PRAGMA journal_mode").fetchall() != [("wal",)]:
            return
        connection.execute("PRAGMA synchronous = NORMAL")
        file = connection.execute("PRAGMA database_list").fetchall()[0][2]
        if file not in kept_open:
            kept_open.add(file)
            idle = connections.enter_context(closing(sqlite3.connect(file, check_same_thread=False)))
            idle.execute("PRAGMA schema_version").fetchall()  # It opens the file only at its first read.

    with ExitStack() as connections:
        event.listen(Engine, "connect", on_connect)
        connections.callback(event.remove, Engine, "connect", on_connect)
        yield
