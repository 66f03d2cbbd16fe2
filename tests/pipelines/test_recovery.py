"""A run that stops after any write is finished by the next, as if nothing had happened."""

import errno
import shutil
from pathlib import Path
from unittest.mock import Mock

import pytest

from medallion_assets.assurance.certify import certify
from medallion_assets.graph import metadata
from medallion_assets.pipelines import cache
from resources import evidence
from resources.locations.s3_client import StoreError
from resources.repository.delta import DeltaRepository
from tests.lake import Lake, assay, on_disk

pytestmark = pytest.mark.spark
NAMES = ("t_bronze", "t_bronze_quarantine", "t_silver", "t_silver_quarantine", "t_gold")


class Killed(BaseException):
    """Like SIGKILL, it lets no handler write anything."""


@pytest.fixture(scope="module")
def waiting(tmp_path_factory):
    """One delivery is certified. A second, with a bad row and a conflict, lies in the landing folder."""
    lake = Lake(tmp_path_factory.mktemp("waiting"))
    lake.bronze("t", {"id": "int", "seq": "int", "amt": "decimal(9,2)"}, primary_keys=["id"])
    lake.silver("t", state_model="scd2", sequence_by="seq")
    lake.gold("t", "t_silver AS a", {"total": "sum(a.amt)"})
    lake.product("p", "t")
    lake.land("t/a.csv", "id,seq,amt / 1,1,1 / 2,1,2")
    lake.assay("register")
    lake.build()
    certify(lake.workspace, "p")
    lake.land("t/b.csv", "id,seq,amt / 1,2,10 / 2,1,3 / 3,1,x / 4,1,4")
    return lake


@pytest.fixture(scope="module")
def undisturbed(waiting, tmp_path_factory):
    lake = Lake(shutil.copytree(waiting.root, tmp_path_factory.mktemp("calm") / "p"))
    return finish(lake)


def finish(lake):
    lake.build()
    stored = certify(lake.workspace, "p")
    assert assay("verify", on_disk(stored.location), "--evidence", lake.root / "evidence").code == 0
    workspace, state = lake.workspace, {}
    for name in NAMES:
        columns = set(lake.table(name).snapshot().columns) - {"_run_id", "_ingested_at"}
        state[name] = lake.rows(name, " ".join(sorted(columns)))
    state["tracker"] = [
        (e.file, e.status, e.load, e.rows_loaded) for e in workspace.ops.tracker.of("main.default.t_bronze")
    ]
    state["commits"] = {
        name: [e.version for e in workspace.ops.audit.of(name, event="committed")]
        for name in workspace.project.datasets
    }
    return state | {"findings": [(each.check, each.gate, each.observed) for each in stored.decision.findings]}


def stop_after(patch, owner, method, where, error):
    """Lets the write to that place finish, and then fails."""
    real = getattr(owner, method)

    def writing(*arguments, **options):
        done = real(*arguments, **options)
        paths = [
            str(getattr(each, "location", each))
            for each in (*arguments, options.get("kind"))
            if not hasattr(each, "toArrow")
        ]
        if any(path.endswith(where) or f"/{where}/" in path for path in paths):
            raise error
        return done

    patch.setattr(owner, method, writing)


# In the order in which a run reaches them.
BOUNDARIES = {
    "receipt and tracker": (DeltaRepository, "append_arrow", "tracker"),
    "quarantine": (DeltaRepository, "append", "t_bronze_quarantine"),
    "Bronze commit": (DeltaRepository, "append", "t_bronze"),
    "artifact": (evidence.EvidenceStore, "_write", "artifacts"),
    "Silver quarantine": (DeltaRepository, "overwrite", "t_silver_quarantine"),
    "Silver merge": (DeltaRepository, "merge", "t_silver"),
    "Gold publish": (DeltaRepository, "replace", "t_gold"),
    "report archive": (evidence.EvidenceStore, "put_artifact", "report"),
    "report": (Path, "replace", "r.xlsx"),
    "bundle": (evidence.EvidenceStore, "_write", "bundles"),
}


def run_until_killed(lake, boundary):
    with pytest.MonkeyPatch.context() as patch, pytest.raises(Killed):
        stop_after(patch, *BOUNDARIES[boundary], Killed())
        lake.build()
        certify(lake.workspace, "p")


def test_runs_that_are_each_killed_one_write_later_end_as_an_undisturbed_one(waiting, undisturbed, tmp_path):
    lake = Lake(shutil.copytree(waiting.root, tmp_path / "p"))
    for boundary in BOUNDARIES:
        run_until_killed(lake, boundary)
    assert finish(lake) == undisturbed


@pytest.mark.soak
@pytest.mark.parametrize("boundary", BOUNDARIES)
def test_a_run_killed_at_a_write_boundary_is_finished_by_the_next(waiting, undisturbed, tmp_path, boundary):
    lake = Lake(shutil.copytree(waiting.root, tmp_path / "p"))
    run_until_killed(lake, boundary)
    assert finish(lake) == undisturbed


def test_a_full_disk_is_reported_and_loses_nothing(waiting, undisturbed, tmp_path):
    lake = Lake(shutil.copytree(waiting.root, tmp_path / "p"))
    with pytest.MonkeyPatch.context() as patch:
        stop_after(patch, *BOUNDARIES["quarantine"], OSError(errno.ENOSPC, "No space left on device"))
        said = lake.assay("run")
    assert (said.code, "the disk is full" in said.err) == (3, True)
    assert finish(lake) == undisturbed


def test_a_failure_after_the_commit_is_put_into_words_too(waiting, undisturbed, tmp_path):
    lake = Lake(shutil.copytree(waiting.root, tmp_path / "p"))
    for owner, method, error, words in (
        (cache, "store", OSError(errno.ENOSPC, "No space left on device"), "the disk is full"),
        (metadata, "of_materialization", StoreError("The store does not answer."), "does not answer"),
    ):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(owner, method, Mock(side_effect=error))
            said = lake.assay("run")
        assert (said.code, words in said.err, "itself failed" in said.err) == (3, True, False), said.err
    assert finish(lake) == undisturbed
