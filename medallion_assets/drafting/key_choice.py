"""Which column may identify a row. A wrong key drops rows, so a doubtful one is only suggested."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

_KEY_NAME = re.compile(r"(^|_)(id|key|uuid|reference)$")
# With fewer rows, a column that is not named after its table may well be unique by chance.
_ROWS_TO_TRUST = 20


class KeyGuess(NamedTuple):
    column: str
    is_certain: bool


def guess_key(dataset: str, columns: Mapping[str, Sequence[pa.ChunkedArray]]) -> KeyGuess | None:
    """The first column that is named like a key, if no sample repeats or lacks a value of it."""
    name = next((name for name in columns if _KEY_NAME.search(name)), None)
    if name is None:
        return None
    samples = columns[name]
    if any(len(values) < 2 or pc.count_distinct(values).as_py() != len(values) for values in samples):
        return None
    # `account_id` is the key of `accounts`, and not of `account_balances`.
    stem = name.rpartition("_")[0]
    is_named_for_the_table = (
        bool(stem) and name.endswith("_id") and dataset.endswith((stem, f"{stem}s", f"{stem}es"))
    )
    is_own_id = name in ("id", "uuid") and all(len(values) >= _ROWS_TO_TRUST for values in samples)
    may_be_a_row_number = any(values[0].as_py().lstrip("0") in ("", "1") for values in samples)
    return KeyGuess(name, is_named_for_the_table or (is_own_id and not may_be_a_row_number))
