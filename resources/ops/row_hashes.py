"""A hash of an ops table's rows, taken column by column. Decisions store it, so it must never change."""

import hashlib

import pyarrow as pa
import pyarrow.compute as pc


def rows_hash(rows: pa.Table) -> str:
    """Columns with no value but NULL, 0 or empty text are left out, so that a new one changes nothing."""
    hashed = hashlib.sha256(f"{len(rows)} rows".encode())
    for name in sorted(rows.column_names):
        column = rows[name].combine_chunks()
        values = _as_bytes(column)
        if values.strip(b"\0"):
            hashed.update(f" {name} {len(values)} ".encode())
            hashed.update(_as_bytes(column.is_null()))
            hashed.update(values)
    return hashed.hexdigest()


def _as_bytes(column: pa.Array) -> bytes:
    """Numbers take eight bytes each. Texts are given as their lengths, and then their bytes."""
    if pa.types.is_string(column.type):
        texts = column.fill_null("")
        joined = pc.binary_join(pa.ListArray.from_arrays([0, len(texts)], texts), "")
        return _as_bytes(pc.binary_length(texts)) + bytes(joined[0].as_buffer())
    if pa.types.is_floating(column.type):
        return bytes(column.fill_null(0).to_numpy().astype("<f8").tobytes())
    if pa.types.is_date(column.type):
        column = column.cast(pa.int32())
    return bytes(column.cast(pa.int64()).fill_null(0).to_numpy().astype("<i8").tobytes())
