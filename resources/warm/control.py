"""Starts, finds and stops a project's warm engine."""

import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from resources.errors import UnavailableError
from resources.warm.engine_files import EngineFiles, KeeperAddress, create_privately
from resources.warm.keeper_calls import ask
from resources.warm.recipe import Recipe

State = Literal["stopped", "starting", "ready", "outdated", "not answering"]


@dataclass(frozen=True)
class EngineStatus:
    """The fields are the keys that --json prints."""

    state: State
    pid: int | None = None
    in_use: int = 0
    """How many commands use it now."""
    runs: int = 0
    """How many have used it in all."""
    idle_minutes: float | None = None
    kept_by_ui: bool = False
    log: str | None = None

    @classmethod
    def stopped(cls, project: Path) -> "EngineStatus":
        return cls("stopped", kept_by_ui=EngineFiles(project.resolve()).is_held())


@dataclass(frozen=True)
class WarmEngine:
    """The engine of one project, which need not be running."""

    project: Path
    recipe: Callable[[], Recipe]
    """Called only if there is an engine, or is to be one, as it may fetch jars."""

    @property
    def files(self) -> EngineFiles:
        return EngineFiles(self.project.resolve())

    def is_expected(self) -> bool:
        return self.files.address() is not None or self.files.is_held()

    def status(self) -> EngineStatus:
        files = self.files
        address = files.address()
        if address is None:
            return EngineStatus.stopped(self.project)
        answer = ask(address, "status")
        if answer is None:
            return EngineStatus("not answering", address.process.pid, log=str(files.log))
        return EngineStatus(
            self._state(answer),
            address.process.pid,
            in_use=answer["in_use"],
            runs=answer["runs"],
            idle_minutes=answer["idle_seconds"] / 60,
            kept_by_ui=files.is_held(),
            log=str(files.log),
        )

    def start(self, idle_seconds: float) -> None:
        """Returns when it is warm. One that is running and up to date is kept."""
        if running := self.files.address():
            _end_if_silent(running, ask(running, "status"))
        address = self._current(idle_seconds)
        ask(address, "keep", idle_seconds=idle_seconds)
        while answer := ask(address, "status"):
            if answer["is_warm"]:
                return
            time.sleep(0.25)
        raise UnavailableError(
            f"The engine did not start: {self._last_words()}",
            f"Check `engine` in assay.yaml; Spark's log is in {self.files.log}.",
        )

    def hold(self) -> None:
        """Has an engine kept for as long as this process lives, also after an `exec`. It does not wait."""
        with self.files.lock():
            self.files.hold()
        self._current(idle_seconds=0)

    def find(self) -> KeeperAddress | None:
        """None unless one was asked for. One that is out of date is replaced."""
        return self._current(idle_seconds=0) if self.is_expected() else None

    def _state(self, answer: dict[str, Any]) -> State:
        try:
            if answer["digest"] != self.recipe().digest():
                return "outdated"
        except UnavailableError:  # Its jars are gone.
            return "outdated"
        return "ready" if answer["is_warm"] else "starting"

    def _current(self, idle_seconds: float) -> KeeperAddress:
        """An engine that this one replaces sees that its address is gone, and ends after its work."""
        recipe = self.recipe()
        digest = recipe.digest()
        with self.files.lock():
            if address := self.files.address():
                answer = ask(address, "status")
                if answer is None:
                    # It may only be slow, and a run may be using it.
                    raise UnavailableError("The engine does not answer.", "`assay engine start` replaces it.")
                if answer["digest"] == digest:
                    return address
                idle_seconds = idle_seconds or answer["idle_seconds"]
            self.files.withdraw()
            self._start_keeper(recipe, digest, idle_seconds)
            if address := self.files.address():
                return address
        raise UnavailableError(f"The engine did not start: {self._last_words()}", f"See {self.files.log}.")

    def _start_keeper(self, recipe: Recipe, digest: str, idle_seconds: float) -> None:
        files = self.files
        orders = {
            "project": str(files.project),
            "settings": recipe.engine_settings,
            "python": recipe.python,
            "digest": digest,
            "idle_seconds": idle_seconds,
        }
        # With ASSAY_VERBOSE, the JVM writes to the keeper's log.
        own = {"ASSAY_VERBOSE": "1", "XDG_CACHE_HOME": str(files.folder.parents[1])}
        # A seat's session and its jobs are known by the thread.
        own["PYSPARK_PIN_THREAD"] = "true"
        with os.fdopen(create_privately(files.log), "wb") as log:
            keeper = subprocess.Popen(
                [sys.executable, "-P", "-m", "resources.warm.keeper"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                cwd=recipe.working_folder or files.folder,
                env=recipe.environment | own,
                # Ctrl-C and a closed terminal are meant for the command alone.
                start_new_session=True,
            )
        assert keeper.stdin and keeper.stdout
        with keeper.stdin:
            keeper.stdin.write(json.dumps(orders).encode())
        with keeper.stdout:
            keeper.stdout.read()

    def _last_words(self) -> str:
        """The log's last lines that are not part of a stack trace: Java's, and then the keeper's."""
        try:
            lines = self.files.log.read_text(errors="replace").splitlines()
        except OSError:
            return "it was stopped."
        return " ".join([line for line in lines if line[:1].strip()][-2:])


def stop_engine(project: Path, on_wait: Callable[[], None] = lambda: None) -> bool:
    """Returns when it has ended, which it does after the commands that use it. False if there was none."""
    files = EngineFiles(project.resolve())
    with files.lock():
        address = files.address()
        answer = ask(address, "status") if address else None
        files.remove()
    if address is None:
        return False
    _end_if_silent(address, answer)
    if answer and answer["in_use"]:
        on_wait()
    while address.process.is_alive():
        time.sleep(0.1)
    return True


def _end_if_silent(address: KeeperAddress, answer: dict[str, Any] | None) -> None:
    """A keeper that does not answer would not end by itself either, nor stop the work of a killed run."""
    if answer is None and address.process.is_alive():
        os.kill(address.process.pid, signal.SIGKILL)
        while address.process.is_alive():
            time.sleep(0.05)
