"""A Parquet file, as a source of records. A column keeps its stored values where they fit its type."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice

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

# From here on, a float no longer tells cents apart, and a double whole numbers.
_EXACT_BELOW = {pa.float32(): 2.0**17, pa.float64(): 1e15}
_MAX_BATCH_BYTES = 512 * 1024 * 1024


class ParquetSource(Source):
    """Rows are numbered from 1, in the order of the file."""

    def __init__(self, file: Location, plan: ReadPlan) -> None:
        self._file = file
        self._plan = plan
        with file.open() as stream:
            if what := other_format(stream.read(512), plan.format):
                raise RejectedError(f"The file is {what}, not Parquet. Correct the contract's format.")
        with self._opened() as parquet:
            # The metadata of column chunks is left alone: where that is damaged, Arrow ends the process.
            self._metadata = parquet.metadata
            self._physical_types = {column.path: column.physical_type for column in parquet.schema}
            self._check_limits()
            empty = pa.RecordBatch.from_pylist([], parquet.schema_arrow)
            types = {path: str(values.type) for path, values in _leaves(empty).items()}
        self._paths, self.warnings = choose_fields(types, plan, may_omit_nulls=False)
        self.head = [HeadRow(0, 0, self._paths)]
        self.dialect = {NO_RAW_TEXT: True, "stored_types": types}

    def batches(self, after_row: int, width: int) -> Iterator[Records]:
        first_row = 1
        batch_size = max(1, BATCH_CELLS // max(1, len(self._physical_types)))
        with self._opened(read_dictionary=self._long_texts(batch_size)) as parquet:
            for batch in parquet.iter_batches(batch_size, use_threads=False):
                size = len(batch)
                leaves = _leaves(batch)
                columns = [self._cells(_field(batch, leaves, path), path) for path in self._paths]
                rows = np.arange(first_row, first_row + size)
                yield Records(rows, pa.nulls(size, pa.string()), columns, np.zeros(size, dtype=bool))
                first_row += size
        if first_row - 1 != self.recount():
            raise RejectedError(
                "The file is damaged: it has other rows than its footer states. Have it sent again."
            )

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

    def _long_texts(self, batch_size: int) -> list[str]:
        """The columns in which one repeated value could fill the memory, to be read as dictionaries."""
        texts = [
            path for path, kind in self._physical_types.items() if kind == "BYTE_ARRAY" and "." not in path
        ]
        long_texts = set()
        with self._opened(read_dictionary=texts) as parquet:
            for group in range(self._metadata.num_row_groups):
                # One row brings its group's whole dictionary.
                for batch in islice(parquet.iter_batches(1, [group], texts, use_threads=False), 1):
                    for path, values in zip(batch.schema.names, batch.columns, strict=True):
                        if _longest_in_dictionary(values) * batch_size > _MAX_BATCH_BYTES:
                            long_texts.add(path)
        return list(long_texts)

    def _check_limits(self) -> None:
        limits = self._plan.limits
        if self._metadata.num_columns > limits.max_columns:
            raise past_limit("The number of columns", "max_columns", limits.max_columns)
        if any(path.count(".") >= limits.max_depth for path in self._physical_types):
            raise past_limit("The nesting of a column", "max_depth", limits.max_depth)
        size = sum(
            self._metadata.row_group(group).total_byte_size for group in range(self._metadata.num_row_groups)
        )
        if size > limits.max_gzip_bytes:
            raise past_limit("The unpacked size", "max_gzip_bytes", limits.max_gzip_bytes)
        check_compression(size, self._file.info().size, limits.max_compression_ratio)

    def _cells(self, values: pa.Array, path: str) -> Cells:
        values.validate(full=True)
        if pa.types.is_dictionary(values.type):
            if _is_text(values.type.value_type):
                self._check_lengths(pc.binary_length(values.dictionary).take(values.indices), path)
            values = values.dictionary_decode()
        kind = values.type
        if (_is_text(kind) and "string" in str(kind)) or pa.types.is_null(kind):
            text = values.cast(pa.string())
            self._check_lengths(pc.binary_length(text), path)
            return Cells(null_unless(text, as_mask(pc.not_equal(text, ""))))
        # Spark writes instants in this old type, which has no place for saying so.
        if self._physical_types.get(path) == "INT96":
            values = values.cast(pa.timestamp("us", "UTC"))
        kinds = np.full(len(values), _kind_of(kind), dtype=np.int8)
        if kind in _EXACT_BELOW:
            kinds[as_mask(pc.greater_equal(pc.abs(values), _EXACT_BELOW[kind]))] = CellKind.LONG_NUMBER
        return Cells(values, kinds)

    def _check_lengths(self, lengths: pa.Array, path: str) -> None:
        limits = self._plan.limits
        if (pc.max(lengths).as_py() or 0) > limits.max_field_bytes:
            raise past_limit(f"A value of {quoted(path)}", "max_field_bytes", limits.max_field_bytes)
        check_compression(
            max(0, (pc.sum(lengths).as_py() or 0) - _MAX_BATCH_BYTES),
            self._file.info().size,
            limits.max_compression_ratio,
        )


def _longest_in_dictionary(values: pa.Array) -> int:
    if not pa.types.is_dictionary(values.type):
        return 0
    return int(pc.max(pc.binary_length(values.dictionary)).as_py() or 0)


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
