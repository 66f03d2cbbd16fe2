"""What scripts, YAML files and Python code written for the release rely on.

Later releases may add to any of it. They may not take anything away, or require anything new.
"""

import importlib
import runpy
import tomllib

import pytest
import yaml

from tests.lake import Lake, assay
from tests.release import interface, released, steps


def broken_promises(pinned, found):
    """Both give the traits of each parameter, for each command or Python name."""
    broken = []
    for owner, parameters in pinned.items():
        if owner not in found:
            broken.append(f"{owner} is gone")
            continue
        for name, traits in parameters.items():
            if name not in found[owner]:
                broken.append(f"{owner}: {name} is gone")
            elif lost := set(traits) - set(found[owner][name]):
                broken.append(f"{owner}: {name} has lost {sorted(lost)}")
        for name, traits in found[owner].items():
            if name not in parameters and "optional" not in traits:
                broken.append(f"{owner}: {name} is new and required")
    return broken


def lost_json_keys(outputs):
    lost = []
    for step, said in outputs.items():
        found = interface.json_keys(said.json)
        for path, keys in released.pins("json-keys")[step].items():
            lost += [f"{step}: {path}.{key}" for key in keys if key not in found.get(path, [])]
    return lost


def accepts(form, pinned):
    return set(form["keys"]) >= set(pinned["keys"]) and set(form["required"]) <= set(pinned["required"])


def test_every_command_keeps_its_arguments_flags_and_variables():
    assert broken_promises(released.pins("commands"), interface.commands()) == []


def test_the_flags_that_any_command_takes_still_work(old, monkeypatch):
    monkeypatch.setenv("ASSAY_VERBOSE", "")  # So that what --verbose sets is undone afterwards.
    assert assay("-C", old.root, "validate", "--verbose").code == 0
    assert assay("run", "-h").code == assay("run", "--help").code == 0


def test_every_public_python_name_keeps_its_parameters():
    assert broken_promises(released.pins("python-names"), interface.python_names()) == []


def test_what_is_lost_or_newly_required_is_reported_and_what_is_added_is_not():
    pinned = {"run": {"-a": ["flag", "optional"], "-b": ["value"]}, "stop": {}}
    found = {"run": {"-a": ["flag"], "-c": ["value"], "-d": ["value", "optional"]}, "start": {}}
    assert broken_promises(pinned, found) == [
        "run: -a has lost ['optional']",
        "run: -b is gone",
        "run: -c is new and required",
        "stop is gone",
    ]


def test_every_yaml_key_and_choice_is_still_accepted_and_no_new_key_is_required():
    found = interface.yaml_keys()
    for path, forms in released.pins("yaml-keys").items():
        for pinned in forms:
            assert any(accepts(form, pinned) for form in found.get(path, [])), (path, pinned, found.get(path))


def test_json_keys_are_pinned_for_every_command_that_had_them():
    commands = {name for name, parameters in released.pins("commands").items() if "--json" in parameters}
    assert commands == {f"assay {step.partition(',')[0]}" for step in released.pins("json-keys")}


def test_commands_that_read_keep_their_json_keys(tmp_path):
    assert lost_json_keys(steps.read_only(Lake(released.unpack(tmp_path) / "project"))) == []


@pytest.mark.spark
def test_commands_that_run_or_correct_keep_their_json_keys(journal):
    assert lost_json_keys(journal.outputs) == []


@pytest.mark.spark
def test_the_demo_keeps_its_json_keys(first_demo):
    assert lost_json_keys({"demo": first_demo[1]}) == []


def test_the_entry_point_of_an_installed_command_still_exists():
    project = tomllib.loads((interface.CHECKOUT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    assert project["scripts"]["assay"] == "medallion_assets.cli:main"
    assert callable(importlib.import_module("medallion_assets.cli").main)


def test_the_classes_that_dagsters_settings_name_can_still_be_imported(old):
    of_checkout = {"module": "medallion_assets.graph.history", "class": "ProjectStorage"}
    of_project = yaml.safe_load((old.root / ".assay/dagster.yaml").read_bytes())["compute_logs"]
    for named in (of_checkout, of_project):
        assert isinstance(getattr(importlib.import_module(named["module"]), named["class"]), type)


def test_the_module_that_workspace_yaml_names_still_defines_the_assets(old, monkeypatch):
    monkeypatch.setenv("ASSAY_PROJECT", str(old.root))
    graph = runpy.run_module("definitions")["defs"].resolve_asset_graph()
    assets = {".".join(key.path) for key in graph.get_all_asset_keys()}
    assert assets >= set(released.contents()["definitions"]["project"])
