"""How a process talks to a keeper: each proves that it knows the secret, and then they exchange JSON."""

import json
import socket
import struct
from multiprocessing import AuthenticationError
from multiprocessing.connection import Connection, answer_challenge, deliver_challenge
from typing import Any

from resources.warm.engine_files import KeeperAddress

LOOPBACK = "127.0.0.1"
NO_ANSWER = (OSError, EOFError, AuthenticationError, AssertionError)
"""What a call raises if the other side is gone, or is someone else."""
_PATIENCE_SECONDS = 10


def call(address: KeeperAddress, request: str, **arguments: object) -> Connection:
    """Gives the connection, on which the answer will come."""
    stream = socket.create_connection((LOOPBACK, address.port), _PATIENCE_SECONDS)
    connection = _connection(stream)
    if not connection.poll(_PATIENCE_SECONDS):
        raise TimeoutError("The engine does not answer")
    answer_challenge(connection, address.secret.encode())
    deliver_challenge(connection, address.secret.encode())
    send(connection, {"request": request, **arguments})
    return connection


def ask(address: KeeperAddress, request: str, **arguments: object) -> dict[str, Any] | None:
    """None if there is no answer."""
    try:
        with call(address, request, **arguments) as connection:
            return receive(connection)
    except NO_ANSWER:
        return None


def admit(stream: socket.socket, secret: str) -> Connection:
    """The keeper's side of `call`. Nothing that a stranger sends is read as a request."""
    # So that a stranger who says nothing does not keep a thread.
    stream.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack("ll", 6 * _PATIENCE_SECONDS, 0))
    connection = _connection(stream)
    deliver_challenge(connection, secret.encode())
    answer_challenge(connection, secret.encode())
    return connection


def send(connection: Connection, message: dict[str, Any]) -> None:
    connection.send_bytes(json.dumps(message).encode())


def receive(connection: Connection) -> dict[str, Any]:
    return dict(json.loads(connection.recv_bytes()))


def _connection(stream: socket.socket) -> Connection:
    stream.setblocking(True)
    stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return Connection(stream.detach())
