"""Reads YAML files into plain values, and keeps the line of every key.

Only `true`, `false`, `null` and plain whole numbers have a type. `no`, `on`, `007`, `1.10` and dates stay
text until a model says what they are, so that nothing changes on the way in.
"""

import codecs
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from medallion_assets.contracts.faults import Fault, Keys, Place, explain

MAX_BYTES = 5_000_000
MAX_DEPTH = 40
MAX_VALUES = 500_000

_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_VARIABLE = re.compile(r"\$\$\{|\$\{(\w+)(?::-([^}]*))?\}")
_WORDS = {"true": True, "false": False, "null": None, "~": None, "": None}
M = TypeVar("M", bound=BaseModel)


@dataclass(frozen=True)
class Document:
    data: Any
    place: Place


class _UnreadableError(Exception):
    """Carries the line and the message."""


@dataclass
class Reader:
    """Reads one project's files. It gathers faults instead of stopping at the first."""

    root: Path
    faults: list[Fault] = field(default_factory=list)
    environment: dict[str, str] = field(default_factory=dict)

    def documents(self, path: Path) -> list[Document]:
        file = path.relative_to(self.root).as_posix()
        text = ""
        try:
            text = _decode(path)
            _check_depth(text)
            nodes = list(yaml.compose_all(text, _Loader))
            documents = [_Builder(self, Place(file, {})).document(node) for node in nodes]
        except _UnreadableError as error:
            self.faults.append(Fault(file, *error.args))
        except yaml.YAMLError as error:
            self.faults.append(Fault(file, *_syntax(error, text)))
        except OSError as error:
            self.faults.append(Fault(file, 1, f"cannot be read: {error.strerror}."))
        else:
            return [document for document in documents if document.data is not None]
        return []

    def folder(self, name: str) -> Iterator[Document]:
        for path in yaml_files(self.root / name):
            yield from self.documents(path)

    def single(self, name: str) -> Document:
        """The one document of an optional file."""
        found = self.documents(self.root / name) if (self.root / name).exists() else []
        self.faults += [
            extra.place.fault((), "this file holds one document. Remove the `---`.") for extra in found[1:]
        ]
        return found[0] if found else Document({}, Place(name, {}))

    def parse(self, model: type[M], document: Document) -> M | None:
        try:
            return model.model_validate(document.data)
        except ValidationError as error:
            self.faults += explain(error, model, document.place)
            return None


def yaml_files(folder: Path) -> list[Path]:
    found = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        found += [Path(parent, n) for n in names if n.lower().endswith((".yaml", ".yml")) and n[0] != "."]
    return sorted(found)


def _decode(path: Path) -> str:
    if path.stat().st_size > MAX_BYTES:
        raise _UnreadableError(1, f"the file is past the limit of {MAX_BYTES:,} bytes for YAML. Split it.")
    raw = path.read_bytes()
    wide = raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return raw.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise _UnreadableError(line, "this line is not UTF-8. Save the file as UTF-8.") from None


def _check_depth(text: str) -> None:
    """Runs before the tree is built, because building it recurses."""
    depth = 0
    for event in yaml.parse(text, _Loader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_DEPTH:
            raise _UnreadableError(_line(event), f"nesting is past the limit of {MAX_DEPTH} levels.")


def _line(marked: yaml.Node | yaml.Event) -> int:
    return int(marked.start_mark.line) + 1 if marked.start_mark else 1


def _syntax(error: yaml.YAMLError, text: str) -> tuple[int, str]:
    mark = getattr(error, "problem_mark", None)
    if mark is None:
        line = text.count("\n", 0, getattr(error, "position", 0)) + 1
        return line, "this line holds a control character. Remove it, or save the file as UTF-8."
    if re.match(r" *\t", "".join(text.splitlines()[mark.line : mark.line + 1])):
        return mark.line + 1, "this line is indented with a tab. YAML takes spaces only."
    problem = getattr(error, "problem", "")
    return (
        mark.line + 1,
        f"not valid YAML: {problem}. Check the indentation, and quote text that holds : # or {{.",
    )


@dataclass
class _Builder:
    reader: Reader
    place: Place
    lines: dict[Keys, int] = field(default_factory=dict)
    built: int = 0

    def document(self, node: yaml.Node) -> Document:
        self.lines[()] = _line(node)
        return Document(self._value(node, ()), Place(self.place.file, self.lines))

    def _value(self, node: yaml.Node, keys: Keys) -> Any:
        self.built += 1
        if len(keys) > MAX_DEPTH or self.built > MAX_VALUES:
            limits = f"{MAX_VALUES:,} values or {MAX_DEPTH} levels"
            raise _UnreadableError(
                _line(node), f"with its aliases expanded, this is past the limit of {limits}."
            )
        if not node.tag.startswith("tag:yaml.org,2002:") or "python" in node.tag:
            self._fault(node, f"the tag {node.tag} has no meaning here. Remove it, or quote the text.")
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, keys)
        if isinstance(node, yaml.SequenceNode):
            self.lines |= {(*keys, index): _line(item) for index, item in enumerate(node.value)}
            return [self._value(item, (*keys, index)) for index, item in enumerate(node.value)]
        return self._scalar(node)

    def _mapping(self, node: yaml.MappingNode, keys: Keys) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                self._fault(key, "a key must be plain text. Quote text that starts with { or [.")
            elif key.value in own:
                first = self.lines[(*keys, key.value)]
                self._fault(key, f"the key {key.value!r} is also on line {first}. Keep one of them.")
            elif key.value == "<<" and isinstance(value, yaml.MappingNode):
                merged = self._value(value, (*keys, "<<")) | merged
            else:
                self.lines[(*keys, key.value)] = _line(key)
                own[key.value] = self._value(value, (*keys, key.value))
        return merged | own

    def _scalar(self, node: yaml.Node) -> Any:
        text = _VARIABLE.sub(lambda match: self._variable(match, node), node.value)
        if getattr(node, "style", None) or (node.tag.endswith(":str") and text == node.value):
            return text
        if re.fullmatch(r"0|-?[1-9][0-9]{0,37}", text):
            return int(text)
        return _WORDS.get(text.lower(), text)

    def _variable(self, match: re.Match[str], node: yaml.Node) -> str:
        name, fallback = match.groups()
        if name is None:
            return "${"
        if name in os.environ:
            return self.reader.environment.setdefault(name, os.environ[name])
        if fallback is None:
            self._fault(node, f"the environment has no {name}. Set it, or write ${{{name}:-a default}}.")
        return fallback or ""

    def _fault(self, node: yaml.Node, message: str) -> None:
        self.reader.faults.append(Fault(self.place.file, _line(node), message))
