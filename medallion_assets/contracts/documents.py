"""Reads YAML files into plain values, and keeps the line of every key.

Only `true`, `false`, `null` and plain whole numbers have a type. `no`, `on`, `007`, `1.10` and dates stay
text until a model says what they are, so that nothing changes on the way in.
"""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from medallion_assets.contracts.environment import Environment
from medallion_assets.contracts.faults import Fault, Keys, YamlPlace
from medallion_assets.contracts.messages import explain
from medallion_assets.contracts.syntax import UnreadableError, line_of, read_nodes, read_text
from resources.locations import Location

_WORDS = {"true": True, "false": False, "null": None, "~": None, "": None}
_TAGS = re.compile(r"tag:yaml\.org,2002:(str|int|float|bool|null|timestamp|value|merge|yaml|map|seq)")
M = TypeVar("M", bound=BaseModel)


@dataclass(frozen=True)
class Document:
    """The values at the `unreadable` keys could not be read, and have their fault already."""

    data: Any
    place: YamlPlace
    unreadable: frozenset[Keys] = frozenset()

    def is_readable_at(self, keys: Keys) -> bool:
        return not any(keys[: len(above)] == above for above in self.unreadable)


@dataclass
class YamlReader:
    """Reads one project's files. It gathers faults instead of stopping at the first."""

    root: Path
    faults: list[Fault] = field(default_factory=list)
    environment: Environment = field(default_factory=Environment)
    attached: dict[str, str | None] = field(default_factory=dict)
    """The `content_hash` of each further file that the YAML names, as it was before it was read."""
    texts: dict[str, str] = field(default_factory=dict, repr=False)
    """Of each YAML file, as it was read."""

    def documents(self, path: Path) -> list[Document]:
        """A file that cannot be read gives one document, whose top level is marked unreadable."""
        file = path.relative_to(self.root).as_posix()
        try:
            self.texts[file] = read_text(path)
            documents = [_DocumentBuilder(self, file).document(node) for node in read_nodes(self.texts[file])]
        except UnreadableError as error:
            self.faults.append(Fault(file, error.line, error.message))
            return [Document({}, YamlPlace(file, {}), frozenset({()}))]
        return [document for document in documents if document.data is not None]

    def code(self, name: str) -> str | None:
        """The text of a model's SQL or Python file. None if it can't be read."""
        self.attached[name] = content_hash(self.root / name)
        try:
            return read_text(self.root / name)
        except UnreadableError as error:
            self.faults.append(Fault(name, error.line, error.message))
            return None

    def folder(self, name: str) -> Iterator[Document]:
        for path in yaml_files(self.root / name):
            yield from self.documents(path)

    def single(self, name: str) -> Document:
        """The one document of an optional file."""
        path = self.root / name
        misnamed = name.removesuffix(".yaml") + ".yml"
        if (self.root / misnamed).exists():
            self.faults.append(Fault(misnamed, 1, f"this file is not read. Rename it to {path.name}."))
        found = self.documents(path) if path.exists() else []
        for extra in found[1:]:
            self.faults.append(extra.place.fault((), "this file holds one document. Remove the `---`."))
        return found[0] if found else Document({}, YamlPlace(name, {}))

    def parse(self, model: type[M], document: Document) -> M | None:
        """None if the document has a fault, which is then among `faults`."""
        try:
            parsed = model.model_validate(
                document.data, context={"root": self.root, "environment": self.environment}
            )
        except ValidationError as error:
            mistakes = explain(error, model, document.data)
            new = [(keys, message) for keys, message in mistakes if document.is_readable_at(keys)]
            self.faults += document.place.faults(new)
            return None
        return None if document.unreadable else parsed


def content_hash(path: Path) -> str | None:
    """None for a file that can't be read."""
    try:
        return Location.of(path).sha256()
    except OSError:
        return None


def yaml_files(folder: Path) -> list[Path]:
    """At any depth, but none that is hidden or lies in a hidden folder."""
    files = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        for name in names:
            if name.lower().endswith((".yaml", ".yml")) and not name.startswith("."):
                files.append(Path(parent, name))
    return sorted(files)


@dataclass
class _DocumentBuilder:
    """Turns the nodes of one document into values."""

    reader: YamlReader
    file: str
    lines: dict[Keys, int] = field(default_factory=dict)
    unreadable: set[Keys] = field(default_factory=set)

    def document(self, node: yaml.Node) -> Document:
        self.lines[()] = line_of(node)
        data = self._value(node, ())
        return Document(data, YamlPlace(self.file, self.lines), frozenset(self.unreadable))

    def _value(self, node: yaml.Node, keys: Keys) -> Any:
        if not _TAGS.fullmatch(node.tag):
            self._mark_unreadable(
                keys, node, "YAML takes a leading ! for a tag. Remove it, or put the text in quotes."
            )
        if isinstance(node, yaml.MappingNode):
            self._check_commas(node, [value for _, value in node.value], keys)
            return self._mapping(node, keys)
        if isinstance(node, yaml.SequenceNode):
            self._check_commas(node, node.value, keys)
            self.lines |= {(*keys, index): line_of(item) for index, item in enumerate(node.value)}
            return [self._value(item, (*keys, index)) for index, item in enumerate(node.value)]
        return self._scalar(node, keys)

    def _mapping(self, node: yaml.MappingNode, keys: Keys) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        # Merged keys come first, so that a key of its own keeps its line.
        for key, value in sorted(node.value, key=lambda pair: pair[0].value != "<<"):
            if not isinstance(key, yaml.ScalarNode):
                self._mark_unreadable(
                    keys, key, "a key must be plain text. Quote text that starts with { or [."
                )
            elif key.value in own:
                first = self.lines[(*keys, key.value)]
                self._fault(key, f"the key {key.value!r} is also on line {first}. Keep one of them.")
            elif key.value == "<<" and (parents := _merged_mappings(value)):
                for parent in parents:
                    merged = self._mapping(parent, keys) | merged
            else:
                self.lines[(*keys, key.value)] = line_of(key)
                own[key.value] = self._value(value, (*keys, key.value))
        return merged | own

    def _scalar(self, node: yaml.Node, keys: Keys) -> Any:
        text, unset = self.reader.environment.expand(node.value, self.file)
        for name in unset:
            self._mark_unreadable(
                keys, node, f"the environment has no {name}. Set it, or write ${{{name}:-a default}}."
            )
        if "\0" in text:
            self._mark_unreadable(keys, node, "this text holds a NUL character. Remove it.")
        # Quoted text stays text. So does what YAML itself takes for text, unless a variable was filled in.
        if not _is_plain(node) or (node.tag.endswith(":str") and text == node.value):
            return text
        if re.fullmatch(r"0|-?[1-9][0-9]{0,37}", text):
            return int(text)
        return _WORDS.get(text.lower(), text)

    def _check_commas(self, node: yaml.CollectionNode, values: list[yaml.Node], keys: Keys) -> None:
        """`{type: decimal(18,2)}` is valid YAML, for a type `decimal(18` and a key `2)`."""
        if not node.flow_style:
            return
        for value in values:
            if _is_plain(value) and value.value.count("(") > value.value.count(")"):
                message = f"a comma cuts {value.value!r} off. Inside {{ }} or [ ], put such text in quotes."
                self._mark_unreadable(keys, value, message)

    def _mark_unreadable(self, keys: Keys, node: yaml.Node, message: str) -> None:
        self.unreadable.add(keys)
        self._fault(node, message)

    def _fault(self, node: yaml.Node, message: str) -> None:
        self.reader.faults.append(Fault(self.file, line_of(node), message))


def _is_plain(node: yaml.Node) -> bool:
    return isinstance(node, yaml.ScalarNode) and not node.style


def _merged_mappings(value: yaml.Node) -> list[yaml.MappingNode]:
    """What `<<` takes its keys from: one mapping, or a list of them."""
    parents = value.value if isinstance(value, yaml.SequenceNode) else [value]
    mappings = [parent for parent in parents if isinstance(parent, yaml.MappingNode)]
    return mappings if len(mappings) == len(parents) else []


def merged(base: Any, own: Any) -> Any:
    """`own` over `base`, key by key. A null takes a key of `base` away."""
    if not (isinstance(base, dict) and isinstance(own, dict)):
        return own
    both = base | {key: merged(base.get(key), value) for key, value in own.items()}
    return {key: value for key, value in both.items() if value is not None or key not in base}
