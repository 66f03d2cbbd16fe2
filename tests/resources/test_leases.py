"""Writers that share only a real S3 store. Each thread is a host, with a gateway of its own where needed."""

import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pyarrow as pa
import pytest

from resources.engine import Engine
from resources.errors import AssayError, DataError, UnavailableError
from resources.locations import Location, StoreOptions
from resources.locations.leases import LeaseLostError
from resources.locations.s3_client import S3Client
from resources.repository.delta import DeltaRepository
from resources.repository.file_changes import FileChanges
from resources.repository.stamps import Stamp
from resources.spark import SparkOptions
from tests.minio import AFTER, BEFORE, gateway_to

pytestmark = pytest.mark.process


class Host:
    def __init__(self, bucket, endpoint=None, seconds=1):
        options = StoreOptions({"endpoint_url": endpoint} if endpoint else {}, seconds)
        self.root = Location.of(bucket, options)
        self.lock = (self.root / "_locks/t.lock").lock
        self.table = DeltaRepository(self.root / "a #1? 50%/t", Engine(SparkOptions()))

    def append(self, value):
        self.table.append_arrow(pa.table({"value": [value]}))

    def empty(self):
        """By a commit that Assay writes itself, and not deltalake."""
        before = self.table.snapshot()
        self.table._files_of(before).commit(FileChanges((), before.files), Stamp("run", "definition"))

    @property
    def values(self):
        snapshot = self.table.snapshot()
        return sorted(snapshot.arrow()["value"].to_pylist()) if snapshot else []


@contextmanager
def paused(minio, bucket, work, at):
    """A host stands still from its first request that `at` picks until the block ends, and then goes on."""
    has_stopped, goes_on = threading.Event(), threading.Event()

    def stand_still(request):
        if has_stopped.is_set() or at(request):
            has_stopped.set()
            goes_on.wait(60)

    def run():
        host = Host(bucket, gateway.url)
        with host.lock():
            work(host)

    with gateway_to(minio) as gateway, ThreadPoolExecutor(1) as pool:
        gateway.rule = stand_still
        outcome = pool.submit(run)
        assert has_stopped.wait(60), outcome.result()
        try:
            yield outcome
        finally:
            goes_on.set()


def is_commit(request):
    return request.method == "PUT" and "_delta_log" in request.key and request.key.endswith(".json")


def is_data_file(request):
    return request.method == "PUT" and request.key.endswith(".parquet")


def test_hosts_take_turns(bucket):
    def count(_):
        host = Host(bucket, seconds=60)
        counter = host.root / "counter"
        for _ in range(5):
            with host.lock(), host.lock():
                counter.replace(counter.read_bytes() + b"x")

    Location.of(f"{bucket}/counter").replace(b"")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(count, range(4)))

    assert Location.of(f"{bucket}/counter").read_bytes() == b"x" * 20


def test_a_live_holder_keeps_its_lease_past_the_term(bucket, capsys):
    events = []

    def wait_for_it():
        with Host(bucket, seconds=2).lock():
            events.append("taken")

    with Host(bucket, seconds=2).lock():
        waiting = threading.Thread(target=wait_for_it)
        waiting.start()
        time.sleep(4.5)
        events.append("released")
    waiting.join()

    assert events == ["released", "taken"]
    assert "Waiting for t, which 'process " in capsys.readouterr().err


def test_a_holder_that_is_paused_before_its_check_writes_nothing_more(minio, bucket):
    def work(host):
        with pytest.raises(LeaseLostError):
            host.append("late")
        with pytest.raises(LeaseLostError):
            (host.root / "report").replace(b"late")
        (host.root / "scratch").remove_folder()

    heir = Host(bucket)
    heir.append("first")
    with paused(minio, bucket, work, at=is_data_file) as outcome, heir.lock():
        (heir.root / "scratch/rows").replace(b"the heir's")

    outcome.result()
    assert heir.values == ["first"]
    assert (heir.root / "scratch/rows").exists() and not (heir.root / "report").exists()


@pytest.mark.parametrize("work", [lambda host: host.append("late"), Host.empty], ids=["deltalake", "own"])
def test_a_commit_that_is_on_its_way_cannot_land_once_the_lease_has_passed_on(minio, bucket, work):
    heir = Host(bucket, seconds=60)
    heir.append("first")
    seen = heir.table.snapshot().pin

    # The heir commits nothing, so the version that the late commit asks for would still be free.
    with paused(minio, bucket, work, at=is_commit) as outcome, heir.lock():
        pass

    with pytest.raises(DataError, match="Another writer committed"):
        outcome.result()
    with heir.lock():
        assert (heir.values, heir.table.snapshot().pin) == (["first"], seen)
        heir.append("next")
    assert heir.values == ["first", "next"]


def test_the_next_holder_finishes_a_tables_first_commit(minio, bucket):
    heir = Host(bucket, seconds=60)

    with paused(minio, bucket, lambda host: host.append("late"), at=is_commit) as outcome, heir.lock():
        first = heir.table.snapshot().pin
        heir.append("next")

    with pytest.raises(LeaseLostError):
        outcome.result()
    with heir.lock():
        assert (heir.values, heir.table.snapshot().pin.id) == (["next"], first.id)


def test_no_stand_in_goes_into_a_table_that_was_deleted(minio, bucket):
    heir = Host(bucket, seconds=60)
    heir.append("first")

    with paused(minio, bucket, Host.empty, at=is_commit):
        heir.table.location.remove_folder()
        with heir.lock():
            assert heir.table.snapshot() is None


@pytest.mark.parametrize("moment", [BEFORE, AFTER])
def test_a_commit_whose_connection_drops_is_made_once(bucket, gateway, moment):
    dropped = set()

    def drop_each_once(request):
        if is_commit(request) and request.key not in dropped:
            dropped.add(request.key)
            return moment
        return None

    gateway.rule = drop_each_once
    host = Host(bucket, seconds=60)
    with host.lock():
        host.append("gone")
        host.empty()
        host.append("kept")
        host.table.set_properties({"delta.appendOnly": "true"})

    assert (host.values, host.table.snapshot().number, len(dropped)) == (["kept"], 4, 5)


def test_two_hosts_on_a_store_that_drops_connections_lose_and_double_nothing(bucket, gateway):
    chance = random.Random(7)
    gateway.rule = lambda request: chance.choices([None, BEFORE, AFTER], [92, 4, 4])[0]

    def deliver(name):
        host = Host(bucket, seconds=5)
        for value in [f"{name}{number}" for number in range(6)]:
            for _ in range(10):
                try:
                    with host.lock():
                        if value not in host.values:
                            host.append(value)
                    break
                except (AssayError, OSError):
                    continue

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(deliver, "ab"))
    gateway.rule = lambda request: None

    with Host(bucket).lock():
        assert Host(bucket).values == [f"{name}{number}" for name in "ab" for number in range(6)]


@pytest.mark.parametrize("condition", ["if-none-match", "if-match"])
def test_a_store_that_ignores_a_condition_is_refused(bucket, monkeypatch, condition):
    honest = S3Client.try_put

    def careless(client, path, data, *, over):
        if (over is None) == (condition == "if-none-match"):
            client.put(path, data)
            return client.head(path).etag
        return honest(client, path, data, over=over)

    monkeypatch.setattr(S3Client, "try_put", careless)

    with pytest.raises(UnavailableError, match="ignores conditional writes"), Host(bucket).lock():
        pass


def test_a_lock_file_from_a_disk_is_free_and_a_damaged_lease_is_named(bucket):
    host = Host(bucket)
    file = host.root / "_locks/t.lock"
    file.replace(b"")
    with host.lock():
        assert file.lease().holder

    file.replace(b"{")
    with pytest.raises(UnavailableError, match="Delete it while no run"), host.lock():
        pass
    file.remove()
    with host.lock():
        assert file.lease().holder
