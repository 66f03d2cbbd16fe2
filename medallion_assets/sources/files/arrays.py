"""Masks and NULLs between Arrow and NumPy. The readers keep values in Arrow, and conditions in NumPy."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Mask = NDArray[np.bool_]
Integers = NDArray[np.int64]


def present(values: pa.Array) -> Mask:
    """True where a value is not NULL."""
    return as_mask(values.is_valid())


def as_mask(condition: pa.Array) -> Mask:
    """Arrow booleans as NumPy's, with NULL as false."""
    if condition.null_count:
        condition = condition.fill_null(False)
    return np.asarray(condition.to_numpy(zero_copy_only=False), dtype=bool)


def null_unless(values: pa.Array, keep: Mask) -> pa.Array:
    """The values, with NULL wherever `keep` is false."""
    if keep.all():
        return values
    return values.take(pa.array(np.arange(len(values)), mask=~keep))


def text_where(text: str, where: Mask) -> pa.Array:
    """This text wherever the mask is true, and NULL elsewhere."""
    return null_unless(pa.repeat(text, len(where)), where)


def value_bytes(text: pa.Array) -> bytes:
    """The buffer that holds all the strings. Searching it can rule a character out faster than a kernel."""
    content: bytes = text.buffers()[2].to_pybytes()
    return content
