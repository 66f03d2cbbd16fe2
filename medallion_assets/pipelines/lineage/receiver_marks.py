"""What the receiver was last told of each dataset and report.

A run with nothing to build sends no events, unless the receiver is new or has missed some.
"""

from collections.abc import Callable

from medallion_assets.contracts.base import digest
from medallion_assets.pipelines.pipeline import Pipeline


class ReceiverMark:
    """A file on this machine. To lose it costs only the events of one more run."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._settings = pipeline.workspace.project.settings.openlineage
        self._file = pipeline.workspace.private_folder / "lineage" / pipeline.name

    def is_due(self) -> bool:
        """Whether there is a receiver, and it has not heard of the present state."""
        if not self._settings.url:
            return False
        return not self._file.is_file() or self._file.read_bytes() != self._state()

    def clear(self) -> None:
        self._file.remove()

    def setter(self) -> Callable[[], None]:
        """To be called when the events about the state as it is now have arrived."""
        state = self._state()
        return lambda: self._file.replace(state)

    def _state(self) -> bytes:
        project = self._pipeline.workspace.project
        receiver = self._settings.model_dump()
        return digest(receiver, str(project.root), project.revision, self._pipeline.state_hash()).encode()
