"""An ASGI application served over TLS by a thread of this process, which leaves no orphan."""

import asyncio
import socket
import ssl
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import uvicorn
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sottovoce.common.errors import SottovoceError
from sottovoce.common.settings.address import Address
from sottovoce.server.transport.listener import IDLE_SECONDS, Listener

_PIECE_BYTES = 2**18


@contextmanager
def listening(app: ASGIApp, address: Address, certificate: Path) -> Iterator[None]:
    """Serve `app` for as long as the block runs. `certificate` also holds the server's key.

    `app` calls `scope["keep_open"]()` once it knows the caller, or the connection is soon closed.
    """

    async def watched(scope: Scope, receive: Receive, send: Send) -> None:
        await app(
            {**scope, "keep_open": partial(listener.keep_open, scope["client"])}, receive, send
        )

    config = uvicorn.Config(
        watched,
        loop="asyncio",  # uvloop would bypass the listener
        ssl_certfile=certificate,
        interface="asgi3",
        lifespan="off",
        ws="none",
        log_config=None,
        log_level="critical",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=int(IDLE_SECONDS),
        timeout_graceful_shutdown=1,
    )
    try:
        config.load()
    except OSError:
        raise SottovoceError(
            f"{certificate} is missing or damaged; restore it from a backup"
        ) from None
    assert config.ssl is not None
    config.ssl.minimum_version = ssl.TLSVersion.TLSv1_3
    server = uvicorn.Server(config)
    with Listener(_bind(address)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield
        finally:
            server.should_exit = True
            thread.join(timeout=5)


def in_turn(app: ASGIApp) -> ASGIApp:
    """Let `app` handle one call at a time, since each makes several copies of a large message.

    The network is used only outside a turn, so a slow or frozen caller holds nobody up. Each
    piece that moves keeps the connection open, so a call may take as long as its link needs.
    """
    turn = asyncio.Lock()

    async def handle(scope: Scope, receive: Receive, send: Send) -> None:
        async def read() -> Message:
            scope["keep_open"]()
            return await receive()

        try:
            unread = [{"type": "http.request", "body": await Request(scope, read).body()}]
        except ClientDisconnect:
            return
        unsent: list[Message] = []

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        async def keep(message: Message) -> None:
            unsent.append(message)

        async with turn:
            await app(scope, replay, keep)
        while unsent:
            for piece in _pieces(unsent.pop(0)):
                scope["keep_open"]()
                await send(piece)

    return handle


def _pieces(message: Message) -> Iterator[Message]:
    body, start = message.get("body", b""), 0
    while len(body) - start > _PIECE_BYTES:
        yield {**message, "body": body[start : start + _PIECE_BYTES], "more_body": True}
        start += _PIECE_BYTES
    yield {**message, "body": body[start:]} if start else message


def _bind(address: Address) -> socket.socket:
    try:
        found = socket.getaddrinfo(*address, type=socket.SOCK_STREAM)
        family, *_, endpoint = min(found, key=lambda entry: entry[0] != socket.AF_INET)
        bound = socket.create_server(endpoint, family=family, backlog=1024)
    except OSError as error:
        raise SottovoceError(
            f"cannot listen on {address}: {error.strerror}; free the port, or give this "
            "machine's own address with --listen"
        ) from None
    bound.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return bound
