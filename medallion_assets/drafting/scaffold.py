"""Writes a new project's files, and never over one that is there."""

import filecmp
import json
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from medallion_assets.contracts.json_schemas import json_schemas
from resources.errors import UsageError
from resources.locations import PathOrUrl, local_path

_STARTER = Path(__file__).with_name("starter")

_GITIGNORE = """\
# Data, and what Assay makes of it. The YAML files and governance/ belong in git.
/landing/
/lakehouse/
/reports/
/evidence/
/alerts/
/.assay/
# Private signing keys.
*.key
*.pem
"""
_GITATTRIBUTES = """\
# Files are known by their hash, so git must not change their line ends.
/landing/** -text
/evidence/** -text
/governance/records/** -text
*.csv -text
*.xlsx binary
*.gz binary
"""
_SETTINGS = """\
# yaml-language-server: $schema=schemas/settings.json
# Every key here is optional.
storage: {root: lakehouse}
# engine: {master: "spark://host:7077"}   # Default: Spark on this machine.
# defaults: {timezone: Europe/Prague}     # For every file source that does not set its own.
"""

# A file's text, or the file to copy.
Content = str | Path


def create_project(
    folder: PathOrUrl, samples: Sequence[PathOrUrl], stated: Mapping[str, Any] | None = None
) -> list[str]:
    """The names of the files written. In an existing project, this adds the new datasets.

    `stated` holds the samples' `format` and file options, as far as the user gives them.
    """
    sample_paths = [local_path(sample) for sample in samples]
    return write_project(folder, _drafted(sample_paths, stated or {}) if sample_paths else _starter())


def write_project(folder: PathOrUrl, dataset_files: Mapping[str, Content]) -> list[str]:
    """Writes these files, by their names, with those that every project has."""
    root = local_path(folder)
    if root.exists() and not root.is_dir():
        raise UsageError(f"{root} is a file.", "Name the project's folder first: assay init DIR --from FILE")
    for name, content in dataset_files.items():
        if _differs(root / name, content):
            cause = f"{root / name} exists already, so nothing was written."
            raise UsageError(cause, "Move it away, or choose another folder.")

    files = {**dataset_files, **_common()}
    new_files = {name: content for name, content in files.items() if not _exists(root / name)}
    try:
        for name, content in new_files.items():
            _write(root / name, content)
    except OSError as error:
        cause = f"{error.filename} can't be written ({error.strerror})."
        raise UsageError(cause, "Choose another folder.") from None
    return list(new_files)


def _starter() -> dict[str, Content]:
    files = sorted(path for path in _STARTER.rglob("*") if path.is_file())
    return {path.relative_to(_STARTER).as_posix(): path for path in files}


def _drafted(samples: Sequence[Path], stated: Mapping[str, Any]) -> dict[str, Content]:
    # Only drafting needs Arrow, which is slow to import.
    from medallion_assets.drafting.drafts import draft_datasets
    from medallion_assets.drafting.rendering import dataset_yaml

    files: dict[str, Content] = {}
    for draft in draft_datasets(samples, stated):
        files[f"datasets/{draft.name}.yaml"] = dataset_yaml(draft)
        for sample in draft.samples:
            name = f"landing/{draft.name}/{sample.path.name}"
            if name in files and files[name] != sample.path:
                cause = f"Two samples are called {sample.path.name}."
                raise UsageError(cause, "Rename one, or leave it out.")
            files[name] = sample.path
    return files


def _common() -> dict[str, Content]:
    """The files that every project has. Where one exists already, it is kept whatever it holds."""
    files: dict[str, Content] = {
        "assay.yaml": _SETTINGS,
        ".gitignore": _GITIGNORE,
        ".gitattributes": _GITATTRIBUTES,
    }
    for kind, schema in json_schemas().items():
        files[f"schemas/{kind}.json"] = json.dumps(schema, indent=2) + "\n"
    return files


def _exists(path: Path) -> bool:
    """A broken link counts too."""
    return path.exists() or path.is_symlink()


def _differs(path: Path, content: Content) -> bool:
    """Whether something other than this content lies there."""
    if not path.is_file():
        return _exists(path)
    if isinstance(content, Path):
        return not filecmp.cmp(path, content, shallow=False)
    return path.read_bytes() != content.encode()


def _write(path: Path, content: Content) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("xb") as file:
        if isinstance(content, str):
            file.write(content.encode())
        else:
            with content.open("rb") as source:
                shutil.copyfileobj(source, file)
