"""The keys that new deliveries touch, to which a run and its controls narrow their work."""

from collections.abc import Mapping
from dataclasses import dataclass

from medallion_assets.lakehouse.checksums import comparable

_BROADCAST_ROWS = 1_000_000


@dataclass(frozen=True)
class Keys:
    """A set of at most `size` keys, whose columns have these `types`.

    It goes by their hashes, which join several times as fast. A key that shares the hash of another is
    then worked out along with it, which changes nothing.
    """

    query: str
    types: Mapping[str, str]
    size: int

    def __or__(self, other: "Keys | None") -> "Keys":
        if other is None:
            return self
        return Keys(f"({self.query}) UNION ALL ({other.query})", self.types, self.size + other.size)

    @property
    def fit_in_memory(self) -> bool:
        return self.size < _BROADCAST_ROWS

    def narrow(self, rows: str, join: str = "SEMI") -> str:
        """The rows that have one of these keys or, with the join ANTI, those that do not."""
        hint = "/*+ BROADCAST(chosen) */" if self.fit_in_memory else ""
        hashed = f"xxhash64({', '.join(comparable(self.types).values())})"
        chosen = f"SELECT {hashed} AS _chosen FROM ({self.query})"
        return f"SELECT {hint} * FROM ({rows}) LEFT {join} JOIN ({chosen}) chosen ON {hashed} = _chosen"
