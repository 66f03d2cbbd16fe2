"""A first load wholly in S3, beside the plain script on the same store: MinIO, on loopback."""

import json
import os
import shutil
from collections.abc import Callable
from pathlib import Path
from unittest import mock

from benchmarks import data, in_turns, read_table
from tests.minio import move_into_s3, running_minio

Timer = Callable[..., tuple[float, str]]


def compare(work: Path, rows: int, timed: Timer) -> list[float]:
    """The seconds of Assay and of the plain script. Each turn has a bucket of its own."""
    with running_minio() as store, mock.patch.dict(os.environ, store.variables()):
        buckets = []

        def own() -> float:
            root = work / "assay"
            shutil.rmtree(root, ignore_errors=True)
            data.write(data.project(root) / "0000.csv", range(rows), rows)
            buckets.append(store.new_bucket())
            move_into_s3(root, buckets[-1])
            timed("-m", "medallion_assets.cli", "register", "-C", root)
            seconds, said = timed("-m", "medallion_assets.cli", "run", "-C", root, "--json")
            assert [each["verdict"] for each in json.loads(said)["decisions"]] == ["PASS"]
            return seconds

        def plain() -> float:
            bucket = buckets[-1]
            seconds, _ = timed("-m", "benchmarks.plain", f"{bucket}/landing/accounts", f"{bucket}/plain")
            assert _outcome(f"{bucket}/plain/") == _outcome(f"{bucket}/lakehouse/main/default/accounts_")
            return seconds

        return in_turns(3, own, plain)


def _outcome(start: str) -> tuple[int, list[str]]:
    return read_table(f"{start}silver").rows, sorted(
        map(repr, read_table(f"{start}gold").arrow().to_pylist())
    )
