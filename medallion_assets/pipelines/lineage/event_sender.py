"""Posts events in order, from a thread of its own, so that no step waits for the receiver."""

import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from time import monotonic

from medallion_assets.contracts.lineage_settings import OpenLineageSettings
from medallion_assets.pipelines.lineage.facets import Document
from resources import routes

# All the time that a run spends on waiting for the receiver.
PATIENCE_SECONDS = 5.0
_TIMEOUT_SECONDS = 15
# These answers may be about one event alone. After any other failure, the rest would fail too.
_ABOUT_ONE_EVENT = (400, 413, 422, 500)


class EventSender:
    """One serves a run, or all runs of a command. Once it has given up, it drops each event."""

    def __init__(self, settings: OpenLineageSettings) -> None:
        self._settings = settings
        self._queue: deque[tuple[tuple[Document, ...], Callable[[], None] | None]] = deque()
        self._lock = threading.Lock()
        self._worker: threading.Thread | None = None
        self._patience = PATIENCE_SECONDS
        self._has_given_up = False
        self._has_warned = False
        self._fault = ""

    def send(self, *events: Document, on_arrival: Callable[[], None] | None = None) -> None:
        """Returns at once. `on_arrival` is called from the other thread, if the receiver takes them all."""
        with self._lock:
            if self._has_given_up:
                return
            self._queue.append((events, on_arrival))
            if self._worker is None:
                self._worker = threading.Thread(target=self._post_all, name="assay-lineage", daemon=True)
                self._worker.start()

    def note_fault(self, fault: str) -> None:
        """Only the first is told."""
        self._fault = self._fault or fault

    def finish(self) -> str | None:
        """Waits for the last events. Gives a warning if any was lost, and does so only once."""
        worker = self._worker
        if worker and not self._has_given_up:
            began = monotonic()
            worker.join(max(self._patience, 0))
            self._patience -= monotonic() - began
            if worker.is_alive():
                self._give_up(f"The receiver kept the run waiting for {PATIENCE_SECONDS:g} seconds.")
        if not self._fault or self._has_warned:
            return None
        self._has_warned = True
        return f"Some lineage events were not sent. {self._fault} The next `assay run` sends what is missing."

    def _post_all(self) -> None:
        while True:
            with self._lock:
                if not self._queue:
                    self._worker = None
                    return
                events, on_arrival = self._queue.popleft()
            arrived = [self._post(event) for event in events]
            if all(arrived) and on_arrival:
                # If the arrival can't be recorded, the events are only sent once more.
                with suppress(OSError):
                    on_arrival()

    def _post(self, event: Document) -> bool:
        if self._has_given_up:
            return False
        settings = self._settings
        try:
            routes.post(settings.address, event, token=settings.api_key(), timeout=_TIMEOUT_SECONDS)
        except routes.RouteError as error:
            remedy = "Check it, and `openlineage` in assay.yaml."
            if error.status in (401, 403):
                remedy = f"Check the key in the variable {settings.api_key_env}."
            fault = f"The receiver {error}. {remedy}"
            if error.status in _ABOUT_ONE_EVENT:
                self.note_fault(fault)
            else:
                self._give_up(fault)
            return False
        return True

    def _give_up(self, fault: str) -> None:
        self.note_fault(fault)
        with self._lock:
            self._has_given_up = True
            self._queue.clear()
