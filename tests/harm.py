"""Ways in which tests damage a table's files, and follow the remedy that a message offers."""

import json
import re
import shlex
import time

from deltalake import DeltaTable


def commits(table):
    return sorted((table / "_delta_log").glob("[0-9]*.json"))


def data_files(table):
    """Those of the latest version, the oldest first."""
    names = DeltaTable(str(table)).get_add_actions().column("path").to_pylist()
    return sorted((table / name for name in names), key=lambda file: file.stat().st_mtime_ns)


def checkpoint(table):
    DeltaTable(str(table)).create_checkpoint()
    return max((table / "_delta_log").glob("*.checkpoint.parquet"))


def delete(file):
    file.unlink()


def empty(file):
    file.write_bytes(b"")


def cut_short(file):
    file.write_bytes(file.read_bytes()[:-20])


def keep_first_line(file):
    """What is left of a commit is then valid JSON."""
    file.write_bytes(file.read_bytes().splitlines(keepends=True)[0])


def scramble(file):
    """Keeps the size and the footer, so that only a reading of the rows shows it."""
    content = file.read_bytes()
    file.write_bytes(content[:4] + b"\xff" * 40 + content[44:])


def clean_log(table):
    """As a checkpoint does once the commits before it have expired."""
    checkpoint(table)
    for commit in commits(table)[:-1]:
        commit.unlink()


def expire_transactions(table):
    DeltaTable(str(table)).alter.set_table_properties(
        {"delta.setTransactionRetentionDuration": "interval 1 second"}
    )
    for commit in commits(table):
        actions = [json.loads(line) for line in commit.read_text().splitlines()]
        for action in actions:
            if "txn" in action:
                action["txn"]["lastUpdated"] = int(time.time() - 60) * 1000
        commit.write_text("\n".join(map(json.dumps, actions)))
        commit.with_name(f".{commit.name}.crc").unlink(missing_ok=True)


def command_in(message):
    """The words after `assay` of the first command that a message offers."""
    return shlex.split(re.search(r"`assay ([^`]+)`", str(message))[1].replace("…", "test"))


def files_under(folder):
    return {file: file.read_bytes() if file.is_file() else None for file in folder.rglob("*")}
