"""A wheel, and an install from a git URL, each run the demo outside the checkout."""

import json
import site
import subprocess
import sys
import urllib.request
from pathlib import Path

import pytest

from tests.processes import free_port, listens, running, until

pytestmark = [pytest.mark.spark, pytest.mark.process]
CHECKOUT = Path(__file__).parent.parent


def run(*arguments, cwd):
    done = subprocess.run(list(map(str, arguments)), cwd=cwd, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def installed(source, folder):
    """An environment with Assay from `source`. It borrows the libraries, but not the link to the checkout."""
    run(sys.executable, "-m", "venv", "--without-pip", "env", cwd=folder)
    python = folder / "env/bin/python"
    (next(folder.glob("env/lib/*/site-packages")) / "libraries.pth").write_text(site.getsitepackages()[0])
    run(python, "-m", "pip", "install", "--quiet", "--no-deps", "--ignore-installed", source, cwd=folder)
    assert run(python, "-c", "import fixtures; print(fixtures.__file__)", cwd=folder).startswith(str(folder))
    return folder / "env/bin/assay"


def verdicts(said):
    return [f"{each['tier']} {each['verdict']}" for each in json.loads(said)["decisions"]]


def test_the_wheel_runs_the_demo(tmp_path):
    run(sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, CHECKOUT, cwd=tmp_path)
    assay = installed(next(tmp_path.glob("*.whl")), tmp_path)
    assert verdicts(run(assay, "demo", "--json", cwd=tmp_path)) == ["T3 PASS", "T2 CONDITIONAL"]


@pytest.mark.soak
@pytest.mark.skipif(not (CHECKOUT / ".git").exists(), reason="not a git checkout")
def test_an_install_from_git_runs_a_scenario_of_the_demo(tmp_path):
    assay = installed(f"git+{CHECKOUT.as_uri()}", tmp_path)
    said = run(assay, "demo", "--scenario", "lost-records", "--json", cwd=tmp_path)
    assert verdicts(said) == ["T1 BLOCKED", "T2 CONDITIONAL"]


def test_plain_dagster_dev_in_the_checkout_shows_the_projects_runs(demo, tmp_path, monkeypatch):
    monkeypatch.delenv("DAGSTER_HOME", raising=False)
    monkeypatch.setenv("ASSAY_PROJECT", str(demo.root))
    for name in ("workspace.yaml", "dagster.yaml"):
        (tmp_path / name).write_bytes((CHECKOUT / name).read_bytes())
    port = free_port()
    query = "{ assetNodes { id } runsOrError { ... on Runs { results { jobName status } } } }"
    request = urllib.request.Request(
        f"http://127.0.0.1:{port}/graphql",
        json.dumps({"query": query}).encode(),
        {"Content-Type": "application/json"},
    )
    with running([sys.executable, "-m", "dagster", "dev", "-p", port], tmp_path / "log", cwd=tmp_path):
        until(lambda: listens(port), "the UI")
        found = json.load(urllib.request.urlopen(request))["data"]
    assert len(found["assetNodes"]) == 18
    assert found["runsOrError"]["results"][-1] == {"jobName": "pipeline", "status": "SUCCESS"}
