"""From a YAML file's bytes to its nodes, within limits."""

import re
from dataclasses import dataclass
from pathlib import Path

import yaml

from resources.text import ONE_BYTE_ENCODING, decode, encoding_of

MAX_BYTES = 5_000_000
MAX_DEPTH = 40
MAX_VALUES = 250_000

_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
# What a pasted or hand-aligned line holds, by how it looks.
_PASTED = {
    r"^ *\t": "this line is indented with a tab. YAML takes spaces only.",
    r"^ *\xa0": "this line is indented with a no-break space. YAML takes plain spaces only.",
    r":\xa0": "a no-break space follows the colon. Type a plain space.",
    r"^```": "this line is a Markdown fence. Remove it.",
}
_QUOTING = "Check the indentation, and quote text that holds `: ` or starts with one of {[*&%@`."


@dataclass
class UnreadableError(Exception):
    """The file gives no documents at all."""

    line: int
    message: str


def read_nodes(text: str) -> list[yaml.Node]:
    """One node for each document. Raises `UnreadableError`."""
    try:
        _check_extent(text)
        return list(yaml.compose_all(text, _Loader))
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, text) from None
    except yaml.YAMLError:
        found = yaml.reader.Reader.NON_PRINTABLE.search(text)
        line = text.count("\n", 0, found.start() if found else 0) + 1
        message = "this line holds a control character. Remove it, or save the file as UTF-8."
        raise UnreadableError(line, message) from None


def read_text(path: Path) -> str:
    """With Unix line ends, however the file was saved. Raises `UnreadableError`."""
    return _decode(_read(path))


def line_of(marked: yaml.Node | yaml.Event) -> int:
    return int(marked.start_mark.line) + 1 if marked.start_mark else 1


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UnreadableError(1, f"the file cannot be read: {error.strerror}.") from None
    if len(raw) > MAX_BYTES:
        raise UnreadableError(1, f"the file is past the limit of {MAX_BYTES:,} bytes. Split it.")
    return raw


def _decode(raw: bytes) -> str:
    # A contract's text decides which rows load, so no one-byte encoding is assumed for it.
    try:
        text = decode(raw, "utf-8" if encoding_of(raw) == ONE_BYTE_ENCODING else None)
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise UnreadableError(line, "this line is not UTF-8. Save the file as UTF-8.") from None
    # Files that were joined have a BOM at the start of each part.
    return re.sub(r"(?m)^\ufeff+", "", re.sub(r"\r\n?", "\n", text))


@dataclass
class _Extent:
    """How large a value is once its aliases are expanded."""

    values: int = 1
    characters: int = 0
    depth: int = 0
    anchor: str | None = None

    def add(self, part: "_Extent") -> None:
        self.values += part.values
        self.characters += part.characters
        self.depth = max(self.depth, part.depth + 1)


def _check_extent(text: str) -> None:
    """Counts before anything is built, because building recurses, and expands each alias."""
    unclosed = [_Extent()]
    anchors: dict[str | None, _Extent] = {}
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            unclosed.append(_Extent(anchor=event.anchor))
        elif isinstance(event, yaml.AliasEvent):
            if any(event.anchor == each.anchor for each in unclosed):
                raise UnreadableError(line_of(event), "this alias stands inside its own anchor. Remove it.")
            unclosed[-1].add(anchors.get(event.anchor, _Extent()))
        elif isinstance(event, yaml.ScalarEvent):
            anchors[event.anchor] = part = _Extent(characters=len(event.value))
            unclosed[-1].add(part)
        elif isinstance(event, yaml.CollectionEndEvent):
            part = unclosed.pop()
            anchors[part.anchor] = part
            unclosed[-1].add(part)
        if limit := _limit_passed(unclosed[-1], len(unclosed) - 2):
            raise UnreadableError(line_of(event), _past(limit))


def _past(limit: str) -> str:
    return f"with any aliases expanded, this is past the limit of {limit}. Simplify or split the file."


def _limit_passed(extent: _Extent, level: int) -> str | None:
    if level + extent.depth > MAX_DEPTH:
        return f"{MAX_DEPTH} levels"
    if extent.values > MAX_VALUES:
        return f"{MAX_VALUES:,} values"
    if extent.characters > MAX_BYTES:
        return f"{MAX_BYTES:,} characters"
    return None


def _syntax_error(error: yaml.MarkedYAMLError, text: str) -> UnreadableError:
    """YAML's complaint, as the mistake that a person is likely to have made."""
    line = error.problem_mark.line + 1 if error.problem_mark else 1
    # YAML may object only to the line after the one at fault.
    first = max(line - 1, 1)
    for number, content in enumerate(text.split("\n")[first - 1 : line], first):
        for pattern, message in _PASTED.items():
            if re.search(pattern, content):
                return UnreadableError(number, message)
    problem = error.problem or ""
    if "nesting" in problem:
        return UnreadableError(line, _past(f"{MAX_DEPTH} levels"))
    if "escape" in problem or "hex" in problem:
        return UnreadableError(line, "a backslash in double quotes starts an escape. Use single quotes.")
    start = error.context_mark.line + 1 if error.context_mark else line
    if start != line and re.search("flow|quoted", error.context or ""):
        return UnreadableError(start, "a bracket or a quote that opens on this line is not closed. Close it.")
    if "flow" in (error.context or ""):
        return UnreadableError(
            line, "inside { } or [ ], put text in quotes if it holds a comma, a bracket or ${."
        )
    if "simple key" in (error.context or ""):
        return UnreadableError(start, "this line is no `key: value`. Add the colon, and a space after it.")
    return UnreadableError(line, f"this is not valid YAML: {problem}. {_QUOTING}")
