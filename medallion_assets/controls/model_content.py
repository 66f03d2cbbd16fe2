"""The controls that a model's rows are the only result that its inputs can give, and are still as audited."""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import TYPE_CHECKING

from medallion_assets.contracts.sql.quoting import quote
from medallion_assets.controls.measurement import SAMPLES, Control, Measurement, counted
from medallion_assets.lakehouse.checksums import comparable, hash_sum, values_hash
from resources.engine import rows

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_TIES = (
    "The result depends on the order of rows that tie. "
    "Order each window and limit by columns that leave no ties, write max_by(x, struct(day, id)) for "
    "max_by(x, day), and drop duplicates only where all their columns are equal."
)


def content_note(totals: Mapping[str, Decimal]) -> str:
    """What the stamp of a published model says about its rows. It is stored, so it must stay as it is."""
    return f"audited {totals['rows']} rows with the digest {totals['digest']}"


def completed(found: Measurement, audited: str | None, ties: Control) -> Measurement:
    """`audited` is the stamp's note. A candidate has none yet, nor has a table that another tool builds."""
    if not found.totals:  # It lacks columns, and nothing else could be measured.
        return found
    return found.model_copy(
        update={"controls": (*found.controls, _content_control(found.totals, audited), ties)}
    )


def _content_control(totals: Mapping[str, Decimal], audited: str | None) -> Control:
    was_changed = audited is not None and audited != content_note(totals)
    fault = "The table does not hold the rows that were audited. It was changed from outside."
    control = counted("movement.content", int(was_changed), int(totals["rows"]), fault)
    return control.model_copy(update={"parameters": {"held to": "its stamp" if audited else "its balances"}})


def ties_control(result: "DataFrame", others: Sequence["DataFrame"]) -> Control:
    """`others` come from the same inputs, with ties settled in other ways."""
    own = digest_of(result) if others else None
    differing = [other for other in others if digest_of(other) != own]
    samples = []
    if differing:
        only_there = _to_compare(differing[0]).exceptAll(_to_compare(result))
        for row in rows(only_there.limit(SAMPLES)):
            values = ", ".join(f"{name}={value}" for name, value in row.items() if not name.startswith("_"))
            samples.append(f"it could also give {values}")
    return counted("fidelity.ties", len(differing), len(others), _TIES, sorted(samples))


def ties_unmeasured(reason: str) -> Control:
    return counted("fidelity.ties", 0, 0, "").model_copy(update={"parameters": {"not run here": reason}})


def digest_of(frame: "DataFrame") -> tuple[int, Decimal]:
    """Equal for two results of one calculation."""
    columns = {name: quote(name) for name in frame.columns}
    hashed = _to_compare(frame).selectExpr(f"{values_hash(columns)} AS _hash")
    found = rows(hashed.selectExpr("count(*) AS rows", f"{hash_sum('_hash')} AS digest"))[0]
    return found["rows"], found["digest"]


def _to_compare(frame: "DataFrame") -> "DataFrame":
    """A sum of floats depends on the order of its rows, in digits that single precision does not have."""
    types = dict(frame.dtypes)
    values = {
        name: f"float({sql})" if types[name] == "double" else sql for name, sql in comparable(types).items()
    }
    return frame.selectExpr(*(f"{sql} AS {quote(name)}" for name, sql in values.items()))
