"""The process that owns a warm engine's JVM, gives out seats, and ends when it is no longer wanted.

`control` starts it, and writes its orders to its standard input. The JVM ends with it, however it ends.
"""

import json
import os
import secrets
import signal
import socket
import sys
import threading
import time
import traceback
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from resources.jvm import Jvm
from resources.warm.engine_files import EngineFiles, KeeperAddress, ProcessId
from resources.warm.keeper_calls import LOOPBACK, NO_ANSWER, admit, receive, send
from resources.warm.seat import Seat, forget_tables, free_memory
from resources.warm.warm_up import warm_up

# Only these must be known when the JVM starts. Others may hold a secret, and anyone can read a command line.
_FOR_THE_LAUNCH = ("spark.master", "spark.driver.", "spark.jars", "spark.files", "spark.submit.")


@dataclass
class Orders:
    project: str
    settings: dict[str, str]
    python: str
    digest: str
    idle_seconds: float


class Keeper:
    def __init__(self, orders: Orders) -> None:
        self._orders = orders
        self._files = EngineFiles(Path(orders.project))
        self._listener = socket.create_server((LOOPBACK, 0))
        port = self._listener.getsockname()[1]
        self._address = KeeperAddress(ProcessId.of(os.getpid()), port, secrets.token_hex(32))
        self._spark: Any = None
        self._jvm: ProcessId | None = None
        self._has_started = threading.Event()
        self._is_warm = False
        # The lock guards the five below.
        self._lock = threading.Lock()
        self._seats: dict[str, Seat] = {}
        self._spare: Seat | None = None
        self._last_used = time.monotonic()
        self._runs = 0
        self._is_ending = False

    def publish(self) -> None:
        """Whoever started this process holds the files' lock."""
        self._files.publish(self._address)
        threading.Thread(target=self._accept, daemon=True).start()

    def run(self) -> None:
        self._start_spark()
        warming = threading.Thread(target=self._warm_up, daemon=True)
        while True:
            if self._spark._jsc.sc().isStopped():
                raise RuntimeError("Spark has stopped.")
            with self._lock:
                if not self._seats:
                    if not self._is_wanted():
                        self._is_ending = True
                        break
                    if not warming.ident:
                        warming.start()
                    self._spare = self._spare or Seat(self._spark)
            time.sleep(0.25)
        with self._files.lock():
            # Unless they are a successor's by now.
            if self._files.address() in (self._address, None):
                self._files.remove()

    def _start_spark(self) -> None:
        from pyspark import SparkConf, SparkContext
        from pyspark.sql import SparkSession

        settings = self._orders.settings
        at_launch = {key: value for key, value in settings.items() if key.startswith(_FOR_THE_LAUNCH)}
        gateway = Jvm(lambda: at_launch, self._orders.python).gateway()
        context = SparkContext(conf=SparkConf().setAll(list(settings.items())), gateway=gateway)
        self._spark = SparkSession(context)
        self._jvm = ProcessId.of(gateway.proc.pid)
        self._has_started.set()

    def _warm_up(self) -> None:
        try:
            warm_up(self._spark)
        except Exception:  # The project's settings may forbid a step. Its runs can work all the same.
            traceback.print_exc()
        self._last_used = time.monotonic()
        self._is_warm = True

    def _is_wanted(self) -> bool:
        if self._files.address() != self._address or not self._files.project.is_dir():
            return False
        if self._files.is_held():
            return True
        if not self._is_warm:
            return self._orders.idle_seconds > 0
        return time.monotonic() - self._last_used < self._orders.idle_seconds

    def _accept(self) -> None:
        while True:
            with suppress(OSError):
                stream, _ = self._listener.accept()
                threading.Thread(target=self._answer, args=(stream,), daemon=True).start()

    def _answer(self, stream: socket.socket) -> None:
        with suppress(*NO_ANSWER), admit(stream, self._address.secret) as connection:
            message = receive(connection)
            match message["request"]:
                case "seat":
                    self._give_seat(connection)
                case "halt":
                    if seat := self._seats.get(message["seat"]):
                        self._end_unless(seat.halt())
                    send(connection, {})
                case "keep":
                    self._orders.idle_seconds = message["idle_seconds"]
                    self._last_used = time.monotonic()
                    send(connection, {})
                case "status":
                    send(connection, self._status())

    def _status(self) -> dict[str, Any]:
        return {
            "digest": self._orders.digest,
            "is_warm": self._is_warm,
            "in_use": len(self._seats),
            "runs": self._runs,
            "idle_seconds": self._orders.idle_seconds,
        }

    def _give_seat(self, connection: Connection) -> None:
        """The seat is the caller's until the connection closes, which the system does when it dies."""
        self._has_started.wait()
        with self._lock:
            if self._is_ending:
                return
            forget_tables(self._spark)
            seat = self._spare or Seat(self._spark)
            self._spare = None
            self._seats[seat.name] = seat
            self._runs += 1
        lease = self._files.folder / f"{seat.name}.seat"
        try:
            lease.touch()
            where = {"port": seat.port, "secret": seat.secret, "lease": str(lease), "jvm": self._jvm}
            send(connection, {"seat": seat.name, **where})
            connection.poll(None)
        finally:
            self._take_back(seat, lease)

    def _take_back(self, seat: Seat, lease: Path) -> None:
        has_stopped = False
        try:
            has_stopped = seat.close()
        finally:
            self._end_unless(has_stopped)
        lease.unlink(missing_ok=True)
        with self._lock:
            del self._seats[seat.name]
            self._last_used = time.monotonic()
            # PySpark has made the seat's session the JVM's default, which would keep it in memory.
            self._spark._jsparkSession.setDefaultSession(self._spark._jsparkSession)
            if self._is_warm and not self._seats:
                forget_tables(self._spark)
                free_memory(self._spark)

    def _end_unless(self, has_stopped: bool) -> None:
        if has_stopped:
            return
        print("The work of a command that has ended could not be stopped.", file=sys.stderr, flush=True)
        if self._jvm and self._jvm.is_alive():
            os.kill(self._jvm.pid, signal.SIGKILL)
        os._exit(1)


def main() -> None:
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit())
    keeper = Keeper(Orders(**json.load(sys.stdin)))
    keeper.publish()
    # The starter waits for the end of this output.
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    try:
        keeper.run()
    except Exception as error:
        sys.exit(f"The engine ended: {str(error).strip().splitlines()[0]}")


if __name__ == "__main__":
    main()
