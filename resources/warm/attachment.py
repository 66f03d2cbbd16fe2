"""This process's seat in a warm engine. It has at most one, and keeps it until it ends."""

import os
import signal
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import TYPE_CHECKING, Any

from resources.errors import UnavailableError
from resources.warm import fence
from resources.warm.engine_files import KeeperAddress, ProcessId
from resources.warm.keeper_calls import NO_ANSWER, ask, call, receive
from resources.warm.seat import OWN_WORKERS

if TYPE_CHECKING:
    from pyspark import SparkContext


@dataclass(frozen=True)
class Attachment:
    keeper: KeeperAddress
    connection: Connection
    """The keeper takes the seat back when this closes."""
    seat: str
    jvm: ProcessId
    context: "SparkContext"

    def halt(self) -> None:
        """Returns when nothing that this process has asked for is running any more."""
        if ask(self.keeper, "halt", seat=self.seat) is None:
            # The JVM is about to follow its keeper.
            deadline = time.monotonic() + 30
            while self.jvm.is_alive() and time.monotonic() < deadline:
                time.sleep(0.05)


_attachment: Attachment | None = None


def attach(keeper: KeeperAddress, settings: Mapping[str, str], python: str) -> bool:
    """Makes the seat's session the active one of PySpark. False if the engine has ended meanwhile."""
    global _attachment
    from py4j.protocol import Py4JError
    from pyspark.sql import SparkSession

    try:
        connection = call(keeper, "seat")
        seat = receive(connection)
    except NO_ANSWER:
        return False
    try:
        gateway = _gateway(seat["port"], seat["secret"])
        session = getattr(gateway.jvm, "org.apache.spark.sql.classic.SparkSession").getActiveSession().get()
    except (Py4JError, OSError):
        connection.close()
        return False

    try:
        context = _context(gateway, session, settings)
        context.pythonExec = python
        SparkSession(context, session)
    except (Py4JError, OSError) as error:
        # PySpark has taken this gateway for good, so the process can't start a JVM of its own.
        raise ended() from error
    _attachment = Attachment(keeper, connection, seat["seat"], ProcessId(*seat["jvm"]), context)
    fence.begin(fence.SeatLease(seat["lease"], _attachment.jvm), _attachment.halt)
    return True


def ended() -> UnavailableError:
    return UnavailableError(
        "The warm engine ended while this command was using it.",
        "Run again; nothing is lost. `assay engine start` starts another.",
    )


def has_ended() -> bool:
    """Whether this process had a seat in an engine that is gone, or is going."""
    if _attachment is None:
        return False
    from py4j.protocol import Py4JError

    try:
        context: Any = _attachment.context._jsc
        # The keeper sends nothing more, so only its end makes the connection readable.
        return bool(_attachment.connection.poll() or context.sc().isStopped())
    except (Py4JError, OSError):
        return True


def halt() -> None:
    if _attachment:
        _attachment.halt()


@contextmanager
def own_environment() -> Iterator[None]:
    """Python functions that are given to Spark in the block will see this process's variables."""
    if _attachment is None:
        yield
        return
    context = _attachment.context
    before = context.environment
    context.environment = {**os.environ, **before, OWN_WORKERS: _attachment.seat}
    try:
        yield
    finally:
        context.environment = before


def _gateway(port: int, secret: str) -> Any:
    from pyspark.java_gateway import launch_gateway

    # With these, it connects and launches nothing.
    os.environ.update(PYSPARK_GATEWAY_PORT=str(port), PYSPARK_GATEWAY_SECRET=secret)
    try:
        return launch_gateway()
    finally:
        del os.environ["PYSPARK_GATEWAY_PORT"], os.environ["PYSPARK_GATEWAY_SECRET"]


def _context(gateway: Any, session: Any, settings: Mapping[str, str]) -> "SparkContext":
    from pyspark import SparkConf, SparkContext

    conf = SparkConf().setAll(list(settings.items()))
    handler = signal.getsignal(signal.SIGINT)
    try:
        shared = gateway.jvm.JavaSparkContext(session.sparkContext())
        return SparkContext(conf=conf, gateway=gateway, jsc=shared)
    finally:
        # On Ctrl-C, PySpark's own handler would cancel the jobs of all seats.
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGINT, handler)
