"""Shares the files of a large load among Spark's workers, each of which reads whole files."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from typing import Any

from medallion_assets.sources.arrival import Arrival
from medallion_assets.sources.files.plan import ReadPlan
from medallion_assets.sources.ingestion_dataset import staged
from medallion_assets.sources.reading import Reading
from medallion_assets.sources.worker_code import ship_readers
from resources.engine import Engine
from resources.locations import Location

_TASK_BYTES = 128_000_000


def read_files(
    engine: Engine, plan: ReadPlan, arrivals: Mapping[str, Arrival], folder: Location
) -> dict[str, Reading]:
    """Writes each arrival, by its delivery id, to `staged(folder, id)`."""
    ship_readers(engine)

    # Dealt out in turn from the largest down, the files make tasks of much the same size.
    largest_first = sorted(arrivals.items(), key=lambda item: -item[1].size)
    jobs = []
    for delivery, arrival in largest_first:
        assert arrival.file
        jobs.append((arrival.file, arrival.sha256, delivery, staged(folder, delivery)))
    total_size = sum(arrival.size for arrival in arrivals.values())
    task_count = min(len(jobs), max(engine.parallelism, total_size // _TASK_BYTES))

    # Nested, so that it travels by value and executors need not import this module.
    def run_tasks(batches: Iterator[Any]) -> Iterator[Any]:
        import pyarrow as pa

        from medallion_assets.sources.files.file_reader import read_file

        for batch in batches:
            for task in batch["id"].to_pylist():
                results = {}
                for file, sha256, delivery, out in jobs[task::task_count]:
                    results[delivery] = asdict(read_file(plan, file, sha256, delivery, out))
                yield pa.record_batch({"readings": [json.dumps(results)]})

    tasks = engine.spark.range(0, task_count, numPartitions=task_count)
    answers = tasks.mapInArrow(run_tasks, "readings string").toArrow()
    readings = {}
    for answer in answers["readings"].to_pylist():
        for delivery, fields in json.loads(answer).items():
            readings[delivery] = Reading(**fields)
    return readings
