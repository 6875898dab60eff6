"""A Flower Grid in one process. Every message is serialised on its way, as on a network."""

import copy
import itertools
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from flwr.app import Context, Message, RecordDict
from flwr.clientapp import ClientApp
from flwr.common.serde import message_from_proto, message_to_proto
from flwr.proto.message_pb2 import Message as ProtoMessage
from flwr.serverapp import Grid, ServerApp
from flwr.supercore.run import Run
from flwr.supercore.task_identity import TaskIdentity

from sottovoce.common.protocol import flower
from sottovoce.common.threads import THREADS

_RUN = _COORDINATOR = 1
_FIRST_NODE = 2
_BATCH = 16  # replies held at once, however many owners there are
_NO_CONTENT = RecordDict()


class LocalGrid(Grid):
    """Runs one ClientApp for every node. Each node's config has its `index`, from 0."""

    def __init__(self, app: ClientApp, nodes: int, threads: ThreadPoolExecutor) -> None:
        self._app, self._threads = app, threads
        self._contexts = {
            _FIRST_NODE + index: Context(
                _RUN, _FIRST_NODE + index, {"index": index}, RecordDict(), {}
            )
            for index in range(nodes)
        }
        self._waiting: dict[str, Message] = {}
        self._numbers = itertools.count()
        self._run = Run.create_empty(_RUN)

    def set_run(self, run: Run) -> None:
        self._run = run

    @property
    def run(self) -> Run:
        return self._run

    def create_message(
        self,
        content: RecordDict,
        message_type: str,
        dst_node_id: int,
        group_id: str,
        ttl: float | None = None,
    ) -> Message:
        return Message(content, dst_node_id, message_type, group_id=group_id, ttl=ttl)

    def get_node_ids(self) -> Iterable[int]:
        return list(self._contexts)

    def push_messages(self, messages: Iterable[Message]) -> Iterable[str]:
        pushed = {str(next(self._numbers)): message for message in messages}
        for name, message in pushed.items():
            message.metadata.__dict__["_message_id"] = name  # as Flower's own grids do
        self._waiting.update(pushed)
        return list(pushed)

    def pull_messages(self, message_ids: Iterable[str]) -> Iterable[Message]:
        """Deliver some of these messages, and return the replies."""
        due = itertools.islice((name for name in message_ids if name in self._waiting), _BATCH)
        return self._threads.map(self._deliver, [self._waiting.pop(name) for name in due])

    def send_and_receive(
        self, messages: Iterable[Message], *, timeout: float | None = None
    ) -> Iterable[Message]:
        return [
            reply for name in self.push_messages(messages) for reply in self.pull_messages([name])
        ]

    def carry(self, message: Message) -> list[bytes]:
        """A message as the bytes that would cross the network: an envelope, names, and values.

        The values are bytes already, and protobuf would only copy them six times over.
        """
        fields = {} if message.has_error() else flower.fields_of(message)
        envelope = copy.copy(message)
        if fields:
            envelope.content = _NO_CONTENT
        names = " ".join(fields).encode()
        return [message_to_proto(envelope).SerializeToString(), names, *fields.values()]

    def _deliver(self, message: Message) -> Message:
        reply = self._app(self._received(message), self._contexts[message.metadata.dst_node_id])
        return self._received(reply)

    def _received(self, message: Message) -> Message:
        envelope, names, *values = self.carry(message)
        received = message_from_proto(ProtoMessage.FromString(envelope))
        if values:
            fields = zip(names.decode().split(), values, strict=True)
            received.content = flower.content_of(**dict(fields))
        return received


@contextmanager
def local_grid(app: ClientApp, nodes: int) -> Iterator[LocalGrid]:
    # Flower's Message takes its sender from here, and its own runtimes set it the same way.
    TaskIdentity.run_id, TaskIdentity.node_id, TaskIdentity.task_id = _RUN, _COORDINATOR, 1
    with ThreadPoolExecutor(THREADS) as threads:
        yield LocalGrid(app, nodes, threads)


def run_locally(server: ServerApp, client: ClientApp, nodes: int) -> None:
    with local_grid(client, nodes) as grid:
        server(grid, Context(_RUN, _COORDINATOR, {}, RecordDict(), {}))
