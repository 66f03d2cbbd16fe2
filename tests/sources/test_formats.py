import subprocess
import sys
from pathlib import Path

import pytest

from medallion_assets import contracts
from medallion_assets.contracts.dataset_file import FORMATS
from medallion_assets.contracts.file_options import FILE_FORMATS
from medallion_assets.contracts.settings import Defaults
from medallion_assets.sources.formats import ADAPTERS, FILE_ADAPTERS

# Looks at a new project's landing folder as a sensor would, and prints the modules that this imported.
LISTING = """
import sys
from pathlib import Path
from types import SimpleNamespace
from medallion_assets.contracts import load_project
from medallion_assets.drafting.scaffold import create_project
from medallion_assets.sources import scan
from resources.locations import Location
create_project(sys.argv[1], [])
bronze = next(iter(load_project(Path(sys.argv[1])).datasets.values()))
root = Location.of(sys.argv[1])
workspace = SimpleNamespace(root=root, private_folder=root / ".assay", read_only=True)
assert scan.ADAPTERS["csv"](workspace, bronze).discover()
print(*sys.modules)
"""


def test_the_registry_has_exactly_the_contracts_formats():
    assert set(ADAPTERS) == set(FORMATS)
    assert set(FILE_ADAPTERS) == set(FILE_FORMATS)


@pytest.mark.parametrize("name", ADAPTERS)
def test_each_adapter_is_complete_and_listed_under_its_own_name(name):
    adapter = ADAPTERS[name]
    assert adapter.format == name
    assert adapter.icon
    assert not adapter.__abstractmethods__


@pytest.mark.parametrize("name", FILE_FORMATS)
def test_a_contract_takes_the_default_options_of_its_own_format_only(name):
    defaults = Defaults.model_validate({f"{format}_options": {"decimal": ","} for format in FILE_FORMATS})
    assert defaults.of(name) == {f"{name}_options": {"decimal": ","}}
    assert defaults.of("table") == defaults.of([name]) == {}


def test_listing_a_landing_folder_imports_no_reader(tmp_path):
    command = [sys.executable, "-c", LISTING, str(tmp_path)]
    done = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[2])
    assert done.returncode == 0, done.stderr
    modules = done.stdout.split()
    reader_folders = tuple(
        f"medallion_assets.sources.{folder}." for folder in ("files", "statements", *FILE_FORMATS)
    )
    imported = [name for name in modules if name.startswith(reader_folders) and not name.endswith("_adapter")]
    assert imported == ["medallion_assets.sources.files.plan"]
    assert "openpyxl" not in modules


def test_the_public_names_of_contracts_can_all_be_imported():
    assert [getattr(contracts, name).__name__ for name in contracts.__all__] == contracts.__all__
