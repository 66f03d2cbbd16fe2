"""Whatever a project's files hold, loading gives a project or plain faults."""

import json
import re
from functools import reduce
from operator import getitem
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from medallion_assets.contracts import ProjectError
from medallion_assets.contracts.documents import YamlReader, yaml_files
from medallion_assets.contracts.json_schemas import json_schemas
from medallion_assets.contracts.sql import expressions
from tests.contracts.projects import ORDERS, SHOP, Folder

BANK = Path(__file__).parents[2] / "fixtures" / "bank"
JARGON = re.compile(r"Input should|pydantic|Value error|instance of|tuple|function-|another value")
DOCUMENTS = {
    f"{path.relative_to(BANK).with_suffix('')}{n or ''}.yaml": document.data
    for path in yaml_files(BANK)
    for n, document in enumerate(YamlReader(BANK).documents(path))
} | {"governance/policy.yaml": {"id": "own", "checks": {"structure.quarantine": {"tolerance": 5}}}}


def _places(data, keys=()):
    yield keys
    for key in data if isinstance(data, dict) else range(len(data)) if isinstance(data, list) else ():
        yield from _places(data[key], (*keys, key))


_MODELS = [part for schema in json_schemas().values() for part in (schema, *schema["$defs"].values())]
_PLACES = [(file, keys) for file, data in DOCUMENTS.items() for keys in _places(data) if keys]
_TEXTS = {
    str(found) for file, keys in _PLACES if isinstance(found := reduce(getitem, keys, DOCUMENTS[file]), str)
}
KEYS = st.sampled_from(sorted({key for model in _MODELS for key in model.get("properties", ())}))
VALUES = st.recursive(
    st.sampled_from(
        [None, True, 0, -1, 10**30, "", " ", "NaN", "1e999999", "${X}", "a{99999999999}", "../.."]
    )
    | st.sampled_from(sorted(_TEXTS))
    | st.text(max_size=8),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(KEYS | st.text(max_size=3), inner, max_size=3)
    ),
    max_leaves=4,
)


def _loads_or_has_plain_faults(files):
    with TemporaryDirectory() as root:
        try:
            assert all(
                dataset.definition for dataset in Folder(Path(root)).write(files).load().datasets.values()
            )
        except ProjectError as error:
            assert error.faults
            for fault in error.faults:
                assert fault.file in files and fault.line >= 1
                assert fault.message.endswith((".", "?")) and not JARGON.search(fault.message)


@pytest.mark.parametrize("examples", [20, pytest.param(150, marks=pytest.mark.soak)])
def test_any_value_at_any_key(examples):
    edits = st.lists(st.tuples(st.sampled_from(_PLACES), st.none() | KEYS, VALUES), min_size=1, max_size=4)
    settings(max_examples=examples, derandomize=True, deadline=None)(given(edits)(_loads_after))()


def _loads_after(edits):
    documents = json.loads(json.dumps(DOCUMENTS))
    # The deepest first, so that no edit takes away the place of a later one.
    for (file, keys), added, value in sorted(edits, key=lambda edit: -len(edit[0][1])):
        parent = reduce(getitem, keys[:-1], documents[file])
        parent[added if added and isinstance(parent, dict) else keys[-1]] = value

    _loads_or_has_plain_faults({file: json.dumps(data, indent=1) for file, data in documents.items()})


_SIGNS = st.sampled_from(
    [b"&a ", b"*a", b"<<: ", b"? ", b"!!set ", b"|", b"\n", b"%", b"---", b"{", b"[", b'"']
)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, len(ORDERS)), _SIGNS | st.binary(max_size=4)), max_size=4))
def test_any_bytes_in_a_file(insertions):
    content = ORDERS.encode()
    for at, inserted in insertions:
        content = content[:at] + inserted + content[at:]

    _loads_or_has_plain_faults(SHOP | {"datasets/orders.yaml": content})


_SQL = (
    "a o.b ( ) ( ) , . * + - -> 'x' 1 [ ] sum( mean( cast( named_struct( date_format( as case when interval"
)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(_SQL.split()), max_size=7).map(" ".join))
def test_any_sql_is_an_expression_or_is_refused_with_a_reason(text):
    try:
        expressions.parse(text)
    except ValueError as error:
        assert str(error)
    else:
        assert expressions.column_names(text) <= set(re.findall(r"\w+", text))
        assert not expressions.reads_clock(text)
