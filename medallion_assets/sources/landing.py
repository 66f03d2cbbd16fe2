"""Finds the deliveries in a landing folder. Sensors call this at every tick, so it uses only the stdlib."""

import re
from dataclasses import dataclass
from datetime import date
from functools import lru_cache
from pathlib import PurePosixPath
from time import time_ns
from typing import TYPE_CHECKING

from medallion_assets.contracts.date_patterns import MONTHS, full_year, regex_of
from resources.locations import FileInfo, Location, local_path

if TYPE_CHECKING:
    from medallion_assets.contracts.file_options import AsOf, ReadingRules

SUFFIXES = {"csv": (".csv", ".tsv", ".psv", ".tab", ".txt", ".dat", ""), "xlsx": (".xlsx", ".xlsm")}

_NOT_DATA = re.compile(
    r"(readme|license|licence)(\.(md|txt|rst))?|thumbs\.db|desktop\.ini|_success"
    r"|.*\.(md|md5|sha1|sha256|sha512|sig|tmp|part|partial|filepart|crdownload)|.*~|.*:zone\.identifier",
    re.IGNORECASE,
)
# File times tick coarsely: a file written this recently could change again and keep its stamps.
_SETTLED_AFTER_NS = 100_000_000


@dataclass(frozen=True)
class LandingFile:
    name: str
    """Relative to the landing folder, with forward slashes."""
    path: Location
    size: int
    business_date: date | None
    ready: bool
    """Its ready marker and its sidecar, where the contract asks for them, have arrived."""
    problem: str | None


def discover(root: Location, landing_path: str, rules: "ReadingRules", format: str) -> list[LandingFile]:
    """The deliveries under a folder, a file or a glob, sorted by name."""
    folder, paths = _candidates(root, landing_path)
    sidecar = rules.control_totals.sidecar if rules.control_totals else None
    templates = [template for template in (rules.ready_marker, sidecar) if template]
    # A file that the contract names, or picks by its suffix, is data whatever that suffix is.
    chosen = not root.locate(landing_path).is_folder() and not landing_path.endswith("*")
    files = []
    for path in paths:
        if _is_hidden(path.relative_to(folder)) or any(_fits(path.name, each) for each in templates):
            continue
        if not chosen and _NOT_DATA.fullmatch(path.name):
            continue
        try:
            size = path.info().size
        except FileNotFoundError:  # Moved away since it was listed.
            continue
        name = path.relative_to(folder)
        day = _business_date(name, rules.as_of, rules.two_digit_year_start) if rules.as_of else None
        problem = _name_problem(name) or (None if chosen else _format_problem(path.name, format))
        ready = all(companion(path, template) for template in templates)
        files.append(
            LandingFile(_printable(name), path, size, day, ready, problem or _date_problem(day, rules.as_of))
        )
    return sorted(files, key=lambda file: file.name)


def sha256(path: Location) -> str:
    """The file's hash, remembered for as long as the file system shows no change."""
    info = path.info()
    if time_ns() - info.changed_ns < _SETTLED_AFTER_NS:
        return path.sha256()
    return _remembered_sha256(path, info)


def companion(path: Location, template: str) -> Location | None:
    """The marker or sidecar of a delivery, if it has arrived."""
    stem = PurePosixPath(path.name.removesuffix(".gz")).stem
    forms = ["{name}" + template, "{stem}" + template] if _is_suffix(template) else [template]
    paths = (path.parent / form.replace("{stem}", stem).replace("{name}", path.name) for form in forms)
    return next((each for each in paths if each.is_file()), None)


@lru_cache(maxsize=200_000)
def _remembered_sha256(path: Location, info: FileInfo) -> str:
    return path.sha256()


def _candidates(root: Location, landing_path: str) -> tuple[Location, list[Location]]:
    """The landing folder and its files. A path that exists is never taken for a glob."""
    target = root.locate(landing_path)
    if target.is_folder():
        return target, list(target.walk())
    if target.is_file():
        return target.parent, [target]
    folder, parts = root, list(local_path(landing_path).parts)
    while len(parts) > 1 and (folder / parts[0]).is_folder():
        folder /= parts.pop(0)
    if not folder.is_folder() or not re.search(r"[*?\[]", "".join(parts)):
        return folder, []
    pattern = re.sub(r"\*\*(?=[^/])", "**/*", "/".join(parts))
    found = {file for path in folder.glob(pattern) for file in (path.walk() if path.is_folder() else [path])}
    return folder, list(found)


def _is_hidden(relative: str) -> bool:
    return any(part.startswith((".", "~$")) or part == "__MACOSX" for part in relative.split("/"))


def _is_suffix(template: str) -> bool:
    return template.startswith(".") and "{" not in template


def _fits(name: str, template: str) -> bool:
    """Whether a name is that of a marker or sidecar, which may well arrive before its delivery."""
    form = "{name}" + template if _is_suffix(template) else template
    return bool(re.fullmatch(".+".join(map(re.escape, re.split(r"\{name\}|\{stem\}", form))), name))


def _printable(name: str) -> str:
    return name.encode(errors="backslashreplace").decode()


def _name_problem(name: str) -> str | None:
    return None if _printable(name) == name else "Its name is not valid UTF-8. Rename the file."


def _format_problem(name: str, format: str) -> str | None:
    suffix = PurePosixPath(name.lower().removesuffix(".gz") if format == "csv" else name.lower()).suffix
    if suffix in SUFFIXES[format] or (format == "csv" and suffix[1:].isdigit()):
        return None
    return (
        f"Its name does not end in .{format}, the contract's format. Move it out of the landing folder, "
        f"or end landing_path in a glob that picks the deliveries, such as *.{format}."
    )


def _date_problem(day: date | None, as_of: "AsOf | None") -> str | None:
    if day or not as_of:
        return None
    pattern = f" and the pattern {as_of.pattern}" if as_of.pattern else ""
    return (
        f"Its name gives no single business date in the format {as_of.format}{pattern}. "
        "Rename the file, or correct as_of."
    )


def _business_date(name: str, as_of: "AsOf", year_start: int | None) -> date | None:
    """From the file's own name, or else from its folders' names."""
    regex = regex_of(as_of.format)
    for text in (name.rpartition("/")[2], name):
        if as_of.pattern:
            match = re.search(as_of.pattern, text)
            found = ["".join(match.groups("")) or match.group()] if match else []
        else:
            found = [each.group() for each in re.finditer(f"(?<![0-9]){regex}(?![0-9])", text, re.IGNORECASE)]
        if days := {day for each in found if (day := _parse_date(each, regex, year_start))}:
            return days.pop() if len(days) == 1 else None
    return None


def _parse_date(text: str, regex: str, year_start: int | None) -> date | None:
    if not (match := re.fullmatch(regex, text, re.IGNORECASE)):
        return None
    try:
        year = int(match["year"])
        if len(match["year"]) == 2 and year_start:
            year = full_year(year, year_start)
        return date(year, MONTHS[match["month"].lower()], int(match.groupdict().get("day") or 1))
    except (KeyError, TypeError, ValueError):
        return None
