"""The control that no two rows of a model share their key."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TYPE_CHECKING

from medallion_assets.controls.measurement import Control, counted
from medallion_assets.controls.model_table import ModelTable
from medallion_assets.lakehouse.checksums import comparable, row_hash
from resources.engine import rows

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

# Their hashes take 200 MB.
_MOST_SORTED = 25_000_000


@contextmanager
def keys_control(table: ModelTable) -> Iterator[Callable[[int], Control]]:
    """Gives the control for the table's number of rows. Its work fills the pauses of the block's queries."""
    keys = {name.lower(): table.types[name.lower()] for name in table.model.keys}
    if not keys:
        yield lambda row_count: counted("structure.keys", 0, row_count, "")
        return
    hashes = table.engine.sql(f"SELECT {row_hash(keys)} AS hash FROM {table.view}")
    with ThreadPoolExecutor(1) as background:
        distinct = background.submit(_count_distinct, hashes)

        def control(row_count: int) -> Control:
            # If all hashes differ, so do the keys. Two keys may share a hash, so only the keys can fail.
            if distinct.result() == row_count:
                return counted("structure.keys", 0, row_count, "")
            return _by_values(table, keys, row_count)

        yield control


def _count_distinct(hashes: "DataFrame") -> int:
    """To sort them here is five times as fast as Spark's shuffle."""
    if hashes.count() > _MOST_SORTED:
        return hashes.distinct().count()
    import numpy as np

    ordered = np.sort(hashes.toArrow()["hash"].to_numpy())
    return len(ordered) - int(np.count_nonzero(ordered[1:] == ordered[:-1]))


def _by_values(table: ModelTable, keys: dict[str, str], row_count: int) -> Control:
    same_key = f"PARTITION BY {', '.join(comparable(keys).values())}"
    numbered = f"SELECT *, row_number() OVER ({same_key} ORDER BY 1) AS _nth FROM {table.view}"
    repeats = f"SELECT * FROM ({numbered}) WHERE _nth > 1"
    count = rows(table.engine.sql(f"SELECT count(*) AS repeats FROM ({repeats})"))[0]["repeats"]
    fault = f"Rows share their {', '.join(keys)}. A join may have doubled them."
    return counted("structure.keys", count, row_count, fault, table.located(repeats, "with a repeated key"))
