"""A Parquet file, as a source of records. A column keeps its stored values where they fit its type."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from medallion_assets.sources.files.arrays import as_mask, null_unless
from medallion_assets.sources.files.batches import BATCH_CELLS, CellKind, Cells, HeadRow, Records, Source
from medallion_assets.sources.files.file_kinds import other_format
from medallion_assets.sources.files.nested_fields import choose_fields
from medallion_assets.sources.files.plan import ReadPlan
from medallion_assets.sources.reading import NO_RAW_TEXT, RejectedError, check_compression, past_limit, quoted
from resources.locations import Location

_MAX_BATCH_BYTES = 512 * 1024 * 1024
# A column that takes less than this for each row holds few distinct values, however long those are.
_BYTES_OF_AN_INDEX = 4


class ParquetSource(Source):
    """Rows are numbered from 1, in the order of the file."""

    def __init__(self, file: Location, plan: ReadPlan) -> None:
        self._file = file
        self._plan = plan
        with file.open() as stream:
            if what := other_format(stream.read(512), plan.format):
                raise RejectedError(f"The file is {what}, not Parquet. Correct the contract's format.")
        with self._opened() as parquet:
            self._metadata = parquet.metadata
            schema = parquet.schema_arrow
        self._chunks = [
            self._metadata.row_group(group).column(column)
            for group in range(self._metadata.num_row_groups)
            for column in range(self._metadata.num_columns)
        ]
        self._check_limits()
        # Spark writes instants in this old type, which has no place for saying so.
        self._instants = {chunk.path_in_schema for chunk in self._chunks if chunk.physical_type == "INT96"}
        empty = pa.RecordBatch.from_pylist([], schema)
        types = {path: str(values.type) for path, values in _leaves(empty).items()}
        self._paths, self.warnings = choose_fields(types, plan, may_omit_nulls=False)
        self.head = [HeadRow(0, 0, self._paths)]
        self.dialect = {NO_RAW_TEXT: True, "stored_types": types}

    def batches(self, after_row: int, width: int) -> Iterator[Records]:
        first_row = 1
        # Left as dictionaries, the repeated texts can be measured before they are written out.
        repeated = {
            chunk.path_in_schema
            for chunk in self._chunks
            if chunk.physical_type == "BYTE_ARRAY"
            and chunk.total_uncompressed_size
            < chunk.num_values * _BYTES_OF_AN_INDEX + self._plan.limits.max_field_bytes
            and "." not in chunk.path_in_schema
        }
        with self._opened(read_dictionary=list(repeated)) as parquet:
            for batch in parquet.iter_batches(
                max(1, BATCH_CELLS // self._metadata.num_columns), use_threads=False
            ):
                size = len(batch)
                leaves = _leaves(batch)
                columns = [self._cells(_field(batch, leaves, path), path) for path in self._paths]
                rows = np.arange(first_row, first_row + size)
                yield Records(rows, pa.nulls(size, pa.string()), columns, np.zeros(size, dtype=bool))
                first_row += size

    def recount(self) -> int:
        """What the file's footer states."""
        return int(self._metadata.num_rows)

    @contextmanager
    def _opened(self, **options: object) -> Iterator[pq.ParquetFile]:
        with self._file.open() as stream:
            try:
                yield pq.ParquetFile(
                    stream, coerce_int96_timestamp_unit="us", page_checksum_verification=True, **options
                )
            except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
                cause = str(error).splitlines()[0][:200]
                raise RejectedError(
                    f"The file is not Parquet, or is damaged or cut short ({cause}). Have it sent again."
                ) from None

    def _check_limits(self) -> None:
        limits = self._plan.limits
        if self._metadata.num_columns > limits.max_columns:
            raise past_limit("The number of columns", "max_columns", limits.max_columns)
        if any(chunk.path_in_schema.count(".") >= limits.max_depth for chunk in self._chunks):
            raise past_limit("The nesting of a column", "max_depth", limits.max_depth)
        size = sum(chunk.total_uncompressed_size for chunk in self._chunks)
        if size > limits.max_gzip_bytes:
            raise past_limit("The unpacked size", "max_gzip_bytes", limits.max_gzip_bytes)
        check_compression(size, self._file.info().size, limits.max_compression_ratio)

    def _cells(self, values: pa.Array, path: str) -> Cells:
        if pa.types.is_dictionary(values.type):
            if _is_text(values.type.value_type):
                self._check_lengths(pc.binary_length(values.dictionary).take(values.indices), path)
            values = values.dictionary_decode()
        kind = values.type
        if (_is_text(kind) and "string" in str(kind)) or pa.types.is_null(kind):
            text = values.cast(pa.string())
            text.validate(full=True)
            self._check_lengths(pc.binary_length(text), path)
            return Cells(null_unless(text, as_mask(pc.not_equal(text, ""))))
        if path in self._instants:
            values = values.cast(pa.timestamp("us", "UTC"))
        return Cells(values, np.full(len(values), _kind_of(kind), dtype=np.int8))

    def _check_lengths(self, lengths: pa.Array, path: str) -> None:
        limits = self._plan.limits
        if (pc.max(lengths).as_py() or 0) > limits.max_field_bytes:
            raise past_limit(f"A value of {quoted(path)}", "max_field_bytes", limits.max_field_bytes)
        check_compression(
            max(0, (pc.sum(lengths).as_py() or 0) - _MAX_BATCH_BYTES),
            self._file.info().size,
            limits.max_compression_ratio,
        )


def _is_text(kind: pa.DataType) -> bool:
    return str(kind) in ("string", "large_string", "string_view", "binary", "large_binary")


def _kind_of(kind: pa.DataType) -> int:
    if pa.types.is_boolean(kind):
        return CellKind.BOOLEAN
    if pa.types.is_date(kind) or pa.types.is_timestamp(kind):
        return CellKind.DATE
    if pa.types.is_integer(kind) or pa.types.is_decimal(kind) or pa.types.is_floating(kind):
        return CellKind.NUMBER
    return CellKind.TEXT


def _leaves(batch: pa.RecordBatch) -> dict[str, pa.Array]:
    """The columns by their paths, with each struct taken apart."""
    leaves = {}
    pending = list(zip(batch.schema.names, batch.columns, strict=True))
    while pending:
        path, values = pending.pop(0)
        if pa.types.is_struct(values.type):
            paths = [f"{path}.{name}" for name in values.type.names]
            pending[:0] = zip(paths, values.flatten(), strict=True)
        elif path in leaves:
            raise RejectedError(f"The file has two columns called {quoted(path)}. Have it sent with one.")
        else:
            leaves[path] = values
    return leaves


def _field(batch: pa.RecordBatch, leaves: dict[str, pa.Array], path: str) -> pa.Array:
    """A leaf, a whole struct, or what lies in a list or a map."""
    if path in leaves:
        return leaves[path]
    values = batch.to_struct_array()
    for step in path.split("."):
        kind = values.type
        if pa.types.is_struct(kind) and step in kind.names:
            values = pc.struct_field(values, step)
        elif pa.types.is_map(kind):
            values = pc.map_lookup(values, pa.scalar(step).cast(kind.key_type), "first")
        elif "list" in str(kind).partition("<")[0] and step.isdecimal():
            is_long_enough = as_mask(pc.greater(pc.list_value_length(values), int(step)))
            values = pc.list_element(null_unless(values, is_long_enough), int(step))
        else:
            raise RejectedError(f"The file has no field {quoted(path)}. Correct the column's path.")
    return values
