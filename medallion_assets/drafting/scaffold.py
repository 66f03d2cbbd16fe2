"""Writes a new project's files, and never over one that is there."""

import filecmp
import json
import shutil
from collections.abc import Sequence
from pathlib import Path

from medallion_assets.contracts.json_schemas import json_schemas
from resources.errors import UsageError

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


def create_project(root: Path, samples: Sequence[Path]) -> list[str]:
    """The names of the files written. In an existing project, this adds the new datasets."""
    if root.exists() and not root.is_dir():
        raise UsageError(f"{root} is a file.", "Name the project's folder first: assay init DIR --from FILE")
    own = _drafted(samples) if samples else _starter()
    if clashes := [name for name, content in own.items() if _differs(root / name, content)]:
        raise UsageError(
            f"{root / clashes[0]} exists already, so nothing was written.",
            "Move it away, or choose another folder.",
        )
    new = {name: content for name, content in (own | _common()).items() if not _exists(root / name)}
    try:
        for name, content in new.items():
            _write(root / name, content)
    except OSError as error:
        raise UsageError(
            f"{error.filename} can't be written ({error.strerror}).", "Choose another folder."
        ) from None
    return list(new)


def _starter() -> dict[str, Content]:
    files = sorted(path for path in _STARTER.rglob("*") if path.is_file())
    return {path.relative_to(_STARTER).as_posix(): path for path in files}


def _drafted(samples: Sequence[Path]) -> dict[str, Content]:
    # Only drafting needs Arrow, which is slow to import.
    from medallion_assets.drafting.drafts import draft_datasets
    from medallion_assets.drafting.rendering import dataset_yaml

    files: dict[str, Content] = {}
    for draft in draft_datasets(samples):
        files[f"datasets/{draft.name}.yaml"] = dataset_yaml(draft)
        for sample in draft.samples:
            if files.setdefault(f"landing/{draft.name}/{sample.path.name}", sample.path) != sample.path:
                raise UsageError(
                    f"Two samples are called {sample.path.name}.", "Rename one, or leave it out."
                )
    return files


def _common() -> dict[str, Content]:
    files: dict[str, Content] = {
        "assay.yaml": _SETTINGS,
        ".gitignore": _GITIGNORE,
        ".gitattributes": _GITATTRIBUTES,
    }
    return files | {
        f"schemas/{kind}.json": json.dumps(each, indent=2) + "\n" for kind, each in json_schemas().items()
    }


def _exists(path: Path) -> bool:
    return path.exists() or path.is_symlink()


def _differs(path: Path, content: Content) -> bool:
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
