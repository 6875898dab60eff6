"""The Flower messages that coordinator and owners exchange. Each holds a few named byte strings."""

from flwr.app import ConfigRecord, Message, RecordDict

from sottovoce.common.records import Record

HELLO = "hello"  # nonce -> greeting, signature
SUM = "sum"  # request, view -> reply
FINISH = "finish"  # model, result -> nothing

_RECORD = "sottovoce"


class Greeting(Record, frozen=True):
    """An owner's place in the roster, and the fingerprints of what it holds.

    It is signed, with the nonce and the node, so that no node can answer for another.
    """

    nonce: bytes
    node: int
    place: int
    federation: str
    key: str


def content_of(**fields: bytes) -> RecordDict:
    return RecordDict({_RECORD: ConfigRecord(dict(fields))})


def field_of(message: Message, name: str) -> bytes:
    """One field of a message. Raises ValueError if it is not there."""
    record = message.content.config_records.get(_RECORD)
    value = record.get(name) if record is not None else None
    if not isinstance(value, bytes):
        raise ValueError(f"no {name} in the message")
    return value
