"""A draft as YAML. No YAML library writes it, because its doubts are comments."""

import json
import re
from collections.abc import Iterator

from medallion_assets.contracts.file_options import options_key
from medallion_assets.drafting.drafts import Draft, DraftColumn
from medallion_assets.drafting.guesses import YEAR_START
from medallion_assets.drafting.key_choice import KeyGuess

SCHEMA_LINE = "# yaml-language-server: $schema=../schemas/dataset.json"
# Text that YAML reads as itself without quotes.
_PLAIN = re.compile(r"(?!(?:true|false|null|yes|no|on|off|y|n)$)[a-z][\w/.]*", re.IGNORECASE | re.ASCII)
_DATE_IN_NAME = re.compile(r"(?:19|20)\d\d(?P<separator>[-_]?)[01]\d(?P=separator)[0-3]\d")


def dataset_yaml(draft: Draft) -> str:
    """Two documents: the Bronze dataset, and a Silver one that reads it."""
    has_keys = draft.key is not None and draft.key.is_certain
    return "\n".join([*_bronze(draft), "---", *silver_lines(draft.name, has_keys=has_keys), ""])


def _bronze(draft: Draft) -> Iterator[str]:
    yield SCHEMA_LINE
    file_names = ", ".join(sample.path.name for sample in draft.samples)
    yield comment(f"Drafted from {file_names}.")
    distinct_notes = dict.fromkeys(note for sample in draft.samples for note in sample.notes)
    for note in distinct_notes:
        yield comment(note)
    yield "contract:"
    yield f"  source_id: {flow(draft.name)}"
    yield f"  format: {draft.adapter.format}"
    yield f"  landing_path: {flow(draft.landing_path)}"
    if draft.columns:
        yield _key_line(draft.key)
        yield "  columns:"
    for name, column in draft.columns.items():
        yield _column_line(name, column)
    yield from _reading_keys(draft)
    yield from target_lines(draft.name)


def target_lines(name: str) -> Iterator[str]:
    yield f"target: {{catalog: main, schema: banking, dataset_name: {flow(name)}, stage: bronze}}"
    yield "owner: team:data  # Who is told when a delivery fails: team:name or an email."


def _key_line(key: KeyGuess | None) -> str:
    if key is None:
        return "  # primary_keys: []  # The sample shows no key. Name the columns that identify a row."
    line = f"primary_keys: {flow([key.column])}"
    if key.is_certain:
        return f"  {line}  # Check: a later row with the same value takes the earlier one's place."
    return f"  # {line}  # Unique in the sample, perhaps by chance. Use it if it identifies a row for good."


def _column_line(name: str, column: DraftColumn) -> str:
    keys = column.keys()
    # A column that has only a type is written as that type.
    declaration = flow(keys) if len(keys) > 1 else keys["type"]
    line = f"    {flow(name)}: {declaration}"
    if column.guess.note:
        line += f"  {comment(column.guess.note)}"
    return line


def _reading_keys(draft: Draft) -> Iterator[str]:
    if draft.encoding:
        yield "  # Check: the encoding is assumed. If accents look wrong, name another, such as cp1250."
    if draft.options:
        yield f"  {options_key(draft.adapter.format)}: {flow(draft.options)}"
    if draft.has_short_years:
        yield f"  two_digit_year_start: {YEAR_START}  # Check: 50 is read as 1950, and 49 as 2049."
    if any(column.guess.type == "timestamp" for column in draft.columns.values()):
        yield "  timezone: UTC  # Check: the zone of timestamps that state no offset, such as Europe/Prague."
    if date := _DATE_IN_NAME.search(draft.samples[0].path.name):
        pattern = date["separator"].join(["yyyy", "MM", "dd"])
        yield f"  # as_of: {{format: {pattern}}}  # If the date in each file's name is its business date."


def silver_lines(name: str, *, has_keys: bool) -> Iterator[str]:
    yield SCHEMA_LINE
    yield "contract:"
    yield "  format: table"
    yield f"  table_options: {{source_table: main.banking.{name}_bronze}}"
    yield "target:"
    yield "  stage: silver"
    if has_keys:
        yield "  state_model: latest  # Each key's newest row. scd2 keeps its history too."
    else:
        yield "  state_model: append  # Every row. With primary_keys, latest and scd2 are possible too."


def flow(value: object) -> str:
    """A value on one line, in YAML's flow style."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {flow(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(flow, value)) + "]"
    if not isinstance(value, str):
        return json.dumps(value)
    if _PLAIN.fullmatch(value):
        return value
    # In a project's YAML, `${` reads the environment.
    return json.dumps(value.replace("${", "$${"), ensure_ascii=not value.isprintable())


def comment(text: str) -> str:
    """A line end in the text would end the comment, so all that is not printable becomes a space."""
    return "# " + "".join(character if character.isprintable() else " " for character in text)
