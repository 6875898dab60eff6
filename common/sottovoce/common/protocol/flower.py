"""The wire's named byte strings, in and out of Flower messages."""

from flwr.app import ConfigRecord, Message, RecordDict

_RECORD = "sottovoce"


def content_of(**fields: bytes) -> RecordDict:
    return RecordDict({_RECORD: ConfigRecord(dict(fields))})


def fields_of(message: Message) -> dict[str, bytes]:
    # Flower's `config_records` view is a reference cycle, which would keep every payload alive.
    record = message.content.get(_RECORD, ConfigRecord())
    return {name: value for name, value in record.items() if isinstance(value, bytes)}


def field_of(message: Message, name: str) -> bytes:
    """One field of a message. Raises ValueError if it is not there."""
    fields = fields_of(message)
    if name not in fields:
        raise ValueError(f"no {name} in the message")
    return fields[name]
