import errno
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from certification.values import sha256
from resources.errors import UnavailableError, UsageError
from resources.evidence import EvidenceError, EvidenceReader, EvidenceStore
from resources.locations import Location
from tests.certification.simulator import HOST, KEYS, NOW, PRODUCT, Simulator, changed, with_verdict
from tests.lake import on_disk


@pytest.fixture
def store(tmp_path):
    return EvidenceStore(Location.of(tmp_path / "evidence"))


@pytest.fixture
def chain(store):
    return [with_verdict(verdict).store_in(store) for verdict in ("PASS", "CONDITIONAL", "BLOCKED")]


def put(store, data):
    return store.put_artifact(data, kind="measurement", producer="test", observed_at=NOW)


def overwrite(path, data):
    path.chmod(0o600)
    path.write_bytes(data)


def entry(store, stored):
    return next((on_disk(store.root) / "chain").glob(f"*/*{stored.sha256}"))


def problems(store, stored):
    return {step.name for step in store.audit(store.bundle(stored), stored.sha256) if step.outcome != "ok"}


def test_an_artifact_is_written_once_under_its_hash(store):
    artifact = put(store, b"report")
    path = on_disk(store.root) / artifact.uri.removeprefix("evidence:")
    first = path.stat()
    assert put(store, b"report") == artifact
    assert (path.name, path.stat().st_ino, first.st_mode & 0o222) == (sha256(b"report"), first.st_ino, 0)
    assert store.artifact(artifact.sha256) == b"report"


def test_a_changed_artifact_is_refused_until_its_bytes_are_put_again(store):
    artifact = put(store, b"report")
    overwrite(on_disk(store.root) / artifact.uri.removeprefix("evidence:"), b"other")
    with pytest.raises(EvidenceError, match="was changed"):
        store.artifact(artifact.sha256)
    put(store, b"report")
    assert store.has_artifact(artifact.sha256)


def test_only_a_hash_names_an_artifact(store):
    with pytest.raises(EvidenceError, match="not a SHA-256"):
        store.artifact("../assay.yaml")


def test_reading_an_empty_store_creates_nothing(store):
    assert (store.latest(PRODUCT), store.history(PRODUCT), store.remembered(), store.products()) == (
        None,
        [],
        [],
        [],
    )
    assert not on_disk(store.root).exists()


def test_bundles_form_a_chain_that_survives_a_move(store, chain, tmp_path):
    assert [stored.previous for stored in chain] == [None, chain[0].sha256, chain[1].sha256]
    moved = EvidenceReader(Location.of(shutil.move(on_disk(store.root), tmp_path / "elsewhere")))
    assert moved.latest(PRODUCT).decision.verdict == "BLOCKED"
    assert [stored.sequence for stored in moved.history(PRODUCT)] == [3, 2, 1]
    assert [stored.sequence for stored in moved.history(PRODUCT, limit=2)] == [3, 2]
    assert problems(moved, chain[0]) == set()


def test_a_decision_is_found_by_number_or_hash(store, chain):
    assert store.find(PRODUCT, "2") == store.find(PRODUCT, chain[1].sha256[:8]) == chain[1]
    with pytest.raises(UsageError, match="does not name one decision"):
        store.find(PRODUCT, "4")


@pytest.mark.parametrize("harm", ["deleted", "replaced by an older one", "renumbered", "swapped"])
def test_harm_to_the_latest_bundle_never_brings_an_older_one_back(store, chain, harm):
    first, last = entry(store, chain[0]), entry(store, chain[2])
    match harm:
        case "deleted":
            on_disk(chain[2].location).unlink()
        case "replaced by an older one":
            overwrite(on_disk(chain[2].location), on_disk(chain[0].location).read_bytes())
        case "renumbered":
            last.rename(last.with_name(f"0-{chain[2].sha256}"))
        case "swapped":
            last.rename(last.with_name(f"1-{chain[2].sha256}"))
            first.rename(first.with_name(f"3-{chain[0].sha256}"))
    with pytest.raises(EvidenceError):
        store.latest(PRODUCT)


def test_the_index_is_not_needed_to_find_the_latest(store, chain):
    shutil.rmtree(on_disk(store.root) / "chain")
    assert store.history(PRODUCT) == chain[::-1]
    assert Simulator().store_in(store).previous == chain[2].sha256


def test_an_edited_bundle_under_its_new_hash_fails_its_signature(store, chain):
    edited = on_disk(chain[2].location).read_bytes().replace(b"BLOCKED", b"PASS")
    on_disk(chain[2].location).unlink()
    entry(store, chain[2]).unlink()
    on_disk(store.bundle_location(PRODUCT, sha256(edited))).write_bytes(edited)
    with pytest.raises(EvidenceError, match="signature"):
        store.latest(PRODUCT)


def test_a_bundle_removed_from_the_middle_breaks_the_chain(store, chain):
    on_disk(chain[1].location).unlink()
    entry(store, chain[1]).unlink()
    with pytest.raises(EvidenceError, match="follows a bundle that is gone"):
        store.history(PRODUCT)
    assert problems(store, chain[2]) == {"chain"}


def test_certifying_goes_on_after_a_loss_and_the_gap_stays_visible(store, chain):
    on_disk(chain[2].location).unlink()
    fourth = Simulator().store_in(store)
    assert (store.latest(PRODUCT), fourth.previous) == (fourth, chain[2].sha256)
    assert problems(store, fourth) == {"chain"}


def test_an_audit_misses_a_lost_artifact(store, chain):
    next((on_disk(store.root) / "artifacts").glob("*/*")).unlink()
    assert problems(store, chain[0]) == {"artifacts"}


def test_another_products_bundle_does_not_stand_in(store, chain):
    on_disk(store.bundle_location("other", chain[0].sha256)).parent.mkdir()
    shutil.copy(on_disk(chain[0].location), on_disk(store.bundle_location("other", chain[0].sha256)))
    with pytest.raises(EvidenceError, match=f"is a decision about {PRODUCT}"):
        store.latest("other")


def test_a_products_name_stays_inside_the_store(store):
    host = Simulator()
    host.product = changed(host.product, id="../..")
    assert on_disk(host.store_in(store).location).resolve().parents[2] == on_disk(store.root).resolve()
    assert store.products() == ["../.."]


def test_writers_at_the_same_time_make_one_chain(store):
    given = Simulator().input()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: store.append(given, NOW, KEYS[HOST]), range(4)))
    assert [stored.sequence for stored in store.history(PRODUCT)] == [4, 3, 2, 1]


@pytest.mark.parametrize("failing_sync", range(4))
def test_a_full_disk_at_any_point_leaves_a_whole_chain(store, monkeypatch, failing_sync):
    host = Simulator()
    host.store_in(store)
    calls = iter(range(100))

    def fsync(descriptor):
        if next(calls) == failing_sync:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(UnavailableError, match="No space left"):
        host.store_in(store)
    latest = host.store_in(store)
    assert len(store.history(PRODUCT)) == latest.sequence == (3 if failing_sync else 2)
    assert {path.name for path in (on_disk(store.root) / ".work").iterdir()} <= {"append.lock"}


def test_a_revocation_once_seen_outlasts_its_file(store):
    host = Simulator()
    revocation, incident = host.revocation(host.approvals[0]), host.incident("opened", id="real", drill=False)
    store.remember([*host.approvals, *host.drill, revocation, revocation, incident])
    host.records = store.remembered()
    assert set(host.records) == {revocation, incident}
    assert host.outcome() == ("T1", "NOT_PROVEN", {"APPROVAL_REVOKED", "INCIDENT_OPEN"})


def test_the_reader_has_no_way_to_write():
    assert [
        name for name in ("put_artifact", "append", "remember", "_write") if hasattr(EvidenceReader, name)
    ] == []
