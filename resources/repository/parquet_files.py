"""Opens Parquet files with Arrow, wherever they lie."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.parquet as pq

from resources.locations import Location

if TYPE_CHECKING:
    from pyarrow.dataset import Dataset


class _InOneThread(pq.ParquetFile):  # type: ignore[misc]
    """For a Python file. A thread of Arrow's that still holds a part of one aborts Python when that exits."""

    def read(self, *arguments: Any, **options: Any) -> pa.Table:
        return super().read(*arguments, **options | {"use_threads": False})

    def read_row_group(self, *arguments: Any, **options: Any) -> pa.Table:
        return super().read_row_group(*arguments, **options | {"use_threads": False})

    def iter_batches(self, *arguments: Any, **options: Any) -> Any:
        return super().iter_batches(*arguments, **options | {"use_threads": False})


def open_parquet(file: Location, **options: Any) -> pq.ParquetFile:
    """`options` are those of `ParquetFile`."""
    if file.is_local:
        return pq.ParquetFile(str(file), **options)
    return _InOneThread(file.open(), pre_buffer=False, **options)


def footer(file: Location) -> pq.FileMetaData:
    with open_parquet(file) as parquet:
        return parquet.metadata


def dataset(files: Sequence[Location], schema: pa.Schema) -> "Dataset":
    """Of files that fit in memory."""
    import pyarrow.dataset as ds

    if all(file.is_local for file in files):
        return ds.dataset([str(file) for file in files], schema)
    parquet = ds.ParquetFileFormat()
    with ThreadPoolExecutor() as pool:
        fragments = [parquet.make_fragment(_owned(data)) for data in pool.map(Location.read_bytes, files)]
    return ds.FileSystemDataset(fragments, schema, parquet)


def _owned(data: bytes) -> pa.Buffer:
    """A copy that Arrow's threads can let go of without Python."""
    stream = pa.BufferOutputStream()
    stream.write(data)
    return stream.getvalue()
