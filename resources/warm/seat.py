"""`Seat`: all that one process has in the engine's JVM, kept so that it can be stopped and thrown away."""

import time
import uuid
from typing import Any

OWN_WORKERS = "ASSAY_OWN_WORKERS"
"""Python workers with this variable were started for one process, and are of no use to the next."""
STOP_SECONDS = 60
"""The longest that the engine waits for work to stop. Then it ends, which stops it for certain."""
_INTERRUPT_SECONDS = 10


class Seat:
    """`spark` is the keeper's own session."""

    def __init__(self, spark: Any) -> None:
        self.name = uuid.uuid4().hex
        self._gateway = spark.sparkContext._gateway
        self._jvm = spark._jvm
        self._context = spark._jsc.sc()
        sessions = getattr(self._jvm, "org.apache.spark.sql.classic.SparkSession")
        # Not `newSession()`, which shares cached frames and the catalog's tables with other sessions.
        self._session = sessions(self._context)
        self._session.sessionState().analyzer()
        self._threads = self._jvm.java.lang.ThreadGroup(self.name)
        # The server's threads inherit the session, the tag and the job group of this one.
        sessions.setActiveSession(self._session)
        self._context.addJobTag(self.name)
        self._context.setJobGroup(self.name, "assay", False)
        try:
            self._server = self._start_server()
        finally:
            self._context.clearJobGroup()
            self._context.removeJobTag(self.name)
            sessions.clearActiveSession()
        self.port: int = self._server.getListeningPort()
        self.secret: str = self._server.secret()

    def halt(self) -> bool:
        """Stops what the process has asked for so far. False if that does not stop."""
        return self._stop_threads_in("py4j.commands.")

    def close(self) -> bool:
        """As `halt`, but for good."""
        # A query whose rows go to Python runs on a thread of Spark's, and may be between two jobs.
        self._context.cancelJobGroupAndFutureJobs(self.name)
        # First, since a shutdown interrupts the server's threads.
        if not self.halt():
            return False
        self._server.shutdown()
        if not self._stop_threads_in("py4j."):
            return False
        state = self._session.sharedState()
        state.cacheManager().clearCache()
        self._context.removeSparkListener(state.statusStore().listener().get())
        return True

    def _start_server(self) -> Any:
        """A Py4J server holds each object that it gives out, until it is told not to or is shut down.

        It starts as it is made, so a thread of our group has to make it. `java.beans` gives that thread
        its code, since Python can't.
        """
        java = self._jvm.java
        arguments = self._gateway.new_array(java.lang.Object, 1)
        arguments[0] = self._context.conf()
        kind = self._jvm.org.apache.spark.api.python.Py4JServer._java_lang_class
        making = java.beans.Expression(kind, "new", arguments)
        code = java.beans.EventHandler.create(java.lang.Runnable._java_lang_class, making, "execute")
        maker = java.lang.Thread(self._threads, code)
        maker.start()
        maker.join()
        server = making.getValue()
        server.start()
        return server

    def _stop_threads_in(self, package: str) -> bool:
        """Delta commits on the thread that asked for the write. Once that has returned, no commit follows."""
        began = time.monotonic()
        while busy := self._threads_in(package):
            waited = time.monotonic() - began
            if waited > STOP_SECONDS:
                return False
            # Again and again, since a statement is many jobs.
            self._context.cancelJobsWithTag(self.name)
            # Not at once: an interrupt can break a class that is being loaded, for everyone.
            if waited > _INTERRUPT_SECONDS:
                for thread in busy:
                    thread.interrupt()
            time.sleep(0.05)
        self._context.cancelJobsWithTag(self.name)
        return True

    def _threads_in(self, package: str) -> list[Any]:
        """The group also holds threads of Spark's own pools, which a call happened to start."""
        threads = self._gateway.new_array(self._jvm.java.lang.Thread, self._threads.activeCount() + 16)
        found = []
        for index in range(self._threads.enumerate(threads)):
            thread = threads[index]
            stack = thread.getStackTrace()
            depth = len(stack)
            outermost = [stack[place].getClassName() for place in range(max(0, depth - 5), depth)]
            if any(name.startswith(package) for name in outermost):
                found.append(thread)
        return found


def forget_tables(spark: Any) -> None:
    """Delta keeps each table's log by its path, and a table may have been restored or made again since."""
    spark._jvm.org.apache.spark.sql.delta.DeltaLog.clearCache()


def free_memory(spark: Any) -> None:
    """Drops what belongs to no session: checkpoints, and workers. Call it only while no seat is in use."""
    for kept in spark._jsc.getPersistentRDDs().values():
        kept.unpersist(False)
    environment = spark._jsc.sc().env()
    field = environment.getClass().getDeclaredField("pythonWorkers")
    field.setAccessible(True)
    workers = field.get(environment)
    keys = workers.keys().toList().iterator()
    while keys.hasNext():
        key = keys.next()
        if key.envVars().contains(OWN_WORKERS):
            workers.remove(key).get().stop()
