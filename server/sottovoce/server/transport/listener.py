"""A listening socket whose connections cannot be held open by doing nothing.

It works below TLS and HTTP, so one rule covers a stall in a handshake, in headers or in a body.
"""

import asyncio
import resource
import socket
from contextlib import suppress
from typing import Any

STRANGER_SECONDS = 15.0  # from connecting to an authenticated call, however the bytes trickle
IDLE_SECONDS = 120.0  # after that, between signs of life
MOST_STRANGERS = 512

Peer = tuple[str, int]


class Listener(socket.socket):
    """For asyncio's own event loop, which calls `accept`. A connection begins as a stranger's."""

    def __init__(self, bound: socket.socket) -> None:
        super().__init__(fileno=bound.detach())
        # The other half of the open files is for owners, and for the run's own records.
        self._room = min(MOST_STRANGERS, resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 2)
        self._strangers: dict[Peer, socket.socket] = {}  # the oldest first
        self._watched: dict[Peer, tuple[socket.socket, asyncio.TimerHandle]] = {}

    def accept(self) -> tuple[socket.socket, Any]:
        if len(self._strangers) >= self._room:
            self._strangers = {peer: c for peer, c in self._strangers.items() if c.fileno() >= 0}
        if len(self._strangers) >= self._room:
            # Turning the newcomer away would let idle connections lock an owner out.
            _hang_up(next(iter(self._strangers.values())))
            raise BlockingIOError  # the loop closes that one, and comes back
        connection, address = super().accept()
        peer = address[:2]
        self._expire(peer)  # an earlier connection from the same port
        self._strangers[peer] = connection
        self._watch(peer, connection, STRANGER_SECONDS)
        return connection, address

    def keep_open(self, peer: Peer) -> None:
        """Note a sign of life from an authenticated caller."""
        self._strangers.pop(peer, None)
        if peer in self._watched:
            connection, timer = self._watched[peer]
            timer.cancel()
            self._watch(peer, connection, IDLE_SECONDS)

    def _watch(self, peer: Peer, connection: socket.socket, seconds: float) -> None:
        timer = asyncio.get_running_loop().call_later(seconds, self._expire, peer)
        self._watched[peer] = connection, timer

    def _expire(self, peer: Peer) -> None:
        if peer in self._watched:
            connection, timer = self._watched.pop(peer)
            timer.cancel()
            _hang_up(connection)


def _hang_up(connection: socket.socket) -> None:
    """The event loop owns the descriptor, and closes it on seeing the end of the stream."""
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
