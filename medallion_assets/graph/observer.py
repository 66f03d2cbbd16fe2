"""How the assets tell a command what a run is doing."""

from medallion_assets.pipelines.outcome import Outcome
from resources.errors import AssayError
from resources.evidence import StoredDecision


class RunObserver:
    """Ignores everything, as is right under Dagster's UI. The command line overrides each method."""

    def started(self, name: str) -> None:
        """Work on a dataset, a report or a product's certificate has begun."""

    def built(self, name: str, outcome: Outcome) -> None:
        """A dataset or a report is up to date. If it fails its gate, `failed` follows."""

    def certified(self, product: str, stored: StoredDecision) -> None:
        """A decision has been stored, whatever its verdict."""

    def warned(self, warning: str) -> None:
        """About the whole run. It changes no result."""

    def failed(self, name: str, error: AssayError) -> None:
        """The name is empty if the whole run cannot start."""
