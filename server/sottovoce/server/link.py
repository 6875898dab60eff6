"""The coordinator's messages to and from owners, over any Flower Grid."""

import secrets
import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from flwr.app import Message
from flwr.serverapp import Grid

from sottovoce.common import wire
from sottovoce.common.errors import REASONS, Code, SottovoceError
from sottovoce.common.federation import Federation
from sottovoce.common.progress import log
from sottovoce.common.records import unpack
from sottovoce.common.signatures import is_signed

_POLL_SECONDS = 0.005
_FAULTS = (Code.STORAGE, Code.INTERNAL)  # an owner's trouble, as opposed to its decision


@dataclass(frozen=True)
class Deadlines:
    """Seconds to wait for all owners to join, and for each round's replies."""

    join: float = 3600
    round: float = 600


class Link:
    """Owners are known by their places in the roster."""

    def __init__(self, grid: Grid, federation: Federation, deadlines: Deadlines) -> None:
        self._grid, self._federation, self._deadlines = grid, federation, deadlines
        self._nodes: dict[int, int] = {}

    def greet(self) -> str:
        """Wait for the roster, check that all hold the same file and key, and name that key."""
        nonce, deadline = secrets.token_bytes(16), time.monotonic() + self._deadlines.join
        fingerprint, everyone = self._federation.fingerprint(), range(len(self._federation.roster))
        keys: dict[int, str] = {}
        while absent := [place for place in everyone if place not in keys]:
            if time.monotonic() > deadline:
                raise SottovoceError(f"{self.names(absent)} did not join in time")
            nodes = set(self._grid.get_node_ids()) - set(self._nodes.values())
            hellos = {node: {"nonce": nonce} for node in nodes}
            for node, reply in self._send(wire.HELLO, hellos, self._deadlines.round):
                greeting = self._greeting(reply, node, nonce)
                if greeting.federation != fingerprint:
                    raise SottovoceError(self._refusal(greeting.place, Code.FEDERATION))
                self._nodes[greeting.place], keys[greeting.place] = node, greeting.key
            time.sleep(_POLL_SECONDS)
        if others := [place for place in everyone if keys[place] != keys[0]]:
            raise SottovoceError(
                f"the shared key at {self.names(others)} differs from that at {self.names([0])}"
            )
        return keys[0]

    def exchange(
        self, action: str, fields: Mapping[int, Mapping[str, bytes]]
    ) -> Iterator[tuple[int, Message]]:
        """Send each owner its fields, and yield the replies that come by the deadline.

        An owner that refuses ends the run. One that fails counts as not having replied.
        """
        places = {self._nodes[place]: place for place in fields}
        by_node = {node: fields[place] for node, place in places.items()}
        for node, reply in self._send(action, by_node, self._deadlines.round):
            if not reply.has_error():
                yield places[node], reply
            elif reply.error.code in REASONS and reply.error.code not in _FAULTS:
                raise SottovoceError(self._refusal(places[node], Code(reply.error.code)))
            else:
                # Only the code is read: the text of an error is whatever its sender chose.
                log.warning("%s failed with code %d", self.names([places[node]]), reply.error.code)

    def names(self, places: Iterable[int]) -> str:
        names = [self._federation.roster[place].name for place in places]
        return ", ".join(names[:10]) + (f" and {len(names) - 10} more" if names[10:] else "")

    def _refusal(self, place: int, code: Code) -> str:
        return f"{self.names([place])} refused: {REASONS[code]}"

    def _greeting(self, reply: Message, node: int, nonce: bytes) -> wire.Greeting:
        try:
            packed, signature = (wire.field_of(reply, name) for name in ("greeting", "signature"))
            greeting = unpack(packed, wire.Greeting)
            key = self._federation.roster[greeting.place].signing_key
            fresh = (greeting.nonce, greeting.node) == (nonce, node) and greeting.place >= 0
            if fresh and is_signed(key, signature, "greeting", packed):
                return greeting
        except (ValueError, IndexError):
            pass
        raise SottovoceError(f"node {node} did not prove that it is an owner on the roster")

    def _send(
        self, action: str, fields: Mapping[int, Mapping[str, bytes]], patience: float
    ) -> Iterator[tuple[int, Message]]:
        messages = [
            Message(wire.content_of(**content), node, f"query.{action}")
            for node, content in fields.items()
        ]
        waiting = dict(zip(self._grid.push_messages(messages), fields, strict=True))
        deadline = time.monotonic() + patience
        while waiting and time.monotonic() < deadline:
            before = len(waiting)
            for reply in self._grid.pull_messages(list(waiting)):
                if reply.metadata.reply_to_message_id in waiting:
                    yield waiting.pop(reply.metadata.reply_to_message_id), reply
            if len(waiting) == before:
                time.sleep(_POLL_SECONDS)
