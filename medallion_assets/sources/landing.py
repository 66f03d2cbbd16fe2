"""Finds the deliveries in a landing folder.

Sensors call this at every tick, and Spark's workers import it, so it needs only the standard library.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from time import time_ns
from typing import TYPE_CHECKING

from medallion_assets.sources.arrival import Arrival
from medallion_assets.sources.business_dates import business_date, no_date_problem
from resources.locations import FileInfo, Location

if TYPE_CHECKING:
    from medallion_assets.contracts.delivery_facts import AsOf
    from medallion_assets.contracts.file_options import ReadingRules

_NOT_DATA = re.compile(
    r"(readme|license|licence)(\.(md|txt|rst))?|thumbs\.db|desktop\.ini|_success"
    r"|.*\.(md|md5|sha1|sha256|sha512|sig|tmp|part|partial|filepart|crdownload)|.*~|.*:zone\.identifier",
    re.IGNORECASE,
)
_WILDCARD = re.compile(r"[*?\[]")
_PLACEHOLDER = re.compile(r"\{name\}|\{stem\}")
# File times tick coarsely: a file written this recently could change again and keep its stamps.
_SETTLED_AFTER_NS = 100_000_000


def discover(
    root: Location, landing_path: str, rules: "ReadingRules", suffix_problem: Callable[[str], str | None]
) -> list[Arrival]:
    """The deliveries under a folder, a file or a glob, sorted by name and not yet hashed.

    `suffix_problem` is the format's objection to a file's name, if it has one.
    """
    folder, files = _candidates(root, landing_path)
    templates = tuple(_companion_templates(rules))
    # A file that the contract names, or picks by its suffix, is data whatever that suffix is.
    takes_any_name = folder == root.locate(landing_path) or landing_path.endswith("*")
    naming = _Naming(
        str(folder), templates, takes_any_name, rules.as_of, rules.two_digit_year_start, suffix_problem
    )
    known = _arrivals_by_name(naming)
    arrivals = []
    for file in files:
        address = str(file)
        if address not in known:
            known[address] = naming.arrival(file, file.relative_to(folder))
        arrival = known[address]
        if arrival is None:
            continue
        try:
            size = file.info().size
        except FileNotFoundError:  # Moved away since it was listed.
            continue
        ready = all(companion(file, template) for template in templates)
        # In S3, a file stands for the version that its listing showed.
        if (size, ready) != (arrival.size, arrival.ready) or not file.is_local:
            arrival = replace(arrival, file=file, size=size, ready=ready)
            known[address] = arrival
        arrivals.append(arrival)
    return sorted(arrivals, key=lambda arrival: arrival.name)


@dataclass(frozen=True)
class _Naming:
    """All that decides what a file's name says."""

    folder: str
    templates: tuple[str, ...]
    takes_any_name: bool
    as_of: "AsOf | None"
    year_start: int | None
    suffix_problem: Callable[[str], str | None]

    def arrival(self, file: Location, name: str) -> Arrival | None:
        """None for a file that is no delivery."""
        if _is_hidden(name) or any(_is_companion(file.name, template) for template in self.templates):
            return None
        if self.takes_any_name and _NOT_DATA.fullmatch(file.name):
            return None
        day = None
        if self.as_of:
            day = business_date(name, self.as_of, self.year_start)
        problem = _encoding_problem(name)
        if not problem and self.takes_any_name:
            problem = self.suffix_problem(file.name)
        if not problem and self.as_of and not day:
            problem = no_date_problem(self.as_of)
        return Arrival(_printable(name), file=file, business_date=day, problem=problem)


@lru_cache(maxsize=1024)
def _arrivals_by_name(naming: _Naming) -> dict[str, Arrival | None]:
    """A command lists a folder several times, and reads each name only once."""
    return {}


def fixed_part(root: Location, landing_path: str) -> Location:
    """The place that a landing path names before its first wildcard."""
    place, parts = root.steps_to(landing_path)
    for part in parts:
        if _WILDCARD.search(part):
            break
        place /= part
    return place


def sha256(path: Location) -> str:
    """The file's hash, remembered for as long as the file system shows no change."""
    info = path.info()
    # The file system stamps files by the machine's time, so `resources.clock` would not do here.
    if path.is_local and time_ns() - info.changed_ns < _SETTLED_AFTER_NS:
        return path.sha256()
    return _remembered_sha256(path, info)


def companion(path: Location, template: str) -> Location | None:
    """The marker or sidecar of a delivery, if it has arrived."""
    unpacked_name = path.name.removesuffix(".gz")
    stem = unpacked_name.removesuffix(suffix_of(unpacked_name))
    forms = [template]
    if _is_suffix(template):
        forms = ["{name}" + template, "{stem}" + template]
    for form in forms:
        candidate = path.parent / form.replace("{stem}", stem).replace("{name}", path.name)
        if candidate.is_file():
            return candidate
    return None


def suffix_of(name: str) -> str:
    """The last suffix of a file's name, with its dot. A dot at either end of the name starts none."""
    stem, dot, ending = name.rpartition(".")
    if stem and ending:
        return dot + ending
    return ""


@lru_cache(maxsize=200_000)
def _remembered_sha256(path: Location, info: FileInfo) -> str:
    """`info` is only there to be part of the cache's key."""
    return path.sha256()


def _candidates(root: Location, landing_path: str) -> tuple[Location, list[Location]]:
    """The landing folder and its files. A path that exists is never taken for a glob."""
    target = root.locate(landing_path).as_listed()
    if target.is_folder():
        return target, list(target.walk())
    if target.is_file():
        return target.parent, [target]

    # The folders that exist are taken as they are spelt, so that `Bank [1]/*.csv` finds its files.
    # The first part of an absolute path is `/`, which leads out of the project's root.
    start, steps = root.steps_to(landing_path)
    folder = start.as_listed()
    parts = list(steps)
    while len(parts) > 1 and (not _WILDCARD.search(parts[0]) or (folder / parts[0]).is_folder()):
        folder /= parts.pop(0)
    pattern = "/".join(parts)
    if not folder.is_folder() or not _WILDCARD.search(pattern):
        return folder, []
    return folder, _matching_files(folder, pattern)


def _matching_files(folder: Location, pattern: str) -> list[Location]:
    """The files that a glob matches, and all those in the folders that it matches."""
    # Python takes `**` only as a whole part, so `**.csv` becomes `**/*.csv`.
    pattern = re.sub(r"\*\*(?=[^/])", "**/*", pattern)
    files: set[Location] = set()
    for match in folder.glob(pattern):
        if match.is_folder():
            files.update(match.walk())
        else:
            files.add(match)
    return list(files)


def _is_hidden(relative_path: str) -> bool:
    """Dot files, Office's lock files, and what macOS adds to an archive."""
    return any(part.startswith((".", "~$")) or part == "__MACOSX" for part in relative_path.split("/"))


def _companion_templates(rules: "ReadingRules") -> list[str]:
    """The names of the files that must lie beside a delivery before it is read."""
    templates = []
    if rules.ready_marker:
        templates.append(rules.ready_marker)
    if rules.control_totals and rules.control_totals.sidecar:
        templates.append(rules.control_totals.sidecar)
    return templates


def _is_suffix(template: str) -> bool:
    return template.startswith(".") and "{" not in template


def _is_companion(name: str, template: str) -> bool:
    """Whether a name is that of a marker or sidecar, which may well arrive before its delivery."""
    form = "{name}" + template if _is_suffix(template) else template
    fixed_texts = [re.escape(text) for text in _PLACEHOLDER.split(form)]
    return re.fullmatch(".+".join(fixed_texts), name) is not None


def _printable(name: str) -> str:
    """The name with escapes for any bytes that are not UTF-8."""
    return name.encode(errors="backslashreplace").decode()


def _encoding_problem(name: str) -> str | None:
    if _printable(name) == name:
        return None
    return "Its name is not valid UTF-8. Rename the file."
