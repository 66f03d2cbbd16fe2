"""Ctrl-C stops a run, whatever the library that it lands in makes of it."""

import signal
from contextlib import suppress

import pytest

from benchmarks import data
from medallion_assets.graph import certificates
from medallion_assets.pipelines.outcome import Outcome
from medallion_assets.pipelines.pipeline import Pipeline
from resources.errors import UnavailableError

pytestmark = pytest.mark.project


def swallowing(*given, **named):
    with suppress(KeyboardInterrupt):
        signal.raise_signal(signal.SIGINT)
    return Outcome()


def hiding(*given, **named):
    swallowing()
    raise UnavailableError("The connection is closed.", "Run again.")


@pytest.mark.parametrize("library", [swallowing, hiding])
@pytest.mark.parametrize("step", [(Pipeline, "run"), (certificates, "certify")])
def test_an_interrupt_ends_the_run_with_no_failure_and_no_decision(lake, monkeypatch, step, library):
    data.project(lake.root)
    with monkeypatch.context() as patch:
        patch.setattr(*step, library)
        stopped = lake.assay("run")
    assert stopped.code == 130
    assert "connection" not in stopped.err
    assert not list(lake.root.glob("evidence/**/*.json"))
    assert lake.assay("run").code != 130
    assert list(lake.root.glob("evidence/**/*.json"))
